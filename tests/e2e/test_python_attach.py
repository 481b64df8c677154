"""Python frames from outside the process: record, top and dump, and the waits under `tacho run`."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import pytest
from flight import ask, wait_until
from pythons import python_path
from support import SOURCE_DIR
from test_attach import WAYS, User, both_ways, children, prefix, user  # noqa: F401

PROGRAM = SOURCE_DIR / "tests" / "python" / "attached.py"
UNSEEN = "[Python frames not read]"
FAST = ("--set", "rate=500")


class Owner(User):
    """The user who runs the tests, and alone can reach conda-forge's builds."""

    def _options(self, **options):
        return super(User, self)._options(**options)


@contextlib.contextmanager
def in_new_folder(kind, installed):
    with tempfile.TemporaryDirectory(prefix="tacho-test-") as name:
        Path(name).chmod(0o777)
        with contextlib.closing(kind(installed, Path(name))) as command:
            yield command


@pytest.fixture
def owner(prefix):  # noqa: F811
    with in_new_folder(Owner, prefix) as command:
        yield command


def launch(command, python):
    shutil.copy(PROGRAM, command.work_dir)
    process = command.start_program(python, PROGRAM.name)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def play(process, scenario):
    return json.loads(ask(process, scenario))


def samples(command, state):
    sql = f"""select pid, stack, sum(weight_ns) as ns from samples where state = '{state}'
              group by pid, stack"""
    rows = command.query("r", sql)
    return [{**row, "stack": (row["stack"] or "").split(";")} for row in rows]


def seconds(rows, *functions):
    return sum(row["ns"] for row in rows if set(functions) <= set(row["stack"])) / 1e9


def is_getrandom(function):
    return function == "syscall" or function.endswith("getrandom")  # by the build's libc


def line_of(text):
    [number] = [n for n, line in enumerate(PROGRAM.read_text().splitlines(), 1) if text in line]
    return number


@pytest.fixture(
    scope="module",
    params=[
        ("system", "perf"),
        ("system", "ptrace"),
        ("3.10", "perf"),
        ("3.14", "ptrace"),
    ],
    ids="-".join,
)
def attached(request, prefix, require):  # noqa: F811
    """One recording of a process that is then left in a deadlock."""
    build, way = request.param
    python = python_path(require, build)
    with in_new_folder(User if build == "system" else Owner, prefix) as command:
        command.way = WAYS[way]
        command.process = process = launch(command, python)
        with command.recording(command.way, process.pid, *FAST):
            command.used_s = play(process, "work")
            command.nap_s = play(process, "nap")
            command.alternate_s = play(process, "alternate")
        play(process, "deadlock")
        command.cpu = samples(command, "cpu")
        yield command


def test_cpu_shares_agree_with_the_programs_clocks(attached):
    own_s = sum(attached.used_s.values()) + attached.alternate_s
    for function, used_s in {**attached.used_s, "alternate": attached.alternate_s}.items():
        share = seconds(attached.cpu, function) / seconds(attached.cpu)
        assert share == pytest.approx(used_s / own_s, abs=0.03), function
    assert seconds(attached.cpu) == pytest.approx(own_s, rel=0.05)


def test_both_kinds_of_frame_are_of_one_moment(attached):
    """Only `right` calls getrandom(), and the program takes turns within a millisecond."""
    stacks = [row["stack"] for row in attached.cpu]
    in_kernel = [it for it in stacks if "alternate" in it and any(map(is_getrandom, it))]
    assert in_kernel and all("right" in it for it in in_kernel)
    assert seconds(attached.cpu, "left") > 0 and seconds(attached.cpu, "right") > 0
    called_back = [it for it in stacks if "second" in it and "by_key" in it]
    order = ["<module>", "serve", "work", "second", "spin", "call_back", "by_key"]
    assert called_back and all([f for f in it if f in order] == order for it in called_back)


def burst_notices(command):
    return command.query("r", "select text from notices where text like '%in bursts%'")


def test_long_stretches_of_work_get_no_notice_of_bursts(attached):
    assert not burst_notices(attached)


def test_a_wait_has_its_function(attached):
    assert seconds(samples(attached, "wait"), "serve", "nap") > attached.nap_s / 2


def test_a_dump_shows_the_line_at_which_each_thread_is_stuck(attached):
    places = {f"{name} at attached.py:{line_of(f'# the {name}')}" for name in ("transfer", "audit")}

    def is_stuck():
        attached.run_program(*attached.way, attached.path, "dump", attached.process.pid, "-o", "d")
        text = attached("report", "d", "--last-moments").stdout
        return places <= {line.strip() for line in text.splitlines()}

    wait_until(is_stuck)


