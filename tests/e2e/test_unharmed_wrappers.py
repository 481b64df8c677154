"""What a program can notice of the wrappers, and of Tacho's share of a limit on memory."""

import os

import pytest
from awkward import said
from support import PREFIX

LIBRARY = PREFIX / "lib" / "libtacho.so"
PRELOAD = PREFIX / "lib" / "libtacho-preload.so"
LINK = (f"-I{PREFIX}/include", f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}")
SLOW_PATHS = "*.threshold=0, heap=on, heap_interval=16"
EXTRA_STACK_BYTES = 768

# Every wrapper is called, with zeros unless it has a row here. Most then fail at once, which with
# no threshold is recorded like any slow call. See plain_wrapped_calls.c for the words.
ROWS = {
    "longjmp _longjmp siglongjmp __longjmp_chk": "landing 1",
    "execve execvpe": "/bin/true argv envp",
    "execv execvp": "/absent argv",
    "execl execlp execle": "/absent /absent 0 envp",
    "execveat": "-100 /absent argv envp",
    "fexecve": "-1 argv envp",
    "posix_spawn posix_spawnp": "zeros /bin/true 0 0 argv envp",
    "system popen": "/bin/true r",
    "pthread_create": "zeros 0 routine",
    "thrd_create": "zeros routine",
    "pthread_join pthread_timedjoin_np pthread_clockjoin_np thrd_join": "self",
    "pthread_kill pthread_sigqueue": "self 28",
    "pthread_cond_signal pthread_cond_broadcast cnd_signal cnd_broadcast sem_post": "zeros",
    "pthread_cond_init pthread_cond_destroy": "zeros 0",
    "pthread_spin_lock": "spin",
    "pthread_spin_unlock": "zeros",
    "pthread_barrier_wait": "barrier",
    "pthread_setname_np": "self /name",
    "prctl": "15 /name",
    "syscall": "39",
    "sigaction": "11 action zeros",
    "signal sysv_signal __sysv_signal": "11 handler",
    "sigaltstack": "0 zeros",
    "sigprocmask pthread_sigmask": "0 all zeros",
    "signalfd": "-1 all",
    "sigtimedwait": "zeros zeros zeros",
    "sigwaitinfo sigsuspend": "zeros zeros woken",
    "sigwait": "all zeros woken",
    "pause select pselect ppoll __ppoll_chk": "0 0 0 0 0 0 woken",
    "nanosleep thrd_sleep": "zeros",
    "clock_nanosleep": "1 0 zeros",
    "pthread_cond_wait cnd_wait": "zeros zeros woken",
    "pthread_cond_timedwait cnd_timedwait": "zeros zeros zeros",
    "pthread_cond_clockwait": "zeros zeros 1 zeros",
    "sem_wait": "zeros woken",
    "sem_timedwait": "zeros zeros",
    "sem_clockwait": "zeros 1 zeros",
    "malloc valloc pvalloc __libc_malloc": "4096",
    "mmap mprotect": "0 0x10000 3 0x22 -1 0",
    "munmap mremap": "0x10000 0x10000 0x20000",
    "calloc memalign aligned_alloc": "64 4096",
    "posix_memalign": "zeros 64 4096",
    "free realloc __libc_free __libc_realloc": "block 4096",
    "open open64 __open_2 __open64_2": "/dev/null",
    "msgrcv msgsnd semop semtimedop": "-1",
    "setrlimit setrlimit64 getrlimit getrlimit64": "9 limit",
    "prlimit prlimit64": "0 9 limit zeros",
    "mlockall": "5",
    "forkpty": "zeros",
    "initgroups": "/nobody",
    "close_range closefrom": "100 200",
    "fclose pclose fflush __uflow __overflow": "file",
    "fgets": "zeros 64 file",
    "__fgets_chk": "zeros 64 64 file",
    "getline": "zeros zeros file",
    "getdelim __getdelim": "zeros zeros 10 file",
    "fread fwrite": "zeros 1 64 file",
    "__fread_chk": "zeros 64 1 64 file",
    "fputs": "/text file",
    "puts printf": "/text",
    "__printf_chk": "1 /text",
    "fprintf vfprintf": "file /text zeros",
    "__fprintf_chk __vfprintf_chk": "file 1 /text zeros",
    "socketpair": "1 1 0 zeros",
}
# With heap=on these have a handler, though no library of Tacho's exports them.
REBOUND = "mmap munmap mremap mprotect pvalloc __libc_malloc __libc_realloc __libc_free".split()
ARGUMENTS = {name: words for names, words in ROWS.items() for name in names.split()}


