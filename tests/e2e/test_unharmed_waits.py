"""The waits and hangs of a single-threaded program, which has no service thread to poll it."""

import os
import signal
import time
from pathlib import Path

import pytest
from flight import wait_until

PLACES = ("long_sleep", "short_polls", "short_reads", "raw_sleep", "busy_reads")


@pytest.fixture(params=["exec", "linked"])
def launch(request, tacho, host):
    def start(scenario, settings="on"):
        prefix = (tacho.path, "exec", "--") if request.param == "exec" else ()
        process = tacho.start_program(
            *prefix, host("lone_waits"), scenario, env={"TACHO": settings}
        )
        return process, process.stdout.readline()

    return start


def await_state(process, state):
    wait_until(lambda: f") {state} " in Path(f"/proc/{process.pid}/stat").read_text())


def hung(launch, scenario):
    process, _ = launch(scenario)
    await_state(process, "S")
    assert len(os.listdir(f"/proc/{process.pid}/task")) == 1
    return process


def dump(tacho, process, *prefix):
    path = tacho.work_dir / "dump.tacho"
    tacho.run_program(*prefix, tacho.path, "dump", process.pid, "--no-children", "-o", path)
    return path


def only_wait(tacho, path):
    (wait,) = tacho.json("report", path)["blocked"]
    return wait


def test_each_place_gets_its_share_and_unseen_waits_get_none(tacho, launch):
    process, line = launch("mix", "rate=250")
    await_state(process, "Z")
    true_ns = dict(zip(PLACES, map(int, line.split()), strict=True))
    rows = tacho.query(
        dump(tacho, process), "select stack, weight_ns from samples where state = 'wait'"
    )
    found_ns = dict.fromkeys(PLACES, 0)
    for row in rows:
        assert "raw_sleep" not in row["stack"]
        place = next((it for it in PLACES if it in row["stack"]), "raw_sleep")
        found_ns[place] += row["weight_ns"]
    assert found_ns == pytest.approx(true_ns, abs=0.08 * sum(true_ns.values()))


@pytest.mark.parametrize("ending", [None, signal.SIGSTOP, signal.SIGKILL])
def test_a_hang_has_its_call_object_and_stack(tacho, launch, ending):
    process = hung(launch, "pipe")
    if ending:
        process.send_signal(ending)
        await_state(process, "T" if ending == signal.SIGSTOP else "Z")
    wait = only_wait(tacho, dump(tacho, process))
    assert (wait["waits_for"], wait["at_least"]) == ("read", ending == signal.SIGKILL)
    assert wait["object"].startswith("pipe:[")
    assert "await_byte" in str(wait["stack"])


@pytest.mark.parametrize("scenario", ["pipe", "hidden"])
def test_a_hang_has_its_start_whether_or_not_it_may_be_traced(tacho, launch, require, scenario):
    is_confined = scenario == "hidden" and os.geteuid() == 0
    prefix = (require("setpriv"), "--bounding-set=-sys_ptrace") if is_confined else ()
    process = hung(launch, scenario)
    since_ns = time.monotonic_ns()
    dump(tacho, process, *prefix)
    least_ns = time.monotonic_ns() - since_ns
    path = dump(tacho, process, *prefix)
    wait = only_wait(tacho, path)
    assert wait["duration_ns"] > least_ns
    assert "await_byte" in str(wait["stack"])
    (row,) = tacho.query(path, "select sum(weight_ns) as ns from samples where call = 'read'")
    assert row["ns"] == pytest.approx(wait["duration_ns"], rel=0.05)


def test_a_killed_parent_names_the_child_that_it_waited_for(tacho, launch):
    process = hung(launch, "child")
    child = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
    process.kill()
    await_state(process, "Z")
    wait = only_wait(tacho, dump(tacho, process))
    assert (wait["waits_for"], wait["holder_pid"]) == ("child", child)


def test_a_call_in_a_handler_leaves_the_wait_open(tacho, launch):
    process = hung(launch, "pipe")
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "handled\n"
    await_state(process, "S")
    process.kill()
    await_state(process, "Z")
    assert only_wait(tacho, dump(tacho, process))["waits_for"] == "read"


def test_a_jump_ends_the_wait_and_an_unwrapped_one_is_read_from_outside(tacho, launch):
    process = hung(launch, "pipe")
    process.send_signal(signal.SIGUSR2)
    assert process.stdout.readline() == "ready\n"
    await_state(process, "S")
    assert "await_line" in str(only_wait(tacho, dump(tacho, process))["stack"])
    process.kill()
    await_state(process, "Z")
    assert tacho.json("report", dump(tacho, process))["blocked"] == []
