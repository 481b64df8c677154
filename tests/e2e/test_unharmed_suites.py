"""Other people's suites, which must give the same results under Tacho as without it."""

import re
import tempfile
from pathlib import Path

import pytest

CPYTHON_TESTS = (
    "test_thread",
    "test_resource",
    "test_posix.TestPosixSpawn.test_setsigmask",
    "test_posix.TestPosixSpawn.test_setsigdef",
    "test_signal.PosixTests.test_getsignal",
    "test_signal.PosixTests.test_valid_signals",
    "test_signal.PendingSignalsTests.test_pthread_sigmask",
    "test_signal.PendingSignalsTests.test_sigpending",
    "test_signal.PendingSignalsTests.test_sigtimedwait_poll",
    "test_signal.RaiseSignalTest",
    "test_signal.WakeupSignalTests.test_pending",
    "test_threading.ThreadJoinOnShutdown.test_reinit_tls_after_fork",
    "test_faulthandler.FaultHandlerTests.test_sigsegv",
    "test_faulthandler.FaultHandlerTests.test_stack_overflow",
    "test_faulthandler.FaultHandlerTests.test_register_chain",
)
# `exit-group` and `sleep` start threads. `pthread` is no yardstick: it exits without joining its
# last thread, which now and then crashes with no Tacho in the process.
STRESSORS = """bad-altstack cap context exit-group fork longjmp prctl rlimit seccomp sigabrt sigfd
    sigfpe signal signest sigpending sigq sigrt sigsegv sigsuspend sigtrap sleep vfork""".split()


@pytest.fixture
def three_ways(tacho):
    """Runs a command plainly, under `tacho exec` and under `tacho run`, and returns the results."""

    def run(*command):
        with tempfile.TemporaryDirectory(dir=tacho.work_dir) as scratch:
            ways = (), (tacho.path, "exec", "--"), (tacho.path, "run", "-o", "suite.tacho", "--")
            results = [tacho.run_program(*way, *command, cwd=scratch, status=None) for way in ways]
            assert tacho.query(Path(scratch, "suite.tacho"), "select 1 from samples limit 1")
        return results

    return run


def test_cpython_passes_the_same_tests(three_ways):
    if not any(Path("/usr/lib").glob("python3*/test/test_thread.py")):
        pytest.skip("CPython's tests are not installed; scripts/test installs them")
    names = [f"test.{name}" for name in CPYTHON_TESTS]
    results = three_ways("/usr/bin/python3", "-m", "unittest", *names)
    # Each test that went wrong, how many ran, and how many were skipped.
    verdict = re.compile(r"^(?:(?:FAIL|ERROR): .*|Ran \d+ tests|OK.*|FAILED.*)", re.MULTILINE)
    plain = verdict.findall(results[0].stderr)
    assert re.search(r"^Ran \d{2,} tests", results[0].stderr, re.MULTILINE), results[0].stderr
    for result in results[1:]:
        assert verdict.findall(result.stderr) == plain, result.stderr
        assert result.returncode == results[0].returncode, result.stderr


def test_stress_ng_passes_the_same_stressors(three_ways, require):
    script = """for name; do
        "$0" --$name 1 --$name-ops 20 --sleep-max 4 --timeout 1 --verify >&2
        echo $name $?
    done"""
    plain, *recorded = three_ways("sh", "-c", script, require("stress-ng"), *STRESSORS)
    assert "signal 0" in plain.stdout.splitlines(), plain.stderr
    for result in recorded:
        assert result.stdout == plain.stdout, result.stderr
