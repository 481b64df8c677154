"""Fibers, impersonation and exclusion, from the calls to the reports and exports."""

import json
import signal

import pytest
from export_readers import firefox_reader
from support import BUILD_DIR

MS = 1_000_000
MARKS = """select name, m.thread, t.thread as carrier, count(*) from markers m
    join threads t on t.thread_id = carrier_id where name not like 'wait.%'
    group by 1, 2, 3 order by min(m.start_ns)"""
WORKING = "select distinct thread from samples where stack glob '*;fiber_work;*'"


def rows(tacho, recording, sql):
    return [tuple(row.values()) for row in tacho.query(recording, sql)]


@pytest.fixture
def case(tacho, host):
    """Records a scenario, and returns a function that runs SQL on it."""

    def record(name, settings=None):
        recording = tacho.record(host("fiber_cases"), name, settings=settings)
        return lambda sql: rows(tacho, recording, sql)

    return record


def dump_killed(tacho, host, name, env):
    result = tacho.run_program(host("fiber_cases"), name, env=env, status=-signal.SIGKILL)
    tacho("dump", result.stdout.strip(), "-o", "dump.tacho")
    return lambda sql: rows(tacho, "dump.tacho", sql)


@pytest.fixture(scope="module")
def migration(module_tacho, host):
    return module_tacho.record(host("fiber_cases"), "migrate")


@pytest.fixture(scope="module")
def migrated(module_tacho, migration):
    return lambda sql: rows(module_tacho, migration, sql)


def test_a_zone_moves_with_its_fiber_and_keeps_its_values(migrated):
    assert migrated("select name, thread, context, data ->> 'n' from zones order by 1") == [
        ("request", "job", 7, 42),
        ("schedule", "first", None, None),
    ]
    assert migrated("select * from loss") == []


def test_markers_belong_to_the_fiber_and_name_the_carrier(migrated):
    assert migrated(MARKS) == [
        ("resumed", "job", "second", 1),
        ("idle", "second", "second", 1),
        ("done", "first", "first", 1),
    ]


def test_samples_belong_to_the_fiber_and_have_its_zones(migrated):
    found = migrated(
        """select s.thread, t.thread as carrier, zone from samples s
        join threads t on t.thread_id = carrier_id where stack like '%fiber_work%'
        group by 1, 2, 3 order by min(time_ns)"""
    )
    assert found == [
        ("job", "first", "request"),
        ("job", "second", "request"),
        ("job", "first", None),
    ]


def test_running_and_parked_stretches_tile_the_life(migrated):
    stretches = migrated(
        "select state, carrier, start_ns, duration_ns from fiber_states order by start_ns"
    )
    assert [row[0] for row in stretches] == ["parked", "running"] * 3 + ["parked"]
    assert [row[1] for row in stretches[1::2]] == ["first", "second", "first"]
    assert all(row[3] >= 59 * MS for row in stretches[1::2]) and stretches[2][3] >= 50 * MS
    assert all(a[2] + a[3] == b[2] for a, b in zip(stretches, stretches[1:]))
    [(state, running_ns, parked_ns)] = migrated("select state, running_ns, parked_ns from fibers")
    assert state == "ended"
    assert running_ns == pytest.approx(sum(row[3] for row in stretches[1::2]), abs=10)
    assert parked_ns == pytest.approx(sum(row[3] for row in stretches[::2]), abs=10)


def test_the_report_tells_fibers_from_threads(module_tacho, migration):
    threads = module_tacho.json("report", migration, "--threads")["threads"]
    [job] = [thread for thread in threads if thread["fiber"]]
    assert (job["thread"], job["tid"], job["kernel_ns"]) == ("job", None, None)
    assert job["running_ns"] >= 179 * MS and job["parked_ns"] >= 50 * MS
    text = module_tacho("report", migration, "--threads").stdout
    assert "2 threads and 1 fiber" in " ".join(text.split()) and "Parked" in text


def test_firefox_shows_a_track_for_the_fiber(module_tacho, migration, profiler_cli):
    path = migration.with_suffix(".json")
    module_tacho("export", migration, "-o", path)
    [job] = [t for t in json.loads(path.read_text())["threads"] if t["name"] == "job"]
    assert job["samples"]["length"] > 10
    assert job["samples"]["time"] == sorted(job["samples"]["time"])
    with firefox_reader(profiler_cli, path) as reader:
        markers = {thread["name"]: reader.markers(thread) for thread in reader.threads()}

    def labels(thread, name):
        return [marker["label"] for marker in markers[thread] if marker["name"] == name]

    assert labels("job", "Running") == ["first", "second", "first"]
    assert len(labels("job", "Parked")) == 4 and len(labels("job", "request")) == 1
    assert labels("second", "Fiber") == ["job"]


def test_a_cut_keeps_whose_the_records_are(module_tacho, migration, migrated):
    [(resumed_ns,)] = migrated("select start_ns from markers where name = 'resumed'")
    late = ("--from", f"{resumed_ns + MS}ns")
    module_tacho("cut", migration, *late, "-o", "late.tacho")
    module_tacho("cut", migration, "--thread", "job", "-o", "job.tacho")
    sql = "select thread, carrier_id from zones where name = 'request'"
    for part in ("late.tacho", "job.tacho"):
        assert rows(module_tacho, part, sql) == migrated(sql)
    assert rows(module_tacho, "job.tacho", "select name from markers") == [("resumed",)]


