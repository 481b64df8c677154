"""The thread registry: names, visits, filters and pausing."""

import signal

import pytest
from support import BUILD_DIR, OWN_MARKERS, SOURCE_DIR


def column(tacho, recording, sql):
    return [next(iter(row.values())) for row in tacho.query(recording, sql)]


@pytest.mark.parametrize("setting", ["", "on", "service=off"])
@pytest.mark.parametrize("scenario", ["nesting", "slow_visitor", "churn"])
def test_the_program_sees_its_threads(tacho, host, scenario, setting):
    assert tacho.run_program(host("thread_cases"), scenario, env={"TACHO": setting}).stderr == ""


@pytest.mark.parametrize("setting", ["", "on", "service=off"])
@pytest.mark.parametrize("scenario", ["find", "list", "updates", "misuse", "forks", "stress"])
def test_the_program_controls_its_threads(tacho, host, scenario, setting):
    assert tacho.run_program(host("thread_control"), scenario, env={"TACHO": setting}).stderr == ""


def test_an_updater_that_waits_for_another_gets_an_error(tacho, host):
    tacho.run_program(host("thread_control"), "deadlock")


def test_cpu_time_is_split_as_the_kernel_does(tacho, host):
    tacho.run_program(host("thread_control"), "split")


def test_a_thread_knows_the_loss_that_the_recording_shows(tacho, host):
    recording = tacho.record(host("thread_control"), "losses")
    rows = tacho.query(recording, "select thread, records from loss where cause = 'zone not ended'")
    assert sorted(tuple(row.values()) for row in rows) == [("first", 3), ("second", 1)]


def test_nothing_passes_once_an_exclusion_has_returned(tacho, host):
    recording = tacho.record(host("thread_control"), "toggles", settings=OWN_MARKERS)
    marks = "select name, count(*) as marks from markers where name like '%cluded' group by 1"
    assert tacho.query(recording, marks) == [{"name": "included", "marks": 200}]
    zones = "select count(*) from zones where name = 'excluded'"
    assert column(tacho, recording, zones) == [0]


@pytest.mark.parametrize(
    "way, settings", [("perf", "on"), ("ptrace", "on"), ("perf", "service=on"), ("perf", "signal")]
)
def test_another_thread_is_excluded_and_included(tacho, host, way, settings):
    """With `signal` the worker blocks the sampler's signal, and is sampled from outside."""
    deny = (host("plain_deny"), "perf", "--") if way == "ptrace" else ()
    scenario, settings = ("unsignalled", "on") if settings == "signal" else ("phases", settings)
    command = ("run", "-o", "r", "-s", settings, "--", host("thread_control"), scenario)
    tacho.run_program(*deny, tacho.path, *command)
    own = "thread = 'worker' and stack like"
    for state, name in [("cpu", "work"), ("wait", "nap")]:
        for half, is_recorded in [("hidden", False), ("shown", True)]:
            sql = f"select 1 from samples where state = '{state}' and {own} '%{name}_{half}%'"
            assert bool(tacho.query("r", sql)) == is_recorded, (name, half)
    assert column(tacho, "r", "select name from zones") == ["shown"]
    marks = "select name from markers where thread = 'worker' and name in ('hidden', 'shown')"
    assert column(tacho, "r", marks) == ["shown"]
    assert column(tacho, "r", "select calls from totals where name = 'hidden'") == [1]
    assert tacho.query("r", "select * from notices where text like '%excluded%'")


@pytest.mark.parametrize(
    "way, settings", [("perf", "on"), ("ptrace", "on"), ("perf", "service=on")]
)
def test_a_wait_is_left_out_for_as_long_as_its_thread_is(tacho, host, way, settings):
    deny = (host("plain_deny"), "perf", "--") if way == "ptrace" else ()
    command = ("run", "-o", "r", "-s", settings, "--", host("thread_control"), "mid_wait")
    tacho.run_program(*deny, tacho.path, *command)

    def is_waiting_at(mark):
        sql = f"""select 1 from samples, markers where samples.thread = 'worker' and name = '{mark}'
                  and start_ns between time_ns and time_ns + weight_ns and state = 'wait'"""
        return bool(tacho.query("r", sql))

    assert [is_waiting_at(mark) for mark in ("before", "during", "after")] == [True, False, True]


def test_an_updater_may_throw(tacho, host):
    tacho.run_program(host("thread_cxx"))


WITHOUT_LIBRARY = """
#include <tacho.h>
int main(void)
{
    const tacho_thread_list *list = tacho_thread_list_take();
    tacho_thread_list_free(list);
    return list || tacho_thread_find(1) || tacho_thread_set_excluded(1, true) ||
           tacho_thread_is_excluded(1) || tacho_thread_update(1, 0, 0) != TACHO_UPDATE_NO_THREAD;
}
"""


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize("mode", ["TACHO_DISABLE", "TACHO_OPTIONAL"])
def test_without_the_library_there_are_no_threads(tacho, mode, language):
    folders = [f"-I{folder}/include" for folder in (SOURCE_DIR, BUILD_DIR)]
    flags = ["-Wall", "-Wextra", "-Werror", f"-D{mode}", *folders]
    tacho.run_program("cc", *flags, "-fno-exceptions", "-x", language, "-", input=WITHOUT_LIBRARY)
    tacho.run_program("./a.out")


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
#include "lib/core/sandbox.h"
bool sandbox_enter(long number, const long arguments[static 6]) { return true; }
void sandbox_leave(void) {}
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
