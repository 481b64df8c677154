"""The thread registry: names, visits, filters and pausing."""

import signal

import pytest
from support import BUILD_DIR, SOURCE_DIR


def column(tacho, recording, sql):
    return [next(iter(row.values())) for row in tacho.query(recording, sql)]


@pytest.mark.parametrize("setting", ["", "on", "service=off"])
@pytest.mark.parametrize("scenario", ["nesting", "slow_visitor", "churn"])
def test_the_program_sees_its_threads(tacho, host, scenario, setting):
    assert tacho.run_program(host("thread_cases"), scenario, env={"TACHO": setting}).stderr == ""


def test_parents_stacks_times_and_renames(tacho, host):
    report = tacho.json("report", tacho.record(host("thread_cases"), "family"), "--threads")
    main, parent, child = sorted(report["threads"], key=lambda thread: thread["thread_id"])
    assert (parent["thread"], child["thread"]) == ("parent", "by libc")
    assert main["parent_thread_id"] is None and parent["parent_thread_id"] == main["thread_id"]
    assert child["parent_thread_id"] == parent["thread_id"]
    assert "parent_main" in child["creating_stack"]
    assert parent["start_ns"] < child["start_ns"] < child["end_ns"] < parent["end_ns"]


def test_ids_are_never_reused(tacho, host):
    recording = tacho.record(host("thread_cases"), "churn")
    assert column(tacho, recording, "select count(*) from zones group by thread_id") == [10] * 400


def test_filters_choose_samples_and_markers_apart(tacho, host):
    settings = 'sample_threads="WORKER*|-worker 2",marker_threads=audio'
    recording = tacho.record(host("thread_cases"), "named", settings=settings)
    assert column(tacho, recording, "select distinct thread from samples") == ["worker 1"]
    assert column(tacho, recording, "select thread from markers") == ["audio"]


@pytest.mark.parametrize("is_filtered", [False, True])
def test_pausing_and_asking(tacho, host, is_filtered):
    sandbox = (host("plain_deny"), "perf", "--") if is_filtered else ()
    recording = tacho.record(*sandbox, host("thread_cases"), "states")
    assert column(tacho, recording, "select name from markers") == ["before", "after"]


def test_the_example(tacho):
    output = tacho.run_program(BUILD_DIR / "examples" / "threads", env={"TACHO": "on"}).stdout
    states = dict(line.split()[:2] for line in output.splitlines()[:3])
    assert states == {"watchdog": "awake,", "decoder": "asleep,", "encoder": "asleep,"}
    assert "The recorder takes" in output


LOCKER = """
#include "lib/core/lock.h"
int main(int argc, char **argv)
{
    static struct lock locks[3];
    for (int i = 0; argv[1][i] != 0; i++)
        lock_take(&locks[i], argv[1][i] == 'p' ? LOCK_PROFILER
                             : argv[1][i] == 'r' ? LOCK_REGISTRY : LOCK_THREAD);
}
"""


def test_debug_builds_assert_the_lock_order(tacho):
    (tacho.work_dir / "locker.c").write_text(LOCKER)
    source = SOURCE_DIR / "src"
    flags = ["-D_GNU_SOURCE", f"-I{source}", f"-I{SOURCE_DIR}/include"]
    tacho.run_program("cc", *flags, "locker.c", source / "lib/core/lock.c", "-o", "locker")
    tacho.run_program("./locker", "prt")
    for order, complaint in [("tr", "lock order"), ("rp", "lock order"), ("rr", "held already")]:
        assert complaint in tacho.run_program("./locker", order, status=-signal.SIGABRT).stderr
