"""Spends CPU time in several ways, and prints the seconds that each function took.

Its argument multiplies them all.
"""

import asyncio
import collections
import http.client
import http.server
import json
import sqlite3
import sys
import threading
import time

import numpy

SCALE = int(sys.argv[1])
spent = collections.Counter()


def burn(seconds):
    end = time.thread_time() + seconds * SCALE
    while time.thread_time() < end:
        sum(i * i for i in range(2000))


def timed(function, *arguments):
    start = time.thread_time()
    function(*arguments)
    spent[function.__name__] += time.thread_time() - start


def sort_arrays():
    end = time.thread_time() + 0.25 * SCALE
    values = numpy.sin(numpy.arange(50000))
    while time.thread_time() < end:
        numpy.sort(values)


def score(value):
    burn(0.01)
    return value


def query_rows():
    database = sqlite3.connect(":memory:")
    database.create_function("score", 1, score)
    for value in range(15):
        database.execute("SELECT score(?)", (value,)).fetchall()


def produce():
    for value in range(10):
        burn(0.01)
        yield value


def consume():
    list(produce())


async def inner_step():
    await asyncio.sleep(0)
    burn(0.01)


async def outer_task():
    for _ in range(5):
        await inner_step()


async def both_tasks():
    await asyncio.gather(outer_task(), outer_task())


def run_tasks():
    asyncio.run(both_tasks())


def render_page():
    burn(0.15)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        timed(render_page)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def serve_requests():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        for _ in range(2):
            client = http.client.HTTPConnection(*server.server_address)
            client.request("GET", "/")
            acceptor = threading.Thread(target=server.handle_request)
            acceptor.start()
            client.getresponse()
            acceptor.join()
            client.close()


for part in sort_arrays, query_rows, consume, run_tasks:
    timed(part)
serve_requests()
print(json.dumps(spent), flush=True)
input()
