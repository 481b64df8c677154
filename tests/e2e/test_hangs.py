"""What the threads of a stuck process wait for, and which of them are deadlocked."""

import os
import signal
import time
from pathlib import Path

import pytest
from flight import wait_until
from support import TIMEOUT_S

CONFIRMED_NS = 500e6  # by then a holder has been read many times


class Stuck:
    """A scenario of the host, which has only libtacho.so unless `launcher` adds the wrappers."""

    def __init__(self, tacho, host, scenario, *launcher):
        self.tacho = tacho
        self.path = tacho.work_dir / "hang.tacho"
        command = (tacho.path, *launcher, "--") if launcher else ()
        env = {} if launcher else {"TACHO": "on"}
        self.process = tacho.start_program(*command, host("hangs"), scenario, env=env)
        self.pid = int(self.process.stdout.readline())

    def children(self):
        return [
            int(pid)
            for pid in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        ]

    def dump(self, with_children=False):
        self.tacho("dump", self.pid, "-o", self.path, *["--no-children"] * (not with_children))
        return self.report()

    def report(self, *flags):
        return self.tacho.json("report", self.path, *flags)

    def dump_when(self, is_ready, **options):
        deadline = time.monotonic() + TIMEOUT_S
        while not is_ready(report := self.dump(**options)):
            assert time.monotonic() < deadline, report["blocked"]
            time.sleep(0.05)
        return report

    def deadlock(self, **options):
        (deadlock,) = self.dump_when(lambda report: report["deadlocks"], **options)["deadlocks"]
        return deadlock


def text_of(stuck, *flags):
    return " ".join(stuck.tacho("report", stuck.path, *flags).stdout.split())


def edges(deadlock):
    return {(wait["thread"], wait["waits_for"], wait["holder"]) for wait in deadlock["threads"]}


def long_waits(report, kind):
    return [
        wait
        for wait in report["blocked"]
        if wait["waits_for"] == kind and wait["duration_ns"] > CONFIRMED_NS
    ]


TWO = {("transfer", "mutex", "audit"), ("audit", "mutex", "transfer")}
CYCLES = {
    "two": TWO,
    "ring": {(f"r{i}", "mutex", f"r{(i + 1) % 5}") for i in range(5)},
    "itself": {("hangs", "mutex", "hangs")},
    "join": {("hangs", "join", "worker"), ("worker", "mutex", "hangs")},
    "rwlock": {("hangs", "mutex", "writer"), ("writer", "rwlock", "hangs")},
}


def has_names(report):
    return all(
        wait["thread"] != "hangs" or wait["tid"] == wait["pid"] for wait in report["blocked"]
    )


def named_deadlock(stuck):
    (deadlock,) = stuck.dump_when(lambda it: it["deadlocks"] and has_names(it))["deadlocks"]
    return deadlock


@pytest.mark.parametrize("scenario", CYCLES)
def test_a_cycle_is_a_deadlock(tacho, host, scenario):
    deadlock = named_deadlock(Stuck(tacho, host, scenario))
    assert (deadlock["kind"], edges(deadlock)) == ("cycle", CYCLES[scenario])
    waits = deadlock["threads"]
    assert [wait["holder_tid"] for wait in waits] == [wait["tid"] for wait in waits[1:] + waits[:1]]


@pytest.mark.parametrize("scenario, waiter", [("exited", "hangs"), ("main_exited", "worker")])
def test_a_lock_whose_holder_has_exited_is_a_deadlock(tacho, host, scenario, waiter):
    stuck = Stuck(tacho, host, scenario, "exec")
    deadlock = named_deadlock(stuck)
    (wait,) = deadlock["threads"]
    assert (deadlock["kind"], wait["thread"], wait["holder_exited"]) == (
        "holder exited",
        waiter,
        True,
    )
    assert wait["holder"] is not None and wait["holder_tid"] != wait["tid"]
    assert "which has exited" in text_of(stuck)


def test_a_lock_that_a_fork_left_without_its_holder_is_a_deadlock(tacho, host):
    stuck = Stuck(tacho, host, "lost_in_fork", "exec")
    (wait,) = stuck.deadlock(with_children=True)["threads"]
    assert ([wait["pid"]], wait["holder_exited"]) == (stuck.children(), True)


def test_a_cycle_can_span_processes(tacho, host):
    stuck = Stuck(tacho, host, "shared", "exec")
    waits = stuck.deadlock(with_children=True)["threads"]
    (child,) = stuck.children()
    assert {(wait["pid"], wait["holder_pid"]) for wait in waits} == {
        (stuck.pid, child),
        (child, stuck.pid),
    }
    assert stuck.dump()["deadlocks"] == []


