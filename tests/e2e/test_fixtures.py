"""What was stored with each format version opens whole. hosts/format_scene.c made the files."""

import gzip
from collections import Counter

import pytest
from support import FOR_PRELOAD, PREFIX, SOURCE_DIR, run

FIXTURES = SOURCE_DIR / "tests" / "fixtures"
FORMAT_1 = FIXTURES / "format-1"
FORMATS = ("firefox", "perfetto", "chrome", "jfr", "pprof", "folded")


def row_counts(tacho, recording, *tables):
    return [tacho.query(recording, f"select count(*) n from {table}")[0]["n"] for table in tables]


@pytest.fixture
def crash(tacho):
    region = tacho.region_dir / "92a7ca4998b49521.region"
    region.touch(0o600)
    region.write_bytes(gzip.decompress((FORMAT_1 / "crash.region.gz").read_bytes()))
    [listed] = tacho.json("ps")
    assert (listed["state"], listed["id"]) == ("dead", region.stem)
    tacho("dump", region.stem, "-o", "crash.tacho")
    return tacho.work_dir / "crash.tacho"


@pytest.fixture(params=["recording", "crash"])
def scene(request):
    if request.param == "crash":
        return request.getfixturevalue("crash")
    return FORMAT_1 / "recording.tacho"


def test_every_kind_of_record_is_there(tacho, scene):
    zones = tacho.query(scene, "select name, thread, open from zones")
    assert Counter(tuple(zone.values()) for zone in zones) == {
        ("request", "worker", 0): 10,
        ("once", "format_scene", 0): 1,
        ("doomed", "format_scene", 1): 1,
        ("parked in", "job", 1): 1,
    }
    sql = "select context, data ->> 'sql', data ->> 'rows' from markers where name = 'query'"
    assert [tuple(row.values()) for row in tacho.query(scene, sql)] == [
        (number, "select 1", number) for number in range(1, 11)
    ]
    tables = ("markers", "counters", "threads", "fiber_states", "usage", "loss")
    assert row_counts(tacho, scene, *tables) == [14, 10, 3, 3, 7, 1]

    report = tacho.json("report", scene, "--zones", "--heap")
    assert {zone["name"]: zone["calls"] for zone in report["zones"]}["hash"] == 10
    assert [(row["allocator"], row["live_bytes"]) for row in report["heap"]] == [("pool", 1 << 20)]
    assert not any("damaged" in notice for notice in report["notices"])


def test_a_recording_keeps_its_symbols_and_exports(tacho):
    recording = FORMAT_1 / "recording.tacho"
    assert row_counts(tacho, recording, "samples", "histograms", "notices") == [20, 6, 0]
    assert ";work;serve" in tacho("export", recording, "--format", "folded", "-o", "-").stdout
    for name in FORMATS:
        tacho("export", recording, "--format", name, "-o", name)
        assert (tacho.work_dir / name).stat().st_size > 0


def test_a_crash_keeps_its_samples_and_times(tacho, crash):
    assert row_counts(tacho, crash, "samples", "histograms") == [19, 8]
    assert "was inside doomed (at least 20.1 ms)" in tacho("report", crash).stdout


def test_a_snapshot_keeps_its_trigger(tacho):
    snapshot = FORMAT_1 / "snapshot.tacho"
    assert row_counts(tacho, snapshot, "markers", "samples", "totals") == [3, 4, 2]
    assert "request passed its budget of 5.00 ms" in tacho("report", snapshot).stdout


def test_the_exports_are_the_listed_ones_at_their_versions():
    """The preload library alone uses the others, and is always of the same build."""
    symbols = run("nm", "--dynamic", "--defined-only", PREFIX / "lib" / "libtacho.so.1").stdout
    own = {name for name in symbols.split() if name.startswith(("tacho_", "uprofiler_"))}
    private = {f"{name}@@TACHO_1" for name in FOR_PRELOAD}
    assert own - private == set((FIXTURES / "exports.txt").read_text().split())
