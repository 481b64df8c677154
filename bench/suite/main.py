"""Runs the parts of the benchmark, each in a scratch folder of its own."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import attach
import bounds
import calls
import cpython
import disk
import fleet
import heap
import overhead
import panning
import postgres
import processes
import reading
import symbols
from measuring import Bench, Unavailable
from support import Tacho

PARTS: dict[str, Callable[[Bench], None]] = {
    "zones": calls.zones,
    "markers": calls.markers,
    "lttng": calls.lttng,
    "jfr": calls.jfr,
    "stacks": calls.stacks,
    "other-calls": calls.other_calls,
    "to-disk": disk.to_disk,
    "bytes": disk.sizes,
    "sampling": overhead.sampling,
    "always-on": overhead.always_on,
    "heaptrack": heap.beside_heaptrack,
    "pgbench": postgres.selects,
    "pgbench-connect": postgres.connections,
    "watching": overhead.watching,
    "attach": attach.attach,
    "py-spy": cpython.beside_py_spy,
    "python-always-on": cpython.always_on,
    "start-up": processes.start_up,
    "fork": processes.forks,
    "exec": processes.exec_true,
    "sleepers": processes.sleepers,
    "reading": reading.answers,
    "exports": reading.exports,
    "page": reading.pages,
    "panning": panning.timeline,
    "symbols": symbols.lookup,
    "many-stacks": bounds.stacks,
    "fleet-stacks": bounds.fleet_stacks,
    "many-markers": bounds.markers,
    "agent": fleet.agent,
    "fleet": fleet.report,
}


def run_part(name: str) -> bool:
    print(f"\n== {name}", flush=True)
    with (
        tempfile.TemporaryDirectory() as work_dir,
        tempfile.TemporaryDirectory(dir="/dev/shm") as region_dir,
    ):
        bench = Bench(Tacho(Path(work_dir), Path(region_dir)))
        try:
            PARTS[name](bench)
        except Unavailable as missing:
            print(f"Left out: {missing}")
        finally:
            bench.tacho.close()
        return bench.all_met


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    names = parser.parse_args().parts or list(PARTS)
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = os.uname()
    print(f"{model[1] if model else system.machine}, {os.cpu_count()} cores, {system.release}")
    print("A figure is a median, and its quartiles follow in brackets.")
    missed = [name for name in names if not run_part(name)]
    print(f"\nMissed a target: {', '.join(missed)}" if missed else "\nAll targets were met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
