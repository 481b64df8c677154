"""`tacho report --source`, and the lines of calls in trees."""

import os
import re

import pytest
from support import SOURCE_DIR

PROGRAMS = SOURCE_DIR / "tests" / "programs"
TEXT = (PROGRAMS / "by_line.c").read_text()
TIMES = ("self_ns", "inlined_ns", "total_ns")


def line_of(mark, text=TEXT):
    return next(n for n, line in enumerate(text.splitlines(), 1) if line.endswith(f"// {mark}"))


def build(tacho, compiler, name, text=TEXT, flags=("-g",)):
    """Returns the source, which lies in a folder of its own, and the program."""
    source = tacho.work_dir / "project" / "src" / name
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(text)
    tacho.run_program(compiler, "-O2", "-D_GNU_SOURCE", *flags, source, "-o", f"{name}.out")
    return source, tacho.work_dir / f"{name}.out"


@pytest.fixture(scope="module")
def recording(module_tacho, require):
    return module_tacho.record(build(module_tacho, require("gcc"), "by_line.c")[1])


@pytest.fixture(scope="module")
def homeless(module_tacho, require):
    """A recording whose source is gone."""
    source, program = build(module_tacho, require("gcc"), "gone.c")
    source.unlink()
    return module_tacho.record(program)


@pytest.fixture(scope="module")
def cxx(module_tacho, require):
    text = (PROGRAMS / "by_line.cc").read_text()
    return module_tacho.record(build(module_tacho, require("g++"), "by_line.cc", text)[1])


def source_of(tacho, recording, name, *flags, **options):
    (function,) = tacho.json("report", recording, "--source", name, *flags, **options)["source"]
    return function


def lines_of(function):
    return {line["line"]: line for file in function["files"] for line in file["lines"]}


def hottest_line(function):
    return max(lines_of(function).values(), key=lambda line: line["total_ns"])


def place(folder, path, text):
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / path


@pytest.mark.parametrize("name", ["main", "mixed", "only_inlined", "called", "descend"])
def test_lines_add_up_to_the_function(tacho, recording, name):
    report = tacho.json("report", recording, "--functions", "--source", name)
    (function,) = report["source"]
    (row,) = (row for row in report["functions"] if row["function"] == name)
    assert (function["self_ns"], function["total_ns"]) == (row["self_ns"], row["total_ns"])
    lines = [*lines_of(function).values(), function["no_line"]]
    for key in TIMES:
        assert sum(line[key] for line in lines) == function[key]
    for line in lines:
        assert line["self_ns"] + sum(c["total_ns"] for c in line["callees"]) == line["total_ns"]


def test_calls_count_at_their_lines(tacho, recording):
    lines = lines_of(source_of(tacho, recording, "mixed"))
    assert [line["text"] for line in lines.values()] == TEXT.splitlines()[23:32]
    assert lines[line_of("own loop")]["self_ns"] > 0
    for mark, name in [("inlined", "only_inlined"), ("first", "called"), ("second", "called")]:
        line = lines[line_of(f"{mark} call")]
        callee = line["callees"][0]
        assert (callee["function"], callee["inlined"]) == (name, mark == "inlined")
        assert (line["inlined_ns"] > 0) == (mark == "inlined")
    text = tacho("report", recording, "--source", "mixed").stdout
    assert re.search(r"% +27 +only_inlined\(\);.*\n +└ [\d.]+% in inlined only_inlined\n", text)


def test_a_recursion_counts_where_it_works(tacho, recording):
    function = source_of(tacho, recording, "descend")
    assert hottest_line(function)["line"] == line_of("recursive loop")
    assert "void descend(int depth)" in function["files"][0]["lines"][0]["text"]


