"""What it costs to start, fork and keep a recorded process."""

import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from measuring import Bench, cpu_seconds, in_turn, percent_more, program, require
from support import PREFIX, SOURCE_DIR

PRELOADED = {"LD_PRELOAD": PREFIX / "lib" / "libtacho-preload.so", "TACHO": "on"}


def start_up(bench: Bench) -> None:
    tacho, count = bench.tacho, 200
    loop = ("sh", "-c", f"for i in $(seq {count}); do /bin/true; done")
    run = (tacho.path, "run", "-q", "-o", "started", "--")

    def wall_s(*command: object, **options: Any) -> Callable[[], float]:
        return lambda: bench.cost(*command, **options).wall_s

    bare, *others = in_turn(7, wall_s(*loop), wall_s(*loop, env=PRELOADED), wall_s(*run, *loop))
    assert len(tacho.json("report", "started")["processes"]) > count
    for name, times_s in zip(("with the flight recorder", "under tacho run"), others):
        more_ms = [1000 * (a - b) / count for a, b in zip(times_s, bare)]
        bench.show(f"a process {name}", more_ms, "ms more", 2)

    options = ("-G", "Unix Makefiles", "-DTACHO_COMMAND=OFF")
    tacho.run_program("cmake", "-S", SOURCE_DIR, "-B", ".", *options)
    make = ("make", "--always-make", "-j2", "tacho")
    quiet = {"stdout": subprocess.DEVNULL}
    bare, recorded = in_turn(3, wall_s(*make, **quiet), wall_s(*run, *make, **quiet))
    bench.show("make -j2 of libtacho under tacho run", percent_more(recorded, bare), "% slower", 5)


def forks(bench: Bench) -> None:
    tacho, killed = bench.tacho, {}

    def fork_s(*prefix: object) -> float:
        each_s, killed[prefix] = tacho.run_program(*prefix, program("forks"), 500).stdout.split()
        return float(each_s)

    always_on = (tacho.path, "exec", "--")
    bare, recorded = in_turn(15, fork_s, partial(fork_s, *always_on))
    tacho("dump", killed[always_on], "-o", "child.tacho")
    assert tacho.json("report", "child.tacho")["processes"][0]["pid"] == int(killed[always_on])
    bench.show("fork and exit, plain", [1e6 * it for it in bare], "us")
    bench.show("fork and exit", [a / b for a, b in zip(recorded, bare)], "x that", 1.5)


def exec_true(bench: Bench) -> None:
    tacho, count = bench.tacho, 50

    def cpu_ms(*command: object) -> float:
        loop = f'for i in $(seq {count}); do "$@"; done'
        return 1000 * bench.cost("sh", "-ec", loop, "sh", *command).cpu_s / count

    true, always_on = require("true"), (tacho.path, "exec", "--")
    bare, recorded = in_turn(11, partial(cpu_ms, true), partial(cpu_ms, *always_on, true))
    tacho.run_program(*always_on, require("false"), status=1)
    assert len(tacho.json("ps")) == 1
    bench.show("true", bare, "ms of CPU")
    bench.show("tacho exec -- true", recorded, "ms of CPU", 2)


def sleepers(bench: Bench) -> None:
    tacho, count = bench.tacho, 200

    def start(*prefix: object) -> list[int]:
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return [tacho.start_program(*prefix, "sleep", 600, **quiet).pid for _ in range(count)]

    def percent(pids: list[int]) -> float:
        start_s, before_s = time.monotonic(), sum(map(cpu_seconds, pids))
        time.sleep(1)
        return 100 * (sum(map(cpu_seconds, pids)) - before_s) / (time.monotonic() - start_s)

    groups = start(), start(tacho.path, "exec", "--")
    while any(Path(f"/proc/{pid}/comm").read_text() != "sleep\n" for pid in groups[1]):
        time.sleep(0.1)
    time.sleep(2)
    bare, recorded = in_turn(5, *(partial(percent, pids) for pids in groups))
    assert {it["pid"] for it in tacho.json("ps")} == set(groups[1])
    tacho("dump", groups[1][0], "-o", "sleeper.tacho")
    assert "nanosleep" in tacho("report", "--last-moments", "sleeper.tacho").stdout
    more = [a - b for a, b in zip(recorded, bare)]
    bench.show(f"{count} sleeping processes", more, "% of a core", 0.2)
