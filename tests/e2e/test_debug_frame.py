"""Stacks through code whose only unwind data is .debug_frame."""

import re
import signal

import pytest
from support import SOURCE_DIR

PROGRAMS = SOURCE_DIR / "tests" / "programs"
CHAIN = "main;in_program;with_eh_frame;in_library;in_plugin;leaf"
BARE = ["-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
FILES = ("relayed", "librelay.so", "plugin.so")
COMMAND = ("./relayed", "./plugin.so")
KILLED = 128 + signal.SIGSEGV


def build(tacho, *flags, compiler="gcc"):
    def compile_(*words):
        tacho.run_program(compiler, "-O2", "-fomit-frame-pointer", "-fPIC", *words)

    relay = PROGRAMS / "relay.c"
    compile_("-c", "-DNAME=with_eh_frame", relay, "-o", "relay.o")
    compile_(*BARE, *flags, "-shared", "-DNAME=in_library", relay, "-o", "librelay.so")
    compile_(*BARE, *flags, "-shared", "-DNAME=in_plugin", relay, "-o", "plugin.so")
    linked = ["relay.o", "-L.", "-lrelay", "-Wl,-rpath,$ORIGIN"]
    compile_(*BARE, *flags, PROGRAMS / "relayed.c", *linked, "-o", "relayed")


def split(tacho, name, debug_file, *flags):
    (tacho.work_dir / debug_file).parent.mkdir(parents=True, exist_ok=True)
    tacho.run_program("objcopy", "--only-keep-debug", *flags, name, debug_file)
    tacho.run_program("objcopy", "--strip-debug", f"--add-gnu-debuglink={debug_file}", name)


def chains(tacho, recording, table, condition="1"):
    """The stacks that are in `leaf`, down to it: from `main` if they are whole."""
    in_leaf = "instr(';' || stack || ';', ';leaf;')"  # the kernel has many names with that word
    sql = f"select distinct stack from {table} where {condition} and {in_leaf}"
    stacks = [row["stack"] for row in tacho.query(recording, sql)]
    return {re.sub(r"^_start;.*?;(?=main;)|(?<=leaf);.*", "", stack) for stack in stacks}


def record_inside(tacho, *actions, **options):
    """Nothing looks at the process from outside while it lives."""
    process = tacho.start("exec", "--set", "heap=on", "--", *COMMAND, *actions, "crash", **options)
    process.communicate()
    assert process.returncode == -signal.SIGSEGV
    tacho("dump", process.pid, "-o", "inside.tacho", **options)
    return "inside.tacho"


def assert_whole_inside(tacho, *actions, **options):
    recording = record_inside(tacho, *actions, **options)
    assert chains(tacho, recording, "samples", "state = 'cpu'") == {CHAIN}
    assert chains(tacho, recording, "markers", "name = 'heap.alloc'") == {CHAIN}
    assert chains(tacho, recording, "crashes") == {CHAIN}
    return recording


def assert_whole_outside(tacho):
    process = tacho.start_program(*COMMAND, "stay")
    assert process.stdout.readline() == "ready\n"
    tacho("record", process.pid, "--duration", "600ms", "-o", "outside.tacho")
    process.kill()
    assert chains(tacho, "outside.tacho", "samples", "state = 'cpu'") == {CHAIN}
    assert chains(tacho, "outside.tacho", "samples", "state = 'wait'") == {CHAIN}


def test_every_kind_of_stack_under_run_is_the_one_that_gdb_finds(tacho, require):
    build(tacho)
    words = ["-batch", "-nx", "-ex", "run", "-ex", "bt", "--args", *COMMAND, "crash"]
    trace = tacho.run_program(require("gdb"), *words).stdout
    by_gdb = ";".join(reversed(re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) \(", trace, re.M)))
    assert by_gdb == CHAIN
    recording = tacho.record(*COMMAND, "linger", "crash", settings="heap=on", status=KILLED)
    for table, condition in [
        ("samples", "state = 'cpu'"),
        ("samples", "state = 'wait'"),
        ("markers", "1"),
        ("crashes", "1"),
    ]:
        assert chains(tacho, recording, table, condition) == {by_gdb}, (table, condition)


def test_the_thread_that_reads_the_section_is_not_the_programs(tacho):
    build(tacho)
    recording = tacho.record(*COMMAND, "crash", status=KILLED)
    assert chains(tacho, recording, "crashes") == {CHAIN}
    assert len(tacho.json("report", recording)["threads"]) == 1


@pytest.mark.parametrize(
    "compiler, flags, version",
    [
        ("gcc", ["-Wa,--gdwarf-cie-version=1", "-no-pie", "-Wl,--build-id=none"], 1),
        ("gcc", ["-Wa,--gdwarf-cie-version=3", "-gz=zlib"], 3),
        ("clang-14", ["-gdwarf-5", "-gdwarf64", "-ffunction-sections", "-Wl,--gc-sections"], 4),
    ],
)
def test_compilers_and_versions(tacho, require, compiler, flags, version):
    build(tacho, *flags, compiler=require(compiler))
    frames = tacho.run_program("readelf", "--debug-dump=frames", "relayed").stdout
    assert re.search(rf"Version: +{version}\n", frames.split(".debug_frame section")[1])
    assert_whole_inside(tacho)
    assert_whole_outside(tacho)


def test_debug_files_in_each_place_and_one_that_is_cut_short_meanwhile(tacho):
    build(tacho)
    notes = tacho.run_program("readelf", "-n", "plugin.so").stdout
    digits = re.search(r"Build ID: (\w+)", notes)[1]
    split(tacho, "plugin.so", f"kept/.build-id/{digits[:2]}/{digits[2:]}.debug")
    split(tacho, "librelay.so", ".debug/librelay.debug", "--compress-debug-sections=zlib")
    split(tacho, "relayed", "relayed.debug")
    tacho.env["TACHO_DEBUG_PATH"] = f"/absent::{tacho.work_dir}/kept"
    assert_whole_outside(tacho)
    assert_whole_inside(tacho, "truncate")


def test_the_debug_file_of_another_build_is_not_used(tacho):
    build(tacho, "-O0")
    split(tacho, "relayed", "relayed.debug")
    stale = (tacho.work_dir / "relayed.debug").read_bytes()
    build(tacho)
    split(tacho, "relayed", "relayed.debug")
    (tacho.work_dir / "relayed.debug").write_bytes(stale)
    (stack,) = chains(tacho, record_inside(tacho), "crashes")
    assert CHAIN not in stack
    caveats = tacho.json("report", "inside.tacho")["caveats"]
    assert [".debug_frame" in c["text"] for c in caveats if c["kind"] == "cut_stacks"] == [True]


def test_a_plugin_that_is_deleted_at_once(tacho):
    build(tacho)
    recording = tacho.record(*COMMAND, "unlink", "crash", status=KILLED)
    assert chains(tacho, recording, "crashes") == {CHAIN}


def test_zstd_is_read_from_outside_and_named_as_the_cause_inside(tacho):
    build(tacho)
    for name in FILES:
        tacho.run_program("objcopy", "--compress-debug-sections=zstd", name)
    assert_whole_outside(tacho)
    notices = tacho.json("report", record_inside(tacho))["notices"]
    assert any("in relayed, because its .debug_frame section is compressed" in n for n in notices)


def test_a_damaged_section_is_named_as_the_cause(tacho):
    build(tacho, "-gz=zlib")
    sections = tacho.run_program("readelf", "-SW", "relayed").stdout
    offset, size = re.search(r"\.debug_frame +PROGBITS +\w+ (\w+) (\w+)", sections).groups()
    with open(tacho.work_dir / "relayed", "r+b") as file:
        file.seek(int(offset, 16) + int(size, 16) - 12)
        file.write(b"damage")
    notices = tacho.json("report", record_inside(tacho))["notices"]
    assert any("in relayed, because its .debug_frame section is damaged" in n for n in notices)


def test_it_bounds_a_function_that_has_no_name(tacho):
    build(tacho)
    start = int(re.search(r"(\w+) t leaf\n", tacho.run_program("nm", "relayed").stdout)[1], 16)
    tacho.run_program("strip", "--keep-section=.debug_frame", "relayed")
    crashes = tacho.query(record_inside(tacho), "select function from crashes")
    assert crashes == [{"function": f"relayed+{start:#x}"}]
