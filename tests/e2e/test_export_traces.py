"""The Perfetto and Chrome exports, as Perfetto's trace processor reads them."""

from collections import Counter

import pytest
from export_readers import export_folded
from trace_processor import ENGINE_DIR, query_trace

BOTH = pytest.mark.parametrize("name", ["out.pftrace", "out.trace.json"])

# A lane is a track of its thread in one format, and a thread of its own in the other.
SLICES = """select s.name, coalesce(k.name, t.name), s.ts, s.dur, s.depth, s.category from slice s
    join thread_track k on k.id = s.track_id join thread t using (utid)
    where s.category is not 'CPU samples' order by s.ts, s.depth"""
ARGUMENTS = """select s.name, substr(key, instr(key, '.') + 1), display_value
    from slice s join args using (arg_set_id) where key glob 'debug.*' or key glob 'args.*'"""


@pytest.fixture
def trace(tacho, require):
    node = require("node")
    if not (ENGINE_DIR / "trace_processor.wasm").exists():
        pytest.skip("Perfetto's trace processor is not installed; scripts/test installs it")

    def query(recording, name, *statements, flags=()):
        tacho("export", recording, "-o", name, *flags)
        return query_trace(node, tacho.work_dir / name, *statements)

    return query


@pytest.fixture(scope="module")
def scene(module_tacho, host):
    return module_tacho.record(host("export_scene"))


@pytest.fixture(scope="module")
def markers(module_tacho, host):
    return module_tacho.record(host("export_markers"), settings="usage=10ms")


def spans(slices):
    return {(name, track, start, length) for name, track, start, length, *_ in slices}


def recorded(tacho, recording, sql):
    return {tuple(row.values()) for row in tacho.query(recording, sql)}


def assert_has(slices, expected):
    """The JSON reader turns microseconds into nanoseconds by way of a double, and rounds down."""
    found = spans(slices)
    assert expected
    for name, track, start, length in expected:
        assert any((name, track, start - a, length - b) in found for a in (0, 1) for b in (0, 1))


@BOTH
def test_zones_waits_and_processes_agree_with_the_report(tacho, trace, scene, name):
    slices, threads, arguments = trace(
        scene,
        name,
        SLICES,
        """select pid, tid, t.name from thread t join process p using (upid)
            where p.name = 'export_scene'""",
        ARGUMENTS,
    )
    zones = recorded(tacho, scene, "select name, thread, start_ns, duration_ns from zones")
    assert_has(slices, zones)
    assert '</script>"quoted";\n\033[31m' in (zone[0] for zone in zones)
    report = tacho.json("report", scene, "--zones", "--wall", "--threads")
    counts = Counter(row[0] for row in slices)
    assert all(counts[row["name"]] == row["calls"] + row["open_calls"] for row in report["zones"])
    assert {row[4:] for row in slices if row[0] == "search"} == {(1, "Database")}

    [napper] = (row for row in report["wall"]["threads"] if row["thread"] == "napper")
    naps = [row[3] for row in slices if row[:2] == ("[wait: sleep]", "napper: waits")]
    assert sum(naps) == pytest.approx(napper["sleep_ns"], abs=len(naps))

    assert len({pid for pid, _, _ in threads}) == 3  # the child is there before and after its exec
    assert (napper["pid"], napper["tid"], "napper") in threads
    assert ("forever", "open", "true") in arguments
    assert any(text.startswith("Lost 1 record") for _, _, text in arguments)


@BOTH
def test_markers_keep_their_times_values_flows_and_counters(tacho, trace, markers, name):
    slices, arguments, flows, counters = trace(
        markers,
        name,
        SLICES,
        ARGUMENTS,
        """select a.name, b.name from flow
            join slice a on a.id = slice_out join slice b on b.id = slice_in""",
        """select replace(name, ' value', ''), value from counter c
            join process_counter_track t on t.id = c.track_id order by ts""",
    )
    sql = """select name, thread || iif(duration_ns > 0, ': markers', ''), start_ns, duration_ns
        from markers"""
    assert_has(slices, recorded(tacho, markers, sql))
    expected = {
        ("i64 min", "v", str(-(2**63))),
        ("u64 max", "v", str(2**64 - 1)),
        ("double", "v", "2.5"),
        ("false", "v", "false"),
        ("pointer", "v", "0xbeef"),
        ("text16", "v", "naïve 🙂"),
        ("markup", "v", '</script>"\\\n\033'),
        ("duration", "v", "2500000"),
        ("reserved", "context", "own"),
        ("reserved", "tacho_context", "5"),
        ("request", "sql", "users"),
        ("unstarted", "start_not_seen", "true"),
    }
    assert expected - set(arguments) == set()
    assert [text for *key, text in arguments if key == ["full stack", "stack"]][0].endswith(
        "main;capture_stacks"
    )
    assert flows == [("flow starts", "flow ends")]
    assert [value for track, value in counters if track == "depth"] == [4, 9, 6]
    assert [value for track, value in counters if track == "sent"] == [4000, 13000, 19000]


