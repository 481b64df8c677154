"""Python's frames in the stacks that the library takes inside the process."""

import json
import re
import signal

import pytest
from flight import wait_until
from pythons import VERSIONS, python_path
from support import PREFIX, SOURCE_DIR, TIMEOUT_S, TOOLS_DIR, run

PROGRAMS = SOURCE_DIR / "tests" / "python"
SCENES = PROGRAMS / "scenes.py"
ONE_THREAD = {"OPENBLAS_NUM_THREADS": 1}


def frames_of(stack):
    """Python 3.10 does not know a method's class, so none is kept."""
    return [frame.rsplit(".", 1)[-1] for frame in stack.split(";")]


def has_in_order(stack, *names):
    frames = iter(frames_of(stack))
    return all(name in frames for name in names)


class Recorded:
    def __init__(self, tacho, path, output=""):
        self.tacho, self.path, self.output = tacho, path, output

    def query(self, sql):
        return self.tacho.query(self.path, sql)

    def stacks(self, state="cpu"):
        rows = self.query(
            "SELECT stack, sum(weight_ns) AS ns FROM samples "
            f"WHERE state = '{state}' AND stack IS NOT NULL GROUP BY stack"
        )
        return {row["stack"]: row["ns"] / 1e9 for row in rows}

    def text(self, *flags):
        return " ".join(self.tacho("report", self.path, *flags).stdout.split())


def seconds_in(stacks, *names):
    return sum(seconds for stack, seconds in stacks.items() if has_in_order(stack, *names))


def record(tacho, mode, *command, settings="on", env=()):
    """The program prints a line when it is done, and then waits for one."""
    path = tacho.work_dir / "python.tacho"
    launcher = {
        "run": [tacho.path, "run", "-o", path, "--set", settings, "--"],
        "exec": [tacho.path, "exec", "--set", settings, "--"],
        "linked": [],
    }[mode]
    env = {**dict(env), **({} if launcher else {"TACHO": settings})}
    process = tacho.start_program(*launcher, *command, env=env)
    output = process.stdout.readline()
    if mode != "run":
        tacho("dump", process.pid, "-o", path)
    _, errors = process.communicate("\n", TIMEOUT_S)
    assert process.returncode == 0, errors
    return Recorded(tacho, path, output)


@pytest.fixture(scope="module", params=VERSIONS)
def mixed(request, module_tacho, require):
    # Without a supervisor the samples can be some ticks off, so that recording is longer.
    mode, scale = ("exec", 3) if request.param == "3.13" else ("run", 1)
    command = python_path(require, request.param), PROGRAMS / "mixed.py", scale
    recorded = record(module_tacho, mode, *command, settings="rate=1000", env=ONE_THREAD)
    return json.loads(recorded.output), recorded.stacks()


def test_shares_are_within_three_points_of_the_programs_clocks(mixed):
    clocks, stacks = mixed
    sampled = {name: seconds_in(stacks, name) for name in clocks}
    assert len(clocks) == 5
    shares = {name: seconds / sum(sampled.values()) for name, seconds in sampled.items()}
    expected = {name: seconds / sum(clocks.values()) for name, seconds in clocks.items()}
    assert shares == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    "order",
    [
        ("<module>", "timed", "query_rows", "sqlite3_step", "score", "burn"),
        ("<module>", "timed", "consume", "produce", "burn"),
        ("<module>", "timed", "run_tasks", "run_forever", "outer_task", "inner_step", "burn"),
        ("process_request_thread", "do_GET", "render_page", "burn"),
    ],
    ids=["callback", "generator", "asyncio", "server"],
)
def test_frames_are_in_the_order_of_the_calls(mixed, order):
    _, stacks = mixed
    assert seconds_in(stacks, *order) > 0.9 * seconds_in(stacks, *order[-2:]) > 0


@pytest.mark.parametrize(("mode", "build"), [("run", "3.13"), ("exec", "system")])
def test_waits_allocations_and_new_threads_have_python_stacks(tacho, require, mode, build):
    scenes = "keep_block", "start_worker", "take_nap", "hold"
    recorded = record(tacho, mode, python_path(require, build), SCENES, *scenes, settings="heap=on")
    napped = seconds_in(recorded.stacks("wait"), "<module>", "take_nap")
    assert napped > 0.5 * min(json.loads(recorded.output)["nap"], 0.3)
    (largest,) = recorded.query("SELECT stack FROM heap ORDER BY allocated_bytes DESC LIMIT 1")
    assert has_in_order(largest["stack"], "<module>", "keep_block")
    threads = tacho.json("report", recorded.path, "--threads")["threads"]
    (creating,) = filter(None, (thread["creating_stack"] for thread in threads))
    assert has_in_order(creating, "<module>", "start_worker", "start")


@pytest.mark.parametrize("build", ["3.10", "3.14"])
def test_a_crash_through_ctypes(tacho, require, build):
    command = python_path(require, build), SCENES, "read_null"
    path = tacho.record(*command, status=128 + signal.SIGSEGV)
    (crash,) = tacho.query(path, "SELECT stack FROM crashes")
    assert has_in_order(crash["stack"], "<module>", "read_null", "string_at", "ffi_call")


