"""What one call costs the thread that makes it."""

import os
import re
import shutil
import statistics
import time

from measuring import Bench, program, require
from support import SOURCE_DIR

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def read_back(name: str, found: int, emitted: int) -> None:
    assert found == emitted, f"{name} accounts for {found:,} of {emitted:,} events"
    print(f"Read back: {name} accounts for all {emitted:,} events")


def zones(bench: Bench) -> None:
    print(bench.tacho.run_program(program("floor")).stdout.splitlines()[0])
    emitted = int(bench.relay("zones", "saved"))
    report = bench.tacho.json("report", "saved")
    kept = sum(zone["recorded_calls"] for zone in report["zones"])
    read_back("Tacho", kept + report["processes"][0]["overwritten_events"], emitted)


def markers(bench: Bench) -> None:
    emitted = int(bench.relay("markers", "saved"))
    report = bench.tacho.json("report", "saved")
    kept = sum(marker["count"] for marker in report["markers"])
    read_back("Tacho", kept + report["processes"][0]["overwritten_events"], emitted)


def stacks(bench: Bench) -> None:
    bench.relay("unwind")


def other_calls(bench: Bench) -> None:
    for name in ("fibers", "uprofiler", "locks_and_io", "heap", "idle_threads"):
        bench.relay(name)


def lttng(bench: Bench) -> None:
    """The daemon runs as an ordinary user, and is found only through its own home."""
    tacho, home = bench.tacho, bench.work_dir
    user = NOBODY if os.geteuid() == 0 else ()
    env = {"LTTNG_HOME": home, "HOME": home}
    reader = require("babeltrace2")
    emitter = shutil.copy(program("lttng"), home)
    if user:
        shutil.chown(home, 65534)
    daemon = tacho.start_program(*user, require("lttng-sessiond"), "--no-kernel", env=env)

    def control(words: str, status: int | None = 0) -> int:
        command = (*user, require("lttng"), "--no-sessiond", *words.split())
        return int(tacho.run_program(*command, env=env, status=status).returncode)

    while control("list", status=None) != 0:
        assert daemon.poll() is None, daemon.communicate()
        time.sleep(0.1)
    control("create bench --output trace")
    control("enable-channel --userspace --subbuf-size 8M --num-subbuf 8 all")
    control("enable-event --userspace --channel all peer:*")
    control("start")
    result = tacho.run_program(*user, emitter, env=env)
    control("destroy")
    daemon.terminate()
    daemon.wait()
    print(result.stdout, end="")
    counts = tacho.run_program(reader, "trace", "-c", "sink.utils.counter", "-p", "step=+0").stdout
    read_back("LTTng", int(re.findall(r"(\d+) Event messages", counts)[-1]), int(result.stderr))


def jfr(bench: Bench) -> None:
    source = SOURCE_DIR / "bench" / "peers" / "Jfr.java"
    before_ns = bench.clocks_ns()
    result = bench.tacho.run_program(require("java"), source, "peer.jfr")
    clocks_ns = statistics.mean((before_ns, bench.clocks_ns()))
    rounds = [map(float, line.split()) for line in result.stdout.splitlines()]
    summary = bench.tacho.run_program(require("jfr"), "summary", "peer.jfr").stdout
    for name, event, times_ns in zip(("zone", "marker"), ("Zone", "Request"), zip(*rounds)):
        bench.show(f"JFR {name}", [it / clocks_ns for it in times_ns], "x two clock reads")
        count, size_bytes = map(int, re.findall(rf" {event} +(\d+) +(\d+)", summary)[0])
        bench.show(f"JFR {name}, on disk", [size_bytes / count], "bytes")
        read_back("JFR", count, int(result.stderr))
