"""`tacho diff` on a program with one part that changes and one that does not."""

import math
import os
import shutil
import statistics

import pytest
from servers import fetch
from support import TIMEOUT_S

GATE = ("--fail-over", "10%")
# For runs so short that one wait for the disk is a regression. Failures and obstacles still fail.
WIDE_GATE = ("--fail-over", "10000%")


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
    assert ", with its callees" in result.stderr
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
    assert "--before FILE" in tacho("diff", *[runs["base"]] * 3, status=2).stderr
    assert "--before FILE" in tacho("diff", "--before", runs["base"], status=2).stderr
    result = tacho("diff", runs["base"], runs["again"], "--thread", "absent", status=1)
    assert f"{runs['base']}: no thread matches" in result.stderr


@pytest.fixture(scope="module")
def scene(module_tacho, host):
    return lambda *words, **options: module_tacho.record(host("diff_scene"), *words, **options)


def obstacles(tacho, *arguments):
    diff = tacho.json("diff", *arguments, *GATE, status=3)
    return {obstacle["kind"] for obstacle in diff["obstacles"]}


def test_the_kernels_count_shows_what_samples_cannot(tacho, scene):
    base, more = (scene(rounds, 58, settings="rate=50") for rounds in (10, 15))
    diff = tacho.json("diff", base, more, *GATE, status=3)
    assert diff["cpu_ns"]["after"] == tacho.json("report", more)["cpu"]["kernel_ns"]
    assert diff["cpu_ns"]["over_limit"] and diff["functions"] == []
    assert not tacho.json("diff", base, more, "--fail-over", 75)["cpu_ns"]["over_limit"]


def test_threads_that_wait_for_each_other_are_no_busy_machine(tacho, host):
    def on_one_core(name, duration_ms):
        core = ("taskset", "-c", min(os.sched_getaffinity(0)))
        run = (tacho.path, "run", "-o", name, host("diff_scene"), 1, duration_ms, "crowd")
        tacho.run_program(*core, *run)
        return name

    base, more = on_one_core("base.tacho", 40), on_one_core("more.tacho", 54)
    diff = tacho.json("diff", base, more, *GATE, status=3)
    cpu = diff["cpu_ns"]
    assert cpu["over_limit"] and diff["runnable_ns"]["before"] > 10 * cpu["before"]
    # The margin may reflect only the share of the core that went to other programs.
    taken = max(1 - cpu[side] / diff["elapsed_ns"][side] for side in ("before", "after"))
    exposure = min(max(diff["peak_resident_bytes"]["before"] / 2**20 - 4, 0) / 12, 1)
    share = min(taken + 1 / 7, 0.99)  # the diff estimates it from samples
    allowed = max(0.05, 0.14 * share) - 0.15 * math.log(1 - share) * exposure
    assert cpu["margin"] <= allowed * cpu["before"] * 1.001


def test_a_server_is_compared_per_request(tacho, host):
    def serve(name, requests, settings="on"):
        run = tacho.start("run", "-o", name, "--set", settings, host("plain_requests"), "http")
        url = f"http://127.0.0.1:{int(run.stdout.readline())}"
        for path in ["next"] * (requests - 1) + ["quit"]:
            assert fetch(f"{url}/{path}").body == b"ok"
        assert run.wait(TIMEOUT_S) == 0
        return name

    few, many = serve("few.tacho", 5), serve("many.tacho", 20)
    whole = tacho.json("diff", few, many)["cpu_ns"]
    each = tacho.json("diff", few, many, "--per", "Socket.Request")["cpu_ns"]
    assert each["before"] == pytest.approx(whole["before"] / 5)
    assert each["after"] == pytest.approx(whole["after"] / 20)
    assert "cpu, socket.request" in tacho("diff", few, many, "--per", "request", status=1).stderr
    thinned = serve("thinned.tacho", 5, "requests.throttle=2/s")
    result = tacho("diff", few, thinned, "--per", "socket.request", status=1)
    assert "thinned.tacho does not have every socket.request" in result.stderr


