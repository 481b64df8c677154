"""No seccomp filter kills, traps or fails a program for something that Tacho does."""

import ctypes
import functools
import os
import re
import shlex
import signal

import pytest
from awkward import said
from support import PREFIX, SOURCE_DIR, run

# What the program itself calls for each kind of work, and then what more and more of Tacho needs.
BARE = "write exit_group"
THREAD_END = "rt_sigprocmask madvise futex exit"
BUSY = f"""{BARE} {THREAD_END} brk mmap munmap mprotect clone clone3 rseq set_robust_list getrandom
    prctl=15 clock_nanosleep wait4 rt_sigaction rt_sigreturn getpid gettid tgkill"""
RECORDING = "rt_sigprocmask getpid gettid clock_gettime=1"
SAMPLING = f"""{RECORDING} clock_gettime rt_sigaction rt_sigreturn timer_create timer_settime
    timer_delete"""
LOADING = "execve access faccessat openat read pread64 close fstat newfstatat arch_prctl prlimit64"
EVERYTHING = "rate=2000,service=on,wall=on,heap=on"


def numbers(names):
    """For awkward_confined. Names that this architecture lacks are left out."""
    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
    calls = ((resolve(name.encode()), *rest) for name, *rest in map(split, names.split()))
    return ",".join(f"{number}{equals}{first}" for number, equals, first in calls if number >= 0)


def split(call):
    return call.partition("=")


@functools.cache
def systemd_set(name):
    words = re.findall(
        r"^ +([@\w-]+)$", run("systemd-analyze", "syscall-filter", name).stdout, re.M
    )
    return {call for word in words for call in (systemd_set(word) if "@" in word else {word})}


@pytest.fixture(scope="module")
def service(require):
    """The calls that a hardened service may make."""
    require("systemd-analyze")
    calls = systemd_set("@system-service") - systemd_set("@privileged") - systemd_set("@resources")
    assert "timer_create" in calls and "perf_event_open" not in calls
    return " ".join(sorted(calls))


@pytest.fixture
def confined(host):
    def command(how, action, calls, work, *rest, linked=False):
        program = host("awkward_confined" if linked else "awkward_confined_optional")
        return (program, how, action, numbers(calls), work, *rest)

    return command


def always_on(tacho, command, settings=EVERYTHING, **options):
    return tacho("exec", "--set", settings, "--", *command, **options).stdout


def cpu_in(tacho, recording, function):
    sql = f"select count(*) n from samples where function = '{function}'"
    return tacho.query(recording, sql)[0]["n"]


def recorded_inside(tacho, host, command, **options):
    """The recording of a run in which only the library samples."""
    recording = tacho.work_dir / "inside.tacho"
    tacho_run = (tacho.path, "run", "-o", recording, "--set", "rate=1000", "--")
    tacho.run_program(host("plain_deny"), "both", "--", *tacho_run, *command, **options)
    return recording


@pytest.mark.parametrize("more", ["", RECORDING, SAMPLING], ids=["none", "recording", "sampling"])
@pytest.mark.parametrize(
    "how, action, calls, work",
    [
        ("prctl", "kill", BARE, "bare"),
        ("syscall", "errno", BARE, "bare"),
        ("tsync", "kill", BARE, "bare"),
        ("thread", "trap", f"{BARE} {THREAD_END}", "bare"),
        ("syscall", "kill", BUSY, "busy"),
        ("tsync", "trap", BUSY, "busy"),
    ],
    ids=lambda value: value if " " not in value else "",
)
def test_a_program_survives_its_allow_list(tacho, confined, how, action, calls, work, more):
    arguments = (how, action, f"{calls} {more}", work)
    assert always_on(tacho, confined(*arguments)) == "done\n"
    linked = tacho.run_program(*confined(*arguments, linked=True), env={"TACHO": EVERYTHING})
    assert linked.stdout == "done\n"


X86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="arm64 has no PR_SET_TSC")


@pytest.mark.parametrize(
    "how, work, words",
    [
        ("prctl", "bare", "forbids one of clock_gettime"),
        ("strict", "bare", "forbids one of clock_gettime"),
        pytest.param("tsc", "busy", "PR_SET_TSC", marks=X86),
    ],
)
def test_a_recording_that_must_end_keeps_its_past_and_says_why(tacho, confined, how, work, words):
    recording = tacho.record(*confined(how, "kill", BARE, work, linked=True))
    assert words in said(tacho.json("report", recording))
    assert tacho.query(recording, "select name from markers where name = 'before'")
    assert not tacho.query(recording, "select name from zones where name = 'compute'")


@pytest.mark.parametrize(
    "how, calls, is_sampled",
    [
        ("prctl", f"{BARE} {RECORDING}", False),
        ("prctl", f"{BARE} {SAMPLING}", True),
        ("refused", BARE, True),
        ("vfork", f"{BARE} getpid", True),
    ],
    ids=["recording", "sampling", "refused", "vfork"],
)
def test_what_the_filter_allows_is_recorded(tacho, host, confined, how, calls, is_sampled):
    recording = recorded_inside(tacho, host, confined(how, "kill", calls, "long", linked=True))
    assert tacho.query(recording, "select name from zones where name = 'compute'")
    assert (cpu_in(tacho, recording, "compute") > 0) == is_sampled
    assert ("sampling inside" in said(tacho.json("report", recording))) != is_sampled