def test_filters_apply(tacho, recording):
    whole, other, first = (
        source_of(tacho, recording, "called", *flags)["total_ns"]
        for flags in ([], ["--thread", "other"], ["--focus", "mixed"])
    )
    assert 0 < other < whole and other + first == whole
    hidden = lines_of(source_of(tacho, recording, "main", "--hide", "mixed"))
    assert not any(c["inlined"] for line in hidden.values() for c in line["callees"])
    refused = tacho("report", recording, "--source", "mixed", "--thread", "other", status=1)
    assert "no sampled function matches 'mixed'" in refused.stderr


@pytest.mark.parametrize(
    "typed, marks",
    [
        ("codec::encode(int)", ["of int"]),
        (" Encode( char const * ) ", ["of text"]),
        ("encode", ["of int", "of text"]),
        ("codec::Table<int>::fill", ["of template"]),
        ("codec::Table<…>::fill", ["of template"] * 2),
        ("Table<...>::fill", ["of template"] * 2),
        ("…::fill", ["of template"] * 2),
        ("Table::fill()", ["of template"] * 2),
        ("lambda", ["of lambda"]),
    ],
)
def test_a_name_finds_overloads_instances_and_lambdas(tacho, cxx, typed, marks):
    functions = tacho.json("report", cxx, "--source", typed)["source"]
    assert sorted(hottest_line(each)["text"].split("// ")[1] for each in functions) == marks


@pytest.mark.parametrize(
    "flags, status, words",
    [
        (["--source", "codec"], 1, "matches several functions; give one of"),
        (["--source", "nothing"], 1, "the hottest are"),
        (["--source", " "], 2, "the name of a function"),
        (["--source", "main", "--source", "encode"], 2, "takes one function"),
        (["--source", "main", "--source-dir", "nowhere"], 2, "a directory"),
        (["--source-dir", "."], 2, "goes with --source"),
    ],
)
def test_mistakes_are_named(tacho, cxx, flags, status, words):
    assert words in tacho("report", cxx, *flags, status=status).stderr


def test_rust_names_mean_the_users_function(tacho, require):
    tacho.run_program(require("rustc"), "-O", "-g", PROGRAMS / "hot_library.rs", "-o", "program")
    recording = tacho.record("./program", 1000, 0)
    line = hottest_line(source_of(tacho, recording, "count_ones"))
    assert line["text"].endswith("// counts") and line["callees"][0]["inlined"]
    assert "count_ones(" in hottest_line(source_of(tacho, recording, "main"))["text"]


def test_without_source_there_are_line_numbers(tacho, homeless):
    function = source_of(tacho, homeless, "only_inlined")
    assert function["files"][0]["found"] is None and function["files"][0]["match"] is None
    assert hottest_line(function)["line"] == line_of("inlined loop")
    text = tacho("report", homeless, "--source", "only_inlined").stdout
    assert "No source for" in text and re.search(rf"% +{line_of('inlined loop')}$", text, re.M)


def test_without_lines_the_time_is_still_shown(tacho, require):
    recording = tacho.record(build(tacho, require("gcc"), "bare.c", flags=())[1])
    function = source_of(tacho, recording, "mixed")
    assert function["files"] == [] and function["no_line"]["total_ns"] == function["total_ns"] > 0
    text = tacho("report", recording, "--source", "mixed").stdout
    assert "(no line)" in text and "built with -g" in text


def test_the_longest_tail_of_the_path_is_taken(tacho, homeless):
    def found(*flags, **options):
        return source_of(tacho, homeless, "mixed", *flags, **options)["files"][0]["found"]

    here = place(tacho.work_dir, "gone.c", TEXT)
    assert found() == str(here)
    for path in ("gone.c", "src/gone.c", "project/src/gone.c"):
        copy = place(tacho.work_dir / "a copy", path, TEXT)
        assert found("--source-dir", "/usr", "--source-dir", "a copy/") == str(copy)
    assert found("--source-dir", " a copy \r") == str(copy)
    assert found("--source-dir=~/a copy", env={"HOME": tacho.work_dir}) == str(copy)


