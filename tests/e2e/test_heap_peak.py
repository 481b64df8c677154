"""The heap at its peak, over time and against resident memory, on hosts/heap_peaks.c."""

import gzip
import json
import shutil
import statistics
from collections import Counter

import pytest
from flight import wait_until
from support import SOURCE_DIR
from test_heap_allocators import compile_c

MIB = 1 << 20
ACCOUNTS_OFFSET = 20464  # of newest_heap_account in a region, which is stored and so fixed
SCENE_PEAK = {"spike": 48 * MIB, "base": 8 * MIB, "leak": 5 * MIB}


@pytest.fixture
def record(tacho, host):
    def make(case, settings="", **options):
        return tacho.record(host("heap_peaks"), case, settings=f"heap=on,{settings}", **options)

    return make


def heap_of(tacho, recording, *flags):
    return tacho.json("report", recording, "--heap", *flags)


def innermost(row):
    return row["stack"].split(";")[-1]


def held(report):
    """What each of the program's functions had at the peak."""
    sums = Counter()
    for row in report["heap_at_peak"]:
        sums[innermost(row)] += row["peak_bytes"]
    return {name: size for name, size in sums.items() if size >= MIB}


def kinds(report):
    return {caveat["kind"] for caveat in report["caveats"] if caveat["kind"].startswith("heap")}


def folded(text):
    return [
        (line.rsplit(" ", 1)[0].split(";"), int(line.split()[-1])) for line in text.splitlines()
    ]


def peak_view(tacho, recording, *flags):
    flags += ("--format", "folded", "--view", "peak", "-o", "-")
    rows = folded(tacho("export", recording, *flags).stdout)
    return {frames[-1]: size for frames, size in rows if size >= MIB}


def test_the_peak_has_its_stacks_and_time_everywhere(tacho, record):
    recording = record("scene")
    report = heap_of(tacho, recording)
    [peak] = report["heap_peaks"]
    assert held(report) == peak_view(tacho, recording) == SCENE_PEAK
    assert peak["bytes"] == sum(row["peak_bytes"] for row in report["heap"])
    assert not peak["from_markers"] and kinds(report) == set()

    sql = "select start_ns from markers where name = 'heap.alloc' and data ->> 'bytes' >= 1 << 20"
    times = sorted(row["start_ns"] for row in tacho.query(recording, sql))
    assert times[6] < peak["time_ns"] <= times[7]
    sql = "select function, peak_bytes, peak_ns from heap where peak_bytes >= 1 << 20"
    rows = {tuple(row.values()) for row in tacho.query(recording, sql)}
    assert rows == {(name, size, peak["time_ns"]) for name, size in SCENE_PEAK.items()}

    text = tacho("report", recording, "--heap").stdout
    assert "48.0 MiB" in text.split("Live at the peak")[1].splitlines()[2]
    tacho("report", recording, "--svg", "peak.svg", "--view", " Peak")
    picture = (tacho.work_dir / "peak.svg").read_text()
    assert "spike" in picture and "early" not in picture
    tacho("scrub", recording, "-o", "scrubbed.tacho")
    assert heap_of(tacho, "scrubbed.tacho")["heap_peaks"] == [peak]


def test_a_window_has_a_peak_of_its_own(tacho, record):
    recording = record("scene")
    assert held(heap_of(tacho, recording, "--from", "0")) == SCENE_PEAK
    sql = f"select max(start_ns) t from markers where data ->> 'bytes' = {48 * MIB}"
    window = ["--from", f"{tacho.query(recording, sql)[0]['t'] + 1}ns"]
    tacho("cut", recording, *window, "-o", "cut.tacho")
    for source in [recording, *window], ["cut.tacho"]:
        report = heap_of(tacho, *source)
        assert held(report) == peak_view(tacho, *source) == {"late": 30 * MIB, "leak": 5 * MIB}
        assert report["heap_peaks"][0]["from_markers"] and report["heap_resident"] == []
        assert kinds(report) == {"heap_from_records"}
    export = tacho("export", "cut.tacho", "--view", "peak", "-o", "peak.pprof")
    assert "counted from the heap's markers" in " ".join(export.stderr.split())