@BOTH
def test_messages_are_flows_between_processes(tacho, trace, host, name):
    [flows] = trace(
        tacho.record(host("export_traffic")),
        name,
        """with step as (select s.id, s.name, t.name as thread from slice s
            join thread_track k on k.id = s.track_id join thread t using (utid))
        select a.name, a.thread, b.thread from flow
            join step a on a.id = slice_out join step b on b.id = slice_in""",
    )
    assert Counter(flows) == {
        ("resize", "main", "main"): 2,
        ("resize", "main", "fiber"): 1,
        ("resize", "main", "child"): 1,
        ("resize", "child", "child"): 1,
        ("resized", "child", "main"): 1,
    }


@BOTH
def test_fiber_has_tracks_of_its_own(tacho, trace, host, name):
    recording = tacho.record(host("fiber_cases"), "migrate")
    [slices] = trace(recording, name, SLICES)
    for sql in (
        "select name, thread, start_ns, duration_ns from zones",
        "select state, thread || ': state', start_ns, duration_ns from fiber_states",
    ):
        assert_has(slices, recorded(tacho, recording, sql))
    assert {row[1] for row in slices if row[0] == "job"} == {"first: fibers", "second: fibers"}


def test_perfetto_samples_have_inlined_calls_and_lines(tacho, trace, scene):
    counts, tree, files = trace(
        scene,
        "out.pftrace",
        "select name, count(*) from perf_sample join thread using (utid) group by 1",
        """select name, depth, cumulative_count from experimental_flamegraph('perf', null, '>=0',
            (select upid from thread where name = 'server'), null, null)""",
        "select source_file from stack_profile_symbol where name = 'serve' and line_number > 0",
        flags=("--thread", "server"),
    )
    report = tacho.json("report", scene, "--functions", "--thread", "server")
    assert counts == [("server", pytest.approx(report["cpu"]["sampled_ns"] / 1e6, abs=0.5))]
    # A stack that is cut short gives a function a second node.
    depths = {name: depth for name, depth, _ in sorted(tree, key=lambda node: node[2])}
    assert depths["inlined_spin"] == depths["search_index"] + 1
    searching = sum(count for name, _, count in tree if name == "search_index")
    [search] = (row for row in report["functions"] if row["function"] == "search_index")
    assert searching == pytest.approx(search["total_ns"] / 1e6, abs=10)
    assert files and all(file.endswith("export_scene.c") for file, in files)


@pytest.mark.parametrize("program", ["export_scene", "export_ties"])
def test_chrome_has_each_period_of_cpu_time_with_its_stack(tacho, trace, host, scene, program):
    recording = scene if program == "export_scene" else tacho.record(host(program))
    [chart] = trace(
        recording,
        "out.trace.json",
        """select t.name, s.depth, s.name, cast(round(sum(dur) / 1e6) as int) from slice s
            join thread_track k on k.id = s.track_id join thread t using (utid)
            where category = 'CPU samples' group by 1, 2, 3""",
    )
    sql = """select thread || ': samples', sum((ns + 500000) / 1000000) as periods
        from (select thread, sum(weight_ns) as ns from samples where state = 'cpu'
            group by pid, thread_id) group by 1 having periods > 0"""
    roots = Counter()
    for thread, depth, _, periods in chart:
        roots[thread] += periods * (depth == 0)
    assert roots == dict(recorded(tacho, recording, sql))

    expected = Counter()
    for names, periods in export_folded(tacho, recording):
        expected.update({(depth, name): periods for depth, name in enumerate(names)})
    shown = Counter()
    for _, depth, name, periods in chart:
        shown[depth, name] += periods
    assert max(expected.values()) > 100
    # Each format carries what rounding leaves over to its own next sample.
    assert all(abs(shown[call] - expected[call]) <= 10 for call in {*shown, *expected})


def test_window_keeps_the_zones_that_overlap_it(tacho, trace, scene):
    sql = "select start_ns, duration_ns from zones where name = 'request' order by start_ns"
    kept = tacho.query(scene, sql)[3:6]
    first_ns, last_ns = (row["start_ns"] + row["duration_ns"] // 2 for row in (kept[0], kept[-1]))
    flags = ("--from", f"{first_ns}ns", "--to", f"{last_ns}ns", "--thread", "server")
    [starts] = trace(
        scene, "out.pftrace", "select ts from slice where name = 'request'", flags=flags
    )
    assert tacho.query(scene, sql, *flags) == kept
    assert starts == [(row["start_ns"],) for row in kept]
