"""The timeline's model in the HTML report, against `tacho report` and `tacho query`."""

import collections
import functools
import json
import os
import random
import signal

import pytest
from support import BUILD_DIR, SOURCE_DIR, TIMEOUT_S

# The page's script is one module, so a test can only reach its model from within.
EXPOSE = """
window.stacks = pageData;
window.model = await timelineUnpack(pageData);
window.threads = model.processes.flatMap((process) => process.threads);
window.boxes = (row) => [...row.label].map((label, i) => ({
  ...model.labels[label], start: row.start_ns[i], end: row.end_ns[i], count: row.count[i],
  fill: row.fill[i], details: Object.fromEntries(row.details(i))}));
"""
THREADS = """threads.map((it) => ({
  ...it, states: boxes(it.states), zones: it.zones.map(boxes), markers: it.markers.map(boxes)}))"""
COUNTERS = """Object.fromEntries(model.processes[0].counters.map((it) => [it.name, {unit: it.unit,
  time_ns: [...it.time_ns], level: [...it.level], low: [...it.low], high: [...it.high]}]))"""
FIGURES = """arguments[0].map((asked) => {
  const selection = model.snap(asked);
  const leaves = (view) => {
    const { layer } = model.layerOf(view, selection);
    const sums = {};
    for (let i = 0; i < layer.length; i += 2) {
      const name = stacks.names[stacks.nodes[2 * layer[i] + 1]].slice(1);
      sums[name] = (sums[name] ?? 0) + layer[i + 1];
    }
    return sums;
  };
  return { selection, again: model.snap(selection), zones: model.zonesOf(selection),
           cpu: leaves("cpu"), wall: leaves("wall"), lock: leaves("lock") };
})"""
OVERLAPS = """threads.flatMap((it) => [it.states, ...it.zones, ...it.markers]).filter(
  (row) => row.start_ns.some((start, i) => start < row.end_ns[i - 1] || row.end_ns[i] < start)
).length"""
FORMAT_1 = SOURCE_DIR / "tests" / "fixtures" / "format-1"
EDITS = ("cut", "merged", "truncated", "overwritten", "old_recording", "old_snapshot")
WAITS = ("lock", "io", "sleep", "event", "other")


class Timeline:
    def __init__(self, page):
        self.page = page
        page.until(lambda: self("'boxes' in window"))
        assert self(OVERLAPS) == 0

    def __call__(self, expression, *arguments):
        """Through JSON, which is far quicker than the driver's own way."""
        script = f"return JSON.stringify({expression})"
        return json.loads(self.page.driver.execute_script(script, *arguments))


@functools.cache
def page_made(tacho, recording, *flags):
    path = recording.with_name(f"{recording.stem}{len(flags)}.html")
    tacho("report", recording, *flags, "--html", path)
    before, end, after = path.read_text().rpartition("</script>")
    path.write_text(before + EXPOSE + end + after)
    return path


@pytest.fixture
def timeline_of(module_tacho, page_of):
    return lambda *arguments: Timeline(page_of(page_made(module_tacho, *arguments)))


@pytest.fixture(scope="module")
def locked(module_tacho, host):
    return module_tacho.record(host("why_cases"), "lock")


@pytest.fixture(scope="module")
def phases(module_tacho, host):
    scene = (host("timeline_scene"), "phases")
    return module_tacho.record(*scene, settings="usage=50ms", status=None)


@pytest.fixture(scope="module")
def busy(module_tacho, host):
    return module_tacho.record(host("timeline_scene"), "busy", settings="size=256M")


@pytest.fixture(scope="module")
def sampled(module_tacho, host):
    settings = "rate=100, size=256M, wall=off"
    return module_tacho.record(host("large_scene"), 500_000, 120_000, 8, 5, settings=settings)


