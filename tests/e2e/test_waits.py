"""Sampling of threads that are off the CPU."""

import json
import statistics

import pytest
from support import TIMEOUT_S

BUILDS = ["O0", "O2", "O2_frame_pointers", "O0_hardened", "O2_hardened"]
KINDS = {
    "in_mutex": ("lock", "futex"),
    "in_rwlock": ("lock", "futex"),
    "in_condition": ("other", "futex"),
    "in_semaphore": ("other", "futex"),
    "in_epoll": ("event", "epoll_"),
    "in_pipe": ("io", "read"),
    "in_sleep": ("sleep", "clock_nanosleep"),
}


def run_timed(tacho, host, scenario):
    """Returns the main thread's time by its own count, and by the samples."""
    printed = tacho("run", "-o", "out.tacho", "--", host("plain_waits"), scenario).stdout
    true_ns = {name: int(ns) for name, ns in map(str.split, printed.splitlines())}
    sql = "SELECT ifnull(kind, state) AS part, sum(weight_ns) AS ns FROM samples"
    rows = tacho.query("out.tacho", f"{sql} WHERE thread_id = 1 GROUP BY 1")
    return true_ns, {part: 0 for part in true_ns} | {row["part"]: row["ns"] for row in rows}


def percentages(times_ns, parts):
    return {part: 100 * times_ns[part] / sum(times_ns.values()) for part in parts}


def waits(tacho, recording, condition="1"):
    sql = f"SELECT * FROM samples WHERE state = 'wait' AND {condition} ORDER BY time_ns"
    return tacho.query(recording, sql)


def check_every_kind_is_open(tacho, recording):
    rows = waits(tacho, recording, "open")
    for function, (kind, call) in KINDS.items():
        [row] = [row for row in rows if function in row["stack"].split(";")]
        assert row["kind"] == kind and row["call"].startswith(call), function
        assert row["complete"] and row["weight_ns"] > 150e6, function


@pytest.fixture(scope="module")
def killed(module_tacho, host):
    return module_tacho.record(host("plain_waits"), "is_killed", status=128 + 9)


@pytest.fixture(scope="module")
def server(module_tacho, host):
    return module_tacho.record(host("wait_zones"), "serves", settings="rate=100")


@pytest.mark.parametrize("scenario", ["long_split", "short_split"])
def test_a_known_split_is_within_five_points(tacho, host, scenario):
    true_ns, sampled_ns = run_timed(tacho, host, scenario)
    expected = percentages(true_ns, true_ns)
    assert percentages(sampled_ns, true_ns) == pytest.approx(expected, abs=5)
    assert sum(sampled_ns.values()) == pytest.approx(sum(true_ns.values()), rel=0.1)


def test_time_behind_another_thread_is_runnable_and_not_waiting(tacho, host):
    true_ns, sampled_ns = run_timed(tacho, host, "shares_a_core")
    assert true_ns["runnable"] > 200e6
    assert sampled_ns["runnable"] == pytest.approx(true_ns["runnable"], rel=0.1)
    assert sum(sampled_ns.values()) - sampled_ns["cpu"] - sampled_ns["runnable"] < 30e6


@pytest.fixture(scope="module")
def framed(module_tacho, host):
    """A recording of each build. They only sleep, so they are made at the same time."""
    paths = {build: module_tacho.work_dir / f"{build}.tacho" for build in BUILDS}
    runs = [
        module_tacho.start("run", "-q", "-o", path, "--", host(f"wait_frames_{build}"))
        for build, path in paths.items()
    ]
    assert [run.wait(TIMEOUT_S) for run in runs] == [0] * len(BUILDS)
    return paths


@pytest.mark.parametrize("build", BUILDS)
def test_stacks_are_right_however_the_program_was_built(tacho, framed, build):
    rows = waits(tacho, framed[build], "kind = 'event'")
    paths = {row["stack"].partition(";main;")[2].partition("poll")[0].rstrip("_;") for row in rows}
    waiters = ["small_frame", "odd_frame", "page_frame", "huge_frame", "grown_frame"]
    assert paths == {f"caller;{name}" for name in [*waiters, "saves_registers"]}
    assert all(row["complete"] for row in rows)


def test_a_kill_keeps_each_wait_with_its_kind_and_stack(tacho, killed):
    check_every_kind_is_open(tacho, killed)


def test_a_dump_of_a_hung_process_shows_each_wait(tacho, host):
    process = tacho.start("exec", "--", host("plain_waits"), "hangs")
    assert process.stdout.readline() == "waiting\n"
    tacho("dump", process.pid, "-o", "hung.tacho")
    check_every_kind_is_open(tacho, "hung.tacho")