@pytest.mark.parametrize("kind", ["pipe", "device", "huge"])
def test_only_regular_files_of_a_sane_size_are_read(tacho, homeless, kind):
    path = tacho.work_dir / "gone.c"
    if kind == "pipe":
        os.mkfifo(path)
    elif kind == "device":
        path.symlink_to("/dev/zero")
    else:
        os.truncate(place(tacho.work_dir, "gone.c", ""), 65 << 20)
    text = " ".join(tacho("report", homeless, "--source", "mixed").stdout.split())
    assert ("over the limit of 64 MiB" if kind == "huge" else "not a regular file") in text


def test_source_text_stays_text(tacho, homeless):
    lines = TEXT.encode().splitlines()
    lines[25:29] = [b"\ta\tb \x1b[2J\x07", b"bad \xff nul \0 end", "é".encode() * 10**6, b"%s%n"]
    place(tacho.work_dir, "gone.c", b"\xef\xbb\xbf" + b"\r\n".join(lines))
    text = tacho("report", homeless, "--source", "mixed").stdout
    for words in (" a       b \\x1b[2J\\a\n", "bad \\xff nul \\x00 end\n", "é" * 250 + "…\n"):
        assert words in text
    assert "%s%n\n" in text and "\\r" not in text
    assert lines_of(source_of(tacho, homeless, "mixed"))[26]["text"] == "\ta\tb \x1b[2J\x07"
    narrow = tacho("report", homeless, "--source", "mixed", env={"COLUMNS": 60}).stdout
    assert max(len(line) for line in narrow.split("Source\n")[1].splitlines()) <= 60


@pytest.mark.parametrize(
    "text, match, evidence", [("", "differs", "line_count"), ("\n" * 99, "may_differ", None)]
)
def test_another_file_of_that_name_is_doubted(tacho, homeless, text, match, evidence):
    os.utime(place(tacho.work_dir, "gone.c", text), (1, 1))
    function = source_of(tacho, homeless, "mixed")
    (file,) = function["files"]
    assert (file["match"], file["evidence"]) == (match, evidence or "function_name")
    assert lines_of(function)[line_of("first call")]["total_ns"] > 0


def verdict(tacho, recording, name="mixed"):
    file = source_of(tacho, recording, name)["files"][0]
    return file["match"], file["evidence"]


@pytest.mark.parametrize(
    "compiler, flags, same, evidence",
    [
        ("gcc", ["-g"], "unchanged", "recorded_checksum"),
        ("clang-14", ["-gdwarf-5"], "same", "compiler_checksum"),
        ("clang-14", ["-gdwarf-5", "-gsplit-dwarf"], "same", "compiler_checksum"),
    ],
)
def test_a_checksum_tells_an_edit_from_a_touch(tacho, require, compiler, flags, same, evidence):
    source, program = build(tacho, require(compiler), "edited.c", flags=flags)
    recording = tacho.record(program)
    for text in (TEXT, TEXT.replace("\n", "\r\n")):
        source.write_bytes(text.encode())
        assert verdict(tacho, recording) == (same, evidence)
    assert "differ" not in tacho("report", recording, "--source", "mixed").stdout

    source.write_text(TEXT.replace("sink++", "sink--"))
    assert verdict(tacho, recording) == ("differs", evidence)
    assert "This file differs from" in tacho("report", recording, "--source", "mixed").stdout
    tacho("cut", recording, "--from", "1ms", "-o", "cut.tacho")
    assert verdict(tacho, "cut.tacho") == ("differs", evidence)

    right = place(tacho.work_dir, "edited.c", TEXT)
    assert source_of(tacho, recording, "mixed")["files"][0]["found"] == str(right)
    tacho("scrub", recording, "-o", "scrubbed.tacho")
    assert verdict(tacho, "scrubbed.tacho") == ("unknown", None)