def arguments_of(name):
    if "mutex" in name or "rwlock" in name or name.startswith("mtx_"):
        return "zeros 1 zeros" if "clock" in name else "zeros zeros"
    return ARGUMENTS.get(name, "0")


def wrappers_of(tacho, library):
    listed = tacho.run_program("nm", "-D", "--defined-only", library).stdout.splitlines()
    names = [line.split()[2].split("@")[0] for line in listed if line.split()[1] in "TW"]
    return [name for name in names if not name.startswith(("tacho_", "uprofiler_", "__gmon_"))]


@pytest.mark.parametrize("library", [PRELOAD, LIBRARY], ids=["preloaded", "linked"])
def test_every_wrapper_spares_the_stack_and_has_the_effects_of_libcs(tacho, host, library):
    names = [*wrappers_of(tacho, library), *REBOUND, "fork"]  # fork for its handler
    lines = "".join(f"{name} {arguments_of(name)}\n" for name in names)

    def outcomes(**env):
        env["LD_BIND_NOW"] = 1
        printed = tacho.run_program(host("plain_wrapped_calls"), input=lines, env=env).stdout
        return {name: (int(n), rest) for name, n, *rest in map(str.split, printed.splitlines())}

    plain = outcomes()
    wrapped = outcomes(LD_PRELOAD=library, TACHO=SLOW_PATHS)
    assert len(names) > 50 and set(plain) == set(names)
    assert [name for name in names if plain[name][1][0] != "0"] == [], "these need a row"
    extra_bytes = {name: wrapped[name][0] - plain[name][0] for name in names}
    assert {name: n for name, n in extra_bytes.items() if n > EXTRA_STACK_BYTES} == {}
    assert [(n, plain[n][1], wrapped[n][1]) for n in names if plain[n][1] != wrapped[n][1]] == []


def build(tacho, name, text, *flags, compiler="cc"):
    (tacho.work_dir / name).write_text(text)
    output = tacho.work_dir / name.rsplit(".", 1)[0]
    tacho.run_program(compiler, "-O1", "-g", name, "-o", output, *flags)
    return output


NESTED = """
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>
#define KEPT __attribute__((noinline))
KEPT void inner(int number) { usleep(number); }
KEPT void outer(int number) { usleep(number); raise(SIGUSR2); }
KEPT void fiber(void) { usleep(1); raise(SIGUSR1); }
int main(void) {
    static char stack[1 << 16], alternate[1 << 16];
    static ucontext_t home, away;
    sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, 0);
    signal(SIGUSR1, outer);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner, .sa_flags = SA_ONSTACK}, 0);
    getcontext(&away);
    away.uc_stack = (stack_t){stack, 0, sizeof stack};
    away.uc_link = &home;
    makecontext(&away, fiber, 0);
    return swapcontext(&home, &away);
}
"""


@pytest.mark.parametrize("flags", [(), ("-fsanitize=address",)], ids=["plain", "sanitized"])
def test_stacks_are_the_programs_in_a_fiber_and_in_nested_handlers(tacho, flags):
    program = build(tacho, "nested.c", NESTED, *flags)
    recording = tacho.record(program, settings="wait.sleep.threshold=0")
    rows = tacho.query(recording, "select stack from markers where name = 'wait.sleep'")
    stacks = sorted((row["stack"].split(";") for row in rows), key=len)
    own = ["fiber", "outer", "inner"]
    assert [[frame for frame in stack if frame in own] for stack in stacks] == [
        own[:1],
        own[:2],
        own,
    ]
    assert flags or [stack[-1] for stack in stacks] == own


@pytest.mark.parametrize(
    ("jump", "stack"),
    [("longjmp", "own"), ("_longjmp", "alternate"), ("siglongjmp", "alternate")]
    + [("__longjmp_chk", "own")],
)
def test_a_jump_out_of_a_handler_does_not_silence_the_thread(tacho, host, jump, stack):
    recording = tacho.record(host("jump_cases"), jump, stack)
    sql = """select (select count(*) from zones where name = 'after') as zones,
        (select count(*) from markers where name = 'marked after' and stack like '%main') as marks,
        (select max(start_ns + duration_ns) from zones where name = 'work') <=
        (select min(start_ns) from zones where name = 'after') as is_in_order"""
    assert tacho.query(recording, sql) == [{"zones": 1000, "marks": 1000, "is_in_order": 1}]


def threads_seen_to_start(tacho, recording):
    sql = "select count(*) as n from threads where parent_id > 0"
    return tacho.query(recording, sql)[0]["n"]


def test_threads_of_thrd_create_are_seen_and_keep_their_results(tacho, host):
    ran = tacho("run", "-o", "r.tacho", "--", host("plain_limited"), "c11")
    assert ran.stdout == "-35\n"
    assert threads_seen_to_start(tacho, "r.tacho") == 5


