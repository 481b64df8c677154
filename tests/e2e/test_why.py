"""`tacho why` on servers whose slow requests have a known cause, and a costlier decoy."""

import functools
import re
import shutil
import statistics
import time
from pathlib import Path

import pytest
from flight import wait_until
from servers import Redis

PLANTED_MS = 50
# The kind of cause, a function in its stack, and the state that the kernel counts it as.
PLANTED = {
    "cpu": ("cpu", "planted_compute", "cpu"),
    "lock": ("lock", "planted_lock", "blocked"),
    "io": ("io", "planted_read", "blocked"),
    "sleeping": ("sleep", "planted_sleep", "blocked"),
    "runnable": ("runnable", "", "runnable"),
    "parked": ("parked", "lookup", "cpu"),
}


@pytest.fixture(scope="module")
def recorded(module_tacho, host):
    @functools.cache
    def record(scenario):
        env = {"PLANTED_MS": PLANTED_MS}
        if scenario in PLANTED:
            env["CLOCKS"] = f"{scenario}.clocks"
        return module_tacho.record(host("why_cases"), scenario, env=env)

    return record


def own_times_ns(path, count):
    """The mean time of the slowest requests in each state, by the program's own clocks."""
    requests = sorted(tuple(map(int, line.split())) for line in path.read_text().splitlines())
    wall, cpu, runnable = map(statistics.mean, zip(*requests[-count:]))
    return {"wall": wall, "cpu": cpu, "runnable": runnable, "blocked": wall - cpu - runnable}


def extra_ns(answer, kind, function=""):
    causes = answer["causes"]
    return sum(c["extra_ns"] for c in causes if c["kind"] == kind and function in c["stack"])


@pytest.mark.parametrize("scenario", PLANTED)
def test_causes_have_the_size_and_order_that_the_program_measured(tacho, recorded, scenario):
    kind, function, state = PLANTED[scenario]
    answer = tacho.json("why", recorded(scenario), "request")
    own = own_times_ns(recorded(scenario).with_name(f"{scenario}.clocks"), answer["slow_count"])
    assert answer["slow"]["mean_ns"] == pytest.approx(own["wall"], rel=0.1)

    # Other programs compete for the cores, and are a cause too. A call that blocks, or a fiber that
    # is parked, lasts until its thread has a core again.
    planted_ns, runnable_ns = extra_ns(answer, kind, function), extra_ns(answer, "runnable")
    absorbed_ns = 0 if kind in ("cpu", "runnable") else own["runnable"]
    assert 0.8 * own[state] < planted_ns < 1.2 * own[state] + absorbed_ns
    if kind != "runnable":
        assert runnable_ns < own["runnable"] + 0.1 * own["wall"]
        assert planted_ns + runnable_ns == pytest.approx(own[state] + own["runnable"], rel=0.2)
    first = answer["causes"][0]
    if first["kind"] != kind or function not in first["stack"]:
        assert first["kind"] == "runnable" and own["runnable"] > 0.7 * own[state]
    assert extra_ns(answer, "cpu", "decoy") == 0
    extras = [cause["extra_ns"] for cause in answer["causes"]]
    if (
        first["kind"] != "runnable"
        and len(extras) > 1
        and answer["causes"][1]["kind"] == "runnable"
    ):
        # A busy machine yields the first place to a cause with an eighth of its time.
        assert 8 * extras[0] >= extras[1]
        extras[:2] = sorted(extras[:2], reverse=True)
    assert extras == sorted(extras, reverse=True)
    assert sum(extras) + answer["unexplained_ns"] == answer["extra_ns"]


@pytest.mark.parametrize("scenario", ["none", "none_but_sampling"])
def test_no_code_is_blamed_without_a_planted_cause(tacho, recorded, scenario):
    answer = tacho.json("why", recorded(scenario), "request")
    text = tacho("why", recorded(scenario), "request").stdout
    assert {cause["kind"] for cause in answer["causes"]} <= {"runnable"}, text
    assert ("Nothing stands out" in text) == (answer["causes"] == [])


def cause_of(answer, kind):
    return next(cause for cause in answer["causes"] if cause["kind"] == kind)


def cause_in(answer, function):
    return next(cause for cause in answer["causes"] if function in cause["stack"])


