"""Only a failed check that met a hypervisor's pause gets a second run."""

import sys
from pathlib import Path

import pytest

MODULE = """
import itertools
import pauses, support

pauses.stolen_ms = itertools.count(0, {pause_ms}).__next__
runs = []

def test_it(tmp_path):
    runs.append(tmp_path)
    print("run", file=open("runs", "a"), flush=True)
    {body}
"""


@pytest.mark.parametrize(
    "pause_ms, body, runs, status",
    [
        (100, "assert len(set(runs)) == 2", 2, 0),
        (40, "assert len(runs) == 2", 1, 1),
        (100, "assert len(runs) == 3", 2, 1),
        (100, "assert runs", 1, 0),
        (100, "support.run('false')", 1, 1),
        (100, "support.run('sleep', 10, timeout=0.01)", 1, 1),
    ],
    ids=["paused", "not paused", "fails again", "passes", "wrong status", "hang"],
)
def test_what_is_repeated(tacho, pause_ms, body, runs, status):
    (tacho.work_dir / "test_it.py").write_text(MODULE.format(pause_ms=pause_ms, body=body))
    command = (sys.executable, "-m", "pytest", "-p", "pauses", "test_it.py")
    env = {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_ADDOPTS": ""}
    result = tacho.run_program(*command, env=env, status=status)
    assert (tacho.work_dir / "runs").read_text().split() == ["run"] * runs
    assert ("repeated after a pause of 100 ms" in result.stdout) == (runs == 2)
