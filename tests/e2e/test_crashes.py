"""A crash is named with its own stack, and the program dies, or recovers, as without Tacho."""

import gzip
import json
import os
import re
import resource
import signal
from pathlib import Path

import pytest
from flight import wait_until
from support import PREFIX, SOURCE_DIR, TIMEOUT_S, run

PROGRAMS = SOURCE_DIR / "tests" / "programs"
LIB = PREFIX / "lib"
LINKS = {
    "linked": [f"-L{LIB}", "-Wl,--no-as-needed", "-ltacho", f"-Wl,-rpath,{LIB}"],
    "archive": ["-Wl,-u,tacho_gate_", LIB / "libtacho.a"],
}


class Crasher:
    """Runs a program in one of the ways in which it can be recorded."""

    def __init__(self, tacho, mode, program):
        self.tacho, self.mode, self.program = tacho, mode, program
        self.recording = tacho.work_dir / "crash.tacho"

    def start(self, *arguments, env=(), **options):
        before = {
            "run": [self.tacho.path, "run", "-q", "-o", self.recording, "--"],
            "exec": [self.tacho.path, "exec", "--"],
        }.get(self.mode, [])
        env = {**dict(env), **({} if before else {"TACHO": "on"})}
        return self.tacho.start_program(*before, self.program, *arguments, env=env, **options)

    def finish(self, process):
        """Returns the report. `status` is then as a shell gives it."""
        self.stdout, self.stderr = process.communicate(timeout=TIMEOUT_S)
        self.status = process.returncode if process.returncode >= 0 else 128 - process.returncode
        if self.mode != "run":
            self.tacho("dump", process.pid, "-o", self.recording)
        return self.tacho.json("report", self.recording, "--last-moments")

    def __call__(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))["crashes"]

    def text(self, *flags):
        return self.tacho("report", self.recording, *flags).stdout


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linked")
    source = SOURCE_DIR / "tests" / "hosts" / "plain_crashes.c"
    for mode, flags in LINKS.items():
        run("cc", "-O2", "-g", "-D_GNU_SOURCE", source, "-o", folder / mode, *flags)
    return folder


@pytest.fixture(params=["run", "exec", "linked", "archive"])
def crasher(request, tacho, host, linked):
    mode = request.param
    return Crasher(tacho, mode, linked / mode if mode in LINKS else host("plain_crashes"))


@pytest.fixture
def always_on(tacho, host):
    return Crasher(tacho, "exec", host("plain_crashes"))


@pytest.mark.parametrize(
    "scenario, name, code, function, cause",
    [
        ("segv", "SIGSEGV", "SEGV_MAPERR", "guilty_write", "a write to 0x18, where nothing is"),
        ("bus", "SIGBUS", "BUS_ADRERR", "bus", "past the end of a mapped file"),
        ("fpe", "SIGFPE", "FPE_INTDIV", "fpe", "division by zero"),
        ("ill", "SIGILL", "ILL_ILLOPN", "ill", "trap"),
        ("trap", "SIGTRAP", "SI_KERNEL", "trap", "breakpoint"),
        ("sys", "SIGSYS", "SYS_SECCOMP", "sys", "refused system call 162"),
        ("assertion", "SIGABRT", "SI_TKILL", "assertion", "Assertion `zero == 42' failed"),
        ("null_call", "SIGSEGV", "SEGV_MAPERR", "null_call", "a jump to 0x18"),
        ("abort_past_a_handler", "SIGABRT", "SI_TKILL", "assertion", "`zero == 42'"),
    ],
)
def test_each_signal_is_named_with_its_own_stack(crasher, scenario, name, code, function, cause):
    (crash,) = crasher(scenario)
    assert crasher.status == 128 + signal.Signals[name]
    assert (crash["signal"], crash["code"], crash["function"]) == (name, code, function)
    assert cause in crash["cause"] and ";main;" in crash["stack"]
    assert not crash["stack_overflow"] and len(crash["registers"]) == 17
    assert f"died of {name}" in crasher.text().splitlines()[0]


