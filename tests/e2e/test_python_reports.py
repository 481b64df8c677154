"""Python frames in every report and export, and through the commands that rewrite a recording."""

import json
import shutil
from pathlib import Path

import pytest
from export_readers import count_under, export_folded, firefox_reader
from pythons import python_path
from support import TOOLS_DIR, run
from trace_processor import ENGINE_DIR, query_trace

SCENE = Path(__file__).parents[1] / "python" / "reports.py"
WORK = "def work():\n    for _ in range(100_000):\n        pass\n"
EVAL = "_PyEval_EvalFrameDefault"


def line_of(comment):
    lines = SCENE.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(comment))


HOT_LINE = line_of("# the hot line")


@pytest.fixture(scope="module")
def python(require):
    return python_path(require, "3.12")


@pytest.fixture(scope="module")
def scene(module_tacho, python):
    folder = module_tacho.work_dir / "site-packages"
    for path in ("north/views.py", "south/views.py", "site-packages/vendored.py"):
        (folder.parent / path).parent.mkdir()
        (folder.parent / path).write_text(WORK)
    return module_tacho.record(python, "-B", SCENE, folder.parent, env={"PYTHONPATH": folder})


def functions(tacho, recording, *flags):
    rows = tacho.json("report", recording, "--functions", "--limit", "all", *flags)["functions"]
    return {(row["function"], row["module"]): row for row in rows}


def python_times(tacho, recording):
    rows = functions(tacho, recording).items()
    return {key: row["total_ns"] for key, row in rows if (key[1] or "").endswith(".py")}


def test_a_function_is_one_of_its_file(tacho, scene):
    assert {
        ("Shop.add_up", "reports.py"),
        ("dumps", "json/__init__.py"),
        ("work", "north/views.py"),
        ("work", "south/views.py"),
        ("work", "vendored.py"),
    } <= set(functions(tacho, scene))


def test_the_interpreter_is_folded_away_unless_asked_for(tacho, scene):
    folded = export_folded(tacho, scene)
    whole = export_folded(tacho, scene, "--interpreter-frames")
    assert count_under(folded, "Shop.add_up") == pytest.approx(
        count_under(whole, "Shop.add_up"), abs=len(whole)
    )
    own = [names for names, _ in folded if "Shop.add_up" in names]
    assert own and all(names[:3] == ["<module>", "main", "Shop.add_up"] for names in own)
    assert not any(EVAL in names for names in own)
    assert all(EVAL in names for names, _ in whole if "Shop.add_up" in names)
    assert any("sqlite3_step" in names for names, _ in folded if "ask" in names)


def test_libraries_lead_to_the_users_function(tacho, scene):
    rows = functions(tacho, scene)
    assert rows["work", "vendored.py"]["user_function"] == "main"
    users = {name: row["user_function"] for (name, _), row in rows.items()}
    assert (users["sqlite3VdbeExec"], users["encoder_listencode_obj"]) == ("ask", "encode")
    text = tacho("report", scene, "--functions").stdout
    assert f"from encode at reports.py:{line_of('# the library call')} in json.dumps" in text


def test_a_wait_for_a_python_lock_is_a_lock_wait(tacho, scene):
    sql = """select kind from samples where state = 'wait' and stack like '%;take;%'
        order by weight_ns desc limit 1"""
    assert tacho.query(scene, sql) == [{"kind": "lock"}]


def test_the_source_has_time_by_line(tacho, scene):
    text = tacho("report", scene, "--source", "add_up").stdout
    [hot] = (line for line in text.splitlines() if line.endswith("# the hot line"))
    assert "%" in hot and str(HOT_LINE) in hot.split()
    assert "def add_up" in text and "return total" in text and "def encode" not in text
    assert "differ" not in text


def test_focus_hide_and_grouping(tacho, scene):
    assert all(
        "Shop.add_up" in names for names, _ in export_folded(tacho, scene, "--focus", "add_up")
    )
    hidden = export_folded(tacho, scene, "--hide", "file:json/*")
    assert count_under(hidden, "encode") > 0 == count_under(hidden, "dumps")
    grouped = export_folded(tacho, scene, "--group-by", "module")
    assert ["reports.py", "north/views.py"] in [names[:2] for names, _ in grouped]


def test_diff_keeps_files_apart(tacho, scene):
    without = tacho.work_dir / "without.tacho"
    tacho("cut", scene, "--to", "1ms", "-o", without)
    rows = tacho.json("diff", without, scene, "--limit", "all")["functions"]
    assert len([row for row in rows if row["function"] == "work"]) == 2


