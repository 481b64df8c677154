"""Who ended a wait, for each way of waiting. See hosts/plain_wakes.c."""

import collections
import time

import pytest

STEP_NS = 60_000_000
QUIET = "rate=off"
Link = collections.namedtuple("Link", "kind waiter waker start_ns end_ns stack")

# The arguments, and the waiter's links in order: kind, waker, and the function that ends its stack.
CASES = {
    "threads mutex": [("lock", "first", "hold")],
    "threads mutex by_waiting": [("lock", "first", "hold")],
    "processes mutex": [("lock", "first", "hold")],
    "threads convoy": [("lock", "first", "hold"), ("lock", "second", "hold_next")],
    "threads writer": [("lock", "first", "read_long")],
    "threads spin": [("lock", "first", "hold_spin")],
    "threads condition": [("condition", "first", "notify")],
    "processes condition": [("condition", "first", "notify")],
    "threads condition then_mutex": [
        ("condition", "first", "notify"),
        ("lock", "second", "hold_past_signal"),
    ],
    "threads c11": [("condition", "first", "notify_c11")],
    "threads semaphore": [("semaphore", "first", "post")],
    "processes semaphore": [("semaphore", "first", "post")],
    "threads barrier": [("condition", "first", "arrive")],
    "processes barrier": [("condition", "first", "arrive")],
    "threads futex": [("futex", "first", "unpark")],
    "processes futex": [("futex", "first", "unpark")],
    **{
        f"processes signal {variant}": [("signal", "first", "send_signal")]
        for variant in ("sigwait", "pause", "sleep", "epoll", "signalfd")
    },
    "processes signal ignored": [],
    **{
        f"processes file {variant}": [("file lock", "first", "hold_file")]
        for variant in ("unlock", "close", "lockf", "range")
    },
    "processes file exit": [("file lock", "first", "")],
    "threads end": [("exit", "first", "")],
    "processes end": [("exit", "first", "")],
}


def links_of_waiter(tacho, host, recording):
    lines = tacho.run_program(host("links_print"), recording).stdout.splitlines()
    rows = (line.split("\t") for line in lines)
    links = [Link(*row[:3], int(row[3]), int(row[4]), row[5]) for row in rows]
    own = [link for link in links if link.waiter == "waiter" and link.kind != "preemption"]
    return sorted(own, key=lambda link: link.start_ns)


@pytest.mark.parametrize("case", CASES)
def test_a_wait_is_linked_to_each_who_held_it_up(tacho, host, case):
    recording = tacho.record(host("plain_wakes"), *case.split(), settings=QUIET)
    links = links_of_waiter(tacho, host, recording)
    long = [link for link in links if link.end_ns - link.start_ns >= 0.9 * STEP_NS]
    assert [(link.kind, link.waker) for link in long] == [row[:2] for row in CASES[case]], links
    for link, (*_, function) in zip(long, CASES[case]):
        assert not function or link.stack.split(";")[-1] == function
    assert all(a.end_ns <= b.start_ns for a, b in zip(links, links[1:]))


@pytest.mark.parametrize("call", ["system", "pclose"])
def test_the_wait_for_a_shell_is_linked_to_what_it_became(tacho, host, call):
    recording = tacho.record(host("plain_wakes"), "processes", "end", call)
    last = links_of_waiter(tacho, host, recording)[-1]
    assert (last.kind, last.waker) == ("exit", "sleep") and last.end_ns - last.start_ns > STEP_NS


def test_a_wait_that_has_not_ended_is_linked_to_the_holder(tacho, host):
    process = tacho.start("exec", "--", host("plain_wakes"), "threads", "mutex", "for_ever")
    assert process.stdout.readline()
    for _ in range(100):
        time.sleep(0.1)
        tacho("dump", process.pid, "-o", "r.tacho")
        if links := links_of_waiter(tacho, host, "r.tacho"):
            break
    assert [(link.kind, link.waker) for link in links] == [("lock", "first")]


def test_wakes_that_nobody_waits_for_are_not_recorded_and_others_have_a_rate(tacho, host):
    recording = tacho.record(host("plain_wakes"), "threads", "flood")
    printed = tacho.run_program(host("links_print"), recording, "wakes").stdout
    names, times_ns, skipped = zip(*(line.split("\t") for line in printed.splitlines()))
    assert set(names) == {"wake.signal"}
    assert len(names) <= (int(times_ns[-1]) - int(times_ns[0])) / 1e6 + 40
    assert len(names) + sum(map(int, skipped)) == 20001
    assert tacho.query(recording, "select name from markers where name like 'wake.%'") == []