@functools.cache
def figures_reported(tacho, recording, from_ns, to_ns, tids):
    flags = [f"--from={from_ns}ns", f"--to={to_ns}ns", *(f"--thread={tid}" for tid in tids)]
    views = ("--functions", "--zones", "--wall", "--locks", "--limit=all")
    report = tacho.json("report", recording, *views, *flags)
    cpu = collections.Counter()
    for row in report["functions"]:
        cpu[row["function"]] += row["self_ns"]
    wall = collections.Counter()
    for row in report["wall"]["threads"]:
        wall.update({f"[wait: {kind}]": row[f"{kind}_ns"] for kind in WAITS})
        wall["[runnable]"] += row["runnable_ns"]
    keys = ("name", "calls", "total_ns", "max_ns")
    return {
        "cpu": +cpu,
        "wall": cpu + wall,
        "lock": sum(row["total_ns"] for row in report["locks"] if row["calls"]),
        "zones": [{key: row[key] for key in keys} for row in report["zones"] if row["calls"]],
    }


def compare_selections(tacho, recording, timeline, ranges, needs_zones=True):
    """Returns each selection as it was asked for, and as it was snapped."""
    chance = random.Random(19)
    tids = dict(timeline("threads.filter((it) => it.tid).map((it) => [it.id, it.tid])"))
    asked = [
        {"from_ns": start, "to_ns": end, "threads": chance.choice([None, [chance.choice([*tids])]])}
        for start, end in ranges
    ]
    answers = timeline(FIGURES, asked)
    for wanted, got in zip(asked, answers):
        snapped = got["selection"]
        assert snapped == got["again"]
        assert snapped["from_ns"] <= wanted["from_ns"] and wanted["to_ns"] <= snapped["to_ns"]
        chosen = tuple(tids[thread] for thread in snapped["threads"] or ())
        want = figures_reported(tacho, recording, snapped["from_ns"], snapped["to_ns"], chosen)
        got["lock"] = sum(got["lock"].values())
        assert {key: got[key] for key in want} == want, snapped
    assert any(got["wall"] for got in answers)
    assert any(got["zones"] and got["cpu"] for got in answers) or not needs_zones
    return [(wanted, got["selection"]) for wanted, got in zip(asked, answers)]


def random_ranges(from_ns, to_ns, count):
    chance = random.Random(7)
    return [sorted(chance.sample(range(from_ns, to_ns + 1), 2)) for _ in range(count)]


def test_any_selection_of_a_small_recording_is_exact(module_tacho, locked, timeline_of):
    timeline = timeline_of(locked)
    [whole] = timeline("model.detailed")
    assert whole == timeline("[model.from_ns, model.to_ns]") and timeline("model.notes") == []
    sql = "select time_ns from samples where state = 'cpu' union select start_ns from zones"
    edges = [row["time_ns"] for row in module_tacho.query(locked, sql)]
    chance = random.Random(3)
    on_events = [sorted(chance.sample(edges, 2)) for _ in range(15)]
    ranges = [whole, *on_events, *random_ranges(*whole, 15)]
    for asked, snapped in compare_selections(module_tacho, locked, timeline, ranges):
        assert snapped == asked
    assert timeline("model.layerOf('heap', { from_ns: 0, to_ns: 1, threads: null })") is None


@pytest.mark.parametrize("scene", ["busy", "sampled"])
def test_a_snapped_selection_of_a_large_recording_is_exact(
    request, module_tacho, timeline_of, scene
):
    recording = request.getfixturevalue(scene)
    timeline = timeline_of(recording)
    whole, detailed = timeline("[[model.from_ns, model.to_ns], model.detailed]")
    assert detailed != [whole] and "too large" in timeline("model.notes")[0]
    inside = [it for window in detailed[:2] for it in (window, *random_ranges(*window, 1))]
    ranges = [*inside, whole, *random_ranges(*whole, 5)]
    pairs = compare_selections(module_tacho, recording, timeline, ranges)
    assert all(asked == snapped for asked, snapped in pairs[: len(inside)])
    for asked, snapped in pairs:
        widened_ns = snapped["to_ns"] - snapped["from_ns"] - (asked["to_ns"] - asked["from_ns"])
        assert widened_ns < whole[1] / 20


