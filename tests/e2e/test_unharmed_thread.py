"""A program cannot tell Tacho's thread from none, and loses nothing where there is none."""

import os
import re
import time
from pathlib import Path

import pytest
from support import SOURCE_DIR

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="changes its user")


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def threads_of(pid):
    return list(Path(f"/proc/{pid}/task").iterdir())


def status_lines(thread, names):
    return re.findall(rf"^(?:{names}):.*", (thread / "status").read_text(), re.MULTILINE)


@pytest.fixture
def launch(tacho, host):
    """Starts the program, and returns it once it has taken these steps."""

    def start(steps, then="read", settings="on"):
        words = f"{steps} pid {then}".split()
        process = tacho.start("exec", "--set", settings, "--", host("plain_alone"), *words)
        until(lambda: int(process.stdout.readline()) == process.pid)
        return process

    return start


@pytest.mark.parametrize(
    "settings, steps, counts",
    [
        ("on", "spin count", [1]),
        ("on", "thread count", [3]),
        ("on", "thread fork", [1, 3]),
        ("on", "join fork thread count", [1, 1, 3]),
        ("service=on", "count", [2]),
        ("wall=on", "count", [2]),
        ("rate=5000", "count", [2]),
    ],
)
def test_the_thread_comes_only_with_a_need(tacho, host, settings, steps, counts):
    output = tacho("exec", "--set", settings, "--", host("plain_alone"), *steps.split()).stdout
    assert [int(word) for word in output.split()] == counts


@pytest.mark.parametrize("steps", ["join raw-exit", "worker-raw-exit"])
def test_a_raw_exit_ends_the_process_with_its_status(tacho, host, steps):
    command = host("plain_alone"), *steps.split()
    tacho("exec", "--", *command, status=tacho.run_program(*command, status=None).returncode)


@as_root
@pytest.mark.parametrize(
    "steps", ["capset setuid", "raw-capset setuid", "keepcaps setuid", "raw-setuid"]
)
def test_the_thread_has_the_rights_of_the_program(launch, steps):
    threads = threads_of(launch(steps, settings="service=on").pid)
    assert len(threads) == 2
    first, second = (status_lines(thread, r"Uid|Cap\w+") for thread in threads)
    assert first == second


@as_root
def test_a_low_process_limit_is_all_the_programs(tacho, host):
    # A real uid of its own is counted apart, and the effective one still reaches the files.
    user = 50000 + os.getpid() % 10000
    limited = "setpriv", f"--ruid={user}", "--bounding-set=-all", "prlimit", "--nproc=20"
    plain = tacho.run_program(*limited, host("plain_alone"), "fill").stdout
    assert int(plain) < 20
    assert tacho("exec", "--", *limited, host("plain_alone"), "fill").stdout == plain


def test_thread_sanitizer_lets_a_child_start_threads(tacho):
    source = SOURCE_DIR / "tests/hosts/plain_alone.c"
    tacho.run_program("gcc", "-D_GNU_SOURCE", "-fsanitize=thread", source, "-o", "checked")
    tacho("exec", "--", "./checked", "fork", "join", "fork")


def test_valgrind_finds_no_leak(tacho, host, require):
    check = require("valgrind"), "-q", "--leak-check=full", "--error-exitcode=5"
    tacho("exec", "--", *check, host("plain_alone"), "join")


def test_the_thread_parks_and_waits_still_grow(tacho, launch):
    process = launch("thread")
    service = threads_of(process.pid)[2]

    def is_parked():
        before = status_lines(service, "voluntary_ctxt_switches")
        time.sleep(0.25)
        return status_lines(service, "voluntary_ctxt_switches") == before

    def waited_ns():
        tacho("dump", process.pid, "-o", "dump.tacho")
        sql = "SELECT total(weight_ns) n FROM samples WHERE state != 'cpu'"
        return tacho.query("dump.tacho", sql)[0]["n"]

    until(lambda: (service / "comm").read_text() == "tacho\n" and is_parked())
    before_ns = waited_ns()
    time.sleep(0.1)
    assert waited_ns() - before_ns >= 2 * 0.099e9


def test_usage_and_cpu_time_need_no_thread(tacho, launch):
    process = launch("spin", settings="usage=20ms")
    assert len(threads_of(process.pid)) == 1
    tacho("dump", process.pid, "-o", "dump.tacho")
    [thread] = tacho.query("dump.tacho", "SELECT cpu_ns FROM threads")
    assert thread["cpu_ns"] >= 199e6
    for rows in "thread IS NULL", "thread IS NOT NULL":
        sql = f"SELECT total(user_ns + system_ns) n FROM usage WHERE {rows}"
        assert 100e6 < tacho.query("dump.tacho", sql)[0]["n"] <= thread["cpu_ns"]
    assert tacho.json("report", "dump.tacho")["usage"][0]["max_resident_bytes"] > 0


def test_a_sleeper_makes_a_change_before_its_next_zone(tacho, host):
    process = tacho.start_program(host("zone_per_line"), env={"TACHO": "on"})
    process.stdout.readline()
    assert "size= cannot change" in tacho("set", process.pid, "size=8M", status=1).stderr
    result = tacho("set", process.pid, "line.enabled=off")
    assert "line.enabled=off" in result.stdout and "pending" in result.stderr
    process.stdin.write("\n")
    process.stdin.flush()
    process.stdout.readline()
    assert len(threads_of(process.pid)) == 1
    assert tacho.json("set", process.pid)["line.enabled"] == "off"
    tacho("dump", process.pid, "-o", "dump.tacho")
    assert tacho.query("dump.tacho", "SELECT count(*) n FROM zones") == [{"n": 1}]


def test_a_program_that_never_sleeps_gets_the_thread_that_a_change_needs(tacho, launch):
    process = launch("", then="forever")
    tacho("set", process.pid, "snapshot_signal=USR2")
    until(lambda: len(threads_of(process.pid)) == 2)