def test_a_change_past_its_margin_is_not_called_noise(tacho, scene):
    sides = [scene(1, duration_ms, settings="rate=off") for duration_ms in (1, 6)]
    cpu = tacho.json("diff", *sides)["cpu_ns"]
    row = next(line for line in tacho("diff", *sides).stdout.splitlines() if "CPU time" in line)
    assert ("within noise" in row) == (abs(cpu["after"] - cpu["before"]) <= cpu["margin"])


def test_a_sleep_fails_by_elapsed_time_and_a_lock_by_its_place(tacho, scene):
    quick = scene(2, 1)
    diff = tacho.json("diff", quick, scene(2, 1, "sleep"), *GATE, status=3)
    assert diff["elapsed_ns"]["over_limit"] and diff["waits"][0]["kind"] == "sleep"
    locked = scene(2, 1, "lock")
    result = tacho("diff", quick, locked, *GATE, "--per", "round", status=3)
    assert "Waiting in queue" in result.stderr and "Elapsed" not in result.stderr
    assert "Waits that changed" in result.stdout
    tacho("diff", locked, quick, *GATE)


def test_waiting_for_a_cpu_fails_nothing(tacho, host):
    core = ("taskset", "-c", min(os.sched_getaffinity(0)))
    command = ("sh", "-c", f"{host('diff_scene')} 60 1 | cat")
    alone = tacho.record(*core, *command)
    for _ in range(4):
        tacho.start_program(*core, "sh", "-c", "while :; do :; done")
    crowded = tacho.record(*core, *command)
    for sides in [(alone, crowded), (crowded, alone)]:
        for basis in ("run", "second", "round"):
            diff = tacho.json("diff", *sides, *GATE, "--per", basis)
    assert diff["runnable_ns"]["before"] > diff["cpu_ns"]["before"]
    worse = tacho.json("diff", tacho.record(host("diff_scene"), 5, 1), crowded, *GATE, status=3)
    assert "busy_machine" in by("kind", worse["caveats"])


@pytest.mark.parametrize(
    "fault, status, ending",
    [("abort", 134, "died of SIGABRT"), ("exit", 7, "exited with status 7")],
)
def test_a_new_failure_leads_and_is_no_improvement(tacho, runs, scene, fault, status, ending):
    failed = scene(100, 1, fault, status=status)
    text = tacho("diff", runs["base"], failed).stdout
    assert text.startswith(f"New failure: diff_scene {ending}") and "-9" not in text.split("CPU")[1]
    diff = tacho.json("diff", runs["base"], failed, *GATE, status=3)
    assert diff["regressions"][0] == f"diff_scene {ending}" and diff["endings"][0]["new_failure"]
    assert not diff["cpu_ns"]["changed"] and diff["functions"] == []
    assert obstacles(tacho, failed, runs["base"]) == {"failed_before"}
    tacho("diff", failed, failed, *GATE, status=3 if fault == "abort" else 0)


def test_a_child_fails_the_gate_only_by_a_new_failure(tacho, host):
    shutil.copy(host("diff_scene"), tacho.work_dir / "renamed")

    def script(program, fault):
        return tacho.record("sh", "-c", f"{program} 1 1 {fault}; true")

    usual = script(host("diff_scene"), "exit")
    tacho("diff", usual, script("./renamed", "exit"), *WIDE_GATE)
    result = tacho("diff", usual, script(host("diff_scene"), "abort"), *WIDE_GATE, status=3)
    assert "new failure: diff_scene died of SIGABRT" in result.stderr


@pytest.mark.parametrize(
    "settings, kind", [("rate=off", "one_unsampled"), ("wall=off", "one_without_waits")]
)
def test_sides_that_were_recorded_differently_fail(tacho, runs, scene, settings, kind):
    other = scene(100, 1, settings=settings)
    assert obstacles(tacho, runs["base"], other) == obstacles(tacho, other, runs["base"]) == {kind}
    assert tacho("diff", runs["base"], other).stdout.startswith("Cannot compare: ")
    tacho("diff", other, other, *GATE)