def test_a_filtered_page_is_exact_within_its_window(module_tacho, locked, timeline_of):
    timeline = timeline_of(locked, "--from", "100ms", "--to", "300ms")
    whole = timeline("[model.from_ns, model.to_ns]")
    assert whole == [100e6, 300e6]
    compare_selections(module_tacho, locked, timeline, [whole, *random_ranges(*whole, 5)])


def test_merged_zones_are_all_counted_at_their_depth(module_tacho, busy, timeline_of):
    timeline = timeline_of(busy)
    rows = """threads.map((it) => it.zones.map((row) => [
        [...new Set([...row.label].map((label) => model.labels[label].text))].sort(),
        row.count.reduce((sum, count) => sum + count)]))"""
    nesting = [[["request"], 120_000], [["parse", "update"], 240_000], [["token"], 120_000]]
    for found in timeline(rows):
        assert [count for _, count in found] == [count for _, count in nesting]
        assert all(set(got) <= set(want) for (got, _), (want, _) in zip(found, nesting))
    filled = """threads.flatMap((it) => boxes(it.zones[0])).reduce(
        (sum, box) => sum + box.fill * (box.end - box.start), 0)"""
    request = module_tacho.json("report", busy, "--zones")["zones"][0]
    assert timeline(filled) == pytest.approx(request["total_ns"], rel=0.01)

    gauge = timeline(COUNTERS)["round"]
    assert (min(gauge["low"]), max(gauge["high"]), gauge["level"][-1]) == (0, 119_999, 119_999)
    assert len(gauge["level"]) < 360_000


def test_the_slowest_instance_keeps_every_event_of_its_thread(module_tacho, busy, timeline_of):
    sql = """select tid, thread_id, z.start_ns, z.start_ns + duration_ns end_ns
             from zones z join threads using (thread_id) order by duration_ns desc limit 1"""
    [slowest] = module_tacho.query(busy, sql)
    near = """threads.find((it) => it.tid === arguments[0].tid).zones.flatMap(boxes).filter(
        (box) => box.end >= arguments[0].start_ns - 1e4 &&
                 box.start <= arguments[0].end_ns + 1e4)"""
    boxes = timeline_of(busy)(near, slowest)
    sql = """select name, start_ns, start_ns + duration_ns from zones
             where thread_id = {thread_id} and start_ns + duration_ns >= {start_ns} - 1e4
             and start_ns <= {end_ns} + 1e4"""
    zones = [tuple(row.values()) for row in module_tacho.query(busy, sql.format(**slowest))]
    assert sorted((box["text"], box["start"], box["end"]) for box in boxes) == sorted(zones)


def test_a_wait_has_its_place_and_whoever_ended_it(module_tacho, host, locked, timeline_of):
    server, rebuilder = timeline_of(locked)(THREADS)
    assert (server["name"], rebuilder["name"]) == ("why_cases", "rebuilder")
    sql = "select start_ns, start_ns + duration_ns end_ns from markers where name = 'lock.mutex'"
    waits = [(row["start_ns"], row["end_ns"]) for row in module_tacho.query(locked, sql)]
    markers = [box for row in server["markers"] for box in row if box["text"] == "lock.mutex"]
    assert sorted((box["start"], box["end"]) for box in markers) == sorted(waits)
    assert {box["details"]["holder_tid"] for box in markers} == {str(rebuilder["tid"])}

    states = [
        box for box in server["states"] if box["text"] == "pthread_mutex_lock in planted_lock"
    ]
    assert {box["kind"] for box in states} == {"lock"}
    assert states[0]["details"]["at"].startswith("why_cases.c:")
    wakes = [it for it in server["wakes"] if it["text"].startswith("rebuilder held the lock")]
    assert {wake["by_thread"] for wake in wakes} == {rebuilder["id"]}
    lines = module_tacho.run_program(host("links_print"), locked).stdout.splitlines()
    links = [line.split("\t") for line in lines if line.startswith("lock\twhy_cases\t")]
    holds = sorted((int(link[3]), int(link[4])) for link in links)
    assert [(wake["start_ns"], wake["at_ns"]) for wake in wakes] == holds


