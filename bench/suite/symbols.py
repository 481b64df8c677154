"""How much memory it takes to name the code of a program with very much debug information."""

import re
import subprocess
from pathlib import Path

from measuring import Bench, require

DEBUG_BYTES = 500 * 10**6
MOST_MB = 400
SOURCE = Path(__file__).parents[1] / "plain" / "unit.cpp"


def link(work_dir: Path, unit: bytes, count: int) -> Path:
    objects = [work_dir / f"{number}.o" for number in range(count)]
    for number, path in enumerate(objects):
        path.write_bytes(unit.replace(b"unit00000", b"unit%05d" % number))
    program = work_dir / "large"
    subprocess.run([require("g++"), "-fuse-ld=gold", *objects, "-o", program], check=True)
    for path in objects:
        path.unlink()
    return program


def debug_bytes(program: Path) -> int:
    sizes = subprocess.check_output(["size", "-A", program], text=True)
    return sum(map(int, re.findall(r"^\.debug_\S+ +(\d+)", sizes, re.MULTILINE)))


def build(work_dir: Path) -> tuple[Path, int]:
    """The program, and how many units it has."""
    compiled = work_dir / "unit.o"
    subprocess.run([require("g++"), "-O2", "-g", "-c", SOURCE, "-o", compiled], check=True)
    unit = compiled.read_bytes()
    one, two = (debug_bytes(link(work_dir, unit, count)) for count in (1, 2))
    count = DEBUG_BYTES // (two - one) + 1
    return link(work_dir, unit, count), count


def lookup(bench: Bench) -> None:
    plain, count = build(bench.work_dir)
    print(f"{debug_bytes(plain) / 1e6:.0f} MB of debug information in {count} units")
    program, recording = bench.work_dir / "app", bench.work_dir / "large.tacho"
    for method in ("none", "zlib", "zstd"):
        subprocess.run(
            ["objcopy", f"--compress-debug-sections={method}", plain, program], check=True
        )
        cost = bench.cost(bench.tacho.path, "run", "-q", "-o", recording, program)
        lines = bench.tacho("export", "--format", "folded", "-o", "-", recording).stdout
        assert len(set(re.findall(r"unit\d+::run;unit\d+::work;", lines))) > 0.9 * count
        bench.show(f"compression: {method}", [cost.peak_mib * 2**20 / 1e6], "MB", MOST_MB)
