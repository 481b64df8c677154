"""Snapshots that a process writes of itself."""

import calendar
import os
import shutil
import signal
import time

import pytest
from support import BUILD_DIR, TIMEOUT_S


def snapshots(tacho):
    return sorted(tacho.region_dir.glob("*.snapshot.tacho"))


def await_snapshots(tacho, count=1):
    deadline = time.monotonic() + TIMEOUT_S
    while len(snapshots(tacho)) < count:
        assert time.monotonic() < deadline, "no snapshot appeared"
        time.sleep(0.01)
    return snapshots(tacho)


def trigger_of(tacho, path):
    (trigger,) = tacho.json("report", path)["snapshots"]
    return trigger


def marker_names(tacho, path):
    return [row["name"] for row in tacho.query(path, "select name from markers order by start_ns")]


@pytest.fixture
def run_case(tacho, host):
    def run(scenario, settings, program=None):
        tacho.run_program(program or host("snapshot_cases"), scenario, env={"TACHO": settings})
        return snapshots(tacho)

    return run


@pytest.fixture
def start_case(tacho, host):
    def start(scenario, settings):
        process = tacho.start_program(host("snapshot_cases"), scenario, env={"TACHO": settings})
        assert process.stdout.readline() == "ready\n"
        return process

    return start


@pytest.mark.parametrize("more", ["", ",service=off", ",request.threshold=1h"])
def test_a_zone_over_budget_is_saved_with_its_stacks(tacho, run_case, more):
    (path,) = run_case("one_slow", "Request.Budget = 200 ms" + more)
    trigger = trigger_of(tacho, path)
    assert (trigger["trigger"], trigger["zone"]) == ("budget", "request")
    assert (trigger["budget_ns"], trigger["skipped_triggers"]) == (200e6, 0)
    assert trigger["time_ns"] - trigger["zone_start_ns"] == pytest.approx(200e6, rel=0.02)
    (slow,) = tacho.query(path, "select start_ns from zones where duration_ns > 200e6")
    assert slow["start_ns"] == trigger["zone_start_ns"]
    assert "passed its budget of 200" in tacho("report", path).stdout
    assert "snapshot_culprit" in tacho("export", path, "--format", "folded", "-o", "-").stdout


def test_the_name_has_the_date_and_only_the_user_can_read_it(run_case):
    (path,) = run_case("none_slow", "snapshot_at_exit=on")
    written = calendar.timegm(time.strptime(path.name.split(".")[1], "%Y%m%d-%H%M%S"))
    assert abs(written - time.time()) < TIMEOUT_S
    assert path.stat().st_mode & 0o777 == 0o600


def test_no_snapshot_within_budget_or_when_switched_off(tacho, run_case):
    run_case("none_slow", "request.budget=10s")
    run_case("many_slow", "request.budget=1ms,snapshot_disk=off")
    run_case("many_slow", "*.budget=1ms,request.budget=off")
    assert list(tacho.region_dir.iterdir()) == []


def test_a_short_budget_is_not_hidden_by_the_fast_path(tacho, run_case):
    (path,) = run_case("barely_slow", "step.budget=100us")
    assert trigger_of(tacho, path)["zone"] == "step"


def test_a_hung_zone_gives_one_snapshot(tacho, start_case):
    process = start_case("hang", "request.budget=20ms,snapshot_after=0,snapshot_interval=0")
    (path,) = await_snapshots(tacho)
    assert trigger_of(tacho, path)["was_running"]
    assert tacho.query(path, "select name, open from zones") == [{"name": "request", "open": 1}]
    time.sleep(0.3)
    process.communicate("\n")
    assert snapshots(tacho) == [path]


def test_a_call_saves_the_time_around_it(tacho, start_case):
    start_case("window", "snapshot_before=800ms,snapshot_after=300ms")
    (path,) = await_snapshots(tacho)
    assert marker_names(tacho, path) == ["before", "after"]
    trigger = trigger_of(tacho, path)
    assert (trigger["reason"], trigger["skipped_triggers"]) == ("queue \033[31m full", 1)
    assert trigger["time_ns"] - trigger["from_ns"] == pytest.approx(800e6, rel=0.01)
    assert trigger["to_ns"] - trigger["time_ns"] >= 299e6
    assert "\033" not in tacho("report", path).stdout


def test_a_flood_after_the_trigger_does_not_evict_it(tacho, start_case):
    start_case("flood_after", "size=1M,snapshot_after=1h")
    (path,) = await_snapshots(tacho)
    assert marker_names(tacho, path) == ["trigger"]


