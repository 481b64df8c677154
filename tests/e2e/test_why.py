"""`tacho why` on servers whose slow requests have a known cause, and a costlier decoy."""

import functools
import time

import pytest
from flight import wait_until
from servers import Redis

PLANTED_NS = 10e6
PLANTED = {
    "cpu": ("cpu", "planted_compute"),
    "lock": ("lock", "planted_lock"),
    "io": ("io", "planted_read"),
    "sleeping": ("sleep", "planted_sleep"),
    "runnable": ("runnable", ""),
    "parked": ("parked", "lookup"),
}


@pytest.fixture(scope="module")
def recorded(module_tacho, host):
    return functools.cache(lambda scenario: module_tacho.record(host("why_cases"), scenario))


@pytest.mark.parametrize("scenario", PLANTED)
def test_the_planted_cause_comes_first(tacho, recorded, scenario):
    kind, function = PLANTED[scenario]
    answer = tacho.json("why", recorded(scenario), "request")
    # Other tests compete for the cores, and are a cause too.
    causes = [c for c in answer["causes"] if c["kind"] != "runnable" or kind == "runnable"]
    assert causes[0]["kind"] == kind and function in causes[0]["stack"]
    assert PLANTED_NS / 4 < causes[0]["extra_ns"] < 4 * PLANTED_NS
    assert not any("decoy" in cause["stack"] for cause in causes if cause["kind"] == "cpu")
    extras = [cause["extra_ns"] for cause in answer["causes"]]
    assert extras == sorted(extras, reverse=True)
    assert sum(extras) + answer["unexplained_ns"] == pytest.approx(answer["extra_ns"], rel=0.05)


@pytest.mark.parametrize("scenario", ["none", "none_but_sampling"])
def test_no_code_is_blamed_without_a_planted_cause(tacho, recorded, scenario):
    answer = tacho.json("why", recorded(scenario), "request")
    text = tacho("why", recorded(scenario), "request").stdout
    assert {cause["kind"] for cause in answer["causes"]} <= {"runnable"}, text
    assert ("Nothing stands out" in text) == (answer["causes"] == [])


def cause_of(answer, kind):
    return next(cause for cause in answer["causes"] if cause["kind"] == kind)


def test_a_cause_has_its_zone_and_line_and_is_not_in_typical_ones(tacho, recorded):
    for scenario in ("cpu", "io"):
        answer = tacho.json("why", recorded(scenario), "request", "--over", "10ms")
        cause = cause_of(answer, scenario)
        assert cause["zone"] == answer["child_zones"][0]["name"] == "lookup"
        assert cause["file"].endswith(("why_cases.c", "work.h")) and cause["line"] > 0
        assert cause["typical_ns"] < 50e3


def test_a_few_long_ones_among_many_unsampled_ones_keep_their_own_time(tacho, recorded):
    why = functools.partial(tacho.json, "why", recorded("rare"), "request", "--percentile")
    # On a busy machine, waits for a CPU can push the planted cause below the share that is listed.
    found_ns = [
        cause["slow_ns"] * answer["slow"]["examined"]
        for answer in map(why, (99.99, 99.9, 99.5, 99, 98))
        for cause in answer["causes"]
        if cause["kind"] == "cpu" and "planted" in cause["stack"]
    ]
    assert max(found_ns) == pytest.approx(10 * PLANTED_NS, rel=0.15)


def test_a_lock_comes_with_what_its_holder_did(tacho, recorded):
    holder = cause_of(tacho.json("why", recorded("lock"), "request"), "lock")["holder"]
    assert holder["thread"] == "rebuilder" and "rebuild_table" in holder["stack"]
    assert "thread rebuilder" in tacho("why", recorded("lock"), "request").stdout


def test_a_holder_on_a_busy_core_is_named_by_its_code_unless_starved(tacho, recorded):
    holder = cause_of(tacho.json("why", recorded("lock_on_busy_core"), "request"), "lock")["holder"]
    is_starved = holder["kind"] == "runnable" and holder["stack_share"] > 0.7
    assert holder["thread"] == "rebuilder" and ("rebuild_table" in holder["stack"] or is_starved)
    assert "thread rebuilder" in tacho("why", recorded("lock_on_busy_core"), "request").stdout


def test_values_that_go_with_slowness_are_told_from_those_that_do_not(tacho, recorded):
    answer = tacho.json("why", recorded("sleeping"), "request", "--over", "10ms")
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
    started = time.monotonic()
    redis.ask("debug", "populate", 1000000)
    filled_s = time.monotonic() - started + 0.5
    load = redis.load("-t", "get", "-n", 10**8, "-r", 1000000)
    for _ in range(4):
        time.sleep(0.6)
        assert redis.ask("keys", "*").count("\n") == 999999
    load.kill()
    redis.stop()

    answer = tacho.json("why", "redis.tacho", "--from", f"{filled_s:.3f}s")
    first = next(cause for cause in answer["causes"] if cause["kind"] != "runnable")
    assert answer["name"] == "loop.busy" and answer["max_ns"] > 50e6
    assert first["kind"] == "cpu" and "keysCommand" in first["stack"]
