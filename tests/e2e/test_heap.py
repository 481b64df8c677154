"""The heap profiler, on the known workloads of hosts/heap_cases.c."""

import json

import pytest
from export_readers import firefox_reader

MIB = 1 << 20
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
both_allocators = pytest.mark.parametrize("env", [{}, JEMALLOC], ids=["glibc", "jemalloc"])


@pytest.fixture
def record(tacho, host):
    def make(case, settings="", env=None, **options):
        if env == JEMALLOC and tacho.run_program("true", env=env).stderr:
            pytest.skip("jemalloc is not installed; scripts/test installs it")
        settings = f"heap=on,{settings}"
        return tacho.record(host("heap_cases"), case, settings=settings, env=env, **options)

    return make


def heap_of(tacho, recording, *flags):
    return tacho.json("report", recording, "--heap", *flags)


def figures(report, function, allocator="malloc", unit="bytes"):
    """(allocated, live) by calls that the function made itself."""
    rows = [
        row
        for row in report["heap"]
        if row["allocator"] == allocator and (row["stack"] or "").endswith(f";{function}")
    ]
    return tuple(sum(row[f"{side}_{unit}"] for row in rows) for side in ("allocated", "live"))


def near(*numbers):
    return pytest.approx(numbers, rel=0.1)


def notes(report):
    return " ".join(report["notices"] + [caveat["text"] for caveat in report["caveats"]])


@both_allocators
def test_estimates_are_within_a_tenth(tacho, record, env):
    # At this interval a tenth is over five standard deviations.
    report = heap_of(tacho, record("scene", "heap_interval=16K", env))
    assert figures(report, "keep_small") == near(64 * MIB, 64 * MIB)
    assert figures(report, "keep_small", unit="blocks") == near(MIB, MIB)
    assert figures(report, "churn") == near(192 * MIB, 0)
    assert figures(report, "keep_large") == (10 * MIB, 3 * MIB)
    # The blocks are never touched, so what is resident depends on the allocator.
    residence = ("heap_not_resident", "heap_unexplained")
    report["caveats"] = [it for it in report["caveats"] if it["kind"] not in residence]
    assert "heap" not in notes(report)
    top = report["heap"][0]
    assert 0.02 < top["live_margin_bytes"] / top["live_bytes"] < 0.04


@both_allocators
def test_every_call_counts_once_and_failures_never(tacho, record, env):
    report = heap_of(tacho, record("calls", env=env))
    assert figures(report, "every_call") == (255 * MIB, 126 * MIB)
    assert report["heap"][0]["live_margin_bytes"] == 0


def test_jemallocs_own_calls_count(tacho, record):
    report = heap_of(tacho, record("jemalloc", env=JEMALLOC))
    assert figures(report, "jemalloc_calls") == (15 * MIB, 10 * MIB)


def test_short_threads_get_their_share_and_others_may_free(tacho, record):
    recording = record("threads", "heap_interval=48K")
    for flags in [], ["--from", "0"]:
        report = heap_of(tacho, recording, *flags)
        assert figures(report, "brief_thread") == pytest.approx((62.5 * MIB, 31.25 * MIB), rel=0.2)


@both_allocators
def test_contending_threads_lose_no_sample(tacho, record, env):
    report = heap_of(tacho, record("contention", "heap_interval=16,memory.enabled=off", env))
    assert figures(report, "contend") == (4 * 20000 * 64, 0)


def test_a_custom_allocator_has_figures_of_its_own(tacho, record):
    report = heap_of(tacho, record("pool"))
    assert figures(report, "pool_run", "pool") == (16 * MIB, 7 * MIB)
    assert figures(report, "pool_run") == (16 * MIB, 16 * MIB)


def test_a_linked_program_says_that_malloc_is_left_out(tacho, host):
    settings = {"TACHO": "heap=on,snapshot_at_exit=on"}
    tacho.run_program(host("heap_cases"), "pool", env=settings)
    report = heap_of(tacho, next(tacho.region_dir.rglob("*.tacho")))
    assert [row["allocator"] for row in report["allocators"]] == ["pool"]
    assert figures(report, "pool_run", "pool") == (16 * MIB, 7 * MIB)
    assert "leave out malloc" in notes(report)