def test_a_focus_shows_its_part_of_the_peak(tacho, record):
    report = heap_of(tacho, record("scene"), "--focus", "leak")
    assert held(report) == {"leak": 5 * MIB} and report["heap_peaks"][0]["bytes"] == 5 * MIB
    assert report["heap_timelines"][0]["highest_bytes"] == 10 * MIB
    assert kinds(report) == set()


def test_the_peak_outlives_the_history_and_a_kill(tacho, host):
    process = tacho.start("exec", "--set", "heap=on,size=2M", "--", host("heap_peaks"), "old")
    assert process.wait() == -9
    tacho("dump", process.pid, "-o", "dead.tacho")
    report = heap_of(tacho, "dead.tacho")
    assert held(report) == SCENE_PEAK
    [timeline] = report["heap_timelines"]
    assert timeline["from_ns"] > report["heap_peaks"][0]["time_ns"]
    assert timeline["last_bytes"] // MIB == 21
    assert [(innermost(row), row["last_bytes"]) for row in timeline["stacks"]] == [
        ("leak", 3 * MIB)
    ]
    assert kinds(report) == {"heap_timeline_recent"}


def test_missing_markers_leave_the_peak_and_the_total(tacho, record):
    report = heap_of(tacho, record("scene", "heap.free.enabled=off"))
    assert held(report) == SCENE_PEAK
    assert report["heap_timelines"][0]["highest_bytes"] == report["heap_peaks"][0]["bytes"]
    assert kinds(report) == {"heap_timeline_gaps"}


