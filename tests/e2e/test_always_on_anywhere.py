"""The library under any loader, before main, and in step with the kernel's tick."""

import os
import shutil
import struct

import pytest
from support import PREFIX, run

LINKED = (f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib,--no-as-needed", "-ltacho")
AT_EXIT = "snapshot_at_exit=on,rate=250"

SPIN = r"""
#define _GNU_SOURCE
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
static inline long long now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
#define CPU_NS now_ns(CLOCK_THREAD_CPUTIME_ID)
#define SPIN_US(us)                                            \
    for (long long end = CPU_NS + (us) * 1000LL; CPU_NS < end;) \
        for (volatile int i = 0; i < 2000; i++)
"""

# [-r ROOT] HOW COMMAND: starts the command, and exits as it does.
STARTER = """
int main(int argc, char **argv)
{
    if (strcmp(argv[1], "-r") == 0) {
        if (chroot(argv[2]) != 0 || chdir("/") != 0)
            return 99;
        argv += 2;
    }
    int status = 98 << 8;
    if (strcmp(argv[1], "exec") == 0)
        execv(argv[2], argv + 2);
    else if (strcmp(argv[1], "system") == 0)
        status = system(argv[2]);
    else if (strcmp(argv[1], "popen") == 0)
        status = pclose(popen(argv[2], "w"));
    else if (posix_spawn(&(pid_t){0}, argv[2], NULL, NULL, argv + 2, environ) == 0)
        wait(&status);
    return WEXITSTATUS(status);
}
"""
HELLO = 'int main(void) { puts("hello"); return 7; }'
HELLO_32 = """
int puts(const char *);
void exit(int);
__attribute__((force_align_arg_pointer)) void _start(void) { puts("hello"); exit(7); }
"""


@pytest.fixture
def build(tmp_path, require):
    def compile_c(name, source, *flags, compiler="gcc", prelude=SPIN):
        command = (require(compiler), "-O1", "-g", "-xc", "-", "-xnone", "-o", name, *flags)
        run(*command, input=prelude + source, cwd=tmp_path)
        return tmp_path / name

    return compile_c


def always_on(tacho, how, *command, before=()):
    """Runs the command, and returns its last snapshot and its output."""
    if how == "linked":
        result = tacho.run_program(*before, *command, env={"TACHO": AT_EXIT})
    else:
        result = tacho.run_program(*before, PREFIX / "bin/tacho", "exec", "-s", AT_EXIT, *command)
    snapshot = max(tacho.region_dir.rglob("*.tacho"), key=os.path.getmtime)
    return snapshot, result.stdout


def cpu_ms(tacho, recording, function):
    sql = f"select total(weight_ns) / 1e6 as ms from samples where stack like '%{function}%'"
    return tacho.query(recording, sql)[0]["ms"]


@pytest.mark.parametrize("kind", ["musl", "32-bit"])
def test_a_child_that_cannot_take_the_library_starts_as_without_it(tacho, build, kind):
    if kind == "musl":
        child = build("child", HELLO, compiler="musl-gcc")
    elif os.path.exists("/lib32/libc.so.6"):
        child = build("child", HELLO_32, "-m32", "-nostdlib", "/lib32/libc.so.6", prelude="")
    else:
        pytest.skip("libc6-i386 is not installed")
    starter, static = build("starter", STARTER), build("static", STARTER, "-static")
    ways = [("exec",), ("spawn",), ("system",), ("exec", static, "spawn")]
    for way in ways:
        result = tacho("exec", starter, *way, child, status=7)
        assert (result.stdout, result.stderr) == ("hello\n", "")

    process = tacho.start("exec", child)
    output, said = process.communicate()
    assert (output, process.returncode) == ("hello\n", 7)
    assert f"`tacho record {process.pid}`" in said and said.count("\n") == 1


def test_the_glibc_child_of_a_musl_child_is_recorded(tacho, build):
    musl = build("musl", STARTER, compiler="musl-gcc")
    child = build("child", "int main(void) { SPIN_US(150000); }")
    snapshot, _ = always_on(tacho, "exec", "env", musl, "exec", child)
    assert cpu_ms(tacho, snapshot, "main") > 100


def test_the_library_has_the_alignment_that_an_older_glibc_refuses():
    image = (PREFIX / "lib/libtacho-preload.so").read_bytes()
    (count,) = struct.unpack_from("<H", image, 56)
    segments = struct.iter_unpack("<I44xQ", image[64:][: 56 * count])
    alignments = [alignment for kind, alignment in segments if kind == 1]
    assert min(alignments) < 4096 <= max(alignments)


@pytest.mark.parametrize("how", ["exec", "spawn", "system", "popen"])
def test_a_child_under_another_root_starts_without_a_loader_message(tacho, build, tmp_path, how):
    root = tmp_path / "root"
    for path in ["/bin/sh", *(w for w in run("ldd", "/bin/sh").stdout.split() if w[0] == "/")]:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    shutil.copy(build("child", HELLO), root)
    as_root = () if os.getuid() == 0 else ("unshare", "-r")
    starter = build("starter", STARTER)
    result = tacho("exec", *as_root, starter, "-r", root, how, "/child", status=7)
    assert (result.stdout, result.stderr) == ("hello\n", "")


SLOW_LIBRARY = """
int ready;
__attribute__((constructor)) static void build_tables(void) { SPIN_US(200000); ready = 1; }
"""


@pytest.mark.parametrize(
    "how, allocator",
    [("exec", ()), ("linked", ()), ("exec", ("-l:libjemalloc.so.2",))],
)
def test_a_constructor_of_an_indirect_library_is_sampled(tacho, build, how, allocator):
    shared = ("-shared", "-fPIC")
    tables = build("libtables.so", SLOW_LIBRARY, *shared)
    front = build(
        "libfront.so", "extern int ready; int get(void) { return ready; }", tables, *shared
    )
    source = "int get(void); int main(void) { return !get(); }"
    flags = LINKED if how == "linked" else ()
    app = build("app", source, "-Wl,--no-as-needed", *flags, *allocator, front)
    snapshot, _ = always_on(tacho, how, app)
    assert 150 < cpu_ms(tacho, snapshot, "build_tables") < 250


NEEDY_ALLOCATOR = """
static char arena[1 << 24], *next;
__attribute__((constructor)) static void set_up(void) { next = arena; }
void *malloc(size_t size)
{
    if (next == NULL)
        abort();
    return __atomic_fetch_add(&next, (size + 63) & ~63UL, __ATOMIC_RELAXED);
}
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void free(void *block) {}
"""


@pytest.mark.parametrize("need", ["allocator", "address", "thread", "undefined"])
def test_what_must_be_set_up_first_still_is(tacho, build, need):
    flag = f"-fsanitize={need}"
    if need == "allocator":
        flag = build("libneedy.so", NEEDY_ALLOCATOR, "-shared", "-fPIC", "-fno-builtin")
    # The loader initialises libraries in the reverse of this order.
    how, first = ("linked", LINKED) if need == "allocator" else ("exec", ())
    app = build("app", "int main(void) { SPIN_US(150000); }", *first, flag)
    snapshot, _ = always_on(tacho, how, app, before=("setarch", "-R"))
    assert cpu_ms(tacho, snapshot, "") > 100


# A loop of 2 ms. With an argument, it now and then also sleeps in the way that this names.
# Prints the CPU time of each half in ms, and fails if any sleep ends early. Where it may, it takes
# a real-time priority: a loop that other programs wake late is no longer seen to keep time.
PERIODIC = r"""
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#define BUSY                                                                                \
    for (long long end = now_ns(CLOCK_MONOTONIC) + 300000; now_ns(CLOCK_MONOTONIC) < end;) \
        for (volatile int i = 0; i < 2000; i++)
static __attribute__((noipa)) void parse(void) { BUSY; }
static __attribute__((noipa)) void render(void) { BUSY; }
static long sleep_aside(const char *how)
{
    struct timespec length = {0, 6000000};
    if (strcmp(how, "poll") == 0)
        return poll(NULL, 0, 6);
#ifdef __x86_64__
    long result;
    if (strcmp(how, "inline") == 0) {
        __asm__ volatile(".p2align 4; mov $35, %%eax; syscall"
                         : "=a"(result) : "D"(&length), "S"(0L) : "rcx", "r11", "memory");
        return result;
    }
#endif
    return syscall(SYS_nanosleep, &length, NULL);
}
int main(int argc, char **argv)
{
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    long long next = now_ns(CLOCK_MONOTONIC) / 2000000 * 2000000 + 100000, spent[2] = {0};
    for (int round = 1; round <= (argc > 1 ? 500 : 1000); round++) {
        next += 2000000;
        struct timespec end = {next / 1000000000, next % 1000000000};
        if (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) != 0)
            return 1;
        long long start = CPU_NS;
        parse();
        long long middle = CPU_NS;
        render();
        spent[0] += middle - start;
        spent[1] += CPU_NS - middle;
        if (argc > 1 && round > 300 && round % 20 == 5 && sleep_aside(argv[1]) != 0)
            return 2;
    }
    printf("%lld %lld", spent[0] / 1000000, spent[1] / 1000000);
}
"""


@pytest.mark.parametrize("how", ["exec", "linked"])
def test_a_loop_in_step_with_the_tick_is_sampled_without_perf_events(tacho, build, host, how):
    app = build("app", PERIODIC, *(LINKED if how == "linked" else ()))
    snapshot, spent = always_on(tacho, how, app, before=(host("plain_deny"), "perf", "--"))
    sampled = [cpu_ms(tacho, snapshot, half) for half in (";parse", ";render")]
    assert sampled == pytest.approx([int(ms) for ms in spent.split()], rel=0.3)


@pytest.mark.parametrize(
    "how, sleep", [("exec", "syscall"), ("exec", "inline"), ("linked", "poll")]
)
def test_no_sleep_of_such_a_loop_ends_early(tacho, build, how, sleep):
    always_on(tacho, how, build("app", PERIODIC, *(LINKED if how == "linked" else ())), sleep)
