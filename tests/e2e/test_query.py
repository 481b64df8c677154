"""`tacho query`."""

import csv
import io
import json
import os
import re

import pytest
from support import SOURCE_DIR

FIXED_COLUMNS = {
    "zones": "name thread start_ns duration_ns open pid thread_id",
    "totals": "name calls total_ns",
    "markers": "name thread start_ns duration_ns data pid thread_id",
    "samples": "thread time_ns weight_ns state stack pid thread_id",
    "threads": "thread tid pid thread_id",
    "loss": "thread cause records pid thread_id",
}


@pytest.fixture(scope="module")
def scene(module_tacho, host):
    return module_tacho.record(host("query_scene"))


@pytest.fixture
def rows(tacho, scene):
    return lambda sql, *flags: [tuple(row.values()) for row in tacho.query(scene, sql, *flags)]


@pytest.mark.parametrize("table", FIXED_COLUMNS)
def test_fixed_columns(tacho, scene, table):
    [row] = tacho.query(scene, f"select * from {table} limit 1")
    assert set(row) >= set(FIXED_COLUMNS[table].split())


def test_the_manual_names_real_columns_and_its_examples_run(rows):
    page = (SOURCE_DIR / "docs" / "recordings.md").read_text()
    manual = page.split("\n## Query a recording\n")[1].split("\n## ")[0]
    tables = re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", manual, re.MULTILINE)
    assert {table for table, _ in tables} >= set(FIXED_COLUMNS)
    for table, described in tables:
        columns = re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", described))
        rows(f"select {', '.join(columns)} from {table} limit 1")
    for sql in re.findall(r'tacho query \S+ "(.*?)"', manual, re.DOTALL):
        rows(sql)


def test_each_table_with_a_thread_has_its_ids(rows):
    for (table,) in rows("select name from sqlite_master"):
        columns = {row[1] for row in rows(f"pragma table_info({table})")}
        assert "thread" not in columns or {"pid", "thread_id"} <= columns


def test_values(rows):
    assert rows("select name, open, count(*) from zones group by 1, 2") == [
        ("outer", 0, 1),
        ("step", 0, 10000),
        ("unfinished", 1, 1),
        ("work", 0, 1),
    ]
    assert rows("select name, thread, duration_ns, data from markers") == [
        ("done", "worker", 0, "{}")
    ]
    assert rows("select cause, records from loss where cause like 'zone%'") == [
        ("zone not ended", 1)
    ]
    assert rows("select process, fate, exit_status from processes") == [
        ("query_scene", "exited", 0)
    ]
    [(stack, zone, state)] = rows(
        "select stack, zone, state from samples where function = 'burn' limit 1"
    )
    assert (stack.split(";")[-2:], zone, state) == (["work", "burn"], "work", "cpu")


def test_help_shows_the_real_schema_and_examples_that_run(tacho, scene, rows):
    text = tacho("query", "--help").stdout
    shown = dict(re.findall(r"^  (\w+)\(([^)]*)\)$", text, re.MULTILINE))
    assert set(shown) == {name for name, in rows("select name from sqlite_master")}
    for table, columns in shown.items():
        real = [row[1] for row in rows(f"pragma table_info({table})")]
        assert re.findall(r"\w+", columns) == real
        rows(f"select * from {table} limit 3")
    examples = re.findall(r"tacho query \S+ (?:--\w+ )?(['\"])(.*?)\1\n", text, re.DOTALL)
    assert len(examples) >= 4
    for _, sql in examples:
        rows(sql)


@pytest.mark.parametrize(
    "sql, answer",
    [
        ("select count(*) from zones a join zones b using (start_ns) where a.name = 'work'", 1),
        ("select count(*) from zones join threads using (thread_id) where not main", 1),
        ("select count(*) from zones natural join totals", 10002),
        ("select count(*) from threads t left join zones z on z.thread = t.thread", 10003),
        ("select count(*) from threads cross join zones where main", 10003),
        ("select count(*) from zones where duration_ns = (select max(duration_ns) from zones)", 1),
        ("select sum((select count(*) from zones z where z.name = t.name)) from totals t", 10002),
        ("select (select count(*) from zones) + (select count(*) from markers)", 10004),
        ("select count(*) from (select name from zones union select name from markers)", 5),
        ("select count(*) from (select lag(start_ns) over (order by start_ns) from zones)", 10003),
        ("select count(*) from markers, json_each('[1, 2]')", 2),
        ("select count(*) from json_each('[1, 2]') cross join markers", 2),
        (
            "with recursive n(i) as (select 1 union select i + 1 from n, markers where i < 5) "
            "select max(i) from n",
            5,
        ),
        (
            "select group_concat(distinct z.name) from zones z join samples s using (thread_id) "
            "where s.time_ns between z.start_ns and z.start_ns + z.duration_ns "
            "and s.function = 'burn'",
            "work",
        ),
    ],
)
def test_every_shape_of_query(rows, sql, answer):
    assert rows(sql) == [(answer,)]


