"""`tacho why` on causes that lie in the kernel: faults, the mmap lock, stops and preemption."""

import platform

import pytest
from support import TIMEOUT_S

WAYS = ["perf", "no perf", "always-on"]
STOPPED_NS = 120e6
needs_resume_flag = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="only x86-64 tells a tick in a fault apart"
)


@pytest.fixture
def causes_of(tacho, host):
    def explain(scenario, way):
        command = (host("why_kernel"), scenario)
        recording = tacho.work_dir / "run.tacho"
        if way == "always-on":
            process = tacho.start("exec", "--", *command, env={"TACHO": "snapshot_at_exit=on"})
            _, errors = process.communicate(timeout=TIMEOUT_S)
            assert process.returncode == 0, errors
            [recording] = tacho.region_dir.glob(f"*.{process.pid}.snapshot.tacho")
        else:
            before = (host("plain_deny"), "perf", "--") if way == "no perf" else ()
            tacho.run_program(*before, tacho.path, "run", "-o", recording, "--", *command)
        return tacho.json("why", recording, "request", "--over", "5ms")["causes"]

    return explain


def own(causes):
    """Other programs compete for the cores, and are a cause too."""
    return [cause for cause in causes if cause["kind"] != "runnable"]


@needs_resume_flag
@pytest.mark.parametrize(
    "scenario, way, function",
    [
        ("first_touch", "perf", "planted_touch"),
        ("first_fill", "no perf", "planted_fill"),
        ("copy_on_write", "always-on", "planted_touch"),
    ],
)
def test_minor_faults_have_the_stack_that_touched_the_memory(causes_of, scenario, way, function):
    first = own(causes_of(scenario, way))[0]
    assert first["kind"] == "fault" and function in first["stack"]


@pytest.mark.parametrize("way", ["perf", "always-on"])
def test_filling_resident_memory_is_computing(causes_of, way):
    causes = own(causes_of("resident_fill", way))
    assert {cause["kind"] for cause in causes} == {"cpu"}


@needs_resume_flag
def test_major_faults_are_not_io(tacho, causes_of):
    if tacho.run_program("stat", "-f", "-c", "%T", ".").stdout.strip() == "tmpfs":
        pytest.skip("a file on a tmpfs cannot leave the cache")
    causes = own(causes_of("cold_file", "perf"))
    assert causes[0]["kind"] == "fault" and "planted_scan" in causes[0]["stack"]
    assert "io" not in {cause["kind"] for cause in causes}


@pytest.mark.parametrize("way", WAYS)
def test_a_wait_for_the_mmap_lock_leads_to_the_sibling(causes_of, way):
    root = own(causes_of("populate", way))[0]["root"]
    assert "planted_populate" in root["stack"] and root["link"] == "meanwhile"


@pytest.mark.parametrize(
    "scenario, way",
    [
        ("stop_sleeping", "perf"),
        ("stop_computing", "no perf"),
        ("stop_sleeping", "always-on"),
        ("stop_threads", "always-on"),
    ],
)
def test_a_stop_outranks_the_call_that_it_met(causes_of, scenario, way):
    first = own(causes_of(scenario, way))[0]
    assert first["kind"] == "stopped" and first["each_ns"] > STOPPED_NS / 2
    if way != "always-on":
        assert "planted_stop" in first["root"]["stack"] and first["root"]["link"] == "traced"


def test_preemption_is_traced_only_with_perf_events(causes_of):
    first = causes_of("preempted", "perf")[0]
    assert first["kind"] == "runnable" and first["throttled_ns"] == 0
    assert "planted_hog" in first["root"]["stack"] and first["root"]["link"] == "traced"

    first = causes_of("preempted", "no perf")[0]
    assert first["kind"] == "runnable"
    assert first["root"] is None or first["root"]["link"] == "meanwhile"