def test_each_tier_has_its_cause_at_its_own_size(tacho, recorded):
    answer = tacho.json("why", recorded("tiers"), "request")
    common, rare = cause_in(answer, "planted_sleep"), cause_in(answer, "planted_stall")
    assert (common["affected"], rare["affected"]) == (40, 1)
    # The recorder estimates how much of a sleep was the wait for a CPU after it.
    assert common["each_ns"] > 0.8 * 20e6 and rare["each_ns"] > 0.8 * 100e6
    assert answer["causes"].index(common) < answer["causes"].index(rare)
    text = tacho("why", recorded("tiers"), "request").stdout
    assert re.search(r"ms in 1 of the \d+ \(\d+%\) sleeping in planted_stall", text), text


def test_a_lone_stall_is_not_averaged_with_ordinary_requests(tacho, recorded):
    answer = tacho.json("why", recorded("lone"), "request")
    assert cause_in(answer, "planted_stall")["each_ns"] > 0.8 * 1000e6
    assert answer["threshold_ns"] > 1e6  # only preemptions may join it


def test_a_cold_start_ranks_after_a_cause_that_recurs(tacho, recorded):
    answer = tacho.json("why", recorded("cold"), "request")
    cold, recurring = cause_in(answer, "planted_stall"), cause_in(answer, "planted_sleep")
    assert cold["warm_up"] and not recurring["warm_up"]
    assert answer["causes"].index(recurring) < answer["causes"].index(cold)


def test_a_recording_with_only_waits_is_told_how_to_ask(tacho):
    recording = tacho.record("sh", "-c", "sleep .01; sleep .01; sleep .01; sleep .3")
    refusal = tacho("why", recording, status=1).stderr
    assert (
        "'wait.sleep'" in refusal and "report --wall" in refusal and "has no zone," not in refusal
    )
    assert tacho.json("why", recording, "wait.sleep")["causes"][0]["kind"] == "sleep"


def test_programs_are_separate_populations(tacho, host, tmp_path):
    other = shutil.copy(host("why_cases"), tmp_path / "other_server")
    script = f"{host('why_cases')} sleeping & {other} sleeping; wait"
    answer = tacho.json("why", tacho.record("sh", "-c", script), "request")
    counts = {found["program"]: found["count"] for found in [answer, *answer["other_findings"]]}
    assert counts == {Path(host("why_cases")).name: 2000, "other_server": 2000}


def test_a_cause_has_its_zone_and_line_and_is_not_in_typical_ones(tacho, recorded):
    for scenario in ("cpu", "io"):
        answer = tacho.json("why", recorded(scenario), "request", "--over", "45ms")
        cause = cause_of(answer, scenario)
        assert cause["zone"] == answer["child_zones"][0]["name"] == "lookup"
        assert cause["file"].endswith(("why_cases.c", "work.h")) and cause["line"] > 0
        assert cause["typical_ns"] < 50e3


@pytest.mark.parametrize("percentile", [99.99, 99.9, 99.5, 99, 98])
def test_a_few_long_ones_among_many_unsampled_ones_keep_their_own_time(tacho, recorded, percentile):
    answer = tacho.json("why", recorded("rare"), "request", "--percentile", percentile)
    true_ns = 10 * PLANTED_MS * 1e6 / answer["slow_count"]
    found_ns = extra_ns(answer, "cpu", "planted_compute")
    if (
        found_ns == 0
    ):  # a cause under 5% is not listed, and a busy machine can add that much waiting
        assert true_ns < 0.06 * answer["extra_ns"] and answer["causes"][0]["kind"] == "runnable"
    else:
        assert found_ns == pytest.approx(true_ns, rel=0.15)


@pytest.mark.parametrize("scenario", ["lock", "lock_on_busy_core"])
def test_a_lock_comes_with_what_its_holder_did_unless_it_starved(tacho, recorded, scenario):
    cause = cause_of(tacho.json("why", recorded(scenario), "request"), "lock")
    holder = cause["holder"]
    assert holder["thread"] == "rebuilder"
    if holder["kind"] == "runnable":  # it uses PLANTED_MS of CPU, and waits for a core for the rest
        assert holder["stack_share"] > 0.7 and cause["each_ns"] > 3 * PLANTED_MS * 1e6
    else:
        assert holder["kind"] == "cpu" and "rebuild_table" in holder["stack"]
    assert "thread rebuilder" in tacho("why", recorded(scenario), "request").stdout