@pytest.mark.parametrize("scenario", ["two", "shared_exited"])
def test_the_end_of_a_run_has_the_deadlock(tacho, host, scenario):
    run = tacho.work_dir / "run.tacho"
    stuck = Stuck(tacho, host, scenario, "run", "-o", run)
    dump = stuck.dump_when(lambda it: "mutex" in [wait["waits_for"] for wait in it["blocked"]])
    assert all(wait["at_least"] for wait in dump["blocked"])  # a dump reads these from outside
    (partial,) = tacho.work_dir.glob(".tacho-partial-run.tacho-*")
    wait_until(lambda: "A deadlock in" in tacho("report", partial, status=None).stdout)
    os.kill(stuck.pid, signal.SIGKILL)
    assert "A deadlock in hangs" in stuck.process.communicate(timeout=TIMEOUT_S)[1]
    (deadlock,) = tacho.json("report", run)["deadlocks"]
    assert deadlock["kind"] == ("cycle" if scenario == "two" else "holder exited")


@pytest.mark.parametrize("refused", [None, "perf"])
def test_a_killed_process_without_a_region_keeps_its_deadlock(tacho, host, refused):
    process = tacho.start_program(host("hangs"), "two")
    pid = int(process.stdout.readline())
    path = tacho.work_dir / "plain.tacho"
    deny = (host("plain_deny"), refused, "--") if refused else ()
    recorder = tacho.start_program(*deny, tacho.path, "record", str(pid), "-o", path)

    def has_deadlock():
        files = tacho.work_dir.glob("*plain.tacho*")
        return any("A deadlock in" in tacho("report", it, status=None).stdout for it in files)

    wait_until(has_deadlock)
    process.kill()
    assert recorder.wait(TIMEOUT_S) == 0
    (deadlock,) = tacho.json("report", path)["deadlocks"]
    assert edges(deadlock) == TWO