@pytest.mark.parametrize(
    ("scene", "order"),
    [
        ("crash_deep", r"string_at at .* descend at .* crash_deep at .* <module> at "),
        ("overflow", r"a stack overflow.* descend at scenes.py.* left out .*\[stack too deep\]"),
    ],
)
def test_a_crash_in_deep_recursion(tacho, require, scene, order):
    path = tacho.record(python_path(require, "3.11"), SCENES, scene, status=128 + signal.SIGSEGV)
    assert re.search(order, Recorded(tacho, path).text("--last-moments"))


@pytest.mark.parametrize(("build", "settings"), [("3.10", "wall=on"), ("3.12", "on")])
def test_a_dump_shows_where_threads_hang(tacho, require, build, settings):
    command = python_path(require, build), SCENES, "get_stuck"
    process = tacho.start("exec", "--set", settings, "--", *command)
    process.stdout.readline()
    dumped = Recorded(tacho, tacho.work_dir / "hang.tacho")

    def shows_both():
        tacho("dump", process.pid, "-o", dumped.path)
        stacks = dumped.stacks("wait")
        return seconds_in(stacks, "run", "await_lock") and seconds_in(stacks, "get_stuck", "hold")

    wait_until(shows_both)


def test_a_forked_child_has_old_and_new_names(tacho, require):
    stacks = Recorded(tacho, tacho.record(python_path(require, "3.12"), SCENES, "fork")).stacks()
    assert seconds_in(stacks, "<module>", "fork", "in_child", "burn") > 0.05


def test_stack_depth_counts_python_frames(tacho, require):
    path = tacho.record(python_path(require, "3.13"), SCENES, "nest", settings="stack_depth=20")
    stacks = [stack.split(";") for stack in Recorded(tacho, path).stacks() if "nest;burn" in stack]
    assert {stack[0] for stack in stacks} == {"[stack too deep]"}
    assert max(stack.count("nest") for stack in stacks) < 20


def test_endless_functions_leave_room_for_modules(tacho, require):
    command = python_path(require, "3.12"), SCENES, "make_functions", "load_late"
    recorded = Recorded(tacho, tacho.record(*command, settings="size=4M"))
    assert "Some interpreted functions lack their names" in recorded.text()
    assert seconds_in(recorded.stacks(), "<module>", "deflate") > 0.05


def test_an_unknown_version_has_native_stacks_and_a_note(tacho, require):
    recorded = Recorded(tacho, tacho.record(python_path(require, "3.9"), SCENES, "burn"))
    stacks = recorded.stacks()
    assert seconds_in(stacks, "_PyEval_EvalFrameDefault") > 0 == seconds_in(stacks, "burn")
    assert re.search(r"Python.*3\.10", recorded.text())


def test_a_filter_that_refuses_reads_leaves_native_stacks_and_a_note(tacho, require):
    command = python_path(require, "3.13"), SCENES, "refuse_reads", "burn", "take_nap", "hold"
    recorded = record(tacho, "exec", *command)
    stacks = recorded.stacks()
    assert seconds_in(stacks, "builtin_sum") > 0 == seconds_in(stacks, "burn")
    assert "refuses process_vm_readv" in recorded.text()


def stacks_with_zones(recorded):
    """Only the Firefox export shows where in a stack each zone is."""
    path = recorded.path.with_suffix(".json")
    recorded.tacho("export", recorded.path, "-o", path)
    shared = json.loads(path.read_text())["shared"]
    stacks = []
    for offset, frame in zip(shared["stackTable"]["prefixOffset"], shared["stackTable"]["frame"]):
        name = shared["stringArray"][
            shared["funcTable"]["name"][shared["frameTable"]["func"][frame]]
        ]
        stacks.append(f"{stacks[-offset]};{name}" if offset else name)
    return stacks


SCRIPT = """
import ctypes
def scripted():
    ctypes.CDLL(None).host_callback()
scripted()
"""


@pytest.mark.parametrize(
    ("mode", "how"), [("run", "linked"), ("run", "dlopen"), ("linked", "dlopen")]
)
def test_an_embedded_interpreter_among_zones(tacho, require, mode, how):
    python_path(require, "3.12")
    home = TOOLS_DIR / "python-3.12"
    library = home / "lib" / "libpython3.12.so.1.0"
    program = tacho.work_dir / "embeds"
    source = SOURCE_DIR / "tests" / "programs" / "embeds_python.c"
    includes = [f"-I{folder}/include" for folder in (PREFIX, SOURCE_DIR)]
    links = [f"-L{PREFIX}/lib", "-ltacho", f"-Wl,-rpath,{PREFIX}/lib"]
    if how == "linked":
        links += ["-Wl,--no-as-needed", library, f"-Wl,-rpath,{library.parent}"]
    run("cc", "-O0", "-g", "-rdynamic", *includes, source, "-o", program, *links)
    arguments = library if how == "dlopen" else "", SCRIPT
    recorded = record(
        tacho, mode, program, *arguments, settings="service=on", env={"PYTHONHOME": home}
    )
    order = "script_run", "outer zone", "scripted", "host_callback", "inner zone", "native_work"
    assert any(has_in_order(stack, *order) for stack in stacks_with_zones(recorded))
    later = [stack for stack in recorded.stacks() if "after_unload" in stack]
    assert later
    assert all(stack.startswith("_start;") for stack in later)