LIBRARY_CALLS = """
#include <pthread.h>
#include <unistd.h>
static void *brief(void *pointer) { return pointer; }
void start_one(void) { pthread_t t; pthread_create(&t, 0, brief, 0); pthread_join(t, 0); }
void replace(void) { execl("/bin/true", "true", NULL); }
"""


def test_a_linked_program_has_its_libraries_calls_wrapped(tacho):
    library = build(tacho, "libcalls.so.c", LIBRARY_CALLS, "-shared", "-fPIC")
    text = """#include <tacho.h>
        void start_one(void), replace(void);
        int main(int argc, char **argv) {
            tacho_start(""); start_one();
            if (argc > 1) replace();
            return tacho_save("r.tacho");
        }"""
    program = build(tacho, "linked.c", text, library, *LINK, "-ltacho")
    tacho.run_program(program)
    assert threads_seen_to_start(tacho, "r.tacho") == 1
    tacho.run_program(program, "exec")
    assert "crash" not in tacho("ps").stdout


RELEASED_WRAPPERS = """_exit _Exit execl execle execlp execv execve execveat execvp execvpe fexecve
    longjmp _longjmp siglongjmp __longjmp_chk sigaction signal __sysv_signal signalfd sigtimedwait
    sigwait sigwaitinfo pthread_create pthread_setname_np unshare setns""".split()


def test_a_program_that_imports_the_wrappers_at_the_first_version_runs(tacho):
    """It is linked against a stand-in for version 1.0, whose wrappers had the version."""
    names = [*RELEASED_WRAPPERS, "tacho_save"]
    (tacho.work_dir / "old.map").write_text("TACHO_1 { global: *; };")
    flags = ("-shared", "-fPIC", "-w", "-Wl,--version-script=old.map,-soname,libtacho.so.1")
    old = build(tacho, "old.so.c", "".join(f"void {name}() {{}}\n" for name in names), *flags)
    text = f"""long {", ".join(f"{name}()" for name in names)}, pthread_join();
        void *volatile imports[] = {{{", ".join(names)}}};
        static void *brief(void *pointer) {{ return pointer; }}
        int main(void) {{
            long thread;
            pthread_create(&thread, 0L, brief, 0L);
            pthread_join(thread, 0L);
            _exit(tacho_save("r.tacho"));
        }}"""
    program = build(tacho, "released.c", text, "-fno-builtin", "-w", old, *LINK, "-Wl,-z,now")
    assert "pthread_create@TACHO_1" in tacho.run_program("nm", "-D", program).stdout
    for before in ((), (tacho.path, "exec", "--")):
        tacho.run_program(*before, program, env={"TACHO": "on"})
        assert threads_seen_to_start(tacho, "r.tacho") == 1


@pytest.mark.parametrize("limit", ["--as", "--data"])
def test_under_a_limit_on_memory_little_of_it_goes_to_tacho(tacho, host, limit):
    command = ("prlimit", f"{limit}={256 << 20}", host("plain_limited"), "threads")
    plain_mib = int(tacho.run_program(*command).stdout)
    assert plain_mib - int(tacho("run", "-o", "r.tacho", "--", *command).stdout) <= 10
    notes = said(tacho.json("report", "r.tacho"))
    assert "no signal stack" in notes and ("smaller than usual" in notes) == (limit == "--as")


def test_a_limit_that_the_program_sets_on_itself_is_its_own(tacho, host):
    command = (host("plain_limited"), "limits-itself")
    plain_mib, *plain = tacho.run_program(*command).stdout.split()
    room_mib, *seen = tacho("exec", "--", *command).stdout.split()
    assert seen == plain and 0 <= int(plain_mib) - int(room_mib) <= 10


def test_mlockall_locks_the_programs_memory_and_not_the_region(tacho, host):
    unprivileged = ("setpriv", "--bounding-set=-ipc_lock") if os.geteuid() == 0 else ()
    limited = (*unprivileged, "prlimit", f"--memlock={8 << 20}")
    command = (host("plain_limited"), "locks")
    plain = [int(n) for n in tacho.run_program(*limited, *command).stdout.split()]
    ran = tacho.run_program(*limited, tacho.path, "exec", "--", *command)
    result, locked_kib, later_kib = map(int, ran.stdout.split())
    assert result == plain[0] == 0
    assert locked_kib >= plain[1] and later_kib >= 1024

    command = (host("plain_limited"), "locks-too-much")
    refused = tacho.run_program(*limited, *command).stdout
    assert refused.startswith("-1 ")
    assert tacho.run_program(*limited, tacho.path, "exec", "--", *command).stdout == refused