def test_the_report_opens_with_the_fault_and_shows_no_sample_for_it(always_on):
    (crash,) = always_on("segv")
    assert crash["address"] == "0x18" and "0x18" in crash["registers"].values()
    text = always_on.text("--last-moments")
    assert re.match(
        r"Crash of .*: SIGSEGV in guilty_write \(plain_crashes.c:\d+\)", text.split("\n\n")[1]
    )
    assert "innocent" not in text and crash["registers"]["rip"][2:] in text


@pytest.mark.parametrize("scenario", ["overflow", "overflow_past_a_handler", "thread_overflow"])
def test_a_stack_overflow_is_folded_down_to_its_root(crasher, scenario):
    if (crasher.mode, scenario) == ("archive", "thread_overflow"):
        scenario = "overflow"  # the archive learns of a thread only when it is first sampled
    limit = 4 << 20
    set_limit = lambda: resource.setrlimit(resource.RLIMIT_STACK, (limit, limit))  # noqa: E731
    (crash,) = crasher(scenario, preexec_fn=set_limit)
    assert (crasher.status, crasher.stdout) == (128 + signal.SIGSEGV, "")
    assert crash["stack_overflow"] and ";overflow;ping;pong;" in crash["stack"]
    folded = re.search(
        r"those 2 frames ([\d,]+) more times\n(.*\n){0,3}? +overflow ", crasher.text()
    )
    # A round has 100 bytes of locals, two return addresses and some padding.
    assert limit / 200 < int(folded[1].replace(",", "")) < limit / 116


def test_two_threads_that_fault_at_once_each_keep_their_own_stack(crasher):
    crashes = crasher("two_at_once")
    assert crasher.status == 128 + signal.SIGSEGV
    assert len({crash["tid"] for crash in crashes}) == len(crashes) > 0
    expected = {("guilty_write", "a write"), ("guilty_too", "a read ")}
    assert {(crash["function"], crash["cause"][:7]) for crash in crashes} <= expected


def test_a_signal_from_outside_names_its_sender(always_on):
    process = always_on.start("waits")
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGABRT)
    (crash,) = always_on.finish(process)["crashes"]
    assert (crash["sender_pid"], crash["code"], crash["address"]) == (os.getpid(), "SI_USER", None)
    assert always_on.status == 128 + signal.SIGABRT and crash["function"] == "waits"


@pytest.mark.parametrize(
    "ending, status",
    [("exit", 0), ("raw", 7), ("abort", 134), ("raise", 139), ("kill", 139), ("return", 139)],
)
def test_a_handler_that_gives_up_runs_and_leaves_the_first_fault(crasher, ending, status):
    (crash,) = crasher("handler_gives_up", env={"ENDING": ending})
    assert (crasher.status, crasher.stdout) == (status, "handled\n")
    assert (crash["signal"], crash["address"]) == ("SIGSEGV", "0x18")
    assert crash["stack"].endswith(";guilty_write")


@pytest.mark.parametrize("kib", [5, 6, 8, 12])
@pytest.mark.parametrize("ending", ["abort", "none"])
def test_a_small_alternate_stack_does_not_change_the_death(tacho, host, always_on, kib, ending):
    env = {"ENDING": ending, "KIB": kib, "LD_BIND_NOW": 1, "TACHO": "I/O.threshold=0"}
    plain = tacho.run_program(host("plain_crashes"), "small_stack", env=env, status=None)
    (crash,) = always_on("small_stack", env=env)
    assert (always_on.status, always_on.stdout) == (128 - plain.returncode, plain.stdout)
    assert crash["signal"] == "SIGFPE"


@pytest.mark.parametrize("env", [{}, {"ONSTACK": 1}])
def test_a_handler_has_as_much_stack_as_without_tacho(crasher, env):
    (crash,) = crasher("deep_handler", env=env)
    assert (crasher.status, crasher.stdout, crash["function"]) == (139, "handled\n", "guilty_write")


def test_a_thread_that_blocks_every_signal_leaves_its_fault(always_on):
    (crash,) = always_on("blocks_everything")
    assert (always_on.status, always_on.stdout) == (139, "blocked: 11\nblocked: 10\n")
    assert ";faulting_thread;" in crash["stack"] and crash["function"] == "guilty_write"


def test_a_fault_that_no_handler_can_see_is_said_to_be_missing(tacho, host):
    report = tacho.json(
        "report", tacho.record(host("plain_crashes"), "ignores_faults", status=None)
    )
    assert report["crashes"] == [] and report["caveats"][0]["kind"] == "fault_not_recorded"


