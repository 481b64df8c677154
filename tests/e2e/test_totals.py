"""Totals, as the program and the command see them."""

import json
import math

import pytest
from support import BUILD_DIR, SOURCE_DIR

FORMS = {"shared": 5, "break": 4, "return": 1, "outer": 1, "inner": 1, "void": 1, "(null)": 1}


@pytest.fixture
def case(tacho, host):
    """Records a case. Gives the program's own snapshot, the table of totals and the recording."""

    def record(name, settings="on"):
        recording = tacho.work_dir / "case.tacho"
        result = tacho("run", "-o", recording, "--set", settings, "--", host("total_cases"), name)
        table = {row["name"]: row for row in tacho.query(recording, "select * from totals")}
        return json.loads(result.stdout.splitlines()[-1]), table, recording

    return record


def calls(totals):
    return {name: total["calls"] for name, total in totals.items()}


def reported(tacho, recording):
    return {zone["name"]: zone for zone in tacho.json("report", recording, "--zones")["zones"]}


def test_every_form_counts_and_equal_names_share(case):
    own, table, _ = case("forms")
    assert calls(own) == calls(table) == FORMS
    assert own["void"]["total_ns"] >= 1_990_000
    for column in "total_ns", "max_ns":
        assert own["void"][column] == pytest.approx(table["void"][column], rel=0.01)
    assert table["void"]["p50_ns"] is None


def test_a_snapshot_is_empty_while_nothing_records(tacho, host):
    assert json.loads(tacho.run_program(host("total_cases"), "forms").stdout) == {}


def test_a_name_made_at_run_time_follows_the_settings(case):
    own, _, _ = case("forms", "shared.enabled=off")
    assert set(own) == set(FORMS) - {"shared"}


def test_subtraction(case):
    own, _, _ = case("subtract")
    assert calls(own) == {"before": 1, "both": 52, "after": 1}


@pytest.mark.parametrize("settings", ["on", "size=1M,totals=only"])
def test_20000_short_threads_are_exact_and_never_run_backwards(case, settings):
    own, table, _ = case("threads", settings)
    expected = {"plain": 100_000, "histogram": 100_000, **{f"wave {i}": 100 for i in range(200)}}
    assert calls(own) == calls(table) == expected
    assert own["histogram"]["histogram_calls"] == table["histogram"]["histogram_calls"] == 100_000


def test_percentiles_are_within_a_percent_of_the_recorded_calls(tacho, case):
    own, table, recording = case("lengths", "by setting.histogram=on")
    for name in "by macro", "by setting":
        sql = f"select duration_ns as ns from zones where name = '{name}' order by 1"
        lengths = [row["ns"] for row in tacho.query(recording, sql)]
        assert len(lengths) == own[name]["histogram_calls"] == 2000
        for column, share in {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p999": 0.999}.items():
            exact = lengths[math.ceil(share * 2000) - 1]
            assert table[name][f"{column}_ns"] == pytest.approx(exact, rel=0.01)
        for column in "p50_ns", "p99_ns":
            assert own[name][column] == pytest.approx(table[name][column], rel=0.01)


def test_a_setting_switches_off_the_macros_histogram(case):
    _, table, _ = case("lengths", "by macro.histogram=off")
    assert [total["histogram_calls"] for total in table.values()] == [0, 0]


def test_percentiles_cover_calls_that_the_ring_no_longer_holds(tacho, case):
    """Only the first 2% of the calls are slow, and most records are left out."""
    own, table, recording = case("flood", "size=1M,step.threshold=1s")
    zone = reported(tacho, recording)["step"]
    assert zone["recorded_calls"] < zone["percentile_calls"] == 1_000_000
    for total in own["step"], table["step"], zone:
        assert total["p50_ns"] < 4900 < total["p99_ns"]
    assert tacho.query(recording, "select sum(calls) as n from histograms") == [{"n": 1_000_000}]


def test_percentiles_survive_a_wrapping_ring(tacho, host):
    result = tacho.run_program(host("total_cases"), "flood", env={"TACHO": "size=1M"})
    step = json.loads(result.stdout)["step"]
    assert step["histogram_calls"] == 1_000_000
    assert step["p50_ns"] < 4900 < step["p99_ns"]


def test_thousands_of_names(case):
    own, table, _ = case("names")
    assert calls(own) == calls(table) == {f"name {i}": 3 for i in range(3000)}


def test_what_has_no_room_is_counted_or_left_out_and_never_wrong(tacho, case):
    settings = "size=1M,*.histogram=on,I/O.enabled=off,Waits.enabled=off"
    own, table, recording = case("names", settings)
    assert calls(own) == calls(table)
    [lost] = tacho.query(recording, "select sum(records) as calls from loss")
    assert sum(calls(table).values()) + lost["calls"] == 9000
    assert {total["histogram_calls"] for total in table.values()} == {0, 3}
    assert "histograms had no room" in str(tacho.query(recording, "select * from notices"))


def test_a_child_starts_from_nothing_and_the_table_adds_it(tacho, case):
    own, table, recording = case("fork")
    assert calls(own) == {"parent": 2, "each": 1}
    assert calls(table) == {"parent": 2, "child": 1, "each": 2}
    sql = "select count(distinct pid) as n from site_totals where name = 'each'"
    assert tacho.query(recording, sql) == [{"n": 2}]


def test_totals_alone(tacho, case):
    own, table, recording = case("alone", "Totals = Only")
    assert calls(own) == calls(table) == {"step": 1_000_000, "thread": 1000}
    for name in "zones", "markers", "samples", "loss":
        assert tacho.query(recording, f"select * from {name}") == []


def test_totals_cannot_be_switched_off(tacho):
    result = tacho("run", "--set", "totals=off", "--", "true", status=None)
    assert result.returncode != 0 and "write only" in result.stderr


def test_the_example(tacho):
    lines = tacho.run_program(BUILD_DIR / "examples" / "totals").stdout.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("/search")] == ["50", "100"]


@pytest.mark.parametrize(
    "compiler, language", [("gcc", "c"), ("g++", "c++"), ("clang++-14", "c++")]
)
@pytest.mark.parametrize("mode", ["-DTACHO_DISABLE", "-UTACHO_DISABLE"])
def test_the_example_compiles_cleanly(tacho, require, compiler, language, mode):
    standard = "-std=c11" if language == "c" else "-std=c++17"
    flags = [
        "-x",
        language,
        standard,
        mode,
        "-Wall",
        "-Wextra",
        "-Wshadow",
        "-Wpedantic",
        "-Werror",
    ]
    source = SOURCE_DIR / "examples" / "totals.c"
    tacho.run_program(require(compiler), *flags, f"-I{SOURCE_DIR}/include", "-fsyntax-only", source)
