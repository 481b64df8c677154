"""Whether every reader stays within its memory on recordings of awkward shapes."""

import os
import resource
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fleet import start_server
from measuring import Bench
from support import BUILD_DIR

CAP_MIB = 256
FORMATS = ("firefox", "perfetto", "chrome", "jfr", "pprof", "folded", "svg")
FILE = "recording.tacho"


@dataclass
class Shape:
    title: str
    scene: Sequence[object]  # a program of tests/hosts, and its arguments
    settings: str
    readers: Sequence[Sequence[str]] = ()  # beside READERS


READERS: Sequence[Sequence[str]] = (
    ("report", FILE),
    ("report", FILE, "--html", "report.html"),
    ("diff", FILE, FILE),
    ("query", FILE, "select count(*) from samples"),
    ("query", FILE, "select count(*) from markers"),
    ("cut", FILE, "--from", "1ms", "-o", "cut.tacho"),
    *(("export", FILE, "--format", name, "-o", os.devnull) for name in FORMATS),
)

SAMPLED = "rate=100,size=1G,wall=off"
SAMPLE_READERS = (
    ("report", FILE, "--tree", "--lines", "--callers", "leaf_cpu", "--wall", "--threads"),
    ("diff", FILE, FILE, "--html", "diff.html"),
    ("why", FILE, "request"),
    ("query", FILE, "select max(length(stack)) from samples"),
)
STACKS = (
    Shape(
        "40,000 stacks of 1,000 frames",
        ("stack_scene", "cpu", 40_000, 1000),
        SAMPLED,
        SAMPLE_READERS,
    ),
    Shape(
        "990,000 stacks of 40 frames", ("stack_scene", "cpu", 990_000, 40), SAMPLED, SAMPLE_READERS
    ),
    Shape(
        "990,000 stacks of 7 frames", ("stack_scene", "cpu", 990_000, 7), SAMPLED, SAMPLE_READERS
    ),
    Shape(
        "990,000 stacks that allocate",
        ("stack_scene", "heap", 990_000, 40),
        "size=1G,heap=on",
        (
            ("report", FILE, "--heap", "--json"),
            ("report", FILE, "--heap", "--from", "1ms"),
            ("export", FILE, "--view", "alloc", "-o", "alloc.pprof"),
            ("export", FILE, "--view", "alloc", "-o", "alloc.svg"),
        ),
    ),
    Shape(
        "990,000 stacks that sleep",
        ("stack_scene", "wait", 990_000, 40),
        "size=1G,waits.threshold=0",
        (
            ("report", FILE, "--wall", "--locks", "--io"),
            ("why", FILE, "request"),
            ("export", FILE, "--view", "wall", "-o", "wall.svg"),
        ),
    ),
)

WHY = (("why", FILE),)


def things(title: str, kind: str, count: int, readers: Sequence[Sequence[str]] = WHY) -> Shape:
    return Shape(f"{count:,} {title}", ("many_things", kind, count), "size=1G", readers)


MARKERS = (
    things("starts without an end", "starts", 30_000_000),
    things("names made at run time", "names", 20_000_000),
    things("starts and ends, all nested", "nested", 10_000_000),
    things("starts and ends on different threads", "handoffs", 10_000_000),
    things("distinct texts", "texts", 10_000_000, ()),
    things("steps of flows", "flows", 10_000_000, ()),
    things("levels of a gauge", "levels", 20_000_000, ()),
    things("contexts", "contexts", 10_000_000),
    things("intervals at 16,000 places", "sites", 50_000_000),
    things("fibers", "fibers", 5_000_000),
    things("threads", "threads", 300_000),
    things("processes", "processes", 50_000),
    Shape(
        "5,000,000 sampled blocks",
        ("many_things", "blocks", 5_000_000),
        "size=1G,heap=on,heap_interval=16",
        (("report", FILE, "--heap", "--from", "1ms"),),
    ),
    Shape("2,000,000 files", ("many_things", "files", 2_000_000), "size=1G,I/O.threshold=0"),
)


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_MIB << 20, CAP_MIB << 20))


def measure(bench: Bench, shape: Shape) -> None:
    """A reader that the cap on its address space stops has missed the target."""
    print(shape.title, flush=True)
    name, *arguments = shape.scene
    scene = (Path(BUILD_DIR, "tests", str(name)), *arguments)
    bench.tacho("run", "-q", "-o", FILE, "--set", shape.settings, "--", *scene, timeout=1200)
    for reader in (*READERS, *shape.readers):
        title = " ".join(word for word in reader if word not in (FILE, "-o", os.devnull))[:34]
        try:
            cost = bench.cost(bench.tacho.path, *reader, preexec_fn=cap)
        except AssertionError as failure:
            print(f"  {title}: MISSED: {str(failure).strip()[-200:]}", flush=True)
            bench.all_met = False
        else:
            bench.show(f"  {title}, {cost.wall_s:.1f} s", [cost.peak_mib], "MiB", CAP_MIB)


def stacks(bench: Bench) -> None:
    scene = (BUILD_DIR / "tests" / "stack_scene", "cpu", 40_000, 1000)
    run = (bench.tacho.path, "run", "-o", FILE, "--set", "rate=100,wall=off", "--")
    cost = bench.cost(*run, *scene, preexec_fn=cap)
    assert "no summary" not in cost.output, cost.output
    bench.show(f"run, with its summary, {cost.wall_s:.1f} s", [cost.peak_mib], "MiB", CAP_MIB)
    for shape in STACKS:
        measure(bench, shape)


def markers(bench: Bench) -> None:
    for shape in MARKERS:
        measure(bench, shape)


def fleet_stacks(bench: Bench) -> None:
    """As many as a report takes from the server."""
    _, flags = start_server(bench)
    scene = (BUILD_DIR / "tests" / "stack_scene", "cpu", 99_000, 40)
    bench.tacho("run", "-q", "-o", FILE, "--set", SAMPLED, "--", *scene, timeout=1200)
    print("99,000 stacks of 40 frames")
    for title, *reader in (
        ("push", "push", FILE),
        ("fleet report", "fleet", "report"),
        ("fleet report --html", "fleet", "report", "--html", "report.html"),
    ):
        cost = bench.cost(bench.tacho.path, *reader, *flags, preexec_fn=cap)
        bench.show(f"  {title}, {cost.wall_s:.1f} s", [cost.peak_mib], "MiB", CAP_MIB)
