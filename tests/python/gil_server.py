"""A threaded server. While it answers /slow, two other threads keep the GIL in turn.

It prints its port, and for each line that it reads, what its own clocks have measured.
"""

import http.server
import json
import queue
import sys
import threading
import time

ROWS = [{"id": number, "score": number / 7} for number in range(1000)]
own = {"held_ns": {"major": 0, "minor": 0}, "tids": {}}
jobs = {"major": queue.Queue(), "minor": queue.Queue()}
is_exported = threading.Event()


def export(name, document, pass_on):
    own["tids"][name] = threading.get_native_id()
    while jobs[name].get():
        start_ns = time.monotonic_ns()
        json.dumps(document)
        own["held_ns"][name] += time.monotonic_ns() - start_ns
        pass_on()


def await_condition():
    """It never has work, so it has no use for the GIL."""
    own["tids"]["bystander"] = threading.get_native_id()
    condition = threading.Condition()
    with condition:
        condition.wait()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        own["tids"]["handler"] = threading.get_native_id()
        if self.path == "/slow":
            is_exported.clear()
            jobs["major"].put(True)
            while not is_exported.is_set():
                time.sleep(0.001)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def spawn(target, *arguments):
    threading.Thread(target=target, args=arguments, daemon=True).start()


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
spawn(export, "major", [ROWS] * 100, lambda: jobs["minor"].put(True))
spawn(export, "minor", [ROWS] * 30, is_exported.set)
spawn(await_condition)
spawn(server.serve_forever, 1000)
print(server.server_address[1], flush=True)
for _ in sys.stdin:
    print(json.dumps(own), flush=True)
