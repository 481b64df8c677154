"""What is read of each build of CPython, compared with its headers and its own tracebacks."""

import json
import re
from pathlib import Path

import pytest
from pythons import BUILDS, VERSIONS, python_path
from support import SOURCE_DIR, run

PROGRAMS = SOURCE_DIR / "tests" / "python"
FREE_THREADED = "3.14t"
COMPILE = ["gcc", "-O1", "-fPIC", "-D_GNU_SOURCE", f"-I{SOURCE_DIR / 'src'}"]
COMPLETE, TOO_DEEP, UNREADABLE = 0, 1, 3
CALLERS = {
    "steps": {"<module>"},
    "churn": {"steps"},
    "call_0": {"churn"},
    "call_1": {"churn"},
    "made_0": {"call_0"},
    "made_1": {"call_1"},
    "throw": {"churn"},
    "outer_generator": {"throw"},
    "inner_generator": {"outer_generator"},
    "__init__": {"churn"},
    "leaf": {"made_0", "made_1", "inner_generator", "__init__"},
}


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    library = tmp_path_factory.mktemp("probe") / "probe.so"
    reader = SOURCE_DIR / "src" / "common" / "interpreter"
    sources = [reader / "kinds.c", *reader.glob("cpython/*.c"), PROGRAMS / "probe.c"]
    run(*COMPILE, "-shared", *sources, "-o", library)
    return library


def ask(python, library, question):
    return json.loads(run(python, PROGRAMS / "probed.py", library, question).stdout)


@pytest.fixture(scope="module", params=[*BUILDS, FREE_THREADED])
def python(request, require):
    return python_path(require, request.param)


@pytest.fixture(scope="module")
def stacks(python, probe):
    return ask(python, probe, "all_stacks")


@pytest.mark.parametrize("build", [*VERSIONS, FREE_THREADED])
def test_offsets_are_those_of_the_headers(require, probe, tmp_path, build):
    python = python_path(require, build)
    headers = Path(python).parents[1] / "include" / f"python{build}"
    library = tmp_path / "offsets.so"
    source = PROGRAMS / "offsets.c"
    run(*COMPILE, "-shared", f"-I{headers}", source, "-Wl,--no-as-needed", probe, "-o", library)
    assert run(python, PROGRAMS / "probed.py", library, "offsets").stdout == "0\n"


def test_an_old_version_gets_a_note(require, probe):
    found = ask(python_path(require, "3.9"), probe, "find")
    assert found["match"] == 2
    assert "older than 3.10" in found["note"] and "3.10 to 3.14" in found["note"]


def test_stacks_are_pythons_own(stacks):
    whole = {case: stack for case, stack in stacks.items() if case not in ("cut", "too deep")}
    assert len(whole) == 14
    for case, stack in whole.items():
        assert [frame[:4] for frame in stack["frames"]] == stack["own"], case
        assert stack["end"] == COMPLETE, case
        places = [frame[4] for frame in stack["frames"]]
        assert places == sorted(places) and places[0] > 0, case


def test_a_callback_is_in_a_deeper_native_frame_than_its_caller(stacks):
    _, callback, caller, *_ = stacks["callback"]["frames"]
    assert callback[4] < caller[4]


def test_a_subinterpreter_is_under_its_caller(python, probe):
    names = [frame[0] for frame in ask(python, probe, "subinterpreter")["frames"]]
    assert names == ["within", "<module>", "subinterpreter", "<module>"]


def test_limits_are_marked(stacks):
    assert stacks["cut"]["frames"][2][:2] == ["x" * 505 + "...", "\ufffd.py"]
    deep = stacks["too deep"]
    assert [frame[:4] for frame in deep["frames"]] == deep["own"][:512]
    assert deep["end"] == TOO_DEEP


@pytest.mark.parametrize("build", BUILDS)
def test_the_running_thread_holds_the_gil(require, probe, build):
    assert ask(python_path(require, build), probe, "lock") == 1


def test_no_instruction_has_a_wrong_stack(python, probe):
    seen = set()
    for stack in ask(python, probe, "steps"):
        names = [frame[0].rpartition(".")[2] for frame in stack["frames"]]
        seen.update(names)
        for name, caller in zip(names, names[1:]):
            assert caller in CALLERS[name], stack
        for name, (_, file, *_) in zip(names, stack["frames"]):
            assert Path(file).stem == (name if name.startswith("made_") else "probed"), stack
        assert stack["end"] == UNREADABLE or names[-1:] == ["<module>"], stack
    assert seen == {*CALLERS, "<module>"}


def test_recorded_names_fit_their_callers_while_addresses_are_reused(tacho, python):
    path = tacho.work_dir / "recycled.tacho"
    tacho("run", "-o", path, "--set", "rate=4000", "--", python, PROGRAMS / "recycled.py")
    rows = tacho.query(path, "SELECT DISTINCT stack FROM samples WHERE stack LIKE '%made%'")
    calls = [call for row in rows for call in re.findall(r"([^;]*);made_(\d)", row["stack"])]
    assert calls
    assert all(caller == f"call_{number}" for caller, number in calls), calls


@pytest.mark.parametrize("build", ["3.11", "3.12"])
def test_a_loop_that_is_starting_does_not_hide_its_callers(tacho, require, build):
    path = tacho.record(python_path(require, build), PROGRAMS / "callbacks.py")
    rows = tacho.query(path, "SELECT stack FROM samples WHERE state = 'cpu'")
    gaps = [row["stack"] for row in rows if "[Python frames unreadable]" in row["stack"]]
    assert len(gaps) < 0.03 * len(rows)
    assert [stack for stack in gaps if "__libc_start" in stack] == []
