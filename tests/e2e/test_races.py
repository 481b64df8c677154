"""The recorder's scenarios with several threads, under ThreadSanitizer."""

import pytest
from support import BUILD_DIR, SOURCE_DIR, run

SANITIZED_DIR = BUILD_DIR / "thread-sanitizer"
BUILD_TIMEOUT_S = 500
RUN_TIMEOUT_S = 240  # 20,000 threads take half a minute to start, on an idle machine
# ThreadSanitizer calls the wrapper of sem_wait from its own, where it ignores atomics.
SETTINGS = "rate=250, wait.semaphore.enabled=off"
SCENARIOS = {
    "thread_cases": ["nesting", "family", "slow_visitor", "churn", "named"],
    "thread_control": ["find", "list", "updates", "misuse", "forks", "toggles", "stress"],
    "uprofiler_cases": ["crowded_buffers"],
    "fiber_cases": ["migrate", "churn", "careless", "impersonate", "exclude"],
    "total_cases": ["threads", "names", "flood"],
    "zone_cases": ["four_threads", "in_handlers", "stops_and_starts"],
    "marker_cases": ["options", "stacks", "tracks"],
}


@pytest.fixture(scope="module")
def programs():
    options = ["TACHO_SANITIZE=thread", "TACHO_TESTS=ON", "CMAKE_BUILD_TYPE=Debug"]
    run("cmake", "-S", SOURCE_DIR, "-B", SANITIZED_DIR, "-GNinja", *(f"-D{o}" for o in options))
    run("cmake", "--build", SANITIZED_DIR, "--target", *SCENARIOS, timeout=BUILD_TIMEOUT_S)
    return SANITIZED_DIR / "tests"


def test_the_library_is_instrumented_and_asserts(programs):
    symbols = run("nm", "-D", SANITIZED_DIR / "lib" / "libtacho.so").stdout
    assert "__tsan_write8" in symbols and "__assert_fail" in symbols


@pytest.mark.parametrize(
    "program, scenario", [(program, name) for program in SCENARIOS for name in SCENARIOS[program]]
)
def test_no_race(tacho, programs, program, scenario):
    # The service thread has no standard error, so reports go to files.
    env = {"TACHO": SETTINGS, "TSAN_OPTIONS": f"halt_on_error=1 log_path={tacho.work_dir}/race"}
    # Older ThreadSanitizers fail under the wider address randomisation of newer kernels.
    command = ("setarch", "-R", programs / program, scenario)
    result = tacho.run_program(*command, env=env, timeout=RUN_TIMEOUT_S, status=None)
    reports = "".join(path.read_text() for path in tacho.work_dir.glob("race.*"))
    assert result.returncode == 0, reports + result.stderr
    assert "ThreadSanitizer" not in reports + result.stderr


def test_a_sample_never_leaves_the_signals_blocked(tacho, programs):
    """The scenario raises a signal just after its first samples, which are the slowest."""
    env = {"TACHO": SETTINGS, "TSAN_OPTIONS": "atexit_sleep_ms=0"}
    for _ in range(100):
        tacho.run_program("setarch", "-R", programs / "thread_control", "misuse", env=env)