@pytest.mark.parametrize(
    "compiler, expected",
    [("gcc", ("may_differ", "modified_time")), ("clang-14", ("differs", "compiler_checksum"))],
)
def test_an_edit_between_build_and_recording_shows(tacho, require, compiler, expected):
    source, program = build(tacho, require(compiler), "edited.c")
    source.write_text("\n" + TEXT)
    os.utime(source, (program.stat().st_mtime + 5,) * 2)
    assert verdict(tacho, tacho.record(program)) == expected


@pytest.mark.parametrize(
    "compiler, before, after",
    [
        ("gcc", ("unknown", None), ("may_differ", "modified_time")),
        ("clang-14", ("same", "compiler_checksum"), ("differs", "compiler_checksum")),
    ],
)
def test_an_edit_shows_when_symbols_are_added_later(tacho, require, compiler, before, after):
    source, program = build(tacho, require(compiler), "later.c", flags=["-gdwarf-5"])
    tacho.run_program("objcopy", "--only-keep-debug", program, "kept.debug")
    tacho.run_program("strip", program)
    recording = tacho.record(program)
    built = program.stat().st_mtime
    program.unlink()
    tacho("symbolize", recording, "--symbols", "kept.debug")
    assert verdict(tacho, recording) == before
    assert lines_of(source_of(tacho, recording, "mixed"))[line_of("own loop")]["self_ns"] > 0
    source.write_text(TEXT.replace("sink++", "sink--"))
    os.utime(source, (built + 5,) * 2)
    assert verdict(tacho, recording) == after


def test_modules_are_not_blamed_on_the_build(tacho, recording):
    text = tacho("report", recording, "--source", "by_line", "--group-by", "module").stdout
    assert "leave out --group-by" in text and " -g" not in text


CONVERSION = """
template <class T> struct Box { T value; };
volatile long sink;
struct View {
    template <class T> __attribute__((%s)) operator Box<T>() const {
        for (long i = 0; i < 100000000; i++) sink = i;
        return {};
    }
};
int main() { Box<int> box = View(); return box.value; }
"""


@pytest.mark.parametrize("attribute", ["noinline", "always_inline"])
def test_debug_information_names_what_cannot_be_demangled(tacho, require, attribute):
    program = build(tacho, require("g++"), "conversion.cc", CONVERSION % attribute)[1]
    hottest = tacho.json("report", tacho.record(program), "--functions")["functions"][0]
    assert hottest["function"].startswith("View::operator Box<")


def test_a_long_function_loses_its_cold_stretches(tacho, require):
    text = TEXT.replace("// own loop\n", "// own loop\n" + "    /* cold */\n" * 200)
    recording = tacho.record(build(tacho, require("gcc"), "long.c", text)[1])
    shown = tacho("report", recording, "--source", "mixed").stdout
    assert shown.count("/* cold */") == 4 and re.search("^ +…$", shown, re.M)
    assert "void mixed(void)" in shown and "// second call" in shown


@pytest.mark.parametrize(
    "flags, key, name",
    [(["--tree"], "tree", "called"), (["--callers=called"], "callers", "mixed")],
)
def test_trees_have_every_line_of_a_call(tacho, recording, flags, key, name):
    lines = lines_of(source_of(tacho, recording, "mixed"))
    first, second = line_of("first call"), line_of("second call")
    flags = [*flags, "--focus", "mixed"]
    nodes = tacho.json("report", recording, *flags)[key]
    (node,) = (node for node in nodes if node["function"] == name)
    assert {site["line"]: site["total_ns"] for site in node["call_sites"]} == {
        number: lines[number]["callees"][0]["total_ns"] for number in (first, second)
    }
    assert all(site["file"].endswith("/by_line.c") for site in node["call_sites"])
    text = tacho("report", recording, *flags).stdout
    assert re.search(rf"by_line.c:({first},{second}|{second},{first}) .* {name}$", text, re.M)