def test_a_removed_directory_is_made_again(tacho, start_case):
    process = start_case("await_input", "snapshot_signal=SIGUSR2,snapshot_after=0")
    shutil.rmtree(tacho.region_dir)
    process.send_signal(signal.SIGUSR2)
    (path,) = await_snapshots(tacho)
    assert "SIGUSR2 arrived" in tacho("report", path).stdout


def test_signals_wait_for_their_turn(tacho, start_case):
    settings = "snapshot_signal=SIGUSR2,snapshot_after=0,snapshot_interval=400ms"
    process = start_case("await_input", settings)
    process.send_signal(signal.SIGUSR2)
    (path,) = await_snapshots(tacho)
    assert "SIGUSR2 arrived" in tacho("report", path).stdout
    process.send_signal(signal.SIGUSR2)
    first, second = (trigger_of(tacho, path) for path in await_snapshots(tacho, 2))
    assert second["to_ns"] - first["to_ns"] >= 399e6
    process.communicate("\n")
    assert process.returncode == 0


def test_the_programs_own_handler_is_left_alone(tacho, run_case):
    (path,) = run_case("own_signal", "")
    assert "snapshot_signal= was ignored" in tacho("report", path).stdout


def test_exit_snapshot_has_the_status_even_from_underscore_exit(tacho, host):
    tacho.record(host("snapshot_cases"), "quit", settings="snapshot_at_exit=on", status=3)
    (path,) = snapshots(tacho)
    assert trigger_of(tacho, path)["trigger"] == "exit"
    assert "exited with status 3" in tacho("report", path).stdout
    assert marker_names(tacho, path) == ["last"]


def test_the_rate_is_bounded_and_skipped_triggers_are_counted(tacho, run_case):
    first, last = run_case("many_slow", "request.budget=1ms,snapshot_after=0,snapshot_at_exit=on")
    assert sum(trigger_of(tacho, path)["skipped_triggers"] for path in (first, last)) == 99


def test_the_disk_is_bounded_and_other_files_are_kept(tacho, run_case):
    others = [
        tacho.region_dir / name
        for name in ("snapshot_cases.tacho", "other.20200101-000000.000000.1.snapshot.tacho")
    ]
    abandoned = tacho.region_dir / "snapshot_cases.20200101-000000.000000.1.snapshot.tacho.1.part"
    for path in (*others, abandoned):
        path.write_bytes(bytes(1 << 20))
        os.utime(path, (0, 0))
    seen = set()
    for _ in range(5):
        own = set(run_case("flood", "snapshot_disk=8M")) - set(others)
        assert len(own - seen) == 1
        seen |= own
    assert len(own) == 2 and own == set(sorted(seen)[-2:])
    assert all(path.exists() for path in others) and not abandoned.exists()


def test_a_snapshot_over_the_limit_keeps_the_newest_history(tacho, run_case):
    (path,) = run_case("flood", "snapshot_disk=512K")
    assert path.stat().st_size <= 512 << 10
    assert marker_names(tacho, path) == ["trigger"]
    assert "less history" in tacho("report", path).stdout


def test_a_limit_on_file_size_kills_nothing_and_leaves_nothing(tacho, run_case):
    run_case("small_files", "service=off")
    assert list(tacho.region_dir.iterdir()) == list(tacho.work_dir.iterdir()) == []


def test_a_child_has_its_own_snapshots(tacho, run_case):
    triggers = [trigger_of(tacho, path) for path in run_case("forked", "on")]
    assert sorted(trigger["reason"] for trigger in triggers) == ["child", "parent"]
    assert triggers[0]["pid"] != triggers[1]["pid"]


def test_a_replaced_binary_lends_no_names(tacho, host, run_case):
    program = shutil.copy(host("snapshot_cases"), tacho.work_dir / "program")
    (path,) = run_case("one_slow", "request.budget=5ms", program)
    shutil.copy(host("zone_cases"), program)
    assert "program+0x" in tacho("export", path, "--format", "folded", "-o", "-").stdout
    assert "replaced" in tacho("report", path).stdout


def test_a_program_saves_its_recording(tacho, run_case):
    run_case("save", "")
    names = sorted(path.name for path in tacho.work_dir.iterdir())
    assert names == ["running.tacho", "stopped.tacho"]
    assert [len(tacho.query(name, "select * from zones")) for name in names] == [1, 2]


def test_the_example(tacho):
    tacho.run_program(BUILD_DIR / "examples" / "snapshots")
    (path,) = snapshots(tacho)
    assert trigger_of(tacho, path)["zone"] == "frame"
    assert "load_level" in tacho("report", path).stdout
