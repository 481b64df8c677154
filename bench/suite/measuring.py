"""Takes measurements in turn, and prints them against their targets."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from support import BUILD_DIR, Tacho

Result = TypeVar("Result")


class Unavailable(Exception):
    pass


@dataclass
class Cost:
    """Of a command and the children that it waited for."""

    wall_s: float
    cpu_s: float
    peak_mib: float
    output: str


def program(name: str) -> Path:
    path = Path(BUILD_DIR, "bin", f"bench_{name}")
    if not path.exists():
        raise Unavailable(f"{path.name} was not built")
    return path


def require(name: str) -> str:
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None:
        raise Unavailable(f"{name} is not installed")
    return path


def in_turn(rounds: int, *measures: Callable[[], Result]) -> list[list[Result]]:
    """A list for each measure. Every other round runs backwards, so that a drift hits all alike."""
    results: list[list[Result]] = [[] for _ in measures]
    for number in range(rounds):
        for measure, values in list(zip(measures, results))[:: -1 if number % 2 else 1]:
            values.append(measure())
    return results


def percent_more(values: Sequence[float], bases: Sequence[float]) -> list[float]:
    return [100 * (value / base - 1) for value, base in zip(values, bases)]


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond. This is how Linux numbers a process's CPU clock."""
    return time.clock_gettime(~pid << 3 | 2)


class Bench:
    def __init__(self, tacho: Tacho) -> None:
        self.tacho = tacho
        self.work_dir: Path = tacho.work_dir
        self.all_met = True

    def show(
        self,
        name: str,
        values: Sequence[float],
        unit: str,
        most: float | None = None,
        least: float | None = None,
    ) -> None:
        middle = statistics.median(values)
        line = f"{name:44}{middle:8.2f} {unit}"
        if len(values) > 1:
            low, _, high = statistics.quantiles(values, n=4, method="inclusive")
            line += f" ({low:.2f} to {high:.2f})"
        if most is not None or least is not None:
            is_met = (most is None or middle <= most) and (least is None or middle >= least)
            line += f"; target {least if most is None else most}: {'met' if is_met else 'MISSED'}"
            self.all_met &= is_met
        print(line, flush=True)

    def relay(self, name: str, *arguments: object, **options: Any) -> str:
        """Runs a benchmark that prints its own lines, and returns its standard error."""
        result = self.tacho.run_program(program(name), *arguments, status=None, **options)
        print(result.stdout, end="", flush=True)
        assert result.returncode in (0, 1) and result.stdout, result.stderr
        self.all_met &= result.returncode == 0
        return str(result.stderr)

    def cost(self, *command: object, **options: Any) -> Cost:
        with open(self.work_dir / "output", "w+") as output:
            start_s = time.monotonic()
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = self.tacho.start_program(*command, **{**streams, **options})
            _, status, usage = os.wait4(process.pid, 0)
            wall_s = time.monotonic() - start_s
            output.seek(0)
            text = output.read()
        assert status == 0, text
        return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text)

    def clocks_ns(self) -> float:
        """What two clock reads take just now."""
        return float(self.tacho.run_program(program("floor")).stdout.split()[-1])
