"""Real servers for the tests to record. Each listens on loopback and ends with its test."""

import http.client
import socket
import time
import urllib.parse

from support import TIMEOUT_S


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def await_port(port, process):
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port)).close()
        except ConnectionRefusedError:
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.02)


def fetch(url, body=None, headers=None):
    """The answer, with its `body` read. It goes by no proxy."""
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT_S)
    connection.request(
        "POST" if body else "GET", f"{parts.path}?{parts.query}", body, headers or {}
    )
    answer = connection.getresponse()
    answer.body = answer.read()
    connection.close()
    return answer


class Redis:
    """redis-server, started by way of `prefix`."""

    def __init__(self, tacho, require, *prefix):
        self.tacho, self.require, self.port = tacho, require, free_port()
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--logfile", "log"]
        options += ["--enable-debug-command", "yes"]
        self.process = tacho.start_program(*prefix, require("redis-server"), *options)
        await_port(self.port, self.process)

    def ask(self, *words):
        client = (self.require("redis-cli"), "-p", self.port)
        return self.tacho.run_program(*client, *words).stdout.strip()

    def load(self, *options):
        benchmark = (self.require("redis-benchmark"), "-p", self.port, "-q")
        return self.tacho.start_program(*benchmark, *options)

    def stop(self):
        self.ask("shutdown", "nosave")
        _, stderr = self.process.communicate(timeout=TIMEOUT_S)
        assert self.process.returncode == 0, stderr