@pytest.mark.parametrize("ending", [signal.SIGSTOP, signal.SIGKILL])
def test_a_stopped_or_killed_process_keeps_its_deadlock(tacho, host, ending):
    stuck = Stuck(tacho, host, "two")
    before = named_deadlock(stuck)
    os.kill(stuck.pid, ending)
    os.waitid(os.P_PID, stuck.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
    (after,) = stuck.dump()["deadlocks"]
    assert edges(after) == TWO
    assert abs(after["start_ns"] - before["start_ns"]) < 1e6


def test_a_deadlock_outlasts_handled_signals(tacho, host):
    stuck = Stuck(tacho, host, "ticked", "exec")
    report = stuck.dump_when(lambda it: len(long_waits(it, "mutex")) == 2 and it["deadlocks"])
    assert [edges(it) for it in report["deadlocks"]] == [TWO]


def test_a_deadlock_keeps_its_start_over_a_stop(tacho, host):
    stuck = Stuck(tacho, host, "two")
    (before,) = stuck.dump_when(lambda it: len(long_waits(it, "mutex")) == 2)["deadlocks"]
    seen_ns = max(wait["start_ns"] + wait["duration_ns"] for wait in before["threads"])
    os.kill(stuck.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, stuck.pid, os.WSTOPPED)
    os.kill(stuck.pid, signal.SIGCONT)

    def has_gone_on(report):
        ends = [it["start_ns"] + it["duration_ns"] for it in long_waits(report, "mutex")]
        return len(ends) == 2 and min(ends) > seen_ns + 2 * CONFIRMED_NS

    (after,) = stuck.dump_when(has_gone_on)["deadlocks"]
    assert after["start_ns"] < seen_ns


def test_a_report_opens_with_the_deadlock_and_has_each_stack_once(tacho, host):
    stuck = Stuck(tacho, host, "two", "exec")
    named_deadlock(stuck)
    for flags in ([], ["--last-moments"]):
        text = text_of(stuck, *flags)
        assert text.index("A deadlock in") < text.index("Last moments of")
        assert text.count("take_both at") == 2
        assert "contended_" not in text


def test_a_snapshot_has_the_deadlock(tacho, host):
    settings = "snapshot_signal=USR2,snapshot_after=0"
    stuck = Stuck(tacho, host, "two", "exec", "--set", settings)
    named_deadlock(stuck)
    os.kill(stuck.pid, signal.SIGUSR2)
    deadline = time.monotonic() + TIMEOUT_S
    while not (paths := list(tacho.region_dir.glob("*.snapshot.tacho"))):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert [edges(it) for it in tacho.json("report", paths[0])["deadlocks"]] == [TWO]


def test_a_region_that_is_full_of_threads_tells_of_them_all(tacho, host):
    stuck = Stuck(tacho, host, "crowd", "exec")
    report = stuck.dump_when(lambda report: len(long_waits(report, "mutex")) == 2000)
    assert {wait["holder_tid"] for wait in long_waits(report, "mutex")} == {stuck.pid}
    assert (report["deadlocks"], report["loss"]) == ([], [])


def test_every_view_shows_a_deadlock(tacho, host):
    started = time.monotonic_ns()
    stuck = Stuck(tacho, host, "two", "exec")
    report = stuck.dump_when(lambda it: len(long_waits(it, "mutex")) == 2 and has_names(it))
    waits = report["deadlocks"][0]["threads"]
    assert all(wait["duration_ns"] < time.monotonic_ns() - started for wait in waits)
    assert {wait["object"] for wait in waits} == {"accounts", "ledger"}
    assert all(";take_both;" in wait["stack"] for wait in waits)
    (main,) = (wait for wait in report["blocked"] if wait["tid"] == stuck.pid)
    assert (main["waits_for"], main["deadlock"], main["behind_deadlock"]) == ("join", None, 1)

    for flags in ([], ["--last-moments"], ["--thread", "audit"]):
        text = text_of(stuck, *flags)
        assert "2 threads wait for each other" in text and "held by audit (tid" in text
    assert stuck.report("--to", "1ms")["deadlocks"] == []

    rows = tacho.query(stuck.path, "select * from samples where deadlock = 1")
    assert {(row["thread"], row["object"], row["holder_tid"]) for row in rows} == {
        (wait["thread"], wait["object"], wait["holder_tid"]) for wait in waits
    }
    locks = [row for row in stuck.report("--locks")["locks"] if row["open_calls"]]
    assert {
        (row["caller"], row["calls"], row["total_ns"], row["holder"]["tid"]) for row in locks
    } == {("take_both", 1, wait["duration_ns"], wait["holder_tid"]) for wait in waits}

    tacho("scrub", stuck.path, "-o", "scrubbed.tacho")
    scrubbed = tacho.json("report", "scrubbed.tacho")["deadlocks"][0]["threads"]
    assert [wait["object"] for wait in scrubbed] == [wait["object"] for wait in waits]


def test_a_wait_with_a_timeout_is_known_again_after_a_stop(tacho, host):
    stuck = Stuck(tacho, host, "timed")
    stuck.dump_when(lambda report: len(long_waits(report, "mutex")) == 2)
    os.kill(stuck.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, stuck.pid, os.WSTOPPED)
    os.kill(stuck.pid, signal.SIGCONT)
    report = stuck.dump_when(
        lambda report: "restart_syscall" in (wait["call"] for wait in long_waits(report, "mutex"))
    )
    assert report["deadlocks"] == []


@pytest.mark.parametrize("scenario, count", [("timed", 2), ("kept_in_fork", 1)])
def test_a_wait_that_can_end_is_no_deadlock(tacho, host, scenario, count):
    stuck = Stuck(tacho, host, scenario, "exec")
    report = stuck.dump_when(lambda it: len(long_waits(it, "mutex")) == count, with_children=True)
    assert report["deadlocks"] == []
    assert all(wait["holder_tid"] for wait in long_waits(report, "mutex"))


def test_threads_that_wait_for_each_other_in_turn_are_no_deadlock(tacho, host):
    stuck = Stuck(tacho, host, "turns")
    waiters = set()

    def has_seen_both(report):
        assert report["deadlocks"] == []
        waiters.update(wait["tid"] for wait in report["blocked"] if wait["waits_for"] == "mutex")
        return len(waiters) == 2

    stuck.dump_when(has_seen_both)


def test_each_kind_of_wait_is_told_with_its_object(tacho, host):
    stuck = Stuck(tacho, host, "idle")
    peer = f"127.0.0.1:{int(stuck.process.stdout.readline())}"
    (child,) = stuck.children()
    folder = tacho.work_dir
    expected = {
        "hangs": ("child", None, child),
        "fifo": ("read", f"{folder}/secret.fifo", None),
        "poller": ("poll", f"{folder}/secret.fifo", None),
        "client": ("read", peer, None),
        "opener": ("open", "unopened.fifo", None),
        "flock": ("file lock", f"{folder}/whole.lock", child),
        "fcntl": ("file lock", f"{folder}/range.lock", child),
        "sleeper": ("sleep", None, None),
    }

    def has_all(report):
        waits = report["blocked"]
        found = {it["thread"]: (it["waits_for"], it["object"], it["holder_pid"]) for it in waits}
        is_settled = len(waits) == 16 and all(it["duration_ns"] > CONFIRMED_NS for it in waits)
        return is_settled and expected.items() <= found.items()

    report = stuck.dump_when(has_all)
    assert report["deadlocks"] == []
    others = [wait for wait in report["blocked"] if wait["thread"] not in expected]
    assert {(wait["thread"], wait["waits_for"], wait["holder_tid"]) for wait in others} == {
        ("pool", "condition", None),
        ("semaphore", "semaphore", None),
        ("lookalike", "futex", None),
        ("writer", "rwlock", None),
        ("fair_writer", "rwlock", None),
        ("fair_reader", "rwlock", None),
    }
    assert len({wait["object"] for wait in others}) == 5
    assert {(row["kind"], row["path"], row["open_calls"]) for row in report["io"]} == {
        ("io.read", f"{folder}/secret.fifo", 1),
        ("io.read", peer, 1),
        ("io.open", "unopened.fifo", 1),
    }

    tacho("scrub", stuck.path, "-o", "scrubbed.tacho")
    scrubbed = tacho("report", "scrubbed.tacho", "--json").stdout
    assert '"file lock"' in scrubbed
    assert not any(text in scrubbed for text in (".fifo", "whole.lock", peer))
