"""The markers that the preload library records of locks, I/O, sleeps and event loops."""

import json
import signal
import time

import pytest
from support import TIMEOUT_S

EVERY_CALL = "*.threshold=0"


@pytest.fixture
def record(tacho, host):
    """Returns the recording of a scenario, and what it printed."""

    def run(scenario, settings="on", **options):
        path = tacho.work_dir / "waits.tacho"
        command = ("run", "-o", path, "--set", settings, "--", host("plain_locks_io"), scenario)
        return path, tacho(*command, **options).stdout.strip()

    return run


def markers(tacho, path, where="1"):
    rows = tacho.query(path, f"select * from markers where {where} order by start_ns")
    return [{**row, **as_object(row["data"])} for row in rows]


def as_object(data):
    return json.loads(data) if isinstance(data, str) else data or {}


def test_waits_have_their_length_stack_and_holder(tacho, record):
    path, mutex = record("locks")
    (holder,) = tacho.query(path, "select tid from threads where thread = 'hoarder'")
    waits = markers(tacho, path, "thread = 'plain_locks_io'")
    assert [(wait["name"], wait["call"], wait.get("holder_tid")) for wait in waits] == [
        ("lock.mutex", "pthread_mutex_lock", holder["tid"]),
        ("lock.rwlock", "pthread_rwlock_rdlock", holder["tid"]),
        ("lock.rwlock", "pthread_rwlock_wrlock", None),
        ("lock.mutex", "mtx_lock", holder["tid"]),
        ("wait.semaphore", "sem_wait", None),
        ("wait.condition", "pthread_cond_wait", None),
        ("wait.sleep", "usleep", None),
    ]
    assert all(wait["duration_ns"] > 19.9e6 for wait in waits)
    assert all(wait["stack"].endswith(";locks;want_locks") for wait in waits)

    report = tacho.json("report", path, "--locks")
    (group,) = (group for group in report["locks"] if group["address"] == mutex)
    assert (group["caller"], group["holder"]["thread"]) == ("want_locks", "hoarder")
    assert (group["calls"], group["total_ns"]) == (1, waits[0]["duration_ns"])
    assert len(report["other_waits"]) == 3
    assert "hoarder (" in tacho("report", path).stdout
    assert "lock.mutex" in tacho("export", path, "--format", "firefox", "-o", "-").stdout


def test_each_kind_has_a_threshold_and_a_switch(tacho, record):
    settings = "lock.mutex.threshold=1h,waits.enabled=off,wait.sleep.enabled=on"
    path, _ = record("locks", settings)
    assert {wait["name"] for wait in markers(tacho, path)} == {"lock.rwlock", "wait.sleep"}


def test_free_locks_and_tachos_own_calls_are_not_recorded(tacho, record):
    path, _ = record("uncontended", EVERY_CALL)
    # A thread learns its id the first time that it locks a recursive mutex again.
    assert [wait["name"] for wait in markers(tacho, path)] == ["lock.mutex"]
    assert len(tacho.query(path, "select * from threads")) == 1


def test_a_slow_pipe_is_in_the_report(tacho, record):
    path, _ = record("slow_pipe")
    (group,) = tacho.json("report", path, "--io")["io"]
    assert (group["kind"], group["caller"], group["bytes"]) == ("io.read", "slow_pipe", 5)
    assert group["path"].startswith("pipe:[") and group["total_ns"] > 19.9e6
    assert group["path"] in tacho("report", path, "--io").stdout


def test_file_calls_have_path_bytes_and_error(tacho, record):
    path, _ = record("files", EVERY_CALL)
    file = str(tacho.work_dir / "a file")
    calls = [(io["call"], io["path"], io["bytes"], io["error"]) for io in markers(tacho, path)]
    assert calls == [
        ("open", file, None, None),
        ("write", file, 3, None),
        ("writev", file, 2, None),
        ("fsync", file, None, None),
        ("pread", file, 4, None),
        ("open", "missing", None, "ENOENT"),
        ("open", None, None, "EFAULT"),
        ("read", None, None, "EBADF"),
    ]


def test_a_path_too_long_to_keep_is_marked(tacho, record):
    deep = tacho.work_dir.joinpath(*["d" * 200] * 3)
    deep.mkdir(parents=True)
    path, _ = record("files", EVERY_CALL, cwd=deep)
    assert markers(tacho, path)[0]["path"] == str(deep)[:508] + "..."


def test_sockets_are_named_by_address(tacho, record):
    path, server = record("sockets", EVERY_CALL)
    calls = {io["call"]: io for io in markers(tacho, path)}
    assert [calls[call]["path"] for call in ("connect", "accept", "recv")] == [server] * 3
    assert calls["send"]["path"].startswith("127.0.0.1:") and calls["send"]["path"] != server
    assert calls["send"]["bytes"] == calls["recv"]["bytes"] == 3


@pytest.mark.parametrize("scenario", ["failures", "cancelled", "old_condition", "files"])
@pytest.mark.parametrize("settings", [EVERY_CALL, "*.enabled=off"])
def test_calls_behave_as_without_tacho(tacho, host, record, scenario, settings):
    tacho.run_program(host("plain_locks_io"), scenario)
    record(scenario, settings)


def test_a_fortified_call_still_checks(record):
    record("overflow", status=128 + signal.SIGABRT)


def test_busy_stretches_lie_between_the_waits_of_the_loop(tacho, record):
    path, _ = record("event_loop")
    busy = [row["duration_ns"] for row in markers(tacho, path, "name = 'loop.busy'")]
    assert len(busy) == 19 and min(busy) > 0.99e6
    assert busy[10] > 200e6
    waits = markers(tacho, path, "name = 'loop.wait'")
    assert (waits[0]["call"], waits[0]["ready"]) == ("epoll_wait", 0)
    assert [wait["call"] for wait in waits].count("poll") == 1


def test_a_stall_of_redis_is_one_busy_stretch(tacho, require):
    socket = tacho.region_dir / "redis.sock"
    options = ("--port", 0, "--unixsocket", socket, "--save", "", "--enable-debug-command", "yes")
    server = tacho.start("run", "-o", "redis.tacho", "--", require("redis-server"), *options)
    deadline = time.monotonic() + TIMEOUT_S
    client = (require("redis-cli"), "-s", socket)
    while tacho.run_program(*client, "ping", status=None).stdout != "PONG\n":
        assert time.monotonic() < deadline
        time.sleep(0.02)
    tacho.run_program(*client, "debug", "sleep", 0.3)
    tacho.run_program(*client, "shutdown", "nosave")
    server.communicate(timeout=TIMEOUT_S)

    (sleep,) = markers(tacho, "redis.tacho", "name = 'wait.sleep' and duration_ns > 299e6")
    around = f"{sleep['start_ns']} between start_ns and start_ns + duration_ns"
    (busy,) = markers(tacho, "redis.tacho", f"name = 'loop.busy' and {around}")
    assert "debugCommand" in sleep["stack"] and busy["duration_ns"] >= sleep["duration_ns"]