def test_valgrind_reports_the_fault_itself(tacho, host, require):
    ended = tacho(
        "exec", "--", require("valgrind"), "-q", host("plain_crashes"), "segv", status=-11
    )
    assert "Invalid write" in ended.stderr and "impossible" not in ended.stderr


def test_only_the_fault_that_was_not_recovered_from_is_a_crash(crasher):
    (crash,) = crasher("crashes_after_recovering")
    assert (crash["signal"], crash["function"], crash["handled"]) == (
        "SIGSEGV",
        "guilty_write",
        True,
    )
    assert "died of SIGABRT" in crasher.text()


@pytest.mark.parametrize("scenario", ["recovers_by_returning", "recovers_by_jumping"])
def test_a_program_that_recovered_and_is_killed_later_has_not_crashed(tacho, crasher, scenario):
    process = crasher.start(scenario)
    assert process.stdout.readline() == "ready\n"
    (listed,) = tacho.json("ps")

    def is_seen_waiting():
        tacho("dump", listed["pid"], "-o", "now.tacho")
        return tacho.query("now.tacho", "select 1 from samples where call = 'pause'")

    wait_until(is_seen_waiting)
    os.kill(listed["pid"], signal.SIGKILL)
    assert crasher.finish(process)["crashes"] == []


def test_a_handler_that_is_left_by_setcontext_is_no_crash(crasher):
    assert crasher("recovers_unseen") == [] and crasher.status == 3


def test_the_program_sees_only_its_own_dispositions_and_stacks(tacho, host, crasher):
    plain = tacho.run_program(host("plain_crashes"), "dispositions").stdout
    process = crasher.start("dispositions")
    assert process.communicate(timeout=TIMEOUT_S) == (plain, "") and process.returncode == 0


def test_the_crash_of_a_forked_child_is_its_own(tacho, host):
    report = tacho.json("report", tacho.record(host("plain_crashes"), "child_crashes"))
    (crash,) = report["crashes"]
    ends = {process["pid"]: process["signal"] for process in report["processes"]}
    assert ends.pop(crash["pid"]) == signal.SIGSEGV and list(ends.values()) == [None]
    assert crash["stack_overflow"]


def test_the_first_process_of_a_namespace_dies_too(tacho, host, require):
    unshare = [require("unshare"), "--user", "--pid", "--fork"]
    if run(*unshare, "true", status=None).returncode != 0:
        pytest.skip("user namespaces are not allowed here")
    for scenario in ("segv", "trap", "assertion"):
        command = [*unshare, host("plain_crashes"), scenario]
        plain = tacho.run_program(*command, status=None).returncode
        recorded = tacho("exec", "--", *command, status=None).returncode
        assert recorded == plain != 0


def test_the_core_file_points_at_the_fault(tacho, always_on, require):
    if Path("/proc/sys/kernel/core_pattern").read_text()[0] in "|/":
        pytest.skip("this system does not write core files to the working directory")
    _, hard = resource.getrlimit(resource.RLIMIT_CORE)
    always_on("segv", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (hard, hard)))
    (core,) = tacho.work_dir.glob("core*")
    questions = ["-ex", "bt 1", "-ex", "p $_siginfo._sifields._sigfault.si_addr"]
    told = tacho.run_program(require("gdb"), "-batch", *questions, always_on.program, core).stdout
    assert re.search(r"#0 .*guilty_write", told) and "(void *) 0x18" in told


def test_crashes_off_leaves_the_signals_alone(always_on):
    assert always_on("segv", env={"TACHO": "crashes=off"}) == []
    assert always_on.status == 128 + signal.SIGSEGV


