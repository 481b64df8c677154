"""Mozilla's uprofiler interface, linked and found by dlsym."""

import json

import pytest
from export_readers import firefox_reader, shown_fields
from support import OWN_MARKERS, BUILD_DIR, PREFIX, SOURCE_DIR

EXAMPLE = BUILD_DIR / "examples" / "uprofiler"
ALWAYS = {8, 14, 16, 19, 25, 27}
LINKED = ALWAYS | {12, 13, 17, 18, 20, 24, 26}
PRELOADED = LINKED | {2, 3, 4}


@pytest.fixture(scope="module")
def recording(module_tacho, host):
    settings = f"{OWN_MARKERS}, usage=off"
    return module_tacho.record(host("uprofiler_cases"), "events", settings=settings)


@pytest.fixture(scope="module")
def named(module_tacho, recording):
    """named("x") is the rows of the markers of that name, in the order of their ends."""
    rows = module_tacho.query(recording, "select * from markers order by start_ns + duration_ns")
    for row in rows:
        row["data"] = data_of(row)
    return lambda name: [row for row in rows if row["name"] == name]


def data_of(row):
    return json.loads(row["data"]) if isinstance(row["data"], str) else row["data"]


def test_example_is_silent_alone_and_records_under_tacho_run(tacho):
    assert tacho.run_program(EXAMPLE).stdout == "no profiler\n"
    recording = tacho.record(EXAMPLE, settings=OWN_MARKERS)
    rows = tacho.query(recording, "select * from markers order by start_ns")
    assert [(row["thread"], row["name"], data_of(row)) for row in rows] == [
        ("AudioCallback", "mix", {"frames": frames}) for frames in (128, 256, 512)
    ]
    assert all(row["duration_ns"] >= 1_000_000 for row in rows)
    levels = tacho.query(recording, "select value from counters order by time_ns")
    assert [row["value"] for row in levels] == [128, 256, 512]


def test_table_has_the_exported_functions_in_order(tacho, host):
    tacho.run_program(host("uprofiler_cases"), "table")


@pytest.mark.parametrize("compiler, language", [("cc", "c"), ("c++", "c++")])
def test_static_archive_serves_linked_clients(tacho, require, compiler, language):
    source = tacho.work_dir / "client"
    source.write_text(
        "#include <tacho/uprofiler.h>\n"
        'int main(void) { uprofiler_simple_event_marker_capture_stack("linked", 0, 73, 0, 0, 0, 0);'
        " return !uprofiler_is_active(); }\n"
    )
    flags = ["-Wall", "-Wextra", "-Werror", "-I", SOURCE_DIR / "include", "-x", language, source]
    tacho.run_program(require(compiler), *flags, "-x", "none", PREFIX / "lib" / "libtacho.a")
    [row] = tacho.query(
        tacho.record("./a.out", settings=OWN_MARKERS), "select name, stack from markers"
    )
    assert row["name"] == "linked" and row["stack"].endswith(";main")


def test_values_are_keyed_by_name_and_six_are_kept(named):
    [row] = named("all")
    assert row["data"] == {
        "no": False,
        "big": 2**64 - 1,
        "low": -5,
        "real": 2.5,
        "at": "0xbeef",
        "text": "copied",
    }


@pytest.mark.parametrize(
    "name, data",
    [
        ("yes", {"value": True}),
        ("literal", {"value": "a\ufffd"}),
        ("null", {"value": None}),
        ("unknown", {"value": "unknown type 0x2a"}),
        ("keyless", {"value": 1}),
        ("negative", {}),
        ("no arrays", {}),
        ("", {}),
    ],
)
def test_odd_arguments(named, name, data):
    assert [row["data"] for row in named(name)] == [data]


def test_categories(named):
    rows = [named(name)[0] for name in ("all", "yes", "negative")]
    assert [(row["category"], row["subcategory"]) for row in rows] == [
        ("Media", "Real-time rendering"),
        ("Sandbox", None),
        ("Other", None),
    ]


def test_starts_and_ends_pair_by_name(named):
    [outer], [crossing] = named("outer"), named("crossing")
    assert outer["data"] == {"in": 1, "out": 2}
    assert min(outer["duration_ns"], crossing["duration_ns"]) >= 2_000_000
    assert outer["start_ns"] + outer["duration_ns"] < crossing["start_ns"] + crossing["duration_ns"]


def test_counters_are_gauges_or_else_markers(module_tacho, recording, named):
    rows = module_tacho.query(recording, "select name, value from counters order by time_ns")
    assert [tuple(row.values()) for row in rows] == [
        ("level", 7),
        ("level", 2.5),
        ("queue in", 3),
        ("queue out", 4),
    ]
    assert named("level") == [] and named("state")[0]["data"] == {"value": "idle"}