def test_damage_and_heavy_loss_fail(tacho, runs, scene):
    cut = tacho.work_dir / "cut.tacho"
    cut.write_bytes(runs["again"].read_bytes() + runs["again"].read_bytes()[:100])
    result = tacho("diff", runs["base"], cut, *GATE, status=3)
    assert f"cannot compare: {cut} is damaged" in result.stderr
    flooded = scene(1, 1, "flood", settings="size=1M")
    tacho("diff", flooded, flooded, *GATE)  # the totals are exact
    assert obstacles(tacho, flooded, flooded, "--thread", "diff_scene") == {"heavy_loss"}


def test_runs_too_short_to_sample_pass(tacho, scene):
    empty, brief = scene(0, 1), scene(3, 1)
    assert tacho.json("diff", brief, empty, *WIDE_GATE)["obstacles"] == []
    # In this order the work really grows, so the gate may rightly fail it.
    assert tacho.json("diff", empty, brief)["obstacles"] == []


def test_recordings_of_an_older_release_pass(tacho, runs):
    old = os.path.join(os.path.dirname(__file__), "../fixtures/format-1/recording.tacho")
    tacho("diff", old, old, *GATE)
    diff = tacho.json("diff", old, runs["base"], "--per", "cpu")
    assert not {it["kind"] for it in diff["obstacles"]} & {"one_without_waits", "one_unsampled"}


def test_a_length_that_the_user_chose_is_no_regression(tacho, host):
    def stopped(rounds):
        script = f"{host('diff_scene')} {rounds} 15 sleep; kill $$"
        return tacho.record("sh", "-c", script, status=143)

    short, long = stopped(1), stopped(4)
    assert obstacles(tacho, short, long) == {"unequal_lengths"}
    tacho("diff", short, long, *GATE, "--to", "0.4s")
    diff = tacho.json("diff", short, long, "--per", "run", *GATE, status=3)
    assert diff["obstacles"] == [] and diff["cpu_ns"]["after"] > diff["cpu_ns"]["before"]
    assert diff["elapsed_ns"]["changed"] and not diff["elapsed_ns"]["over_limit"]


def test_several_recordings_a_side_can_be_named_in_many_ways(tacho, runs):
    a, b, c, d = runs.values()
    for folder, paths in {"old": (a, b), "new": (c, d)}.items():
        (tacho.work_dir / folder).mkdir()
        (tacho.work_dir / folder / "notes.txt").touch()
        for path in paths:
            shutil.copy(path, tacho.work_dir / folder)
    first = tacho.json("diff", "--before", a, b, "--after", c, d)
    counts = [tacho.json("report", path)["cpu"]["kernel_ns"] for path in (a, b)]
    assert first["cpu_ns"]["before"] == sum(counts) / 2
    for words in [
        ("--after", c, "--before", a, "--before", b, f"--after={d}"),
        (a, b, "--after", c, d),
        (a, b, a, "--", c, d),
        ("old", "new/"),
        ("--", "old", "new"),
    ]:
        diff = tacho.json("diff", "--json", *words)
        assert diff["cpu_ns"] == first["cpu_ns"] and len(diff["before"]["recordings"]) == 2


def test_the_margin_is_welchs_interval(tacho, scene):
    before = [scene(rounds, 1) for rounds in (10, 20, 30)]
    after = [scene(rounds, 1) for rounds in (20, 30, 40)]
    tacho("diff", before[0], after[2], *GATE, status=3)
    diff = tacho.json("diff", "--before", *before, "--after", *after, *GATE)
    variances = [
        statistics.variance(tacho.json("report", path)["cpu"]["kernel_ns"] for path in side)
        for side in (before, after)
    ]
    # The sides vary about alike, and Student's t is 4.604 with four degrees of freedom.
    error_ns = math.sqrt(sum(variances) / 3)
    assert diff["cpu_ns"]["margin"] == pytest.approx(4.604 * error_ns, rel=0.2)
    assert not diff["cpu_ns"]["changed"] and "too_noisy" in by("kind", diff["caveats"])
