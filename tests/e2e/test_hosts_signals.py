"""Programs that break profilers through signals and stacks. Each checks its own behaviour."""

import shutil
from pathlib import Path

import pytest
from report_data import calls_by_zone, cpu_by_function, loss_by_cause, time_not_sampled_ns
from support import PREFIX


def test_threads_in_the_loader_the_unwinder_and_malloc_never_hang(awkward):
    cpu_ns = cpu_by_function(awkward("runtime", "churn", "rate=10000, heap=on"))
    assert cpu_ns["__cxa_throw"] > 0 and any("dlopen" in name for name in cpu_ns)


def copy_libraries(tacho, host):
    for number in range(30):
        shutil.copy(host("lib_thread_locals"), tacho.work_dir / f"locals{number}.so")


def test_the_handler_never_allocates_as_libraries_arrive(tacho, host, awkward):
    copy_libraries(tacho, host)
    assert cpu_by_function(awkward("allocator", "loads_while_allocating"))["allocate"] > 0


def test_the_handler_never_allocates_as_tacho_arrives(tacho, host):
    copy_libraries(tacho, host)
    (tacho.work_dir / "locals15_tacho.so").symlink_to(PREFIX / "lib" / "libtacho.so")
    program = ("env", "-u", "LD_PRELOAD", host("awkward_allocator_optional"))
    recording = tacho.record(*program, "loads_while_allocating", settings="rate=10000")
    assert cpu_by_function(tacho.json("report", recording))["allocate"] > 0


@pytest.mark.parametrize(
    "scenario", ["keeps_errno", "waits_without_retry", "uses_sigwait", "uses_signalfd"]
)
def test_the_program_notices_nothing(tacho, host, awkward, scenario):
    tacho.run_program(host("awkward_signals_optional"), scenario)
    report = awkward("signals", scenario)
    assert report["cpu"]["samples"] > 0 or loss_by_cause(report)


@pytest.mark.parametrize("scenario", ["had_the_signal_first", "takes_the_signal_later"])
def test_a_handler_for_the_same_signal_works_and_sampling_goes_on(awkward, scenario):
    awkward.refuse_outside()
    assert cpu_by_function(awkward("signals", scenario))["work"] > 100e6


def test_workers_of_a_thread_that_blocks_everything_are_sampled(awkward):
    assert cpu_by_function(awkward("signals", "blocks_then_starts_workers"))["work"] > 100e6


def test_recovering_from_faults_keeps_records_whole(awkward):
    report = awkward("signals", "recovers_from_faults")
    assert calls_by_zone(report) == {"attempt": 20000, "handler": 20000}
    assert awkward.rows("select count(*) from zones") == [(40000,)]


def test_ten_thousand_restarts_under_load(awkward):
    assert calls_by_zone(awkward("runtime", "restarts", "size=1M"))["load"] > 0


@pytest.mark.parametrize(
    "scenario", ["smallest_thread", "small_signal_stack", "undeclared_context"]
)
def test_small_and_undeclared_stacks_are_sampled(awkward, scenario):
    assert cpu_by_function(awkward("stacks", scenario))["work"] > 100e6


def test_a_signal_stack_without_room_for_a_sample_does_not_overflow(awkward):
    awkward.refuse_outside()
    report = awkward("stacks", "tight_signal_stacks")
    lost_ns = time_not_sampled_ns(report, 10000)
    cpu = report["cpu"]
    assert cpu_by_function(report)["tight_signal_stacks"] > 300e6
    assert cpu["sampled_ns"] + lost_ns == pytest.approx(cpu["kernel_ns"], rel=0.15)


@pytest.mark.parametrize(
    "scenario, mark", [("frame_in_a_guard", "["), ("deep", "[stack too deep]")]
)
def test_a_stack_that_cannot_be_walked_is_cut_and_marked(awkward, scenario, mark):
    awkward("stacks", scenario, "rate=1000")
    stacks = awkward.rows("select stack from samples where stack || ';' like '%;work;%'")
    assert stacks and all(stack.startswith(mark) for stack, in stacks)


def test_generated_code_has_the_names_of_its_perf_map(awkward):
    report = awkward("stacks", "generated")
    Path(awkward.stdout.strip()).unlink()
    assert report["functions"][0]["function"] == "JS:*hot loop.js:7"


def test_zones_that_are_left_are_reported_and_later_ones_are_right(awkward):
    report = awkward("runtime", "leaves_zones")
    assert calls_by_zone(report) == {"thrower": 200, "afterwards": 1}
    assert loss_by_cause(report)["zone not ended"] == 201
    sql = "select distinct zone from samples where stack like '%work_afterwards%spin'"
    assert awkward.rows(sql) == [("afterwards",)]
