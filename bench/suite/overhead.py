"""What a program pays for being recorded."""

import re
import signal
import statistics
import time
from collections.abc import Callable
from ctypes.util import find_library
from functools import partial
from typing import Any

from measuring import Bench, Unavailable, cpu_seconds, in_turn, percent_more, program, require
from servers import Redis

SECONDS = 0.5


def interrupted(bench: Bench, *prefix: object, how: str = "", **options: Any) -> float:
    """The percentage of a busy thread's time that went to interruptions and to other threads."""
    command = (*prefix, program("interrupted"), SECONDS, *how.split())
    result = bench.tacho.run_program(*command, status=None, **options)
    if result.returncode != 0:
        raise Unavailable(result.stderr.strip())
    return 100 * sum(map(float, result.stdout.split()))


def under_tacho(bench: Bench, settings: str) -> float:
    run = (bench.tacho.path, "run", "-q", "--set", settings, "-o", "sampled", "--")
    percent = interrupted(bench, *run)
    assert bench.tacho.json("report", "sampled")["cpu"]["unwound_samples"] > 900 * SECONDS
    return percent


def under_perf(bench: Bench) -> float:
    perf = require("perf")
    options = "record -q -N -e task-clock:u -F 1000 --call-graph dwarf -o sampled.perf --"
    percent = interrupted(bench, perf, *options.split())
    times = bench.tacho.run_program(perf, "script", "-G", "-F", "time", "-i", "sampled.perf")
    assert len(times.stdout.split()) > 900 * SECONDS
    return percent


def under_gperftools(bench: Bench) -> float:
    """Its own timer stops at the tick rate. Only one on the wall clock reaches 1000 Hz."""
    library = find_library("profiler")
    if library is None:
        raise Unavailable("gperftools is not installed")
    env = {"CPUPROFILE": "sampled.prof", "CPUPROFILE_FREQUENCY": 1000, "CPUPROFILE_REALTIME": 1}
    with open(bench.work_dir / "log", "w+") as log:
        percent = interrupted(bench, env={**env, "LD_PRELOAD": library}, stderr=log)
        log.seek(0)
        assert int(re.findall(r"interrupts\S* = (\d+)", log.read())[0]) > 900 * SECONDS
    return percent


def is_available(measure: Callable[[], float]) -> bool:
    try:
        measure()
    except Unavailable as missing:
        print(f"Left out: {missing}")
        return False
    return True


def sampling(bench: Bench) -> None:
    peers = {"perf": partial(under_perf, bench), "gperftools": partial(under_gperftools, bench)}
    samplers = {f"Tacho, {it},": partial(under_tacho, bench, it) for it in ("wall=off", "wall=on")}
    samplers |= {name: measure for name, measure in peers.items() if is_available(measure)}
    bases = partial(interrupted, bench), partial(interrupted, bench, how="empty")
    bare, empty, *results = in_turn(9, *bases, *samplers.values())
    floors = [value - base for value, base in zip(empty, bare)]
    bench.show("an empty handler at 1000 Hz", floors, "%")
    for name, percents in zip(samplers, results):
        ratios = [(value - base) / floor for value, base, floor in zip(percents, bare, floors)]
        bench.show(f"{name} at 1000 Hz", ratios, "x that", None if name in peers else 1.15)


def redis_cpu(bench: Bench, redis: Redis) -> float:
    before_s = cpu_seconds(redis.process.pid)
    load = redis.load("-t", "set,get", "-n", 5000)
    load.communicate()
    assert load.returncode == 0
    return cpu_seconds(redis.process.pid) - before_s


def always_on(bench: Bench) -> None:
    tacho = bench.tacho
    busy = partial(interrupted, bench)
    bare, recorded = in_turn(9, busy, partial(busy, tacho.path, "exec", "--"))
    bench.show("a CPU-bound program", [a - b for a, b in zip(recorded, bare)], "% more CPU", 1)

    # Two servers differ by their memory layout alone, so each figure comes from a new pair.
    def pair_compare() -> float:
        pair = [Redis(tacho, require), Redis(tacho, require, tacho.path, "exec", "--")]
        bare, recorded = in_turn(12, *(partial(redis_cpu, bench, redis) for redis in pair))
        tacho("dump", pair[1].process.pid, "-o", "redis.tacho")
        assert tacho.json("report", "redis.tacho")["cpu"]["samples"] > 0
        for redis in pair:
            redis.stop()
        return statistics.median(percent_more(recorded, bare))

    bench.show("redis-server under load", in_turn(7, pair_compare)[0], "% more CPU", 1)


def watching(bench: Bench) -> None:
    """Work on the other core can slow a host too, so the base is to watch a stopped twin."""
    tacho = bench.tacho
    flood = (program("flood"), "uneven", 10**12)
    host, twin = (tacho.start_program(*flood, env={"TACHO": "on,size=16M"}) for _ in range(2))
    time.sleep(1)
    twin.send_signal(signal.SIGSTOP)

    def lap() -> float:
        host.send_signal(signal.SIGUSR1)
        return float(host.stdout.readline())

    def zones_per_second(pid: int, *watcher: str) -> float:
        lap()
        tacho(*watcher, pid)
        return lap()

    for watcher in (("dump", "-o", "dumped"), ("top", "-n", "1", "-d", "100ms")):
        measures = (partial(zones_per_second, it.pid, *watcher) for it in (host, twin, twin))
        watched, base, again = in_turn(31, *measures)
        noise = statistics.median(abs(percent) for percent in percent_more(base, again))
        name = f"with tacho {watcher[0]}; the target is the noise"
        bench.show(name, percent_more(base, watched), "% slower", round(noise, 1))
    assert tacho.json("report", "dumped")["zones"]
