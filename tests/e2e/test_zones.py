"""Zones from the macro to the report: exact counts, true times, mistakes and bounded memory."""

import signal

import pytest
from report_data import calls_by_zone, loss_by_cause, zones_by_name

# What docs/instrumenting.md allows on top of size=.
TABLES_KIB = 3 * 1024


@pytest.fixture
def record(tacho, host):
    """record("SCENARIO") returns the report and what the program printed."""

    def run(scenario, settings="on", **options):
        command = (host("zone_cases"), scenario)
        result = tacho("run", "-o", "out.tacho", "--set", settings, "--", *command, **options)
        return tacho.json("report", "out.tacho"), result.stdout

    return run


def test_every_zone_of_four_threads_arrives(record):
    report, _ = record("four_threads")
    zones = zones_by_name(report)
    assert calls_by_zone(report) == {"tick": 400_000, "counted": 400_000}
    assert (zones["tick"]["recorded_calls"], zones["counted"]["recorded_calls"]) == (400_000, 0)
    assert zones["tick"]["total_ns"] > zones["counted"]["total_ns"] > 0
    assert report["loss"] == []


def test_a_ring_that_is_too_small_keeps_exact_totals_and_counts_its_loss(record):
    report, _ = record("four_threads", "size=1M,rate=off")
    assert calls_by_zone(report) == {"tick": 400_000, "counted": 400_000}
    recorded = zones_by_name(report)["tick"]["recorded_calls"]
    assert recorded + sum(loss_by_cause(report).values()) == 400_000


def test_a_zone_lasts_as_long_as_the_clock_says(record):
    report, printed = record("timed")
    inner_ns, outer_ns = map(int, printed.split())
    sleep = zones_by_name(report)["sleep"]
    for key in ("total_ns", "max_ns", "p50_ns", "p99_ns"):
        assert inner_ns * 0.999 <= sleep[key] <= outer_ns * 1.001, key


def test_a_threshold_drops_records_but_not_totals(record):
    report, _ = record("timed", "*.threshold=1min,sleep.threshold=1ms,counted.enabled=off")
    assert calls_by_zone(report) == {"sleep": 1, "tick": 100}
    zones = zones_by_name(report)
    assert (zones["sleep"]["recorded_calls"], zones["tick"]["recorded_calls"]) == (1, 0)
    assert report["loss"] == []


def test_zones_nest_deeper_than_the_stack_of_open_zones(record):
    report, _ = record("deep")
    nested = zones_by_name(report)["nested"]
    assert (nested["calls"], nested["recorded_calls"], nested["open_calls"]) == (1000, 1000, 0)
    assert report["loss"] == []


def test_mistakes_are_counted_and_spoil_nothing_else(record):
    report, _ = record("mistakes")
    assert calls_by_zone(report) == {"outer": 1, "tick": 10, "counted": 10}
    assert loss_by_cause(report) == {"zone not ended": 1, "zone not begun": 2}


def test_zones_in_signal_handlers_are_all_counted(record):
    report, printed = record("in_handlers", "rate=off")
    ticks, handlers = map(int, printed.split())
    assert calls_by_zone(report) == {"tick": ticks, "counted": ticks, "handler": handlers}
    recorded = sum(zone["recorded_calls"] for zone in report["zones"])
    assert recorded + sum(loss_by_cause(report).values()) == ticks + handlers


@pytest.mark.parametrize("scenario", ["forks", "forks_without_handlers"])
def test_a_child_starts_from_nothing(tacho, record, scenario):
    report, _ = record(scenario)
    parent, child = (
        calls_by_zone(tacho.json("report", "out.tacho", "--process", process["pid"]))
        for process in report["processes"]
    )
    assert parent == {"around": 1, "tick": 110, "counted": 110}
    assert child == {"tick": 1000, "counted": 1000}
    assert report["loss"] == []


def test_a_killed_program_shows_what_it_was_inside(record):
    report, _ = record("crashes", status=128 + signal.SIGKILL)
    [process] = report["processes"]
    assert (process["fate"], process["signal"]) == ("killed", signal.SIGKILL)
    assert calls_by_zone(report) == {"tick": 10, "counted": 10}
    assert zones_by_name(report)["doomed"]["open_calls"] == 1


def test_a_process_ends_with_its_last_thread(record):
    report, printed = record("main_leaves_first")
    assert printed == "buffered until exit"
    assert [process["fate"] for process in report["processes"]] == ["exited"]


def test_stop_and_start_continue_one_recording(record):
    report, printed = record("stops_and_starts")
    assert calls_by_zone(report) == {"tick": 1001, "counted": 1001}
    assert "rate" in printed and "fast" in printed


def test_memory_is_bounded_by_size(tacho, host):
    printed = tacho.run_program(host("zone_cases"), "endless_zones").stdout
    unrecorded_kib, warm_kib, final_kib = map(int, printed.split())
    assert 3 * 1024 < final_kib - unrecorded_kib <= 8 * 1024 + TABLES_KIB
    assert final_kib - warm_kib < 1536, "64 MB of zones came in between"
    assert list(tacho.region_dir.iterdir()) == []


@pytest.mark.parametrize("scenario", ["endless_threads", "endless_restarts"])
def test_memory_does_not_grow_with_threads_or_restarts(tacho, host, scenario):
    warm_kib, final_kib = map(int, tacho.run_program(host("zone_cases"), scenario).stdout.split())
    assert final_kib - warm_kib < 512
