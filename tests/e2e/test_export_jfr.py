"""The JFR export, as the JDK's own `jfr` reads it, against `tacho query` and `tacho report`."""

import json
import re
from collections import Counter, defaultdict

import pytest
from support import run


def ns(duration):
    return round(float(re.fullmatch(r"PT(.*)S", duration).group(1)) * 1e9)


def functions(event):
    return [frame["method"]["name"] for frame in event["stackTrace"]["frames"]]


@pytest.fixture
def jfr(tacho, require):
    """jfr(recording) gives the values of its events, by their type."""

    def read(recording, *flags):
        tacho("export", recording, "-o", "out.JFR", *flags)
        path = (tacho.work_dir / "out.JFR").rename(tacho.work_dir / "out.jfr")
        printed = run(require("jfr"), "print", "--json", "--stack-depth", 99, path).stdout
        events = defaultdict(list)
        for event in json.loads(printed, strict=False)["recording"]["events"]:
            events[event["type"]].append(event["values"])
        assert run(require("jfr"), "print", path).stderr == ""
        return events

    return read


def test_samples_zones_threads_and_loss_agree(tacho, host, jfr):
    recording = tacho.record(host("export_scene"), settings="usage=50ms")
    events, report = jfr(recording), tacho.json("report", recording)

    [search] = (row for row in report["functions"] if row["function"] == "search_index")
    samples = [s for s in events["jdk.ExecutionSample"] if "search_index" in functions(s)]
    assert len(samples) == pytest.approx(search["total_ns"] / 1e6, abs=10)
    assert {sample["sampledThread"]["javaName"] for sample in samples} == {"server"}

    zones = tacho.query(recording, "select name, thread, duration_ns, open from zones")
    assert Counter(
        (z["name"], z["eventThread"]["javaName"], ns(z["duration"]), z["open"])
        for z in events["tacho.Zone"]
    ) == Counter(tuple(zone.values()) for zone in zones)
    totals = {zone["name"]: zone["calls"] for zone in report["zones"] if zone["calls"]}
    assert {total["name"]: total["calls"] for total in events["tacho.Total"]} == totals

    starts = {start["thread"]["javaName"]: start for start in events["jdk.ThreadStart"]}
    assert starts["napper"]["parentThread"]["javaName"] == "export_scene"
    assert "main" in functions(starts["napper"])
    assert len(events["jdk.ThreadEnd"]) == len(events["jdk.ThreadStart"])
    assert max(load["user"] + load["system"] for load in events["jdk.ThreadCPULoad"]) > 0.1
    naps = [w for w in events["tacho.Wait"] if w["state"] == "sleep" and "nap" in functions(w)]
    assert sum(ns(nap["duration"]) for nap in naps) > 250e6
    lost = sum(loss["records"] for loss in report["loss"])
    assert sum(loss["amount"] for loss in events["jdk.DataLoss"]) == lost > 0


def test_each_marker_type_is_an_event_type_with_labels_and_units(tacho, host, require, jfr):
    recording = tacho.record(host("export_markers"))
    events = jfr(recording)
    markers = [e for kind, all in events.items() if "marker" in kind.lower() for e in all]
    expected = tacho.query(recording, "select name, duration_ns from markers")
    assert Counter((m["name"], ns(m["duration"])) for m in markers) == Counter(
        tuple(row.values()) for row in expected
    )
    values = {marker["name"]: marker["v"] for marker in markers if "v" in marker}
    assert (values["double"], values["false"], values["text16"]) == (2.5, False, "naïve 🙂")
    assert values["markup"] == '</script>"\\\n\033' and ns(values["duration"]) == 2500000
    [request] = events["tacho.zone.Query"]
    assert (request["sql"], request["context"]) == ("users", 77)
    assert [level["value"] for level in events["tacho.track.depth"]] == [4, 9, 6]
    metadata = run(require("jfr"), "metadata", tacho.work_dir / "out.jfr").stdout
    assert '@DataAmount("BYTES")' in metadata and '@Label("Query")' in metadata


def test_fibers_are_virtual_threads(tacho, host, jfr):
    recording = tacho.record(host("fiber_cases"), "migrate")
    events = jfr(recording)
    fibers = {row["thread"] for row in tacho.query(recording, "select thread from fiber_states")}
    started = [start["eventThread"] for start in events["jdk.VirtualThreadStart"]]
    assert {fiber["javaName"] for fiber in started if fiber["virtual"]} == fibers != set()
    assert events["tacho.zone.Sized"][0]["eventThread"]["virtual"]
    running = [state for state in events["tacho.FiberState"] if state["state"] == "running"]
    assert len({state["carrierThread"]["osThreadId"] for state in running}) > 1


def test_a_large_recording_has_several_chunks(tacho, host, require):
    settings = "rate=100, size=256M, wall=off"
    recording = tacho.record(host("large_scene"), 1000000, 2000, settings=settings)
    tacho("export", recording, "-o", "out.jfr")
    summary = run(require("jfr"), "summary", tacho.work_dir / "out.jfr").stdout
    assert int(re.search(r"Chunks: (\d+)", summary).group(1)) > 1
    [zones] = tacho.query(recording, "select count(*) n from zones")
    assert int(re.search(r"tacho.Zone +(\d+)", summary).group(1)) == zones["n"]
    command = ("print", "--events", "jdk.ExecutionSample", tacho.work_dir / "out.jfr")
    threads = set(re.findall(r'sampledThread = "(.*)"', run(require("jfr"), *command).stdout))
    assert threads - {"large_scene"} == {f"worker {number}" for number in range(4)}