@both_allocators
def test_a_child_counts_only_its_own(tacho, record, env):
    report = heap_of(tacho, record("fork", env=env))
    assert figures(report, "fork_run") == (MIB, MIB)
    assert figures(report, "keep_large") == (10 * MIB, 3 * MIB)
    assert len({row["pid"] for row in report["heap"]}) == 2


@both_allocators
def test_it_can_be_switched_while_running(tacho, record, env):
    report = heap_of(tacho, record("switch", "heap=off", env))
    assert figures(report, "switch_run") == (3 * MIB, 2 * MIB)


def test_it_is_off_by_default(tacho, host):
    recording = tacho.record(host("heap_cases"), "calls")
    assert heap_of(tacho, recording)["heap"] == []
    assert "heap=on" in tacho("report", recording, "--heap").stdout
    assert "Heap" not in tacho("report", recording).stdout


def test_a_leak_outlives_the_history_and_a_kill(tacho, host):
    process = tacho.start("exec", "--set", "heap=on,size=2M", "--", host("heap_cases"), "leak")
    assert process.wait() == -9
    tacho("dump", process.pid, "-o", "dead.tacho")
    assert tacho.query("dead.tacho", "select * from markers where name = 'heap.alloc'") == []
    assert figures(heap_of(tacho, "dead.tacho"), "keep_large") == (10 * MIB, 3 * MIB)


def test_totals_stay_right_when_stacks_have_no_room(tacho, record):
    report = heap_of(tacho, record("paths", "size=1M"))
    rows = [row for row in report["heap"] if row["allocator"] == "paths"]
    assert sum(row["live_bytes"] for row in rows) == 4096 * MIB
    assert rows[0]["stack"] is None and "lack their stack" in notes(report)


def test_a_full_table_of_live_samples_is_reported(tacho, record):
    report = heap_of(tacho, record("scene", "heap_interval=128,memory.enabled=off"))
    assert figures(report, "keep_small")[0] == pytest.approx(64 * MIB, rel=0.02)
    assert "live heap are too low" in notes(report)


def test_a_window_and_a_cut_agree(tacho, record):
    recording = record("calls")
    sql = "select start_ns from markers where name = 'heap.alloc' and data ->> 'bytes' = {}"
    start_ns = tacho.query(recording, sql.format(32 * MIB))[0]["start_ns"]
    window = ["--from", f"{start_ns - 1}ns"]
    tacho("cut", recording, *window, "-o", "cut.tacho")
    for report in heap_of(tacho, recording, *window), heap_of(tacho, "cut.tacho"):
        assert figures(report, "every_call") == (224 * MIB, 96 * MIB)
        assert "counted from its markers" in notes(report)

    tacho("scrub", recording, "-o", "scrubbed.tacho")
    assert heap_of(tacho, "scrubbed.tacho")["heap"] == heap_of(tacho, recording)["heap"]


def test_the_text_names_the_line_and_its_callers(tacho, record):
    text = tacho("report", record("scene"), "--heap").stdout
    live, allocated = text.split("Still live")[1].split("Allocated, freed or not")
    assert "keep_small (heap_cases.c:" in live.splitlines()[2] and "churn" not in live
    assert allocated.splitlines()[2].endswith("← scene_run ← main")


def test_the_firefox_profiler_shows_allocated_and_retained(tacho, record, profiler_cli):
    tacho("export", record("calls"), "--format", "firefox", "-o", "heap.json")
    path = tacho.work_dir / "heap.json"
    table = json.loads(path.read_text())["threads"][0]["nativeAllocations"]
    assert table["time"] == sorted(table["time"])
    assert sum(table["weight"]) == pytest.approx(126 * MIB, abs=MIB / 2)
    with firefox_reader(profiler_cli, path) as reader:
        assert reader.threads()


@pytest.mark.parametrize("value", ["0", "15", "65M", "lots"])
def test_a_bad_interval_is_refused(tacho, value):
    result = tacho("run", "--set", f"heap_interval={value}", "--", "true", status=None)
    assert result.returncode != 0 and "heap_interval" in result.stderr