def test_a_comparison_has_both_peaks(tacho, record):
    change = tacho.json("diff", record("pool"), record("scene"))["heap_peak_bytes"]
    assert (change["before"] // MIB, change["after"] // MIB) == (20, 61)


def test_a_pool_is_not_counted_twice(tacho, record):
    recording = record("pool")
    for flags in [], ["--from", "0"]:
        peaks = heap_of(tacho, recording, *flags)["heap_peaks"]
        assert [(peak["pool"], peak["bytes"] // MIB) for peak in peaks] == [(None, 20), ("pool", 6)]
        assert peak_view(tacho, recording, *flags) == {"base": 16 * MIB, "spike": 4 * MIB}
    assert list(peak_view(tacho, record("own_pool")).values()) == [32 * MIB]


def test_mappings_and_malloc_have_one_peak(tacho, record):
    recording = record("mapping")
    for flags in [], ["--from", "0"]:
        assert held(heap_of(tacho, recording, *flags)) == {"mapping_run": 8 * MIB, "spike": 4 * MIB}


def test_a_child_has_a_peak_of_its_own(tacho, record):
    report = heap_of(tacho, record("fork"))
    assert held(report) == {"spike": 48 * MIB, "late": 3 * MIB}
    assert len({peak["pid"] for peak in report["heap_peaks"]}) == 2


def test_the_stacks_of_racing_threads_add_up_to_the_peak(tacho, record):
    report = heap_of(tacho, record("contention", "heap_interval=16,memory.enabled=off"))
    [peak] = report["heap_peaks"]
    assert sum(row["peak_bytes"] for row in report["heap"]) == peak["bytes"] > 8 * 7000


def test_a_live_region_gives_a_consistent_peak(tacho, host):
    settings = "heap=on,heap_interval=16,memory.enabled=off"
    process = tacho.start("exec", "--set", settings, "--", host("heap_peaks"), "endless")
    assert process.stdout.readline() == "ready\n"
    for _ in range(3):
        tacho("dump", process.pid, "-o", "live.tacho")
        report = heap_of(tacho, "live.tacho")
        # The threads allocate in `spike` too, and a copy can meet one of their blocks half counted.
        first, *rest = report["heap_at_peak"]
        assert (innermost(first), first["peak_bytes"]) == ("spike", 48 * MIB)
        assert sum(row["peak_bytes"] for row in rest) <= 48 * MIB // 1024
        assert "heap_peak_changing" not in kinds(report)


def test_the_margin_covers_the_bias_of_a_maximum(tacho, record):
    excesses = []
    for _ in range(3):
        [peak] = heap_of(tacho, record("steady", env={"TURNOVERS": 50}))["heap_peaks"]
        excesses.append((peak["bytes"] - 16 * MIB) / peak["margin_bytes"])
    # One has a mean of 0.5 and a deviation of 0.08.
    assert 0.2 < statistics.mean(excesses) < 1


def test_a_released_recording_gets_its_peak_from_markers(tacho):
    fixtures = SOURCE_DIR / "tests" / "fixtures" / "format-1"
    region = tacho.region_dir / "92a7ca4998b49521.region"
    region.touch(0o600)
    region.write_bytes(gzip.decompress((fixtures / "crash.region.gz").read_bytes()))
    tacho("dump", region.stem, "-o", "crash.tacho")
    for recording in fixtures / "recording.tacho", "crash.tacho":
        [peak] = heap_of(tacho, recording)["heap_peaks"]
        assert (peak["pool"], peak["bytes"], peak["from_markers"]) == ("pool", MIB, True)


def test_a_released_region_without_its_markers_has_no_peak(tacho, host):
    process = tacho.start("exec", "--set", "heap=on,size=2M", "--", host("heap_peaks"), "old")
    assert process.wait() == -9
    # That release left the head of the accounts 0.
    [region] = tacho.region_dir.rglob("*.region")
    with region.open("r+b") as file:
        file.seek(ACCOUNTS_OFFSET)
        file.write(bytes(4))
    tacho("dump", process.pid, "-o", "dead.tacho")
    report = heap_of(tacho, "dead.tacho")
    assert report["heap_peaks"] == [] and report["allocators"][0]["peak_bytes"] is None
    assert kinds(report) == {"heap_without_peak", "heap_without_timeline"}
    result = tacho("export", "dead.tacho", "--format", "folded", "--view", "peak", "-o", "-")
    assert result.stdout == "" and "has no peak" in result.stderr


def test_a_leak_and_a_spike_differ_over_time(tacho, record):
    recording = record("scene")
    [timeline] = heap_of(tacho, recording)["heap_timelines"]
    assert max(timeline["steps"]) // MIB == 61 and timeline["last_bytes"] // MIB == 18
    stacks = {innermost(row): row for row in timeline["stacks"]}
    assert list(stacks)[:5] == ["spike", "late", "early", "leak", "base"]
    assert stacks["leak"]["steps"] == sorted(stacks["leak"]["steps"])
    assert stacks["leak"]["last_bytes"] == 10 * MIB
    assert (set(stacks["spike"]["steps"]), stacks["spike"]["last_bytes"]) == ({0, 48 * MIB}, 0)

    lines = tacho("report", recording, "--heap").stdout.split("Live from")[1].splitlines()
    assert "(all)" in lines[2] and "·█" in lines[3] and "spike (heap_peaks.c:" in lines[3]


def test_a_leak_from_many_depths_has_one_row_over_time(tacho):
    text = """KEPT void leak(void) { assert(malloc(1 << 20)); }
        KEPT void descend(int depth) { depth ? descend(depth - 1) : leak(); __asm__(""); }
        int main(void) { for (int i = 0; i < 30; i++) descend(4 + i); }"""
    recording = tacho.record(compile_c(tacho, "deep.c", text), settings="heap=on")
    lines = tacho("report", recording, "--heap").stdout.split("Live from")[1].splitlines()
    [row] = [line for line in lines if "leak (deep.c:" in line]
    assert row.split()[:4] == ["30.0", "MiB"] * 2
    rows = heap_of(tacho, recording, "--from", "0")["heap_at_peak"]
    assert [row["peak_bytes"] for row in rows if innermost(row) == "leak"] == [MIB] * 30


def test_the_live_heap_is_a_counter(tacho, record):
    recording = record("scene")
    sql = "select max(value) top from counters where name = 'Live heap'"
    assert tacho.query(recording, sql)[0]["top"] // MIB == 61
    tacho("export", recording, "--format", "firefox", "-o", "firefox.json")
    counters = json.loads((tacho.work_dir / "firefox.json").read_text())["counters"]
    [track] = [counter for counter in counters if "Live heap" in json.dumps(counter)]
    assert sum(track["samples"]["count"]) // MIB == 18
    tacho("export", recording, "--format", "perfetto", "-o", "trace")
    assert b"Live heap" in (tacho.work_dir / "trace").read_bytes()


def test_resident_memory_is_divided_at_a_brief_peak_and_at_the_end(tacho, record):
    [resident] = heap_of(tacho, record("scene"))["heap_resident"]
    for reading, heap_mib in (resident["peak"], 61), (resident["end"], 18):
        assert reading["heap_bytes"] // MIB == heap_mib
        parts = [reading[f"{part}_bytes"] for part in ("anonymous", "file", "shared")]
        assert sum(parts) == reading["resident_bytes"] and reading["file_bytes"] > 0
        assert heap_mib - 4 < reading["anonymous_bytes"] / MIB < heap_mib + 24


def test_a_process_with_threads_has_its_usage_readings(tacho, host):
    process = tacho.start("exec", "--set", "heap=on,service=on", "--", host("heap_peaks"), "held")
    peaks = []

    def is_read():
        if tacho("dump", process.pid, "-o", "live.tacho", status=None).returncode == 0:
            peaks[:] = [row["peak"] for row in heap_of(tacho, "live.tacho")["heap_resident"]]
        return any(peak and peak["anonymous_bytes"] > 44 * MIB for peak in peaks)

    wait_until(is_read)
    assert peaks[0]["heap_bytes"] // MIB >= 48 and peaks[0]["file_bytes"] is None


@pytest.mark.parametrize(
    "case, kind, key, mib",
    [
        ("untouched", "heap_not_resident", "not_resident_bytes", 200),
        ("unexplained", "heap_unexplained", "other_anonymous_bytes", 64),
    ],
)
def test_a_gap_to_resident_memory_gets_a_note(tacho, record, case, kind, key, mib):
    report = heap_of(tacho, record(case))
    assert kinds(report) == {kind}
    assert report["heap_resident"][0]["peak"][key] == pytest.approx(mib * MIB, abs=24 * MIB)


# Each step takes about half as much as the one before, and the hash is in small blocks.
PERL = """
$n = 1_000_000;
$text = "x"; $text x= 48 * $n;
vec($bits, 24 * $n, 8) = 1;
$#list = 1.5 * $n;
$hash{$_ . "k" x 1000} = undef for 1 .. 5000;
undef $text;
"""


def by_perl_frames(rows):
    """Sums by the exported functions of a stack, which are all that a stripped perl names."""
    sums = Counter()
    for frames, size in rows:
        names = [frame.split(" ")[0] for frame in frames]
        sums[tuple(name for name in names if name.startswith(("Perl_", "perl_")))] += size
    return sums


@pytest.mark.skipif(not shutil.which("heaptrack"), reason="heaptrack is not installed")
def test_heaptrack_finds_the_same_stacks_in_perl(tacho):
    tacho.run_program("heaptrack", "-o", "theirs", "perl", "-e", PERL)
    [theirs] = tacho.work_dir.glob("theirs.*")
    report = heap_of(tacho, tacho.record("perl", "-e", PERL, settings="heap=on,heap_interval=16K"))
    rows = [row for row in report["heap"] if row["allocator"] == "malloc" and row["stack"]]
    for cost, key, count in ("peak", "peak", 4), ("leaked", "live", 3):
        flags = ["--flamegraph-cost-type", cost, "--print-flamegraph", cost]
        tacho.run_program("heaptrack_print", *flags, theirs)
        exact = by_perl_frames(folded((tacho.work_dir / cost).read_text())).most_common(count)
        ours, margins = (
            by_perl_frames((row["stack"].split(";"), row[column]) for row in rows)
            for column in (f"{key}_bytes", f"{key}_margin_bytes")
        )
        print(cost, [(stack[-3:], size, ours[stack], margins[stack]) for stack, size in exact])
        assert [stack for stack, _ in ours.most_common(count)] == [stack for stack, _ in exact]
        for stack, size in exact:
            # Small blocks that no sample hit have no margin.
            assert abs(ours[stack] - size) <= margins[stack] + 64 * 1024, stack
