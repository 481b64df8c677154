"""What attaching to a running program costs, beside perf with DWARF stacks."""

import os
import signal
import subprocess
import time
from dataclasses import dataclass
from functools import partial

from measuring import Bench, Unavailable, cpu_seconds, in_turn, percent_more, program, require
from support import BUILD_DIR

ROUNDS = 4
SETTLE_S = 0.2  # perf writes its header before it starts to sample


@dataclass
class Trial:
    work_s: float
    work_cpu_s: float
    recorder_cpu_s: float = 0
    peak_mib: float = 0
    file_bytes: int = 0


def trial(bench: Bench, *recorder: object, threads: int = 0) -> Trial:
    """The recorder's command is given the PID, and writes the file "out"."""
    target = bench.tacho.start_program(program("attached"), threads)
    assert target.stdout.readline() == "ready\n"
    output = bench.work_dir / "out"
    output.unlink(missing_ok=True)
    process = bench.tacho.start_program(*recorder, target.pid) if recorder else None
    while process and not (output.exists() and output.stat().st_size):
        if process.poll() is not None:
            raise Unavailable(process.stderr.read().strip())
        time.sleep(0.02)
    time.sleep(SETTLE_S)
    before_s = cpu_seconds(target.pid)
    print(file=target.stdin, flush=True)
    result = Trial(float(target.stdout.readline()), cpu_seconds(target.pid) - before_s)
    if process:
        process.send_signal(signal.SIGINT)
        _, _, usage = os.wait4(process.pid, 0)
        result.recorder_cpu_s = usage.ru_utime + usage.ru_stime
        result.peak_mib = usage.ru_maxrss / 1024
        result.file_bytes = output.stat().st_size
    target.communicate()
    return result


def with_tacho(bench: Bench, *prefix: object, threads: int = 0) -> Trial:
    result = trial(bench, *prefix, bench.tacho.path, "record", "-o", "out", threads=threads)
    assert bench.tacho.json("report", "out")["cpu"]["sampled_ns"] > 0.5e9 * result.work_cpu_s
    return result


def with_perf(bench: Bench) -> Trial:
    perf = require("perf")
    # Like Tacho, it adds kernel frames if it may.
    options = "record -q -N -e task-clock -F 1000 --call-graph dwarf -o out -p"
    result = trial(bench, perf, *options.split())
    script = bench.cost(perf, "script", "--no-inline", "-i", "out", stderr=subprocess.DEVNULL)
    assert script.output.count("task-clock") > 500 * result.work_cpu_s
    result.recorder_cpu_s += script.cpu_s
    return result


def attach(bench: Bench) -> None:
    deny = BUILD_DIR / "tests" / "plain_deny"
    if not deny.exists():
        raise Unavailable(f"{deny.name} was not built")
    refused = (deny, "perf", "--")
    measures = partial(trial, bench), partial(with_perf, bench), partial(with_tacho, bench)
    bare, perf, *ours = in_turn(ROUNDS, *measures, partial(with_tacho, bench, *refused))

    def slowdown(trials: list[Trial]) -> list[float]:
        return percent_more([it.work_s for it in trials], [it.work_s for it in bare])

    bench.show("perf: program", slowdown(perf), "% slower")
    bench.show("perf: record and script", [it.recorder_cpu_s for it in perf], "s of CPU")
    bench.show("perf: file", [it.file_bytes / 1024 for it in perf], "KiB")
    for name, trials, prefix in zip(("perf events", "ptrace"), ours, ((), refused)):
        pairs = list(zip(trials, perf))
        bench.show(f"{name}: program", slowdown(trials), "% slower")
        for what, unit, values, most in (
            ("program's time", "x perf's", [a.work_s / b.work_s for a, b in pairs], 1),
            ("recorder", "x perf's", [a.recorder_cpu_s / b.recorder_cpu_s for a, b in pairs], 0.5),
            ("file", "% of perf's", [100 * a.file_bytes / b.file_bytes for a, b in pairs], 1),
        ):
            bench.show(f"{name}: {what}", values, unit, None if prefix else most)
        crowd = with_tacho(bench, *prefix, threads=1000)
        bench.show(f"{name}: recorder of 1,000 threads", [crowd.peak_mib], "MiB", 100)