@pytest.mark.parametrize("calls", [BARE, f"{BARE} {SAMPLING}", f"{BARE} {SAMPLING} tgkill"])
def test_a_crash_is_still_that_crash(tacho, confined, calls):
    always_on(tacho, confined("prctl", "kill", calls, "crash"), status=-signal.SIGSEGV)


@pytest.mark.parametrize("work", ["exec", "spawn", "system"])
@pytest.mark.parametrize("linked", [False, True])
def test_a_program_started_under_a_tight_filter_survives(tacho, confined, work, linked):
    calls = f"{BUSY} {LOADING} set_tid_address geteuid getegid getuid getgid getppid getcwd vfork"
    then = confined("refused", "kill", BARE, "bare", linked=linked)
    rest = [" ".join(map(str, then))] if work == "system" else then
    command = confined("prctl", "kill", f"{calls} prctl seccomp", work, *rest)
    assert always_on(tacho, command).startswith("done\n")


def test_a_hardened_service_is_recorded_with_every_feature(tacho, confined, service):
    """The command too runs under the filter."""
    recording = tacho.work_dir / "service.tacho"
    program = confined("refused", "kill", BARE, "busy", linked=True)
    for verb in (("exec",), ("run", "-o", recording)):
        command = (tacho.path, *verb, "--set", EVERYTHING, "--", *program)
        result = tacho.run_program(
            *confined("prctl", "kill", f"{service} seccomp", "exec", *command)
        )
        assert result.stdout == "done\n"
    assert cpu_in(tacho, recording, "compute") > 0


def test_tacho_follows_an_exec_under_a_filter_that_allows_it(tacho, confined, service):
    command = confined("prctl", "kill", service, "exec", "cat", "/proc/self/maps")
    assert "libtacho.so" in always_on(tacho, command)


def test_a_program_linked_with_the_archive_survives(tacho):
    source = SOURCE_DIR / "tests" / "hosts" / "awkward_confined.c"
    archive = next(PREFIX.glob("lib*/**/libtacho.a"))
    flags = ("-O2", "-D_GNU_SOURCE", f"-I{PREFIX}/include", "-o", "static")
    tacho.run_program("cc", *flags, source, archive, "-lm")
    for how in ("prctl", "tsync"):
        command = ("./static", how, "kill", numbers(BARE), "bare")
        assert tacho.run_program(*command, env={"TACHO": "on"}).stdout == "done\n"
        assert always_on(tacho, command) == "done\n"


def test_history_grows_under_a_filter_that_refuses_madvise(tacho, confined):
    calls = f"{BARE} {SAMPLING} futex"
    recording = tacho.record(*confined("prctl", "kill", calls, "marks", linked=True))
    assert tacho.query(recording, "select count(*) n from markers where name = 'many'") == [
        {"n": 50000}
    ]


@pytest.mark.parametrize("how, output", [("fork", "2\n"), ("daemon", "detached\n")])
def test_a_child_starts_no_thread_while_its_allocator_is_locked(tacho, host, how, output):
    assert always_on(tacho, (host("awkward_own_allocator"), how), "service=on") == output


@pytest.mark.parametrize("verb", ["run -o sshd.tacho", "exec", f"exec --set {EVERYTHING}"])
def test_sshd_lets_a_user_in_through_its_sandbox(tacho, require, verb):
    """sshd serves one connection on its standard input, so nothing listens."""
    folder = tacho.work_dir
    for key in ("host", "user"):
        tacho.run_program(require("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key)
    (folder / "config").write_text(
        f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\n"
        "UsePAM no\nLogLevel DEBUG3\n"
    )
    server = [str(tacho.path), *verb.split(), "--", require("sshd"), "-i", "-e", "-f", "config"]
    if os.geteuid() == 0:
        # Root's sshd confines itself to a folder that only its service makes.
        if run("unshare", "-m", "true", status=None).returncode == 0:
            script = 'mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd && exec "$@"'
            server = ["unshare", "-m", "sh", "-c", script, "sh", *server]
        else:
            os.makedirs("/run/sshd", 0o755, exist_ok=True)
    options = (
        f"ProxyCommand={shlex.join(server)} 2>log",
        "BatchMode=yes",
        "IdentityAgent=none",
        "StrictHostKeyChecking=no",
        "UserKnownHostsFile=/dev/null",
    )
    flags = ("-F", "none", "-i", "user", *(f"-o{option}" for option in options))
    assert tacho.run_program(require("ssh"), *flags, "localhost", "echo in").stdout.endswith("in\n")
    assert "attaching seccomp filter" in (folder / "log").read_text()
