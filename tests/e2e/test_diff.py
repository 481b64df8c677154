"""`tacho diff` on a program with one part that changes and one that does not."""

import pytest


@pytest.fixture(scope="module")
def runs(module_tacho, host):
    arguments = {"base": (100, 1), "again": (100, 1), "slower": (100, 6), "longer": (250, 1)}
    return {name: module_tacho.record(host("diff_scene"), *it) for name, it in arguments.items()}


def by(key, rows):
    return {row[key]: row for row in rows}


def test_a_change_is_found_in_functions_and_zones(tacho, runs):
    diff = tacho.json("diff", runs["base"], runs["slower"])
    functions, zones = by("function", diff["functions"]), by("name", diff["zones"])
    total = functions["changing"]["total_ns"]
    assert total["after"] - total["before"] == pytest.approx(500e6, rel=0.25)
    assert "steady" not in functions and diff["cpu_ns"]["changed"]
    assert zones["changing"]["mean_ns"]["changed"] and not zones["changing"]["calls"]["changed"]
    assert "changing" in tacho("diff", runs["base"], runs["slower"]).stdout


def test_sampling_noise_is_no_change(tacho, runs):
    diff = tacho.json("diff", runs["base"], runs["again"])
    assert diff["functions"] == [] and not diff["cpu_ns"]["changed"]
    same = tacho.json("diff", runs["base"], runs["base"], "--fail-over", 0)
    assert same["zones"] == same["regressions"] == []


def test_a_regression_past_the_limit_fails(tacho, runs):
    result = tacho("diff", runs["base"], runs["slower"], "--fail-over", " 50 %", status=3)
    assert "The function changing went from" in result.stderr
    tacho("diff", runs["base"], runs["slower"], "--fail-over", "3000")
    tacho("diff", runs["slower"], runs["base"], "--fail-over", "150")


def test_more_of_the_same_work_is_no_change_per_call(tacho, runs):
    whole = tacho.json("diff", runs["base"], runs["longer"])
    calls = by("name", whole["zones"])["steady"]["calls"]
    assert (calls["before"], calls["after"]) == (100, 250) and whole["cpu_ns"]["changed"]
    for basis in ("Round", "CPU"):
        assert tacho.json("diff", runs["base"], runs["longer"], "--per", basis)["functions"] == []


def test_mistakes_are_explained(tacho, runs):
    assert "two recordings" in tacho("diff", runs["base"], status=2).stderr
    result = tacho("diff", runs["base"], runs["base"], "--per", "nothing", status=1)
    assert "no call of nothing" in result.stderr
    result = tacho("diff", runs["base"], runs["again"], "--html", runs["again"], status=1)
    assert "recording itself" in result.stderr
