"""What heap=on costs a program that allocates much, beside heaptrack."""

import re
import statistics
from functools import partial

from measuring import Bench, in_turn, percent_more, require

PYTHON = "/usr/bin/python3"
# CPython parses a part of its own library, with every object from malloc.
PARSING = """
import ast, pathlib
for path in sorted(pathlib.Path(ast.__file__).parent.glob("[a-h]*.py")):
    ast.dump(ast.parse(path.read_bytes()))
"""
ROUNDS = 7


def beside_heaptrack(bench: Bench) -> None:
    """CPU time counts the profilers' own processes. Tacho samples no CPU, as heaptrack does not."""
    tacho = bench.tacho
    env = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": 0}

    def cpu_s(*prefix: object) -> float:
        return bench.cost(*prefix, require(PYTHON), "-S", "-c", PARSING, env=env).cpu_s

    with_tacho = (tacho.path, "exec", "--set", "heap=on,rate=off", "--")
    with_heaptrack = (require("heaptrack"), "-o", "peer")
    measures = (partial(cpu_s, *prefix) for prefix in ((), with_tacho, with_heaptrack))
    bare, ours, theirs = in_turn(ROUNDS, *measures)
    ours_percent, theirs_percent = percent_more(ours, bare), percent_more(theirs, bare)
    bench.show("heap=on", ours_percent, "% more CPU")
    bench.show("heaptrack", theirs_percent, "% more CPU")
    shares = [100 * percent / statistics.median(theirs_percent) for percent in ours_percent]
    bench.show("heap=on", shares, "% of heaptrack's overhead", 5)

    recording = tacho.record(PYTHON, "-S", "-c", PARSING, settings="heap=on", env=env)
    totals = {
        row["allocator"]: row for row in tacho.json("report", recording, "--heap")["allocators"]
    }
    summary = tacho.run_program("heaptrack_print", "-n", 0, *bench.work_dir.glob("peer.*")).stdout
    calls = int(re.findall(r"calls to allocation functions: (\d+)", summary)[0])
    blocks = totals["malloc"]["allocated_blocks"]
    assert 0.7 < blocks / calls < 1.3, (blocks, calls)
    print(f"Read back: heaptrack counts {calls:,} allocations, and Tacho estimates {blocks:,}")
