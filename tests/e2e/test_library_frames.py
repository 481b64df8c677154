"""Time in the standard library is shown with the user's function and line, in C++ and Rust."""

import re
from collections import namedtuple

import pytest
from support import SOURCE_DIR

Scene = namedtuple("Scene", "program counts sorts inlined called")
BUILDS = {"cc": ("g++", "-O2"), "rs": ("rustc", "-O")}


@pytest.fixture(scope="module", params=BUILDS)
def scene(request, module_tacho, require):
    source = SOURCE_DIR / "tests" / "programs" / f"hot_library.{request.param}"
    compiler, optimise = BUILDS[request.param]
    program = module_tacho.work_dir / request.param
    module_tacho.run_program(require(compiler), optimise, "-g", source, "-o", program)
    lines = list(enumerate(source.read_text().splitlines(), 1))
    counts, sorts = (
        next(f"{source.name}:{number}" for number, text in lines if text.endswith(mark))
        for mark in ("// counts", "// sorts")
    )
    inlined, called = (module_tacho.record(program, *rounds) for rounds in ((2000, 0), (0, 60)))
    return Scene(program, counts, sorts, inlined, called)


def first_row(text, heading):
    return text.split(heading, 1)[1].splitlines()[1]


def test_inlined_library_code_counts_for_the_users_function(tacho, scene):
    for view in ([], ["--functions"]):
        row = first_row(tacho("report", scene.inlined, *view).stdout, "Module")
        assert re.search(rf"count_ones, \d+% at {scene.counts} in inlined (std|core)::", row)
    row = first_row(tacho("report", scene.inlined, "--lines").stdout, " Line ")
    assert re.search(rf" {scene.counts} +\S*count_ones, (mostly )?in inlined ", row)


def test_a_called_library_function_says_where_from(tacho, scene):
    row = first_row(tacho("report", scene.called).stdout, "Module")
    assert re.search(rf"(std|core)::.*, \d+% from \S*put_in_order at {scene.sorts}$", row)
    row = first_row(tacho("report", scene.called, "--lines").stdout, " Line ")
    assert re.search(rf" {scene.sorts} +\S*put_in_order, in ", row)


def test_totals_keep_the_users_last_function(tacho, scene):
    for recording, name in ((scene.inlined, "count_ones"), (scene.called, "put_in_order")):
        ranking = tacho("report", recording).stdout.split("by total time")[1].split("\n\n")[0]
        assert re.search(rf" (hot_library::)?{name}$", ranking, re.M)


def test_the_summary_of_a_run_leads_to_the_line(tacho, scene):
    summary = tacho("run", "--", scene.program, 1500, 0, env={"COLUMNS": 100}).stderr
    assert re.search(rf"Function\n.*count_ones(,|\n +└) \d+% at {scene.counts} ", summary)


def test_a_narrow_terminal_keeps_the_line(tacho, scene):
    def report(*flags):
        text = tacho("report", scene.called, *flags, env={"COLUMNS": 60}).stdout
        assert max(map(len, text.splitlines()[1:])) <= 60
        return text

    assert re.search(rf"\n +└ \d+% from \S*put_in_order at {scene.sorts}\n", report("--functions"))
    line = scene.sorts.split(":")[1]
    assert re.search(rf" hot\S*…:{line} ", report("--tree"))


def test_the_heap_names_the_users_function(tacho, scene):
    recording = tacho.record(scene.program, 0, 3, settings="heap=on")
    sql = "SELECT function FROM heap ORDER BY allocated_bytes DESC LIMIT 1"
    assert re.search(r"put_in_order|main", tacho("query", recording, sql).stdout)
    assert not re.search(r"(core|alloc|std)::", tacho("report", recording, "--heap").stdout)


def test_json_keeps_self_time_and_adds_the_users_place(tacho, scene):
    report = tacho.json("report", scene.inlined, "--functions", "--lines")
    for top in (report["functions"][0], report["lines"][0]):
        assert top["user_function"] in ("count_ones", "hot_library::count_ones")
        assert top["function"] != top["user_function"]
        assert f"{top['user_file']}:{top['user_line']}".endswith(scene.counts)
        assert 0 < top["user_ns"] <= top["self_ns"]
    rows = report["functions"]
    for key in ("self_ns", "own_ns"):
        assert sum(row[key] for row in rows) == report["cpu"]["sampled_ns"]
    own = max(rows, key=lambda row: row["own_ns"])
    assert own["function"] == rows[0]["user_function"] and own["own_ns"] > own["self_ns"]
    assert rows[0]["own_ns"] == 0


def test_diff_names_the_users_function(tacho, scene):
    rows = tacho.json("diff", scene.called, scene.inlined)["functions"]
    grown = max(rows, key=lambda row: row["self_ns"]["after"])
    assert grown["user_function"] in ("count_ones", "hot_library::count_ones")
    text = tacho("diff", scene.called, scene.inlined).stdout
    assert f"{grown['function']}, chiefly under {grown['user_function']}\n" in text


def test_top_names_the_users_function(tacho, scene):
    process = tacho.start_program(scene.program, 10**9, 0)
    text = tacho("top", process.pid, "--count", 1, "--interval", "1s").stdout
    assert re.search(rf"count_ones, \d+% at {scene.counts} in inlined ", text)
    text = tacho("top", process.pid, "--count", 1, "--interval", "1s", env={"COLUMNS": 80}).stdout
    assert re.search(rf"count_ones, \d+% at {scene.counts}\n", text)
