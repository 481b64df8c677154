"""Every marker option, value type and format, as Mozilla's own reader shows it."""

import json

import pytest
from export_readers import shown_fields

COLORS = "grey blue green ink magenta orange purple red teal yellow".split()

VALUE_TYPES = {
    "i8": "-128",
    "i16": "-32,768",
    "i32": "-2,147,483,648",
    "i64": "-9,007,199,254,740,992",
    "u8": "255",
    "u16": "65,535",
    "u32": "4,294,967,295",
    "u64": "9,007,199,254,740,992",
    "true": "true",
    "false": "false",
    "double": "2.5",
    "pointer": "0xbeef",
    "text": "naïve 🙂",
    "text16": "naïve 🙂",
    "duration": "2.500ms",
    "null": None,
}

FORMATS = {
    "url": ("url", "https://example.org/a?b=c"),
    "file path": ("file-path", "/var/log/app.log"),
    "string": ("string", "1234567"),
    "unique string": ("unique-string", "GET"),
    "duration format": ("duration", "1.500s"),
    "time format": ("time", "1.500s"),
    "seconds": ("seconds", "1.500s"),
    "milliseconds": ("milliseconds", "15ms"),
    "microseconds": ("microseconds", "15μs"),
    "nanoseconds": ("nanoseconds", "15.0ns"),
    "bytes": ("bytes", "2.50MB"),
    "percentage": ("percentage", "25%"),
    "integer": ("integer", "1,234"),
    "decimal": ("decimal", "3.0"),
    "duration in s": ("seconds", "0.025s"),
    "duration in ms": ("milliseconds", "25ms"),
    "duration in us": ("microseconds", "25,000μs"),
    "duration in ns": ("nanoseconds", "25,000,000ns"),
}

EXTREMES = {
    "i64 min": f"{-2**63:,}",
    "i64 max": f"{2**63 - 1:,}",
    "u64 max": f"{2**64 - 1:,}",
    "past 2^53": f"{2**53 + 1:,}",
    "pointer max": "0xffffffffffffffff",
    "exact double": "0.30000000000000004",
    "nan": "<invalid>",
    "infinity": "∞",
    "-infinity": "-∞",
    "invalid utf-8": "a\ufffd\ufffdz",
    "lone surrogate": "a\ufffdz",
    "inner nul": "a\ufffdz",
    "null text": None,
    "null text16": None,
    "markup": '</script>"\\\n\033',
    "large": "x" * 999_999 + "!",
}


def ms(value):
    """Given times pass through the conversion between two clocks."""
    return pytest.approx(value, abs=0.02)


@pytest.fixture(scope="module")
def exported(module_tacho, host):
    recording = module_tacho.record(host("export_markers"))
    module_tacho("export", recording, "-o", "markers.json")
    return module_tacho.work_dir / "markers.json"