@pytest.fixture(scope="module")
def piped(module_tacho):
    return module_tacho.record("sh", "-c", "(sleep 0.3; echo late) | cat")


def test_a_wake_crosses_processes(piped, timeline_of):
    threads = timeline_of(piped)(THREADS)
    names = {thread["id"]: thread["name"] for thread in threads}
    pairs = {(it["name"], names.get(wake["by_thread"])) for it in threads for wake in it["wakes"]}
    assert ("sh", "sleep") in pairs


def test_a_thread_that_computes_has_no_hole(phases, timeline_of):
    """On a busy machine it is runnable for some of that time."""
    [thread] = timeline_of(phases)(THREADS)
    stall = thread["zones"][0][0]
    during = [
        it for it in thread["states"] if it["end"] > stall["start"] < stall["end"] > it["start"]
    ]
    cpu = [box for box in during if box["kind"] == "cpu"]
    assert sum(box["fill"] * (box["end"] - box["start"]) for box in cpu) > 200e6
    covered_ns = sum(
        min(it["end"], stall["end"]) - max(it["start"], stall["start"]) for it in during
    )
    assert covered_ns > 0.7 * (stall["end"] - stall["start"])
    assert any(box["text"].endswith("sleep in phases") for box in thread["states"])


def test_deep_zones_fields_and_open_work(phases, timeline_of):
    timeline = timeline_of(phases)
    [thread] = timeline(THREADS)
    assert len(thread["zones"]) == 64 and "more than 64 deep" in timeline("model.notes")[0]
    assert sum(box["count"] for row in thread["zones"][1:] for box in row) == 99
    last = thread["zones"][0][-1]
    assert (last["text"], last["end"]) == ("last words", thread["end_ns"])
    assert "open" in last["details"]
    markers = {box["text"]: box["details"] for row in thread["markers"] for box in row}
    assert markers["note"] == {"text": r"a\tb\n</script>", "number": "7"}
    assert "SIGSEGV" in markers["crash"].values()


def test_a_load_is_drawn_over_the_period_that_it_describes(module_tacho, phases, timeline_of):
    sql = "select time_ns, period_ns, user_ns from usage where thread is null order by time_ns"
    readings = module_tacho.query(phases, sql)
    counters = timeline_of(phases)(COUNTERS)
    load = counters["User CPU"]
    assert (load["unit"], counters["Resident memory"]["unit"]) == ("cores", "bytes")
    assert load["level"] == [row["user_ns"] / row["period_ns"] for row in readings]
    starts = [row["time_ns"] - row["period_ns"] for row in readings]
    assert load["time_ns"][1:] == [*starts[1:], readings[-1]["time_ns"]]

    trace = json.loads(module_tacho("export", phases, "-f", "chrome", "-o", "-").stdout)
    times_us = [it["ts"] for it in trace["traceEvents"] if it.get("name") == "User CPU"]
    assert [round(time_us * 1000) for time_us in times_us] == load["time_ns"][:-1]


@pytest.fixture(scope="module")
def peaking(module_tacho, host):
    return module_tacho.record(host("heap_peaks"), "scene", settings="heap=on")


def test_the_live_heap_is_a_gauge_in_bytes(peaking, timeline_of):
    gauge = timeline_of(peaking)(COUNTERS)["Live heap"]
    assert gauge["unit"] == "bytes" and 61 <= max(gauge["high"]) / 2**20 < 62


@pytest.fixture(scope="module")
def flooded(module_tacho, host):
    recording = module_tacho.work_dir / "flooded.tacho"
    scene = (host("timeline_scene"), "flood")
    reader = module_tacho.start("run", "-o", recording, "--set", "size=1M", "--", *scene)
    assert reader.stdout.readline() == "ready\n"
    reader.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, reader.pid, os.WSTOPPED)
    print(file=reader.stdin, flush=True)
    assert reader.stdout.readline() == "done\n"
    reader.send_signal(signal.SIGCONT)
    assert reader.wait(TIMEOUT_S) == 0
    return recording