def test_async_operation_is_timed_across_threads(named):
    start, step, finish = rows = named("load")
    assert [(row["thread"], row["data"]["async"]) for row in rows] == [
        ("starter", "start"),
        ("starter", "step"),
        ("finisher", "finish"),
    ]
    assert start["flow"] == step["flow"] == finish["flow"] != named("overlapping")[0]["flow"]
    assert finish["duration_ns"] >= 2_000_000
    assert finish["start_ns"] < step["start_ns"] - 1_900_000


def test_overlapping_async_operations_get_no_guessed_duration(named):
    assert [row["phase"] for row in named("overlapping")] == ["instant"] * 4


def test_what_is_left_out_is_said(module_tacho, recording, named):
    assert named("dropped") == []
    said = " ".join(module_tacho("report", recording).stdout.split())
    for words in ("unknown phase 'P'", "more than six arguments", "lack their stack"):
        assert words in said


def test_unknown_phase_is_printed_only_when_asked(tacho, host):
    command, env = (host("uprofiler_cases"), "events"), {"TACHO": "on"}
    assert tacho.run_program(*command, env=env).stderr == ""
    env["MOZ_LOG_UNKNOWN_TRACE_EVENT_PHASES"] = "1"
    assert "phase 'P'" in tacho.run_program(*command, env=env).stderr


def test_everything_is_harmless_while_nothing_records(tacho, host):
    assert tacho.run_program(host("uprofiler_cases"), "events").stderr == ""


def test_registration_nests_and_the_first_name_stays(named):
    assert [row["thread"] for row in named("here")] == ["first"]


def test_stacks(named):
    assert named("captured")[0]["stack"].endswith(";stacks;capture_here")
    first, second = (row["stack"].split(";") for row in named("provided"))
    assert first == second and first[-1] == "walk_in_handler"
    assert {"main", "get_signalled"} <= set(first)
    assert [named(name)[0]["stack"] for name in ("foreign", "freed", "all")] == [None] * 3


@pytest.mark.parametrize("settings", ["off", "on"])
def test_walk_appends_from_the_top_up_to_its_room(tacho, host, settings):
    tacho.run_program(host("uprofiler_cases"), "walks", env={"TACHO": settings})


@pytest.mark.parametrize(
    "settings, is_active, bits",
    [
        ("off", 0, set()),
        ("paused=on", 1, set()),
        ("totals=only", 1, set()),
        ("on", 1, LINKED),
        ("rate=0", 1, LINKED - {17} | {10}),
        ("sample_threads=main", 1, LINKED - {17}),
        ("marker_threads=main", 1, LINKED - {18}),
        ("usage=off", 1, LINKED - {20, 24}),
        ("usage=off, heap=on", 1, LINKED - {20} | {11}),
        ("*.stack=off", 1, LINKED | {5}),
        ("*.stack=off, mix.stack=on", 1, LINKED),
        ("media.enabled=off", 1, LINKED - {13}),
        ("ipc.enabled=off", 1, LINKED - {12}),
        ("sandbox.enabled=off", 1, LINKED - {26}),
        ("*.enabled=off, SandboxBrokerClient.enabled=on", 1, LINKED - {12, 13}),
    ],
)
def test_features(tacho, host, settings, is_active, bits):
    printed = tacho.run_program(host("uprofiler_cases"), "features", env={"TACHO": settings}).stdout
    assert [int(word) for word in printed.split()] == [is_active, *sorted(bits)]


@pytest.mark.parametrize(
    "settings, bits",
    [
        ("on", PRELOADED),
        ("I/O.enabled=off", LINKED),
        ("marker_threads=main", PRELOADED - {4, 18}),
        ("marker_threads=-main", PRELOADED - {2, 4, 18}),
    ],
)
def test_io_features(tacho, host, settings, bits):
    printed = tacho("run", "-q", "-s", settings, "--", host("uprofiler_cases"), "features").stdout
    assert [int(word) for word in printed.split()] == [1, *sorted(bits)]


def test_the_last_256_foreign_buffers_keep_their_stacks(tacho, host):
    recording = tacho.record(host("uprofiler_cases"), "fill_many", settings=OWN_MARKERS)
    rows = tacho.query(recording, "select name, stack like '%;fill_many' as kept from markers")
    kept = {row["name"]: row["kept"] for row in rows}
    assert kept == {"pushed out": None, "oldest": 1, "elsewhere": 1, "stale": None}


def test_a_client_without_categories_is_unharmed_and_reported(tacho, host):
    recording = tacho.record(host("uprofiler_cases"), "no_category", settings=OWN_MARKERS)
    assert tacho.query(recording, "select name from markers") == []
    assert tacho.query(recording, "select * from notices where text like '%has no category%'")


