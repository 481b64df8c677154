"""A busy program that is dumped and changed over and over. scripts/soak runs it for longer."""

import itertools
import os
import time

from flight import ask
from report_data import calls_by_zone, loss_by_cause

SECONDS = float(os.environ.get("TACHO_SOAK_SECONDS", 6))
CHANGES = [
    "profile, heap=on",
    "noise.throttle=100/s, wall=off",
    "default, noise.stack=on, counted.histogram=on",
    "rate=off, heap=off, wall=on",
    "noise.throttle=default, noise.stack=default, rate=3000",
]


def test_memory_stays_flat_and_every_record_is_accounted_for(tacho, host):
    run = tacho.start("run", "-o", "soak.tacho", "--set", "size=2M", "--", host("soak"))
    pid = int(run.stdout.readline())
    resident_kib = []
    deadline = time.monotonic() + SECONDS
    for change in itertools.cycle(CHANGES):
        # Each change takes memory at its first use, which must lie in the first half.
        if time.monotonic() > deadline and len(resident_kib) >= 2 * len(CHANGES):
            break
        tacho("set", pid, change)
        tacho("dump", pid, "-o", "dump.tacho")
        assert tacho.json("report", "dump.tacho")["processes"][0]["pid"] == pid
        resident_kib.append(int(ask(run, "")))
        time.sleep(0.1)
    written = int(run.communicate(timeout=600)[0])
    assert run.returncode == 0

    report = tacho.json("report", "soak.tacho", "--zones", timeout=600)
    read, lost = report["zones"][0]["recorded_calls"], loss_by_cause(report)
    halfway_kib = max(resident_kib[: len(resident_kib) // 2])
    print(f"\n{written:,} zones written, {read:,} read; lost: {dict(lost)}")
    print(f"{len(resident_kib)} dumps; {halfway_kib} KiB halfway, {resident_kib[-1]} at the end")
    assert calls_by_zone(report) == {"counted": written}
    assert read <= written <= read + lost["reader behind"]
    assert resident_kib[-1] < halfway_kib + 1024
