"""The CPU sampler, on programs whose use of time is known and that know nothing of Tacho."""

import time

import pytest
from report_data import caveat_kinds, cpu_by_function, time_not_sampled_ns

CLOCK_MONOTONIC_COARSE = 6
TICK_HZ = round(1 / time.clock_getres(CLOCK_MONOTONIC_COARSE))


@pytest.fixture
def sample(tacho, host):
    """sample("SCENARIO") records it, and returns the report and what the program printed."""

    def record(scenario, rate_hz=1000):
        command = (host("plain_sampling"), scenario)
        result = tacho("run", "-o", "out.tacho", "--set", f"rate={rate_hz}", "--", *command)
        return tacho.json("report", "out.tacho"), result.stdout

    return record


def parse_times(printed):
    return {name: int(ns) for name, ns in map(str.split, printed.splitlines())}


def percentages(times_ns, names):
    return {name: 100 * times_ns[name] / sum(times_ns[other] for other in names) for name in names}


@pytest.mark.parametrize("rate_hz", [TICK_HZ, 1000], ids=["tick", "1000"])
def test_a_known_split_with_system_time_is_within_three_points(sample, rate_hz):
    report, printed = sample("split", rate_hz)
    true_ns = parse_times(printed)
    expected = percentages(true_ns, true_ns)

    assert expected["kernel_part"] > 6, "leaving system time out would not be noticed"
    assert percentages(cpu_by_function(report), true_ns) == pytest.approx(expected, abs=3)
    assert report["cpu"]["sampled_ns"] == pytest.approx(sum(true_ns.values()), rel=0.1)
    assert report["loss"] == []


@pytest.mark.parametrize("rate_hz", [100, TICK_HZ, 1000], ids=["100", "tick", "1000"])
def test_a_thread_that_runs_between_the_ticks_is_not_undercounted(sample, rate_hz):
    report, printed = sample("shares_a_core", rate_hz)
    for name, true_ns in parse_times(printed).items():
        assert cpu_by_function(report)[name] == pytest.approx(true_ns, rel=0.15), name
    assert report["cpu"]["sampled_ns"] == pytest.approx(report["cpu"]["kernel_ns"], rel=0.06)


@pytest.mark.parametrize("rate_hz", [TICK_HZ, 1000], ids=["tick", "1000"])
def test_system_time_between_the_ticks_is_not_undercounted(sample, rate_hz):
    report, _ = sample("calls_between_ticks", rate_hz)
    assert report["cpu"]["sampled_ns"] == pytest.approx(report["cpu"]["kernel_ns"], rel=0.12)


@pytest.mark.parametrize("rate_hz", [100, 1000])
@pytest.mark.parametrize("scenario", ["process_avoids_ticks", "thread_avoids_ticks"])
def test_time_that_no_tick_sees_before_the_end_is_loss(sample, scenario, rate_hz):
    report, printed = sample(scenario, rate_hz)
    counted_ns = report["cpu"]["sampled_ns"] + time_not_sampled_ns(report, rate_hz)
    assert counted_ns == pytest.approx(parse_times(printed)["total"], rel=0.15)


@pytest.mark.parametrize("rate_hz", [100, 1000])
def test_loss_is_the_time_that_ran_and_not_the_ticks_that_were_charged(sample, rate_hz):
    report, printed = sample("blocks_and_meets_every_tick", rate_hz)
    counted_ns = report["cpu"]["sampled_ns"] + time_not_sampled_ns(report, rate_hz)
    assert counted_ns == pytest.approx(parse_times(printed)["total"], rel=0.1)


def test_the_rate_is_reached_or_the_report_says_why_not(sample):
    report, _ = sample("resets_every_signal", 1000)
    rate_hz = report["cpu"]["samples"] / report["cpu"]["sampled_ns"] * 1e9
    if any("tick rate" in notice for notice in report["notices"]):
        assert rate_hz == pytest.approx(min(TICK_HZ, 1000), rel=0.25)
    else:
        assert rate_hz == pytest.approx(1000, rel=0.25)


@pytest.mark.parametrize("scenario", ["short_threads", "short_processes"])
def test_work_shorter_than_a_tick_gets_its_share_or_is_said_to_be_missing(sample, scenario):
    """On a busy core new work tends to start just after a tick, and so to end before the next."""
    report, printed = sample(scenario)
    true_ns, sampled_ns = parse_times(printed), cpu_by_function(report)
    assert sampled_ns["long_work"] == pytest.approx(true_ns["long_work"], rel=0.1)

    noise_ns = 0.3 * true_ns["brief_work"]  # three standard deviations at the slowest tick, 100 Hz
    missing_ns = true_ns["brief_work"] - sampled_ns["brief_work"]
    assert missing_ns > -noise_ns and sampled_ns["brief_work"] > 0.1 * true_ns["brief_work"]
    if missing_ns > noise_ns:
        assert "unsampled_time" in caveat_kinds(report)
        admitted_ns = report["cpu"]["kernel_ns"] - report["cpu"]["sampled_ns"]
        assert admitted_ns > missing_ns - noise_ns / 3


@pytest.mark.parametrize("scenario", ["blocks_then_starts_worker", "resets_every_signal"])
def test_blanket_changes_to_signals_do_not_stop_sampling(sample, scenario):
    report, printed = sample(scenario)
    true_ns = parse_times(printed)["worker"]
    assert cpu_by_function(report)["worker"] == pytest.approx(true_ns, rel=0.15)


def test_time_with_the_signal_blocked_is_loss_and_is_blamed_on_nothing_else(sample):
    report, printed = sample("blocks_for_a_while")
    true_ns = parse_times(printed)["worker"]
    sampled_ns = cpu_by_function(report)["worker"]
    lost_ns = time_not_sampled_ns(report, 1000)
    assert sampled_ns + lost_ns == pytest.approx(true_ns, rel=0.1)
    assert report["cpu"]["sampled_ns"] - sampled_ns < true_ns / 10


@pytest.mark.parametrize("scenario", ["waits_for_all_signals", "polls_without_retry"])
def test_the_program_never_notices_the_signal(sample, scenario):
    report, _ = sample(scenario)
    assert [process["exit_status"] for process in report["processes"]] == [0]


def test_a_program_that_handles_every_signal_is_sampled_from_outside(tacho, host, sample):
    report, _ = sample("handles_every_signal")
    assert not any("every spare" in notice for notice in report["notices"])
    assert cpu_by_function(report)["handles_every_signal"] > 0

    run = (tacho.path, "run", "-o", "inside", host("plain_sampling"), "handles_every_signal")
    assert "spare" in tacho.run_program(host("plain_deny"), "both", "--", *run).stderr


def test_a_very_deep_stack_keeps_its_inner_frames_and_is_marked(tacho, sample):
    report, _ = sample("recurses_deeply")
    assert "cut_stacks" in caveat_kinds(report)

    tree = tacho.json("report", "out.tacho", "--tree")["tree"]
    assert "deep" in tree[0]["function"]
    assert tree[1]["function"] == "recurse" and tree[1]["total_ns"] > 50e6
    assert 1000 < max(node["depth"] for node in tree) < 1100
