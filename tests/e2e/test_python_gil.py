"""Waiting for the GIL is a lock wait with a holder."""

import contextlib
import dataclasses
import http.client
import json
import signal
from pathlib import Path

import pytest
from flight import wait_until
from pythons import python_path
from support import SOURCE_DIR, TIMEOUT_S

PROGRAMS = SOURCE_DIR / "tests" / "python"
SLOW, QUICK_EACH = 6, 30
# Each way to record has a build of its own. 3.10 knows the holder only by its pthread_t.
WAYS = [("run", "3.13"), ("exec", "system"), ("attach", "3.10")]


@dataclasses.dataclass
class Served:
    way: str
    path: Path
    tids: dict
    held_ns: dict


def launch(tacho, way, path, *command):
    if way == "attach":
        return tacho.start_program(*command)
    return tacho.start(way, *(("-o", path) if way == "run" else ()), "--", *command)


@contextlib.contextmanager
def attached(tacho, pid, path):
    recorder = tacho.start("record", "-o", path, pid)
    wait_until(lambda: tacho("report", path, status=None).returncode == 0)
    yield
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(TIMEOUT_S) == 0, recorder.stderr.read()


@pytest.fixture(scope="module", params=WAYS, ids="-".join)
def served(request, module_tacho, require):
    tacho, (way, build) = module_tacho, request.param
    path = tacho.work_dir / f"{way}.tacho"
    server = launch(tacho, way, path, python_path(require, build), PROGRAMS / "gil_server.py")
    client = http.client.HTTPConnection("127.0.0.1", int(server.stdout.readline()), TIMEOUT_S)
    with attached(tacho, server.pid, path) if way == "attach" else contextlib.nullcontext():
        for target in (["/quick"] * QUICK_EACH + ["/slow"]) * SLOW + ["/quick"]:
            client.request("GET", target)
            assert client.getresponse().read() == b""
    client.close()
    if way == "exec":
        tacho("dump", server.pid, "-o", path)
    own = json.loads(server.communicate("\n", TIMEOUT_S)[0])
    return Served(way, path, **own)


def of_thread(rows, served, name):
    return [row for row in rows if row["tid"] == served.tids[name]]


def test_why_names_the_holder_and_its_work(module_tacho, served):
    subject = "lock.gil" if served.way == "attach" else "socket.request"  # attach sees no requests
    ask = ("why", served.path, subject, "--over", "20ms")
    cause = next(it for it in module_tacho.json(*ask)["causes"] if it["kind"] == "lock")
    root = cause["root"]
    assert (root["tid"], root["via"], root["object"]) == (served.tids["major"], "lock", "GIL")
    assert ";export;dumps;" in root["stack"]
    text = " ".join(module_tacho(*ask).stdout.split())
    assert "waiting for the GIL in" in text and "for the GIL, held by" in text
    assert "in json.dumps, under export" in text and "in its call of dumps" not in text


def test_a_caller_in_a_library_is_its_line_and_not_an_address(tacho, require):
    recording = tacho.record(python_path(require, "system"), PROGRAMS / "gil_pool.py")
    locks = tacho.json("report", recording)["locks"]
    callers = {it["caller"] for it in locks if it["kind"] == "lock.gil"}
    assert "_worker" in callers and not [it for it in callers if "+0x" in (it or "")]


def test_waited_time_is_charged_to_each_holder(module_tacho, served):
    locks = module_tacho.json("report", served.path)["locks"]
    lock = next(it for it in locks if it["kind"] == "lock.gil")
    assert lock["caller"].endswith("do_GET")
    assert lock["total_ns"] == pytest.approx(sum(served.held_ns.values()), rel=0.25)
    assert lock["holder"]["tid"] == served.tids["major"] and lock["holder"]["holders"] >= 2
    assert lock["holder"]["total_ns"] == pytest.approx(served.held_ns["major"], rel=0.25)
    # Its rounds, of 5 ms each, are one wait.
    assert lock["max_ns"] > served.held_ns["major"] / SLOW / 3


def test_only_waits_for_the_gil_are_lock_waits(module_tacho, served):
    threads = module_tacho.json("report", served.path)["wall"]["threads"]
    [handler] = of_thread(threads, served, "handler")
    assert handler["lock_ns"] > 2 * handler["other_ns"]
    for name in ("bystander", "minor"):  # in Condition.wait and Queue.get
        [thread] = of_thread(threads, served, name)
        assert thread["other_ns"] > 2 * thread["lock_ns"]


@pytest.mark.parametrize("way, build", WAYS)
def test_a_deadlock_through_the_gil(tacho, require, way, build):
    path = tacho.work_dir / "stuck.tacho"
    stuck = launch(tacho, way, path, python_path(require, build), PROGRAMS / "gil_stuck.py")
    pid, waiter = map(int, stuck.stdout.readline().split())
    if way == "attach":
        tacho.start("record", "-o", path, pid)
    reports = []

    def has_deadlock():
        if way == "exec":
            tacho("dump", pid, "-o", path)
        [written] = [*tacho.work_dir.glob(".tacho-partial-*"), path][:1]
        result = tacho("report", written, "--json", status=None)
        reports[:] = [json.loads(result.stdout)] if result.returncode == 0 else []
        return any(report["deadlocks"] for report in reports)

    wait_until(has_deadlock)
    [deadlock] = reports[0]["deadlocks"]
    assert {(it["tid"], it["waits_for"], it["holder_tid"]) for it in deadlock["threads"]} == {
        (waiter, "GIL", pid),
        (pid, "mutex", waiter),
    }


def test_a_holder_is_followed_to_its_own_wait(tacho, require):
    path = tacho.work_dir / "sleeper.tacho"
    program = (python_path(require, "3.14"), PROGRAMS / "gil_sleeper.py")
    sleeper = int(tacho("run", "-o", path, "--", *program).stdout)
    root = tacho.json("why", path, "lock.gil", "--over", "100ms")["causes"][0]["root"]
    assert (root["tid"], root["object"], root["kind"]) == (sleeper, "GIL", "sleep")
    assert "sleep_with_gil" in root["stack"].split(";")