@pytest.fixture(scope="module")
def profile(exported):
    """Parsed strictly: valid UTF-8, and no bare NaN or Infinity."""
    return json.loads(exported.read_bytes().decode(), parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def threads(reader):
    return {thread["name"]: thread for thread in reader.threads()}


@pytest.fixture(scope="module")
def by_thread(reader, threads):
    return {
        name: {marker["name"]: marker for marker in reader.markers(thread)}
        for name, thread in threads.items()
    }


@pytest.fixture(scope="module")
def markers(by_thread):
    return {**by_thread["main"], **by_thread["helper"]}


@pytest.fixture(scope="module")
def schema_of(profile, markers):
    """For what only the web viewer draws, so that the reader cannot be asked."""
    schemas = {schema["name"]: schema for schema in profile["meta"]["markerSchema"]}
    return lambda name: schemas[markers[name]["markerType"]]


@pytest.mark.parametrize("name", [*VALUE_TYPES, *EXTREMES])
def test_value_is_shown(markers, name):
    assert shown_fields(markers[name]).get("v") == {**VALUE_TYPES, **EXTREMES}[name]


def test_time_value_counts_from_the_start_of_the_profile(markers):
    [field] = [field for field in markers["time"]["fields"] if field["key"] == "v"]
    assert field["value"] == pytest.approx(markers["at"]["start"], abs=1e-6)
    assert field["formattedValue"].endswith("s")


@pytest.mark.parametrize("name", FORMATS)
def test_format_is_shown(markers, schema_of, name):
    assert (schema_of(name)["fields"][0]["format"], shown_fields(markers[name])["v"]) == FORMATS[
        name
    ]


@pytest.mark.parametrize(
    "name, as_text, as_integer",
    [
        ("min", str(-(2**63)), f"{-2**63:,}"),
        ("max", str(2**64 - 1), f"{2**64 - 1:,}"),
        ("bool", "true", "1"),
        ("nan", "NaN", "<invalid>"),
        ("infinity", "Infinity", "∞"),
        ("huge", "1.7976931348623157e+308", f"{17976931348623157 * 10**292:,}"),
        ("pointer", "0x10", "16"),
        ("duration", f"{-2**63}ns", f"{-2**63:,}"),
        ("text", "word\ufffd", "<invalid>"),
    ],
    ids=lambda value: value[:12],
)
def test_any_value_in_any_format_is_shown(by_thread, name, as_text, as_integer):
    shown = list(shown_fields(by_thread["matrix"][name]).values())
    assert len(shown) == 15 and all(shown)
    assert shown[:5] == [as_text] * 5
    assert shown[13] == as_integer


def test_null_in_any_format_is_left_out(by_thread):
    assert shown_fields(by_thread["matrix"]["null"]) == {}


def test_instants_and_intervals_have_their_times(markers):
    origin = markers["at"]["start"]
    assert "duration" not in markers["at"]
    assert markers["untyped"]["start"] - origin >= 10
    for name, start, duration in [("interval", 1, 3), ("pair", 3, 5)]:
        assert markers[name]["start"] - origin == ms(start)
        assert markers[name]["duration"] == ms(duration)
    assert markers["pair"]["label"] == "result"

    until_now = markers["until now"]
    assert until_now["start"] - origin == ms(2)
    end = until_now["start"] + until_now["duration"]
    assert markers["untyped"]["start"] < end < markers["subcategory"]["start"]


def test_lone_halves_say_so(markers):
    origin, unended, unstarted = markers["at"]["start"], markers["unended"], markers["unstarted"]
    assert unended["label"] == "unended (not ended)"
    assert unended["start"] - origin == ms(5)
    assert unended["duration"] > markers["request"]["duration"]
    assert unstarted["label"] == "unstarted (start not seen)"
    assert unstarted["start"] + unstarted["duration"] - origin == ms(6)


def test_name_made_at_run_time_replaces_the_literal(markers):
    assert "made \ufffd" in markers and "literal" not in markers


def test_categories(markers, profile):
    expected = {"untyped": "Other", "built-in category": "I/O", "select": "Storage"}
    assert {name: markers[name]["category"] for name in expected} == expected
    assert markers["subcategory"]["category"] == "Storage"
    assert shown_fields(markers["subcategory"])["subcategory"] == "Journal"
    colors = {category["name"]: category["color"] for category in profile["meta"]["categories"]}
    assert colors["Storage"] == "purple"


def test_markers_are_on_their_target_thread(by_thread):
    assert "to main" in by_thread["main"] and "to main" not in by_thread["helper"]
    assert "to helper" in by_thread["helper"] and "to helper" not in by_thread["main"]


def test_flow_is_found_on_both_threads(reader, threads, markers, schema_of):
    flow = shown_fields(markers["flow starts"])["flow"]
    assert flow.startswith("0000000000000f10")
    for thread, name, kind in [
        ("main", "flow starts", "flow-id"),
        ("helper", "flow ends", "terminating-flow-id"),
    ]:
        found = reader.of_thread(threads[thread], "markers", "--list", "--search", flow)
        assert [marker["name"] for marker in found["flatMarkers"]] == [name]
        assert kind in [field["format"] for field in schema_of(name)["fields"]]


def test_contexts_reach_markers_zones_and_samples(reader, threads, markers):
    assert shown_fields(markers["context"])["context"] == str(2**64 - 1)
    assert "context" not in shown_fields(markers["untyped"])
    for name in ("request", "inherits", "Context"):
        assert shown_fields(markers[name])["context"] == "77"

    request, run = markers["request"], markers["Context"]
    assert request["start"] <= run["start"]
    assert run["start"] + run["duration"] <= request["start"] + request["duration"] + 0.001
    functions = reader.of_thread(threads["main"], "functions")["functions"]
    [zone] = [function for function in functions if function["name"] == "request"]
    reader("thread", "select", threads["main"]["threadHandle"])
    reader("filter", "push", "--during-marker", "--search", "name:Context")
    during = reader.of_thread(threads["main"], "samples")
    reader("filter", "pop")
    assert during["categoryBreakdown"]["totalSamples"] == pytest.approx(zone["totalSamples"])


def test_zone_has_its_values(markers):
    assert markers["request"]["duration"] >= 60
    assert shown_fields(markers["request"]).items() >= {"sql": "users", "rows": "2"}.items()


@pytest.mark.parametrize("name", ["full stack", "borrowed", "taken"])
def test_full_stacks(reader, markers, name):
    stack = reader.info(markers[name])["stack"]
    assert [frame["name"] for frame in stack["frames"][:3]] == ["label", "capture_stacks", "main"]
    label = markers["label"]
    assert label["start"] <= stack["capturedAt"] <= label["start"] + label["duration"]


def test_labels_stand_under_the_inlined_function_that_opened_them(reader, markers):
    frames = reader.info(markers["inlined stack"])["stack"]["frames"]
    expected = "open_among_inlined first inlined_above second third inlined_below"
    assert [frame["name"] for frame in reversed(frames[:6])] == expected.split()


def test_label_stack_and_none(reader, markers):
    stack = reader.info(markers["label stack"])["stack"]
    assert [frame["name"] for frame in stack["frames"]] == ["label"]
    assert not markers["untyped"]["hasStack"]


def test_built_in_types(markers):
    assert markers["untyped"]["label"] == "untyped"
    assert markers["text marker"]["label"] == "plain words"
    assert markers["printf marker"]["label"] == "3 of four"


def test_labels_description_and_rows(reader, markers, schema_of):
    info = reader.info(markers["select"])
    assert markers["select"]["label"] == "1,200 from orders {unknown}"
    assert info["tooltipLabel"] == "select: orders"
    assert schema_of("select")["chartLabel"] == "{marker.data.rows} rows"
    assert info["schema"]["description"] == "One statement · Engine: SQLite"
    assert [field["label"] for field in info["fields"]] == ["SQL", "rows", "Source"]
    assert markers["graphs"]["label"] == "a: 1, b: 2, c: 3"


def test_searchable_field_is_searched(reader, threads):
    found = reader.of_thread(threads["main"], "markers", "--list", "--search", "sql:orders")
    assert [marker["name"] for marker in found["flatMarkers"]] == ["select"]


def test_names_and_keys_that_the_viewer_reserves(markers):
    marker = markers["reserved"]
    assert marker["label"] == "t c dot"
    assert [(field["label"], field["formattedValue"]) for field in marker["fields"][:6]] == [
        ("type", "t"),
        ("cause", "c"),
        ("innerWindowID", "w"),
        ("a.b", "dot"),
        ("context", "own"),
        ("Context", "5"),
    ]


def test_locations(schema_of):
    assert [schema_of(name)["display"] for name in COLORS[:9]] == [
        ["marker-chart"],
        ["marker-table"],
        ["timeline-overview"],
        ["timeline-memory"],
        ["timeline-ipc"],
        ["timeline-fileio"],
        ["stack-chart"],
        [],
        ["marker-chart", "marker-table"],
    ]


def test_graphs(schema_of):
    assert [schema_of(name)["graphs"][0]["color"] for name in COLORS] == COLORS
    graphs = [(graph["key"], graph["type"]) for graph in schema_of("graphs")["graphs"]]
    assert graphs == [("a", "line"), ("b", "bar"), ("c", "line-filled")]


def test_gauges_and_counters_are_tracks(reader):
    def levels(counter):
        graph = counter["graph"]
        return [now for before, now in zip([0, *graph], graph) if now != before]

    tracks = {counter["label"]: counter for counter in reader("counter", "list")["counters"]}
    assert set(tracks) == {"depth", "sent", "balance above -2"}
    assert (tracks["depth"]["color"], tracks["sent"]["unit"]) == ("red", "bytes")

    start = reader("counter", "info", tracks["depth"]["counterHandle"])["rangeStart"]
    end = reader("counter", "info", tracks["balance above -2"]["counterHandle"])["rangeEnd"]
    reader("zoom", "push", f"{start - 1:.3f}ms,{end + 1:.3f}ms")
    zoomed = {counter["name"]: levels(counter) for counter in reader("counter", "list")["counters"]}
    reader("zoom", "pop")
    assert zoomed == {"depth": [4, 9, 6], "sent": [4000, 13000, 19000], "balance": [5, 2]}
