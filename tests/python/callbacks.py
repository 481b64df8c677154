"""Spends its time entering and leaving eval loops."""

import time


def key(value):
    return value


def numbers():
    yield from range(100)


while time.thread_time() < 0.6:
    sorted(range(50), key=key)
    sum(numbers())
