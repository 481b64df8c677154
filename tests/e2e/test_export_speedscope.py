"""The Chrome export, as speedscope's own code imports it."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from support import TOOLS_DIR, run

RELEASE_DIR = TOOLS_DIR / "speedscope/node_modules/speedscope/dist/release"


@pytest.fixture(scope="module")
def speedscope(require):
    """Gives the calls of each thread, as (names from the root, nanoseconds)."""
    node = require("node")
    if not RELEASE_DIR.exists():
        pytest.skip("speedscope is not installed; scripts/test installs it")

    def load(path):
        script = Path(__file__).with_name("speedscope.js")
        result = json.loads(run(node, script, RELEASE_DIR, path).stdout)
        assert result["warnings"] == []
        threads = defaultdict(list)
        for title, calls in result["profiles"]:
            name = re.sub(r".*\(pid \d+\), | \(tid \d+\)", "", title)
            for names, us in calls:
                threads[name].append(([name.split(' {"')[0] for name in names], round(us * 1000)))
        return threads

    return load


@pytest.fixture(scope="module", params=["export_scene", "export_ties"])
def recording(request, module_tacho, host):
    return module_tacho.record(host(request.param))


@pytest.fixture(scope="module")
def exported(module_tacho, recording):
    path = recording.with_suffix(".trace.json")
    module_tacho("export", recording, "-o", path)
    return path


@pytest.fixture(scope="module")
def threads(speedscope, exported):
    return speedscope(exported)


def test_zones_have_their_durations_and_nesting(tacho, recording, threads):
    sql = """with zone as materialized (select thread, name, start_ns, duration_ns,
            start_ns + duration_ns as end_ns from zones where duration_ns > 0)
        select thread, name, (select count(*) - 1 from zone as around
            where around.thread = zone.thread
            and around.start_ns <= zone.start_ns and around.end_ns >= zone.end_ns), duration_ns
        from zone"""
    expected = Counter(tuple(row.values()) for row in tacho.query(recording, sql))
    shown = Counter(
        (thread, names[-1], len(names) - 1, ns)
        for thread, calls in threads.items()
        if ": " not in thread
        for names, ns in calls
    )
    assert len(expected) > 10 and shown == expected


def test_intervals_that_touch_stay_apart(tacho, recording, threads):
    sql = """select name, duration_ns from markers
        where duration_ns > 0 and name = 'step'"""
    expected = Counter(tuple(row.values()) for row in tacho.query(recording, sql))
    lanes = [calls for name, calls in threads.items() if name.endswith((": markers", ": waits"))]
    shown = [call for calls in lanes for call in calls]
    assert shown and all(len(names) == 1 for names, _ in shown)
    assert not expected - Counter((names[0], ns) for names, ns in shown)


def test_samples_are_a_flame_chart_of_the_right_size(tacho, recording, threads):
    sql = "select thread, sum(weight_ns) as ns from samples where state = 'cpu' group by 1"
    busiest = max(tacho.query(recording, sql), key=lambda row: row["ns"])
    calls = threads[busiest["thread"] + ": samples"]
    assert sum(ns for names, ns in calls if len(names) == 1) == pytest.approx(
        busiest["ns"], abs=1e6
    )

    rows = tacho.json("report", recording, "--functions", "--thread", busiest["thread"])
    for function in ("search_index", "serve", "leaf", "descend"):
        expected = sum(row["total_ns"] for row in rows["functions"] if row["function"] == function)
        shown = sum(ns for names, ns in calls if names[-1] == function not in names[:-1])
        assert shown == pytest.approx(expected, abs=10e6)


def test_v8_profiles_have_the_stacks_of_the_flame_chart(speedscope, exported, threads, tmp_path):
    """The Perfetto of these tests is too old to read them, but speedscope can if they are alone."""
    events = json.loads(exported.read_text())["traceEvents"]
    events = [event for event in events if event["ph"] == "P"]
    (tmp_path / "v8.json").write_text(json.dumps(events))
    shown = {
        tuple(names) for calls in speedscope(tmp_path / "v8.json").values() for names, _ in calls
    }
    charts = [
        call for name, calls in threads.items() if name.endswith(": samples") for call in calls
    ]
    assert len(shown) > 5 and shown <= {tuple(names) for names, _ in charts}

    chunks = [event["args"]["data"] for event in events if event["name"] == "ProfileChunk"]
    count = sum(len(chunk["cpuProfile"]["samples"]) for chunk in chunks)
    assert count == sum(len(chunk["timeDeltas"]) for chunk in chunks)
    assert count * 10**6 == sum(ns for names, ns in charts if len(names) == 1)