@pytest.mark.parametrize("command", [("cut", "--from", "0s"), ("merge",), ("symbolize",)])
def test_rewriting_keeps_the_frames(tacho, scene, command):
    copy = shutil.copy(scene, tacho.work_dir / "copy.tacho")
    inputs = (scene, copy) if command == ("merge",) else (scene,)
    tacho(*command, *inputs, "-o", "out.tacho")
    assert python_times(tacho, "out.tacho") == python_times(tacho, scene)


def test_scrub_removes_the_paths(tacho, scene):
    tacho("scrub", scene, "-o", "out.tacho")
    paths = [row["path"] for row in tacho.query("out.tacho", "select path from modules")]
    assert "reports.py" in paths and not any("/" in path for path in paths)
    assert ("Shop.add_up", "reports.py") in functions(tacho, "out.tacho")


def test_only_functions_that_are_used_are_stored(tacho, scene):
    tacho("cut", scene, "--to", "1ms", "-o", "out.tacho")
    assert tacho.query("out.tacho", "select 1 from modules where module = 'vendored.py'") == []


def test_pictures_have_the_names(tacho, scene):
    tacho("export", scene, "-o", "out.svg")
    assert "Shop.add_up" in (tacho.work_dir / "out.svg").read_text()
    tacho("report", scene, "--html", "out.html")
    assert "Shop.add_up" in (tacho.work_dir / "out.html").read_text()


def test_firefox_has_them_as_script_frames(tacho, scene, profiler_cli):
    path = tacho.work_dir / "out.json"
    tacho("export", scene, "-f", "firefox", "-o", path)
    with firefox_reader(profiler_cli, path) as reader:
        thread = max(reader.threads(), key=lambda thread: thread["cpuMs"])
        assert "Shop.add_up" in str(reader.of_thread(thread, "functions"))
    shared = json.loads(path.read_text())["shared"]
    table, strings = shared["funcTable"], shared["stringArray"]
    row = table["name"].index(strings.index("Shop.add_up"))
    assert table["isJS"][row] and table["lineNumber"][row] == line_of("def add_up(self):")
    assert strings[shared["sources"]["filename"][table["source"][row]]] == str(SCENE)


def test_perfetto_has_files_and_lines(tacho, scene, require):
    if not (ENGINE_DIR / "trace_processor.wasm").exists():
        pytest.skip("Perfetto's trace processor is not installed; scripts/test installs it")
    tacho("export", scene, "-o", "out.pftrace")
    sql = "select source_file, line_number from stack_profile_symbol where name = 'Shop.add_up'"
    [places] = query_trace(require("node"), tacho.work_dir / "out.pftrace", sql)
    assert (str(SCENE), HOT_LINE) in places


def test_speedscope_reads_the_chrome_export(tacho, scene, require):
    release = TOOLS_DIR / "speedscope/node_modules/speedscope/dist/release"
    if not release.exists():
        pytest.skip("speedscope is not installed; scripts/test installs it")
    path = tacho.work_dir / "out.trace.json"
    tacho("export", scene, "-o", path)
    loaded = run(require("node"), Path(__file__).with_name("speedscope.js"), release, path)
    profiles = json.loads(loaded.stdout)["profiles"]
    stacks = [names for _, calls in profiles for names, _ in calls]
    assert ["<module>", "main", "Shop.add_up"] in stacks


def test_pprof_has_files_and_lines(tacho, scene, require):
    tacho("export", scene, "-o", "out.pb.gz")
    printed = run(require("go"), "tool", "pprof", "-raw", tacho.work_dir / "out.pb.gz")
    assert f"Shop.add_up {SCENE}:{HOT_LINE}" in printed.stdout


def test_jfr_has_interpreted_frames(tacho, scene, require):
    tacho("export", scene, "-o", "out.jfr", "--focus", "Shop.add_up")
    printed = run(require("jfr"), "print", "--json", tacho.work_dir / "out.jfr").stdout
    events = json.loads(printed, strict=False)["recording"]["events"]
    frames = {
        (it["method"]["name"], it["method"]["type"]["name"], it["lineNumber"], it["type"])
        for event in events
        for it in (event["values"].get("stackTrace") or {"frames": []})["frames"]
    }
    assert ("Shop.add_up", "reports.py", HOT_LINE, "Interpreted") in frames


def test_a_crash_in_the_interpreter_names_its_native_function(tacho, python):
    script = "import ctypes\ndef peek():\n    ctypes.pythonapi.PyObject_Repr(8)\npeek()"
    tacho("run", "-o", "crash.tacho", "--", python, "-c", script, status=None)
    [crash] = tacho.query("crash.tacho", "select stack from crashes")
    names = crash["stack"].split(";")
    assert names[:2] == ["<module>", "peek"] and "PyObject_Repr" in names
    assert f"SIGSEGV in {names[-1]}" in tacho("report", "crash.tacho").stdout