def test_a_wait_has_its_zone_context_start_and_length(tacho, server):
    zones = tacho.query(server, "SELECT * FROM zones ORDER BY start_ns")
    sleeps = waits(tacho, server, "kind = 'sleep'")
    assert [(row["zone"], row["context"]) for row in sleeps] == [
        ("request", zone["context"]) for zone in zones
    ]
    # The polls are 10 ms apart. The zone's own times make the wait's more exact than that.
    starts = [abs(row["time_ns"] - zone["start_ns"]) for row, zone in zip(sleeps, zones)]
    assert len(zones) == 5 and statistics.median(starts) < 1e6
    assert statistics.median(row["weight_ns"] for row in sleeps) == pytest.approx(150e6, abs=1e6)


def test_a_window_cuts_a_long_wait(tacho, killed):
    sql = "SELECT weight_ns FROM samples WHERE stack LIKE '%in_pipe%' AND state = 'wait'"
    [whole] = waits(tacho, killed, "open AND stack LIKE '%in_pipe%'")
    from_ns = whole["time_ns"] + 50_000_000
    window = ("--from", f"{from_ns}ns", "--to", f"{from_ns + 50_000_000}ns")
    assert tacho.query(killed, sql, *window) == [{"weight_ns": 50e6}]


def test_the_report_shows_threads_and_waits(tacho, server):
    wall = tacho.json("report", server, "--wall")["wall"]
    [thread] = wall["threads"]
    assert thread["sleep_ns"] == pytest.approx(750e6, rel=0.15)
    assert thread["event_ns"] == pytest.approx(600e6, rel=0.15)
    [sleep] = [wait for wait in wall["waits"] if wait["kind"] == "sleep"]
    assert (sleep["zone"], sleep["samples"]) == ("request", 5)

    text = tacho("report", server, "--wall").stdout
    assert "Wall-clock time by thread" in text and "request  serve (" in text


def test_firefox_has_waits_in_order_and_folded_has_none(tacho, server):
    profile = json.loads(tacho("export", server, "--format", "firefox", "-o", "-").stdout)
    shared, samples = profile["shared"], profile["threads"][0]["samples"]
    assert samples["time"] == sorted(samples["time"])

    slept_ms = 0
    for stack, weight_ms in zip(samples["stack"], samples["weight"]):
        frame = shared["stackTable"]["frame"][stack or 0]
        name = shared["funcTable"]["name"][shared["frameTable"]["func"][frame]]
        if shared["stringArray"][name] == "[wait: sleep]":
            category = profile["meta"]["categories"][shared["frameTable"]["category"][frame]]
            assert category["name"] == "Idle"
            slept_ms += weight_ms
    assert slept_ms == pytest.approx(750, rel=0.15)

    folded = tacho("export", server, "--format", "folded", "-o", "-", status=None).stdout
    assert sum(int(line.split()[-1]) for line in folded.splitlines()) < 5


def test_nothing_is_sampled_while_off_or_paused(tacho, host):
    rows = waits(tacho, tacho.record(host("wait_zones"), "changes_settings"), "kind = 'sleep'")
    assert [row["context"] for row in rows] == [2, 4]
    assert all(100e6 < row["weight_ns"] < 260e6 for row in rows)


def test_a_library_can_be_unloaded_under_a_walk(tacho, host):
    env = {"LIBRARY": host("lib_waits")}
    recording = tacho.record(host("plain_waits"), "unloads_a_library", env=env)
    rows = waits(tacho, recording, "kind = 'sleep'")
    assert len(rows) >= 10
    assert all(";unloads_a_library;plugin_wait;usleep" in row["stack"] for row in rows)


def test_a_process_that_is_not_dumpable_has_waits_without_stacks(tacho, host):
    recording = "out.tacho"
    own_thread = "snapshot_signal=USR2"  # the command may be root, which reads any process
    tacho("run", "-o", recording, "--set", own_thread, "--", host("plain_waits"), "is_not_dumpable")
    rows = waits(tacho, recording, "call IS NULL")
    assert sum(row["weight_ns"] for row in rows) == pytest.approx(150e6, rel=0.2)
    assert any("not dumpable" in notice for notice in tacho.json("report", recording)["notices"])


def test_each_of_a_thousand_idle_threads_is_seen(tacho, host):
    recording = tacho.record(host("plain_waits"), "has_many_threads")
    rows = waits(tacho, recording, "stack LIKE '%one_of_many;%' AND open")
    assert len({row["thread_id"] for row in rows}) == 1000