def test_a_scrub_removes_a_fiber(module_tacho, migration):
    module_tacho("scrub", migration, "--drop-thread", "job", "-o", "scrubbed.tacho")
    assert rows(module_tacho, "scrubbed.tacho", "select name from zones") == [("schedule",)]
    assert rows(module_tacho, "scrubbed.tacho", "select * from threads where thread = 'job'") == []
    assert (
        rows(module_tacho, "scrubbed.tacho", "select * from samples where zone = 'request'") == []
    )


def test_a_dump_shows_what_each_fiber_was_inside(tacho, host):
    query = dump_killed(tacho, host, "killed", {"TACHO": "size=4M"})
    assert query("select overwritten_events > 0 from processes") == [(1,)]
    assert query("select thread, name, count(*) from zones where open group by 1, 2") == [
        ("deep", "level", 40),
        ("parked", "read", 1),
        ("parked", "request", 1),
        ("running", "compute", 1),
    ]
    assert query("select distinct thread from zones where name = 'step'") == [("running",)]
    assert query("select thread, state from fiber_states where open order by 1") == [
        ("deep", "parked"),
        ("parked", "parked"),
        ("running", "running"),
        ("secret", "parked"),
    ]
    text = tacho("report", "dump.tacho").stdout
    assert "running (fiber on fiber_cases) was inside compute" in text
    assert "parked (fiber, parked for " in text and "hidden" not in text


def test_recording_can_start_inside_a_fiber(tacho, host, case):
    assert case("late_start", "paused=on")("select name, thread from markers") == [
        ("inside", "early")
    ]
    query = dump_killed(tacho, host, "unstarted", {})
    assert query("select name, thread from zones") == [("inside", "early")]


def test_fibers_past_the_size_are_counted_and_still_recorded(case):
    query = case("crowd", "size=64M")
    [(cause, lost)] = query("select cause, records from loss")
    assert cause == "too many fibers" and 60_000 < lost < 66_000
    assert query(
        "select count(*), count(distinct thread), count(distinct thread_id) from zones"
    ) == [(100_000,) * 3]


def test_places_are_reused_and_ids_are_not(case):
    query = case("churn")
    assert query("select * from loss") == []
    assert query(
        "select name, thread, count(*), count(distinct thread_id) from markers group by 1, 2"
    ) == [("first", "brief", 20_000, 20_000), ("second", "brief", 19_999, 19_999)]


def test_a_forked_child_keeps_the_fibers(case):
    query = case("forks")
    assert query("select name, thread, count(distinct thread_id) from markers group by 1, 2") == [
        ("here", "forker", 2),
        ("there", "other", 2),
    ]
    assert query("select name, thread, open from zones") == [("around", "forker", 1)]


def test_careless_use(case):
    query = case("careless")
    assert query("select name, thread from zones order by start_ns") == [
        ("survives", "fiber 2"),
        ("after", "fiber_cases"),
    ]
    assert query("select cause, records from loss") == [("zone not ended", 1)]


def test_impersonation(tacho, case):
    query = case("impersonate")
    assert query(MARKS) == [
        ("mark", "boss", "helper", 1000),
        ("own", "job", "helper", 1),
        ("again", "boss", "helper", 1),
        ("nested", "job", "helper", 1),
        ("stopped", "helper", "helper", 1),
        ("nobody", "helper", "helper", 1),
    ]
    assert query("select thread, count(*) from zones group by 1") == [("boss", 1000)]
    assert query(WORKING) == [("helper",)]
    assert "on behalf of" in " ".join(tacho("report", "recording1.tacho").stdout.split())


def test_threads_and_fibers_are_excluded_separately(case):
    query = case("exclude")
    assert query(MARKS) == [
        ("mark", "shown", "carrier", 1000),
        ("thread is back", "carrier", "carrier", 1),
        ("fiber is back", "hidden", "carrier", 1),
    ]
    assert query("select thread, count(*) from zones group by 1") == [("shown", 1000)]
    assert query(WORKING) == [("shown",)]
    assert query("select calls from totals") == [(4000,)]
    assert query("select count(*) from notices where text like '%excluded%'") == [(1,)]


def test_waits_belong_to_the_mounted_fiber_unless_it_is_excluded(case):
    query = case("naps")
    naps = "from samples where stack glob '*;nap_*' and state = 'wait'"
    assert query(f"select distinct thread, stack like '%nap_shown%' {naps}") == [("napper", 1)]
    assert query("select distinct thread from markers where name = 'wait.sleep'") == [("napper",)]


def test_switches_in_any_order_leave_no_gap_in_any_fiber(case):
    query = case("shuffle")
    assert query("select context, thread from zones order by 1") == [
        (turn, f"job {turn * 7919 % 9000}") for turn in range(1, 30001)
    ]
    stretches = query(
        """select thread, state, start_ns, start_ns + duration_ns from fiber_states
        order by thread, start_ns, 4"""
    )
    assert sum(state == "running" for _, state, _, _ in stretches) == 30000
    for before, after in zip(stretches, stretches[1:]):
        assert before[0] != after[0] or (before[1] != after[1] and before[3] == after[2])


def test_the_example(tacho):
    program = BUILD_DIR / "examples" / "fibers"
    assert tacho.run_program(program).stdout == "4 jobs ran 24 times.\n"
    recording = tacho.record(program)
    assert rows(tacho, recording, "select thread, count(*) from zones group by 1") == [
        (f"job {number}", 6) for number in range(4)
    ]
    [(stack, zone, complete)] = rows(
        tacho,
        recording,
        "select stack, zone, complete from samples where state = 'cpu'"
        " group by 1, 2, 3 order by count(*) desc limit 1",
    )
    assert "job_main" in stack and zone == "request" and complete