def test_the_sandbox_client_records_with_its_stacks(tacho, host):
    recording = tacho.record(host("plain_sandbox_client"), settings=OWN_MARKERS)
    rows = tacho.query(recording, "select * from markers order by start_ns")
    assert {(row["thread"], row["category"]) for row in rows} == {("emitter", "Sandbox")}
    assert [(row["name"], data_of(row)) for row in rows] == [
        ("SandboxBrokerClient", {"id": number, "op": "mknod", "path": path})
        for number, path in enumerate(["first", "second"])
    ]
    for row, caller in zip(rows, ["make_first", "make_second"]):
        stack = row["stack"].split(";")
        assert stack[stack.index("main") + 1] == caller and stack[-1] == "on_trap"
    assert not tacho.query(recording, "select * from notices where text like '%uprofiler%'")


def test_the_sandbox_client_rests_while_its_category_is_off(tacho, host):
    command = ("run", "-q", "-s", "Sandbox.enabled=off", "--", host("plain_sandbox_client"))
    assert tacho(*command).stdout == "0 reports\n"


OLDER_CLIENT = """
#include <dlfcn.h>
#include <stdio.h>
struct table { void *members[8]; };
__asm__(".data; .balign 8; .globl exported; .type exported, %object; .size exported, 64;"
        "exported: .zero 64; after_exported: .zero 8; .text");
extern struct table exported;
extern void *after_exported __attribute__((visibility("hidden")));
int main(int argc, char **argv)
{
    struct { struct table table; void *after; } local = {0};
    if (argc > 1 && !dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL))
        return 1;
    _Bool (*get)(struct table *) = dlsym(dlopen(NULL, RTLD_NOW), "uprofiler_get");
    get(&exported);
    get(&local.table);
    printf("%d %d %d %d", !!exported.members[7], !!after_exported, !!local.table.members[7],
           !!local.after);
}
"""


@pytest.mark.parametrize("gecko, has_ninth", [("get", 0), ("get feature_active", 1)])
def test_a_table_of_eight_is_told_by_its_symbol_or_its_gecko(tacho, gecko, has_ninth):
    functions = (f"int uprofiler_{name}(void) {{ return 0; }}" for name in gecko.split())
    tacho.run_program("cc", "-shared", "-xc", "-", "-o", "xul.so", input="\n".join(functions))
    tacho.run_program("cc", "-rdynamic", "-xc", "-", "-o", "client", input=OLDER_CLIENT)
    assert tacho("run", "-q", "--", "./client", "./xul.so").stdout == f"1 0 1 {has_ninth}"


def test_settings_know_events_by_name_and_category(tacho, host):
    settings = "Sandbox.enabled=off,all.enabled=off"
    recording = tacho.record(
        host("uprofiler_cases"), "events", settings=f"{OWN_MARKERS}, {settings}"
    )
    names = {row["name"] for row in tacho.query(recording, "select name from markers")}
    assert "crossing" in names and not names & {"all", "outer", "yes"}


def test_endless_names_leave_room_for_the_program(tacho, host):
    recording = tacho.record(host("uprofiler_cases"), "names", settings=OWN_MARKERS)
    sql = """select count(*) as events, count(distinct name) as names from markers
             where name = 'name ' || json_extract(data, '$.number') or name = 'still room'"""
    assert tacho.query(recording, sql) == [{"events": 40001, "names": 20001}]


def test_forked_child_records_its_own(tacho, host):
    recording = tacho.record(host("uprofiler_cases"), "forks", settings=OWN_MARKERS)
    sql = "select group_concat(name) as names from markers group by pid order by names"
    rows = tacho.query(recording, sql)
    assert [row["names"] for row in rows] == ["both,both,parent", "both,child"]


def test_firefox_shows_trace_events(module_tacho, profiler_cli, recording):
    module_tacho("export", recording, "-o", "events.json")
    path = module_tacho.work_dir / "events.json"
    with firefox_reader(profiler_cli, path) as reader:
        [thread] = [thread for thread in reader.threads() if thread["name"] == "starter"]
        markers = {marker["name"]: marker for marker in reader.markers(thread)}
        leaf = reader.info(markers["captured"])["stack"]["frames"][0]["name"]

    del markers["Incomplete recording"]
    assert {marker["markerType"] for marker in markers.values()} == {"TraceEvent"}
    assert markers["all"]["category"] == "Media" and leaf == "capture_here"
    arguments = {"no": "false", "big": str(2**64 - 1), "low": "-5", "real": "2.5"}
    arguments.update(at="0xbeef", text="copied")
    expected = {"subcategory": "Real-time rendering"}
    for number, (name, value) in enumerate(arguments.items(), 1):
        expected.update({f"name{number}": name, f"val{number}": value})
    assert shown_fields(markers["all"]) == expected
    assert markers["outer"]["label"] == "in: 1, out: 2" and markers["outer"]["duration"] >= 2
    assert markers["nan"]["label"] == "value: NaN"

    schemas = json.loads(path.read_text())["meta"]["markerSchema"]
    [schema] = [schema for schema in schemas if schema["name"] == "TraceEvent"]
    assert schema["display"] == ["marker-chart", "marker-table"]