def test_the_crash_is_in_ps_the_tables_and_the_exports(tacho, always_on):
    always_on("segv")
    recording = always_on.recording
    assert [row["signal"] for row in tacho.json("ps")] == ["SIGSEGV"]
    assert "SIGSEGV" in tacho("ps").stdout
    assert tacho.query(recording, "select signal, function, address from crashes") == [
        {"signal": "SIGSEGV", "function": "guilty_write", "address": 0x18}
    ]
    (marker,) = tacho.query(recording, "select stack from markers where name = 'crash'")
    assert marker["stack"].endswith(";guilty_write")
    for name in ("a.json", "a.trace.json", "a.pftrace", "a.jfr", "a.svg", "a.pprof"):
        assert "crashed: SIGSEGV in guilty_write" in tacho("export", recording, "-o", name).stderr
        content = (tacho.work_dir / name).read_bytes()
        assert b"a write to 0x18" in (gzip.decompress(content) if "pprof" in name else content)
    events = json.loads((tacho.work_dir / "a.trace.json").read_text())["traceEvents"]
    assert [event["args"]["signal"] for event in events if event["name"] == "crash"] == ["SIGSEGV"]


def test_a_scrub_keeps_the_crash_without_registers_and_paths(tacho, always_on):
    (before,) = always_on("assertion")
    tacho("scrub", always_on.recording, "-o", "clean.tacho")
    (after,) = tacho.json("report", "clean.tacho")["crashes"]
    assert "/" in before["message"] and "/" not in after["message"]
    assert after["stack"] == before["stack"] and after["registers"] == {}


@pytest.fixture(scope="module", params=["shared", "static", "linked"])
def cxx_program(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("cxx") / request.param
    flags = {"shared": [], "static": ["-static-libstdc++", "-static-libgcc"], **LINKS}
    run("g++", "-O2", "-g", PROGRAMS / "crash.cpp", "-o", path, *flags[request.param])
    return path


@pytest.mark.parametrize("how", ["throw", "thread", "rethrow", "caught", "overflow"])
def test_an_uncaught_exception_has_its_type_and_text(tacho, cxx_program, how):
    crasher = Crasher(tacho, "linked" if cxx_program.name == "linked" else "exec", cxx_program)
    (crash,) = crasher(how)
    is_uncaught = how not in ("caught", "overflow")
    expected = ("app::bad_config", "no such key") if is_uncaught else (None, None)
    assert (crash["exception"], crash["message"]) == expected
    assert ("terminate called" in crasher.stderr) == is_uncaught
    assert crash["stack_overflow"] == (how == "overflow")
    if how in ("throw", "thread"):
        assert crash["function"] == "guilty_throw"


@pytest.mark.parametrize("mode", ["exec", "archive"])
def test_rust_still_reports_its_stack_overflow(tacho, require, mode):
    flags = [f"-Clink-arg={flag}" for flag in (*LINKS.get(mode, []), "-lc")]
    tacho.run_program(require("rustc"), "-O", "-g", PROGRAMS / "crash.rs", "-o", "crash", *flags)
    crasher = Crasher(tacho, mode, "./crash")
    (crash,) = crasher()
    assert crasher.status == 128 + signal.SIGABRT and "has overflowed its stack" in crasher.stderr
    assert crash["stack_overflow"] and crash["function"] == "crash::guilty_recurse"


@pytest.mark.parametrize("compiler", ["gcc", "clang-14"])
def test_address_sanitizer_still_reports(tacho, require, compiler):
    source = SOURCE_DIR / "tests" / "hosts" / "plain_crashes.c"
    flags = ["-O1", "-g", "-D_GNU_SOURCE", "-fsanitize=address"]
    tacho.run_program(require(compiler), *flags, source, "-o", "crash")
    crasher = Crasher(tacho, "run", "./crash")
    for scenario, verdict in (("segv", "SEGV on unknown"), ("thread_overflow", "stack-overflow")):
        (crash,) = crasher(scenario)
        assert crasher.status == 1 and f"AddressSanitizer: {verdict}" in crasher.stderr
        assert crash["signal"] == "SIGSEGV" and crash["handled"]


@pytest.mark.parametrize("runtime", ["java", "node", "go"])
def test_a_runtime_that_recovers_from_faults_leaves_no_crash(tacho, require, runtime):
    command = [require(runtime), PROGRAMS / ("Recover.java" if runtime == "java" else "recover.js")]
    if runtime == "go":
        tacho.run_program(command[0], "build", "-o", "recover", PROGRAMS / "recover.go")
        command = ["./recover"]
    assert tacho("run", "-q", "-o", "a.tacho", "--", *command).stdout == "1000\n"
    assert tacho.query("a.tacho", "select * from crashes") == []
