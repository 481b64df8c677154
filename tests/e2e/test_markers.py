"""Markers, contexts and tracks, from a program's source to `tacho query` and `tacho report`."""

import json
import re

import pytest
from support import BUILD_DIR

MIB = 1 << 20


@pytest.fixture
def record(tacho, host):
    return lambda scenario, **options: tacho.record(host("marker_cases"), scenario, **options)


def by_name(tacho, recording, table="markers"):
    """Each name's rows in order of time, with their data parsed."""
    named = {}
    for row in tacho.query(recording, f"select * from {table} order by start_ns"):
        named.setdefault(row["name"], []).append({**row, "data": json.loads(row["data"])})
    return named


def column(rows, key):
    return [row[key] for row in rows]


def loss(tacho, recording):
    rows = tacho.query(recording, "select cause, sum(records) n from loss group by 1")
    return {row["cause"]: row["n"] for row in rows}


def test_every_type_of_value_arrives(tacho, record):
    markers = by_name(tacho, record("values"))
    data = {name: rows[0]["data"] for name, rows in markers.items()}
    for bits in (8, 16, 32, 64):
        assert data["min"][f"i{bits}"] == -(2 ** (bits - 1)) and data["min"][f"u{bits}"] == 0
        assert data["max"][f"i{bits}"] == 2 ** (bits - 1) - 1
        assert data["max"][f"u{bits}"] == 2**bits - 1
    assert len(data["max"]) == 8
    keys = ["bool", "double", "pointer", "duration", "text", "text16", "any"]
    assert data["usual"] == dict(zip(keys, [True, 0.1, "0xabc0", -1500, 'grüß "x"', "é😀", -7]))
    odd = [True, None, "0x0", 2**63 - 1, "a\ufffd\ufffd", "a\ufffdb\ufffd", "a\ufffdb"]
    assert data["odd"] == dict(zip(keys, odd))
    assert data["null"] == {**dict.fromkeys(keys), "pointer": "0x0"}
    assert data["time"] == {"at": markers["time"][0]["start_ns"]}
    assert data["text"] == {"text": ""}
    assert data["printf"] == {"text": "7 x " + "end".rjust(600)}


def test_cxx_values_and_temporaries_arrive(tacho, host):
    recording = tacho.record(host("marker_cxx"))
    (marker,) = by_name(tacho, recording)["n" * 30]
    (zone,) = by_name(tacho, recording, "zones")["zone"]
    assert zone["data"] == {"text": "z" * 40}
    assert zone["start_ns"] - 1e5 < marker["data"].pop("at") < marker["start_ns"] + 1e5
    expected = {"view": "bcd", "wide": "é", "took": 1_500_000, "level": 3, "nothing": None}
    assert marker["data"] == {"string": "s" * 40, **expected}
    assert column(tacho.query(recording, "select value from counters"), "value") == [1.5, 2]


@pytest.fixture(scope="module")
def options(module_tacho, host):
    return module_tacho.record(host("marker_cases"), "options")


def test_times_are_as_given_and_ends_take_the_latest_start(tacho, options):
    markers = by_name(tacho, options)
    origin = markers["origin"][0]["start_ns"]

    def spans(name):
        return [(row["start_ns"] - origin, row["duration_ns"]) for row in markers[name]]

    assert spans("given") == [(1e6, 3e6)]
    assert spans("nested") == [(1e6, 5e6), (2e6, 3e6)]
    assert spans("crossed") == [(3e6, 6e6)]
    assert markers["crossed"][0]["data"] == {"id": 5, "path": "/a", "status": 404}
    phases = [markers[name][0]["phase"] for name in ("origin", "given", "unended", "unstarted")]
    assert phases == ["instant", "interval", "start", "end"]


def test_names_categories_targets_and_flows(tacho, options):
    markers = by_name(tacho, options)
    assert "literal" not in markers and column(markers["made now"], "context") == [2**64 - 1]
    categories = [(row["category"], row["subcategory"]) for row in markers["sorted"]]
    assert categories == [("Storage", "Index"), ("Other", None), ("I/O", None)]
    assert column(markers["crossed"], "category") == ["Network"]

    (job,), (taken,) = markers["job"], markers["taken"]
    assert (job["phase"], job["thread"], job["flow"]) == ("interval", "marker_cases", 42)
    assert (taken["thread"], taken["flow"]) == ("worker", 42)
    assert column(markers["by id"] + markers["astray"], "thread") == ["marker_cases", "worker"]
    assert "aimed at a thread" in tacho("report", options).stdout


def test_the_report_gives_the_lengths_of_whole_intervals(tacho, options):
    rows = {row["name"]: row for row in tacho.json("report", options, "--markers")["markers"]}
    keys = ["count", "unpaired", "intervals", "total_ns", "p50_ns", "max_ns"]
    assert [rows["nested"][key] for key in keys] == [2, 0, 2, 8e6, 3e6, 5e6]
    assert [rows["unended"][key] for key in keys] == [1, 1, 0, None, None, None]
    assert [rows["sorted"][key] for key in keys] == [3, 0, 0, None, None, None]
    text = tacho("report", options, "--markers").stdout
    assert re.search(r"2 +8.00 ms +3.00 ms +5.00 ms +5.00 ms +nested", text)