@both_ways
def test_a_library_that_is_loaded_later(owner, host, require, way):
    home = Path(python_path(require, "3.12")).parents[1]
    library = home / "lib" / "libpython3.12.so"
    process = owner.start_program(
        host("plain_late_python"), library, PROGRAM, env={"PYTHONHOME": home}
    )
    process.stdout.readline()
    with owner.recording(way, process.pid, *FAST):
        assert ask(process, "") == "ready"
        play(process, "alternate")
        play(process, "nap")
    assert seconds(samples(owner, "cpu"), "main", "serve", "alternate") > 0
    assert seconds(samples(owner, "wait"), "main", "serve", "nap") > 0


def test_an_unknown_version_has_native_stacks_and_a_note(owner, require):
    process = launch(owner, python_path(require, "3.9"))
    with owner.recording((), process.pid):
        play(process, "nap")
    waits = samples(owner, "wait")
    assert seconds(waits, "_PyEval_EvalFrameDefault") > 0 and seconds(waits, "nap") == 0
    assert len(owner.query("r", "select text from notices where text like '%Python%'")) == 1


@pytest.fixture
def python(require):
    return python_path(require, "system")


@pytest.mark.parametrize(
    ("scenario", "way"), [("bursts", "perf"), ("bursts", "ptrace"), ("brief_threads", "perf")]
)
def test_short_bursts_are_said_to_skew_the_shares(user, python, scenario, way):  # noqa: F811
    process = launch(user, python)
    with user.recording(WAYS[way], process.pid, *FAST):
        play(process, scenario)
    [notice] = burst_notices(user)
    assert f"Process {process.pid} " in notice["text"] and "`tacho run`" in notice["text"]


def test_top_and_dump_see_a_running_thread(user, python):  # noqa: F811
    process = launch(user, python)
    play(process, "forever")

    def top_sees_it():
        frame = user.json("top", process.pid, "-n", 1, "-d", "200ms")
        return any("<genexpr>" in row["function"] for row in frame["functions"])

    def dump_sees_it():
        user("dump", process.pid, "-o", "r")
        return seconds(samples(user, "cpu"), "first", "spin") > 0

    wait_until(top_sees_it)
    wait_until(dump_sees_it)


@both_ways
def test_exec_fork_and_another_pid_namespace(user, python, way):  # noqa: F811
    shutil.copy(PROGRAM, user.work_dir)
    script = f"echo; read line; exec {python} {PROGRAM.name}"
    outer = user.start_program("unshare", "-Urpf", "sh", "-c", script)
    outer.stdout.readline()
    [pid] = children(outer.pid)
    with user.recording(way, pid, *FAST):
        assert ask(outer, "") == "ready"
        play(outer, "nap")
        assert ask(outer, "replace") == "ready"
        play(outer, "fork")
    [child] = {row["pid"] for row in samples(user, "cpu") if "first" in row["stack"]}
    waits = samples(user, "wait")
    assert child != pid and seconds(waits, "nap") > 0 and seconds(waits, "serve", "fork") > 0


def test_without_ptrace_samples_are_native_and_say_so(user, python):  # noqa: F811
    process = launch(user, python)
    with user.recording(("plain_deny", "ptrace", "--"), process.pid, *FAST):
        play(process, "burn")
        play(process, "nap")
    cpu = samples(user, "cpu")
    assert seconds(cpu, UNSEEN) > seconds(cpu) / 2 and seconds(cpu, "serve") == 0
    assert seconds(samples(user, "wait"), "nap") > 0
    [notice] = user.query("r", "select text from notices where text like '%Python%'")
    assert "no Python frames" in notice["text"] and "seccomp" in notice["text"]


def test_run_has_waits_and_counts_cpu_time_once(user, python):  # noqa: F811
    shutil.copy(PROGRAM, user.work_dir)
    output = user("run", "-o", "r", "--", python, PROGRAM.name, input="nap\nwork\n").stdout
    nap_s, used_s = map(json.loads, output.splitlines()[1:3])
    assert seconds(samples(user, "wait"), "serve", "nap") > nap_s / 2
    assert seconds(samples(user, "cpu"), "spin") == pytest.approx(sum(used_s.values()), rel=0.1)
    faults = user.query("r", "select stack from page_faults")
    assert faults and not [row for row in faults if "<module>" in (row["stack"] or "")]


def test_names_past_the_limit_are_said_to_be_missing(user, python):  # noqa: F811
    process = launch(user, python)

    def is_full():
        for _ in range(20):
            play(process, "long_names")
        return user.query("r", "select * from samples where stack like '%name not recorded%'")

    with user.recording((), process.pid):
        wait_until(is_full)
    assert user.query("r", "select text from notices where text like '%filled 2 MiB%'")