def test_values_that_go_with_slowness_are_told_from_those_that_do_not(tacho, recorded):
    answer = tacho.json("why", recorded("sleeping"), "request", "--over", "45ms")
    clues = {clue["field"]: clue for clue in answer["clues"]}
    assert set(clues) == {"tenant", "rows"} and clues["tenant"]["value"] == "acme"
    assert clues["rows"]["slow_median"] > 100 > clues["rows"]["typical_median"]


def test_each_way_to_choose_the_slow_ones(tacho, recorded):
    why = functools.partial(tacho.json, "why", recorded("sleeping"))
    sql = "select count(*) n from zones where name = 'request' and duration_ns > 5e6"
    assert (
        why("request", "--over", "5 MS")["slow_count"]
        == tacho.query(recorded("sleeping"), sql)[0]["n"]
    )
    for typed in ("99.5", "p99.5", " 99.5 % "):
        assert why(" REQUEST ", "--percentile", typed)["slow_count"] == 10
    for typed in ("700", "0x2BC"):
        answer = why("--context", typed)
        assert answer["name"] == "request" and [i["context"] for i in answer["slowest"]] == [700]
        assert "planted_sleep" in cause_of(answer, "sleep")["stack"]
    assert why("request", "--over", "1h")["causes"] == []
    unasked = why()
    names = [finding["name"] for finding in [unasked, *unasked["other_findings"]]]
    assert {"request", "lookup"} <= set(names)


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["reqest"], 1, "choose from 'request'"),
        (["request", "--budget"], 1, "no budget was set"),
        (["--context", "9999"], 1, "no instance has the context 9999"),
        (["--over", "5"], 2, "--over '5'"),
        (["--percentile", "101"], 2, "from 0 to 100"),
        (["--over", "1ms", "--budget"], 2, "only one of"),
        (["two", "words"], 2, "quote a name"),
    ],
)
def test_a_question_without_an_answer_is_refused(tacho, recorded, arguments, status, words):
    assert words in tacho("why", recorded("none"), *arguments, status=status).stderr


def test_a_budget_snapshot_explains_a_request_that_still_hangs(tacho, host):
    settings = "request.budget=300ms, snapshot_after=0"
    tacho.start_program(host("why_cases"), "hang", env={"TACHO": settings})
    wait_until(lambda: list(tacho.region_dir.rglob("*.tacho")))
    [snapshot] = tacho.region_dir.rglob("*.tacho")
    answer = tacho.json("why", snapshot)
    assert (answer["name"], answer["criterion"]) == ("request", "budget")
    assert answer["slowest"][0]["open"]
    assert answer["causes"][0]["kind"] == "io" and "planted_hang" in answer["causes"][0]["stack"]


def test_the_stalls_of_an_unmodified_redis(tacho, require):
    redis = Redis(tacho, require, tacho.path, "run", "-o", "redis.tacho", "--")
    redis.ask("debug", "populate", 1000000)
    load = redis.load("-t", "get", "-n", 10**8, "-r", 1000000)
    [pid] = re.findall(r"process_id:(\d+)", redis.ask("info", "server"))
    schedstat = Path(f"/proc/{pid}/schedstat")
    # Two sleeps mark out a time that lies within the two readings of the kernel's count.
    before = schedstat.read_text().split()
    redis.ask("debug", "sleep", 0.01)
    for _ in range(4):
        time.sleep(0.6)
        assert redis.ask("keys", "*").count("\n") == 999999
    redis.ask("debug", "sleep", 0.01)
    runnable_ns = int(schedstat.read_text().split()[1]) - int(before[1])
    load.kill()
    redis.stop()

    sql = """select min(start_ns + duration_ns) from_ns, max(start_ns) to_ns from markers
        where name = 'wait.sleep' and stack like '%;debugCommand'"""
    [marks] = tacho.query("redis.tacho", sql)
    window = ("--from", f"{marks['from_ns']}ns", "--to", f"{marks['to_ns']}ns")
    requests = tacho.json("why", "redis.tacho", *window)
    assert requests["name"] == "socket.request"
    assert "keysCommand" in cause_of(requests, "cpu")["stack"]
    answer = tacho.json("why", "redis.tacho", "loop.busy", *window)
    assert answer["name"] == "loop.busy" and answer["max_ns"] > 50e6
    assert "keysCommand" in cause_of(answer, "cpu")["stack"]
    assert answer["causes"][0]["kind"] in ("cpu", "runnable")
    assert extra_ns(answer, "runnable") * answer["slow_count"] <= 1.2 * runnable_ns