def test_each_kind_of_stack(tacho, record):
    markers = by_name(tacho, record("stacks"))
    stacks = {name: column(rows, "stack") for name, rows in markers.items()}
    (full,) = stacks.pop("full")
    assert full.startswith("_start;") and full.endswith(";main;stacks")
    earlier = [full + ";capture_elsewhere"]
    expected = {"none": [None], "labels": ["[unknown]"], "borrowed": earlier * 3, "taken": earlier}
    assert stacks == expected
    zones = [markers[name][0]["zones"] for name in ("none", "full", "labels", "taken")]
    assert zones == [None, "outer", "outer", "outer"]


def test_zones_markers_and_samples_get_the_context(tacho, record):
    recording = record("contexts", status=137)
    zones, markers = by_name(tacho, recording, "zones"), by_name(tacho, recording)
    contexts = {name: set(column(rows, "context")) for name, rows in {**zones, **markers}.items()}
    of_zones = {"request": {7}, "inner": {8}, "plain": {7}, "many": {10}, "open": {10}}
    assert contexts == {**of_zones, "inside": {7}, "own": {9}, "outside": {None}}
    assert zones["request"][0]["data"] == {"id": 1, "path": "/before"}
    assert zones["inner"][0]["category"] == "Storage"
    sampled = tacho.query(recording, "select distinct context from samples where zone = 'plain'")
    assert sampled == [{"context": 7}]


def test_text_of_any_size_up_to_1_mib_arrives_whole(tacho, record):
    recording = record("sizes")
    markers = by_name(tacho, recording)
    data = column(markers["sized"], "data")
    assert column(data, "id") == [*range(70), *range(70, 9000, 61), MIB]
    for row in data:
        size = row["id"]
        assert row["path"] == "".join(chr(97 + (i + size) % 23) for i in range(size))
    assert column(markers["printed"], "data") == [{"text": "x".rjust(MIB)}]
    assert "after" in markers and loss(tacho, recording) == {"too large": 2}


def test_a_marker_larger_than_the_ring_is_counted(tacho, record):
    recording = record("sizes", settings="size=1M")
    lost = loss(tacho, recording)
    (row,) = tacho.query(recording, "select count(*) n from markers")
    assert lost["too large"] == 4 and row["n"] + sum(lost.values()) == 70 + 147 + 5


def test_types_made_at_run_time(tacho, record):
    markers = by_name(tacho, record("run_time_types"))
    assert markers["first"][0]["data"] == {"first": 1, "k": "two", "k_2": None}
    assert markers["second"][0]["data"] == {"second": 1, "k": "two", "k_2": True}
    assert markers["second"][0]["type"] == "second"


@pytest.mark.parametrize(
    "settings, expected",
    [
        (None, {"verbose", "audit", "always"}),
        ("groups=2", {"verbose", "always"}),
        (" Groups = 0X9 ", {"audit", "always"}),
        ("groups=0", {"always"}),
        ("always.enabled=off", {"verbose", "audit"}),
    ],
)
def test_settings_choose_markers(tacho, record, settings, expected):
    assert set(by_name(tacho, record("groups", settings=settings))) == expected


def test_arguments_are_evaluated_once_and_only_while_recording(tacho, host):
    command = host("marker_cases"), "not_evaluated"
    assert tacho.run_program(*command).stdout == "0"
    assert tacho.run_program(*command, env={"TACHO": "on"}).stdout == "6"


def test_tracks_end_on_their_true_value(tacho, record):
    recording = record("tracks")
    live, load, sent = tacho.json("report", recording, "--counters")["counters"]
    assert (live["kind"], live["updates"], live["last"]) == ("counter", 20000, 10000)
    assert [load[key] for key in ("kind", "min", "max", "last")] == ["gauge", -2, 0.5, 0.25]
    assert sent["last"] == 3 * MIB
    changes = tacho.query(recording, "select sum(change) n from counters where name = 'live'")
    assert changes == [{"n": 10000}]
    text = tacho("report", recording).stdout
    assert re.search(r"4 +-200% +50% +25% +load", text) and "3.00 MiB  sent" in text


def test_a_forked_child_keeps_the_types(tacho, record):
    parent, child = by_name(tacho, record("forks"))["served"]
    assert parent["pid"] != child["pid"] and child["data"] == {"id": 2, "path": "/x"}


def test_markers_from_a_handler_spoil_none_that_they_interrupt(tacho, host):
    command = host("marker_cases"), "interrupted"
    handled = int(tacho("run", "-o", "out.tacho", "--set", "rate=10000", "--", *command).stdout)
    handler, loop = tacho.query(
        "out.tacho",
        "select count(*) n, count(distinct data) kinds, data ->> 'path' path, context "
        "from markers group by name, path, context order by name",
    )
    assert loop == {"n": 100000, "kinds": 100000, "path": "from the loop", "context": None}
    assert (handler["path"], handler["context"]) == ("from a handler", 5)
    # Only a CPU sample that interrupts both can be lost as busy.
    assert handler["n"] == handled


def test_the_example(tacho):
    selects = by_name(tacho, tacho.record(BUILD_DIR / "examples" / "markers"))["select"]
    rows = [(row["context"], row["data"]["rows"]) for row in selects]
    assert rows == [(1001, 10), (1002, 20), (1003, 30)]
    assert selects[2]["duration_ns"] > 2.9e6 and "run_query" in selects[2]["stack"]
