"""A scene for the reports: the user's code, the standard library, a package and a C library.

The first argument is a folder with the modules that test_python_reports.py writes.
"""

import json
import sqlite3
import sys
import threading
import time

sys.path.insert(0, sys.argv[1])
TURN_S = 0.15
DOCUMENT = [{"key": number, "values": list(range(20))} for number in range(2000)]
COUNT = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 50000)
    select sum(i) from n"""


class Shop:
    def add_up(self):
        total = 0
        for number in range(100_000):
            total += number * number  # the hot line
        return total


def encode():
    json.dumps(DOCUMENT)  # the library call


def ask():
    sqlite3.connect(":memory:").execute(COUNT).fetchall()


def take(lock):
    with lock:
        pass


def main():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=take, args=[lock]).start()
    names = ("north.views", "south.views", "vendored")
    works = [__import__(name, fromlist=["work"]).work for name in names]
    for turn in (Shop().add_up, encode, ask, *works):
        end = time.thread_time() + TURN_S
        while time.thread_time() < end:
            turn()
    lock.release()


main()
