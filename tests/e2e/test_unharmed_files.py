"""What a program keeps when Tacho reads its files, and when it sees its libraries being loaded."""

import fcntl
import os
import re
import signal
import struct
import sys

import pytest
from support import SOURCE_DIR
from test_attach import prefix, user  # noqa: F401
from test_debug_frame import BARE

PROGRAMS = SOURCE_DIR / "tests" / "programs"
LIBRARY = ["-shared", "-fPIC"]
FLOCK = struct.Struct("hhqqi4x")


def compile_(tacho, source, output, *flags):
    tacho.run_program(
        "gcc",
        "-O2",
        "-fno-builtin",
        "-x",
        "c",
        "-",
        "-x",
        "none",
        *flags,
        "-o",
        output,
        input=source,
    )


def build(tacho, name, output, *flags):
    compile_(tacho, (PROGRAMS / name).read_text(), output, *flags)


def build_owner(tacho, *objects):
    build(tacho, "relay.c", "relay.o", "-c", "-DNAME=relayed", *BARE)
    build(tacho, "owner.c", "owner", "relay.o", *objects)


def python(script):
    return [os.path.realpath(sys.executable), "-c", f"import ctypes\n{script}"]


def is_locked(path):
    with open(path, "rb") as file:
        answer = fcntl.fcntl(file, fcntl.F_GETLK, FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
    return FLOCK.unpack(answer)[0] != fcntl.F_UNLCK


def traced(tacho, require, calls, *command, **options):
    """The system calls of a command and its threads, a line each."""
    strace = [require("strace"), "-f", "-o", "trace", "-e", f"trace={calls}", "-e", "signal=none"]
    tacho.run_program(*strace, tacho.path, "exec", *command, **options)
    return (tacho.work_dir / "trace").read_text()


@pytest.mark.parametrize("action", ["lock", "full"])
def test_reading_debug_frame_needs_nothing_of_the_programs_descriptor_table(tacho, action):
    build_owner(tacho)
    process = tacho.start("exec", "--", "./owner", action)
    assert process.stdout.readline() == "ready\n"
    assert is_locked(tacho.work_dir / "owner") == (action == "lock")
    assert os.listdir(f"/proc/{process.pid}/task") == [str(process.pid)]
    process.communicate("")
    tacho("dump", process.pid, "-o", "r")
    rows = tacho.query("r", "select distinct stack from samples where stack like '%leaf'")
    assert [bool(re.fullmatch("_start;.*;main;relayed;leaf", row["stack"])) for row in rows] == [
        True
    ]


@pytest.mark.parametrize("flags", [[], BARE], ids=["eh_frame", "debug_frame"])
def test_a_library_stays_locked_as_it_is_handed_over(tacho, flags):
    build(tacho, "owner.c", "liblocker.so", *LIBRARY, "-DPLUGIN")
    needs = ["-Wl,--no-as-needed,-rpath,$ORIGIN", "-L.", "-llocker"]
    build(tacho, "relay.c", "plugin.so", *LIBRARY, *flags, *needs)
    script = "ctypes.CDLL('./plugin.so'); print('ready', flush=True); input()"
    process = tacho.start("run", "-o", "r", "--", *python(script), env={"LOCKED": "plugin.so"})
    assert process.stdout.readline() == "ready\n"
    assert is_locked(tacho.work_dir / "plugin.so")


def test_threads_that_miss_at_once_read_one_copy(tacho, require):
    """The section is padded, so that reading it takes a while."""
    padding = 'asm(".pushsection .debug_frame; .zero 16 << 20; .popsection");'
    compile_(tacho, padding, "padding.o", "-c")
    build_owner(tacho, "padding.o")
    command = ["--set", "heap=on", "--", "./owner", "threads"]
    trace = traced(tacho, require, "openat", *command, input="", status=-signal.SIGSEGV)
    assert trace.count('"/proc/self/exe"') == 1


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_the_toolchains_own_code_is_no_cause_to_open_a_file(tacho, require, linker):
    require(f"ld.{linker}")
    build(tacho, "glued.c", "plugin.so", f"-fuse-ld={linker}", *LIBRARY, "-DPLUGIN")
    build(tacho, "relay.c", "tiny.so", f"-fuse-ld={linker}", *LIBRARY)
    build(tacho, "glued.c", "glued", f"-fuse-ld={linker}")
    command = ["--set", "heap=on", "--", "./glued", "./plugin.so", "./tiny.so"]
    assert "/usr/lib/debug/.build-id" not in traced(tacho, require, "newfstatat", *command)


def test_a_load_costs_no_system_call_under_exec(tacho, require):
    build(tacho, "relay.c", "plugin.so", *LIBRARY)
    script = "import os; os.getppid(); ctypes.CDLL('./plugin.so'); os.getppid()"
    # A sample that fell within the load could make these calls.
    command = ["--set", "rate=off,service=off", "--", *python(script)]
    trace = traced(tacho, require, "getppid,rt_sigprocmask,prctl", *command)
    assert len(trace.split("getppid")[-2].splitlines()) == 2


def test_a_stopped_run_leaves_the_program_able_to_pass_descriptors(user):  # noqa: F811
    """Descriptors in flight count against the limit on open files, across a user's processes."""
    build(user, "relay.c", "plugin.so", *LIBRARY)
    script = """if True:
        import os, resource, shutil, socket
        print(flush=True); input()
        paths = [shutil.copy("plugin.so", f"./{i}.so") for i in range(250)]
        for _ in range(5):
            if os.fork() == 0:
                [ctypes.CDLL(path) for path in paths]
                os._exit(0)
            os.wait()
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        ends = socket.socketpair()
        print(socket.send_fds(ends[0], [b"x"], [0]))"""
    process = user.start("run", "-o", "r", "--", "sh", "-c", '"$@" 2>&1', "-", *python(script))
    process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "1\n"


@pytest.mark.parametrize("words", [["-Wl,--no-as-needed,-rpath,$ORIGIN", "own.so"], []])
def test_a_librarys_own_gmon_start_is_still_called(tacho, words):
    own = '#include <stdio.h>\nvoid __gmon_start__(void) { puts("called"); }'
    compile_(tacho, own, "own.so", *LIBRARY)
    main = '#include <dlfcn.h>\nint main(void) { return !dlopen("./own.so", RTLD_NOW); }'
    compile_(tacho, main, "app", *words)
    assert "called\n" in tacho.run_program("./app").stdout
    assert "called\n" in tacho("exec", "--", "./app").stdout
