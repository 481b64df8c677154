"""Names for modules whose files are deleted, replaced or in a memfd, as an ordinary user."""

import re

import pytest
from flight import ask
from support import SOURCE_DIR, TIMEOUT_S
from test_attach import prefix, user  # noqa: F401

SOURCE = SOURCE_DIR / "tests" / "programs" / "vanishing.c"
MODULES = {"unlink": "unpacked.so", "memfd": "memfd:plugin", "closed": "memfd:plugin"}
NO_BUILD_ID = "-Wl,--build-id=none"


@pytest.fixture
def tacho(user):  # noqa: F811
    (user.work_dir / SOURCE.name).write_text(SOURCE.read_text())
    return user


def build(tacho, *flags):
    def compile_(output, *words):
        compiler = ["gcc", "-O2", "-g", "-D_GNU_SOURCE"]
        tacho.run_program(*compiler, SOURCE.name, *flags, *words, "-o", "new")
        (tacho.work_dir / "new").rename(tacho.work_dir / output)

    compile_("liblinked.so", "-shared", "-fPIC", "-DWORK=library_work")
    compile_("plugin.bin", "-shared", "-fPIC", "-DWORK=plugin_work")
    compile_("app", "-L.", "-llinked", "-Wl,-rpath,$ORIGIN")


def launch(tacho, *command):
    process = tacho.start_program(*command)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def finish(process):
    process.communicate("work\n", TIMEOUT_S)
    assert process.returncode == 0


def replace_all(tacho, *flags):
    """By builds that have other code at each address."""
    build(tacho, "-O0", "-Dhidden=wrong", *flags)


def names_in(tacho, module):
    """Its functions, their lines, and the notes that name it."""
    report = tacho.json("report", "r", "--functions", "--lines")
    functions = {row["function"] for row in report["functions"] if row["module"] == module}
    lines = {(row["function"], row["line"]) for row in report["lines"] if row["module"] == module}
    notes = [note["text"] for note in report["caveats"]]
    return functions, lines, [note for note in notes if re.search(rf"\b{module}\b", note)]


def assert_whole(tacho, module, entry):
    functions, lines, notes = names_in(tacho, module)
    hot_line = SOURCE.read_text().split("/* the hot line */")[0].count("\n") + 1
    assert {entry, "hidden", "inlined"} <= functions and "wrong" not in functions
    assert ("inlined", hot_line) in lines and notes == []


def assert_exported(tacho, module, entry):
    """`hidden` has no name, but is one function by its unwind data. The other may be the PLT."""
    functions, _, notes = names_in(tacho, module)
    unnamed = {name for name in functions if name.startswith(f"{module}+0x")}
    assert functions - unnamed == {entry} and len(unnamed) in (1, 2)
    assert any(f"{module} could not be read: its file was deleted" in note for note in notes)


@pytest.mark.parametrize("flags", [[], [NO_BUILD_ID]], ids=["build_id", "no_build_id"])
@pytest.mark.parametrize("how", MODULES)
def test_run_names_all_of_a_plugin_that_leaves_no_file_in_a_child(tacho, how, flags):
    build(tacho, *flags)
    tacho("run", "-o", "r", "--", "sh", "-c", f"./app {how}; exit $?", input="work\n")
    assert_whole(tacho, MODULES[how], "plugin_work")


@pytest.mark.parametrize("flags", [[], [NO_BUILD_ID]], ids=["build_id", "no_build_id"])
def test_run_names_all_of_what_is_replaced_while_it_runs(tacho, flags):
    build(tacho, *flags)
    process = launch(tacho, tacho.path, "run", "-o", "r", "--", "./app")
    replace_all(tacho, *flags)
    finish(process)
    assert_whole(tacho, "app", "main")
    assert_whole(tacho, "liblinked.so", "library_work")


def assert_all_that_can_be_had(tacho, how):
    assert_whole(tacho, "app", "main")
    assert_exported(tacho, "liblinked.so", "library_work")
    (assert_whole if how == "memfd" else assert_exported)(tacho, MODULES[how], "plugin_work")


@pytest.mark.parametrize(
    "how, flags",
    [
        ("memfd", []),
        ("closed", ["-Wl,--hash-style=sysv", "-no-pie"]),
        ("unlink", ["-fuse-ld=gold"]),
    ],
)
def test_a_later_dump_names_what_the_process_still_gives(tacho, how, flags):
    build(tacho, *flags)
    process = launch(tacho, tacho.path, "exec", "--", "./app", how)
    replace_all(tacho)
    assert ask(process, "work") == "done"
    tacho("dump", process.pid, "-o", "r")
    assert_all_that_can_be_had(tacho, how)


@pytest.mark.parametrize("how, flags", [("memfd", []), ("unlink", [NO_BUILD_ID])])
def test_attaching_names_what_the_process_still_gives(tacho, how, flags):
    build(tacho, *flags)
    process = launch(tacho, "./app", how)
    replace_all(tacho, *flags)
    with tacho.recording((), process.pid):
        assert ask(process, "work") == "done"
    assert_all_that_can_be_had(tacho, how)


def test_a_library_that_was_moved_aside_is_found_there(tacho):
    build(tacho)
    process = launch(tacho, tacho.path, "exec", "--", "./app")
    (tacho.work_dir / "liblinked.so").rename(tacho.work_dir / "liblinked.old")
    replace_all(tacho)
    assert ask(process, "work") == "done"
    tacho("dump", process.pid, "-o", "r")
    assert_whole(tacho, "liblinked.so", "library_work")


def test_a_program_built_for_gprof_still_writes_its_profile(tacho):
    build(tacho, "-pg")
    tacho("run", "-o", "r", "--", "./app", "unlink", input="")
    assert (tacho.work_dir / "gmon.out").stat().st_size > 0