def test_filters(tacho, scene, rows):
    assert rows("select name from zones", "--thread", "WORK*") == [("work",)]
    assert rows("select thread from threads", "--thread", "worker") == [("worker",)]
    [(start_ns,)] = rows("select start_ns from zones where name = 'outer'")
    assert rows("select name from zones", "--from", f"{start_ns}ns") == [
        ("outer",),
        ("unfinished",),
    ]
    result = tacho("query", scene, "select * from totals", "--thread", "worker")
    assert "totals count every thread" in result.stderr


def test_loss_is_mentioned_beside_the_answer(tacho, scene):
    assert "zone not ended" in tacho("query", scene, "select count(*) from zones").stderr


def test_percentiles(rows):
    numbers = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 100)"
    sql = "select percentile(i, 0), percentile(i, 7), median(i), percentile(-i / 2.0, 100) from n"
    assert rows(f"{numbers} {sql}") == [(1, 7, 50, -0.5)]
    assert rows("select median(null)") == [(None,)]


def test_json_is_exact_and_valid(tacho, scene):
    sql = """select 9223372036854775807 as a, -9223372036854775808 as a, 0.1 + 0.2 as b, 9e999 as c,
        cast(x'41ff0042' as text) as d, x'00ff' as e, null as f, '' as g"""
    assert tacho.query(scene, sql) == [
        {
            "a": 2**63 - 1,
            "a:1": -(2**63),
            "b": 0.1 + 0.2,
            "c": None,
            "d": "A\ufffd\ufffdB",
            "e": "00ff",
            "f": None,
            "g": "",
        }
    ]
    assert tacho.query(scene, "select 1 where 0") == []


def test_csv_keeps_text_as_text(tacho, scene):
    sql = """select '=1+1' as "@a", ' +x' as b, -5 as c, 'x,"y"' || char(10) as d, null as e"""
    output = tacho("query", scene, "--csv", sql).stdout
    assert list(csv.reader(io.StringIO(output))) == [
        ["'@a", "b", "c", "d", "e"],
        ["'=1+1", "' +x", "-5", 'x,"y"\n', ""],
    ]


def test_the_table_is_safe_on_a_terminal_and_has_every_row(tacho, scene):
    output = tacho("query", scene, "select char(27) || '[2J' as a, '' as b, null as c").stdout
    assert output.split() == ["a", "b", "c", r"\x1b[2J", "NULL"]
    assert tacho("query", scene, "select name from zones").stdout.count("step") == 10000


@pytest.mark.parametrize(
    "sql", ["SELECT 1 AS a;", "\ufeffselect 1 as a;;\r\n", "-- one\r\nselect 1 as a; -- done"]
)
def test_sql_as_people_save_it(tacho, scene, sql):
    assert tacho.query(scene, "-", input=sql) == [{"a": 1}]


@pytest.mark.parametrize(
    "sql, message",
    [
        ("select * from zone", "did you mean zones?"),
        ("select z.duration from zones z", "did you mean duration_ns?"),
        ("select stack from zones", "--help"),
        ("selec 1", 'near "selec": syntax error'),
        (" ", "empty"),
        ("select 1; select 2", "one statement"),
        ("select :x", "parameter, :x"),
        ("select percentile(1, 101)", "0 to 100"),
        ("select median(name) from zones", "numbers"),
        ("select json('{') from zones", "malformed JSON"),
        ("attach 'made.db' as other", "only read"),
        ("vacuum into 'made.db'", "only read"),
        ("create table t as select 1", "only read"),
        ("delete from zones", "only read"),
        ("pragma temp_store_directory = '.'", "only read"),
        ("select load_extension('made')", "not authorized"),
    ],
)
def test_refusals(tacho, scene, sql, message):
    result = tacho("query", scene, "--json", sql, status=1)
    assert message in result.stderr
    assert result.stdout == "" and list(tacho.work_dir.iterdir()) == []


def test_memory_does_not_grow_with_the_rows(tacho, host):
    def peak_kib(zone_count, sql):
        recording = tacho.record(host("zone_count"), zone_count, settings="size=256M")
        process = tacho.start("query", recording, "--json", sql)
        assert json.loads(process.stdout.read()) == [{"n": zone_count}]
        return os.wait4(process.pid, 0)[2].ru_maxrss

    sql = "select count(*) as n from zones where start_ns + duration_ns > 0 and name = 'step'"
    assert peak_kib(6_000_000, sql) < peak_kib(2_000_000, sql) + 24 * 1024


def test_a_recording_joined_to_itself_counts_once(tacho, scene):
    twice = tacho.work_dir / "twice.tacho"
    twice.write_bytes(scene.read_bytes() * 2)
    for table in FIXED_COLUMNS:
        sql = f"select * from {table}"
        # Overlapping chunks are read image by image, so the same rows can come in another order.
        assert sorted(tacho.query(twice, sql), key=str) == sorted(tacho.query(scene, sql), key=str)