def test_lost_records_are_shown_where_they_are_missing(module_tacho, flooded, timeline_of):
    [thread] = timeline_of(flooded)(THREADS)
    [zones] = thread["zones"]
    [loss] = module_tacho.query(flooded, "select records from loss where cause like 'reader%'")
    assert loss["records"] >= 500_000 - len(zones) > 0
    text = f"Lost {loss['records']:,} records (reader behind)"
    [gap] = [box for row in thread["markers"] for box in row if "reader behind" in box["text"]]
    assert (gap["kind"], gap["text"]) == ("lost", text)
    # The block after the gap is dated while its first zone is being written.
    assert gap["start"] < gap["end"] <= zones[1]["end"]


@pytest.fixture(scope="module")
def with_fibers(module_tacho):
    return module_tacho.record(BUILD_DIR / "examples" / "fibers")


def test_fibers_are_parked_for_as_long_as_the_report_says(module_tacho, with_fibers, timeline_of):
    fibers = [thread for thread in timeline_of(with_fibers)(THREADS) if thread["tid"] == 0]
    parked = [
        sum(box["end"] - box["start"] for box in fiber["states"] if box["kind"] == "parked")
        for fiber in fibers
    ]
    rows = module_tacho.query(with_fibers, "select parked_ns from fibers")
    assert fibers and sorted(parked) == pytest.approx(
        sorted(it["parked_ns"] for it in rows), abs=1e3
    )


@pytest.fixture(scope="module")
def edited(module_tacho, locked, piped):
    """Recordings that did not come straight from this version's recorder."""
    paths = {name: module_tacho.work_dir / f"{name}.tacho" for name in EDITS}
    module_tacho("cut", locked, "--from", "100ms", "--to", "400ms", "-o", paths["cut"])
    module_tacho("merge", locked, piped, "-o", paths["merged"])
    whole = paths["merged"].read_bytes()
    paths["truncated"].write_bytes(whole[: len(whole) * 9 // 10])
    at = len(whole) * 2 // 3
    paths["overwritten"].write_bytes(whole[:at] + b"\xff" * 16 + whole[at + 16 :])
    for name in ("recording", "snapshot"):
        paths[f"old_{name}"].write_bytes((FORMAT_1 / f"{name}.tacho").read_bytes())
    return paths


@pytest.mark.parametrize("name", EDITS)
def test_edited_damaged_and_old_recordings_are_exact(module_tacho, edited, timeline_of, name):
    timeline = timeline_of(edited[name])
    whole = timeline("[model.from_ns, model.to_ns]")
    ranges = [whole, *random_ranges(*whole, 3)]
    compare_selections(module_tacho, edited[name], timeline, ranges, needs_zones=False)


def test_a_recording_of_nothing_has_an_empty_model(module_tacho, timeline_of):
    timeline = timeline_of(module_tacho.record("true", settings="rate=off, usage=off"))
    whole = timeline("{ from_ns: model.from_ns, to_ns: model.to_ns, threads: null }")
    [figures] = timeline(FIGURES, [whole])
    assert timeline("model.labels") == []
    assert [figures[key] for key in ("zones", "cpu", "wall", "lock")] == [[], {}, {}, {}]


@pytest.mark.parametrize(
    "scene", [("timeline_scene", "noise"), ("many_things", "fibers", 100_000)], ids=lambda it: it[1]
)
def test_the_page_stays_small_and_says_what_it_lacks(tacho, host, scene):
    """Random texts of 14 MB do not compress, and 100,000 fibers would each need a row."""
    recording = tacho.record(host(scene[0]), *scene[1:], settings="size=256M")
    tacho("report", recording, "--html", "out.html")
    page = (tacho.work_dir / "out.html").read_bytes()
    data = json.loads(page.partition(b'type="application/json">')[2].partition(b"</script>")[0])
    assert len(page) < 10e6 and data["timeline"]["notes"]
