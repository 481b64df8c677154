"""Readers stay small and exact on very many starts, names, texts, files and fibers."""

import collections
import itertools
import json
import resource

import pytest


def capped(mib):
    """Options for a reader that has less address space than one that kept everything would need."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (mib << 20, mib << 20))}


def data_capped(kib):
    """Unlike a limit on the address space, this leaves the libraries' code out."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (kib << 10, kib << 10))}


SMALL = capped(128)


@pytest.fixture(scope="module")
def many(module_tacho, host):
    def record(kind, count, settings=""):
        return module_tacho.record(host("many_things"), kind, count, settings=f"size=1G,{settings}")

    return record


@pytest.fixture(scope="module")
def starts(many):
    return many("starts", 700_000)


def test_starts_without_ends_are_counted_and_explained(tacho, starts):
    report = tacho("report", starts, "--markers", **SMALL).stdout
    assert report.split("Marker\n")[1].split()[:3] == ["700,000", "700,000", "request"]
    assert "700,000 starts have no end in the recording" in report


def test_a_temporary_file_that_cannot_be_made_is_an_error(tacho, starts):
    failed = tacho("report", starts, "--markers", env={"TMPDIR": "/missing"}, status=1)
    assert "set TMPDIR" in failed.stderr and "request" not in failed.stdout


def test_slices_without_a_track_become_instants(tacho, many):
    tacho("export", many("nested", 120_000), "--format", "chrome", "-o", "trace.json")
    events = json.loads((tacho.work_dir / "trace.json").read_text())["traceEvents"]
    requests = [event for event in events if event["name"] == "request"]
    instants = [event for event in requests if event["ph"] == "i"]
    assert len(requests) == 60_000 and 9_000 < len(instants) < 11_000
    assert all(event["args"]["duration_ns"] > 0 for event in instants)
    assert any("More slices overlap" in event.get("args", {}).get("text", "") for event in events)


def test_ends_from_another_thread_find_their_starts(tacho, many):
    sql = "select phase, count(*) n from markers where name like 'job %' group by 1"
    assert tacho.query(many("handoffs", 600_000), sql, **SMALL) == [
        {"phase": "interval", "n": 300_000}
    ]


def test_a_frequent_name_is_exact_however_late_it_comes(tacho, many):
    report = tacho.json("report", many("names", 800_000), "--markers", "--limit", 2, **SMALL)
    first, second, other = report["markers"]
    assert (first["name"], first["count"], first["intervals"]) == ("frequent", 40_000, 40_000)
    assert (second["count"], other["name"], other["p50_ns"]) == (1, "(other)", None)
    assert other["count"] == other["intervals"] == other["folded_names"] == 760_001 - 50_000


def test_firefox_gets_every_text(tacho, many):
    tacho("export", many("texts", 250_000), "--format", "firefox", "-o", "profile.json", **SMALL)
    profile = json.loads((tacho.work_dir / "profile.json").read_text())
    strings = profile["shared"]["stringArray"]
    payloads = [data for thread in profile["threads"] for data in thread["markers"]["data"]]
    keys = [strings[data["key"]] for data in payloads if data["type"] == "Lookup"]
    assert keys == [f"key {i}" for i in range(250_000)]


def test_firefox_gets_every_level_in_order(tacho, many):
    count = 2_000_000
    tacho("export", many("levels", count), "-o", "levels.json", **SMALL)
    counters = json.loads((tacho.work_dir / "levels.json").read_text())["counters"]
    [levels] = [counter["samples"] for counter in counters if counter["name"] == "depth"]
    assert levels["time"] == sorted(levels["time"])
    assert sum(itertools.accumulate(levels["count"])) == count // 1000 * sum(range(1000))


def test_a_busy_file_is_exact_however_late_it_comes(tacho, many):
    recording = many("files", 70_000, "io.write.threshold=0")
    calls = collections.Counter()
    for row in tacho.json("report", recording, "--io", "--limit", 100_000)["io"]:
        if row["kind"] == "io.write":
            assert row["bytes"] == row["calls"]
            calls[row["path"].split("/")[-1]] += row["calls"]
    assert (calls["frequent"], calls.total()) == (3_500, 70_000) and calls["(other)"] > 5_000


def test_fibers_past_the_limit_are_folded_but_for_the_long_lived(tacho, many):
    recording = many("fibers", 200_000)
    sql = "select thread, count(*) n from zones group by 1 having n > 1 or thread = 'task 199999'"
    other, last = tacho.query(recording, sql, **capped(160))
    assert other["thread"] == "(other fibers)" and other["n"] == pytest.approx(90_000, abs=5)
    assert last == {"thread": "task 199999", "n": 1}
    report = tacho("report", recording, **capped(160)).stdout
    assert "from 200,000 fibers" in report and "too many threads and fibers" in report

    refused = tacho("scrub", recording, "--drop-thread", "task 5", "-o", "out.tacho", status=1)
    assert "too many threads" in refused.stderr
    [late] = tacho.query(recording, "select start_ns from zones order by 1 limit 1 offset 180000")
    tacho("cut", recording, "--from", f"{late['start_ns']}ns", "-o", "cut.tacho")
    [kept] = tacho.query("cut.tacho", "select count(*) n, count(distinct thread) apart from zones")
    assert kept["n"] == kept["apart"] == pytest.approx(20_000, abs=5)


def test_markers_of_folded_fibers_pair_within_their_own(tacho, many):
    sql = "select context, phase, count(*) n from markers where name = 'step' group by 1, 2"
    assert tacho.query(many("fiber_pairs", 60_000), sql) == [
        {"context": 1, "phase": "interval", "n": 60_000},
        {"context": 2, "phase": "start", "n": 60_000},
    ]


def test_live_blocks_past_the_table_still_meet_their_frees(tacho, many):
    recording = many("blocks", 250_000, "heap=on,heap_interval=16")
    [row] = tacho.json("report", recording, "--heap", "--from", "1ns")["heap"]
    [frees] = tacho.query(recording, "select count(*) n from markers where name = 'heap.free'")
    assert frees["n"] >= 125_000  # more if the recorder's own table was full
    assert (row["allocated_blocks"], row["live_blocks"]) == (250_001, 250_001 - frees["n"])


@pytest.fixture(scope="module")
def forks(many):
    return many("processes", 1500)


def test_a_process_takes_little_memory(tacho, many, forks):
    """Under 2 KiB, by the least limit on data that a reader needs."""

    def fits(recording, kib):
        return tacho("query", recording, sql, status=None, **data_capped(kib)).returncode == 0

    sql = "select count(distinct pid) n from zones"
    assert tacho.query(forks, sql) == [{"n": 1500}]
    few = many("processes", 10)
    base_kib = next(kib for kib in range(2048, 65536, 512) if fits(few, kib))
    assert fits(forks, base_kib + 2 * 1500)


@pytest.mark.parametrize(
    "command, argument",
    [("report", "--markers"), ("query", "select count(distinct start_ns) from markers")],
)
def test_running_out_of_memory_is_an_error(tacho, starts, command, argument):
    whole = tacho(command, starts, argument)
    statuses = set()
    for kib in (1500, 2000, 2500, 3000, 4000, 5000, 7000, 10_000, 14_000):
        ran = tacho(command, starts, argument, status=None, **data_capped(kib))
        statuses.add(ran.returncode)
        if ran.returncode == 0:
            assert (ran.stdout, ran.stderr) == (whole.stdout, whole.stderr)
        else:
            assert ran.returncode == 1 and "memory" in ran.stderr and "GLib" not in ran.stderr
    assert 1 in statuses
