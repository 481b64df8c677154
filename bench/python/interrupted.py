"""Reads the clock in a loop, 30 calls deep, and prints the percentage of time that was taken away.

It starts at a line of input. The gaps between readings are far steadier than the loop's speed.
"""

import sys
import time

DEPTH = 30
LENGTH_NS = 1_500_000_000
GAP_NS = 1500


def gaps_ns() -> int:
    clock = time.perf_counter_ns
    lost_ns = 0
    last_ns = clock()
    end_ns = last_ns + LENGTH_NS
    while last_ns < end_ns:
        now_ns = clock()
        if now_ns - last_ns > GAP_NS:
            lost_ns += now_ns - last_ns
        last_ns = now_ns
    return lost_ns


def descend(depth: int) -> int:
    if depth == 0:
        return gaps_ns()
    return descend(depth - 1) if depth % 5 else sum(map(descend, [depth - 1]))


print("ready", flush=True)
sys.stdin.readline()
lost_ns = descend(DEPTH)
print(100 * lost_ns / max(LENGTH_NS - lost_ns, 1), flush=True)
sys.stdin.readline()
