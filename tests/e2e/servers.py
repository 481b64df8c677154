"""Real servers for the tests to record. Each listens on loopback and ends with its test."""

import http.client
import os
import signal
import socket
import time
import urllib.parse
from pathlib import Path

from flight import wait_until
from support import TIMEOUT_S

GIVEN_PORTS = set()


def free_port():
    """Never the same one twice, since its server may have yet to start."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        if port not in GIVEN_PORTS:
            GIVEN_PORTS.add(port)
            return port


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


class Postgres:
    """A new PostgreSQL cluster, started by way of `prefix`. It refuses to run as root."""

    def __init__(self, tacho, require, *prefix):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
        programs, port = Path(require(found[-1] if found else "postgres")).parent, free_port()
        place = ("-h", "127.0.0.1", "-p", port, "-U", "test")
        self.tacho, self.sessions = tacho, []
        self.psql = (programs / "psql", *place, "-XAtq", "-v", "ON_ERROR_STOP=1", "postgres")
        tacho.run_program(programs / "initdb", "--no-sync", "--no-locale", "-U", "test", "data")
        options = ("-D", "data", "-p", port, "-h", "127.0.0.1", "-k", "", "-F", "-c", "jit=off")
        self.process = tacho.start_program(*prefix, programs / "postgres", *options)
        is_ready = (programs / "pg_isready", *place)
        wait_until(lambda: tacho.run_program(*is_ready, status=None).returncode == 0)

    def connect(self):
        """A psql that prints nothing but rows, one to a line."""
        self.sessions.append(self.tacho.start_program(*self.psql))
        return self.sessions[-1]

    def stop(self):
        for session in self.sessions:
            session.communicate(timeout=TIMEOUT_S)
        pid = (self.tacho.work_dir / "data" / "postmaster.pid").read_text().split()[0]
        os.kill(int(pid), signal.SIGINT)
        _, stderr = self.process.communicate(timeout=TIMEOUT_S)
        assert self.process.returncode == 0, stderr
