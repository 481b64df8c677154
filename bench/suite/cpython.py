"""What Python frames cost, beside py-spy with native frames."""

import re
import signal
import statistics
import time
from functools import partial
from typing import Any

from measuring import Bench, cpu_seconds, in_turn, percent_more, require
from pythons import python_path
from support import SOURCE_DIR, TOOLS_DIR

PROGRAMS = SOURCE_DIR / "bench" / "python"
BUILD = "3.12"
ROUNDS = 5
ATTACH_S = 0.7
LENGTH_S = 1.5  # of interrupted.py


def slowdown(bench: Bench, *prefix: object, recorder: tuple[object, ...] = ()) -> float:
    """In percent. The recorder's command is given the PID."""
    python = python_path(require, BUILD)
    target = bench.tacho.start_program(*prefix, python, PROGRAMS / "interrupted.py")
    assert target.stdout.readline() == "ready\n"
    process = bench.tacho.start_program(*recorder, target.pid) if recorder else None
    time.sleep(ATTACH_S if process else 0)
    print(file=target.stdin, flush=True)
    percent = float(target.stdout.readline())
    if process:
        process.send_signal(signal.SIGINT)
        process.communicate()
    target.communicate("\n")
    return percent


def with_tacho(bench: Bench, verb: str, rate: int) -> tuple[float, float]:
    """The slowdown, and the samples that it really took in a second."""
    command = (bench.tacho.path, verb, "-o", "out", "--set", f"rate={rate}")
    is_run = verb == "run"
    percent = slowdown(bench, *command, "--") if is_run else slowdown(bench, recorder=command)
    sql = "select count(*) n from samples where stack glob '*;descend;gaps_ns*'"
    return percent, bench.tacho.query("out", sql)[0]["n"] / LENGTH_S


def with_py_spy(bench: Bench, rate: int) -> tuple[float, float]:
    py_spy = require(str(TOOLS_DIR / "py-spy" / "bin" / "py-spy"))
    options = f"record --native --format raw -o spied --rate {rate} --pid"
    percent = slowdown(bench, recorder=(py_spy, *options.split()))
    counts = re.findall(r";gaps_ns .* (\d+)$", (bench.work_dir / "spied").read_text(), re.M)
    return percent, sum(map(int, counts)) / LENGTH_S


def beside_py_spy(bench: Bench) -> None:
    for rate in (100, 1000):
        ours = (partial(with_tacho, bench, verb, rate) for verb in ("run", "record"))
        bare, *others = in_turn(
            ROUNDS, lambda: (slowdown(bench), 0.0), partial(with_py_spy, bench, rate), *ours
        )
        base = statistics.median(percent for percent, _ in bare)
        spied = [percent - base for percent, _ in others[0]]
        for name, trials in zip(("py-spy", "tacho run", "tacho record"), others):
            percents = [percent - base for percent, _ in trials]
            bench.show(f"{name} at {rate} Hz", percents, "% slower")
            bench.show("", [taken for _, taken in trials], "samples a second", least=rate / 4)
            if name != "py-spy":
                bench.show("", [a / b for a, b in zip(percents, spied)], "x py-spy's", 0.2)


def request_cpu_s(bench: Bench, server: Any, port: str) -> float:
    before_s = cpu_seconds(server.pid)
    load = bench.tacho.run_program(require("wrk"), "-t1", "-c4", "-d1", f"http://127.0.0.1:{port}/")
    [requests] = re.findall(r"(\d+) requests in", load.stdout)
    return (cpu_seconds(server.pid) - before_s) / int(requests)


def always_on(bench: Bench) -> None:
    prefix = (bench.tacho.path, "exec", "--")
    bare, recorded = in_turn(5, partial(slowdown, bench), partial(slowdown, bench, *prefix))
    bench.show("a CPU-bound program", [a - b for a, b in zip(recorded, bare)], "% slower", 1)

    # Two servers differ by their memory layout alone, so each figure comes from a new pair.
    def pair_compare() -> float:
        command = (python_path(require, BUILD), PROGRAMS / "server.py")
        pair = [bench.tacho.start_program(*before, *command) for before in ((), prefix)]
        loads = [partial(request_cpu_s, bench, it, it.stdout.readline().strip()) for it in pair]
        bare, recorded = in_turn(4, *loads)
        bench.tacho("dump", pair[1].pid, "-o", "out")
        assert bench.tacho.query("out", "select 1 from samples where stack like '%do_GET%'")
        for server in pair:
            server.kill()
        return statistics.median(percent_more(recorded, bare))

    bench.show("a threaded HTTP server under load", in_turn(5, pair_compare)[0], "% more CPU", 1)
