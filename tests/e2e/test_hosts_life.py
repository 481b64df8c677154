"""Programs that break profilers by how they start, multiply and end."""

import pytest
from report_data import calls_by_zone, cpu_by_function

PLUGIN = """
#include "work.h"
static NOINLINE void NAME(void) { burn_ms(60); }
void plugin_run(void) { NAME(); KEEP_FRAME(); }
"""


def test_each_forked_child_has_a_recording_of_its_own(awkward):
    report = awkward("life", "forks")
    assert calls_by_zone(report)["around"] == 40
    [(parent,)] = awkward.rows("select distinct pid from zones")
    children = awkward.rows("select pid from markers where name = 'child'")
    assert len(set(children)) == len(children) == 40 and (parent,) not in children


def test_a_daemon_has_a_recording_of_its_own(awkward):
    assert cpu_by_function(awkward("life", "daemonises"))["work"] > 50e6
    pids = dict(awkward.rows("select distinct name, pid from zones"))
    assert pids["work"] != pids["around"]


def test_spawned_programs_get_their_own_and_leave_the_parents_whole(awkward):
    assert calls_by_zone(awkward("life", "spawns")) == {"work": 3, "around": 1}
    assert awkward.rows("select count(distinct pid) from zones") == [(3,)]


@pytest.mark.parametrize("signal", ["URG", "PROF"])
def test_no_late_signal_kills_an_unprofiled_program(awkward, signal):
    report = awkward("life", "execs_unprofiled", f"rate=10000, signal={signal}, size=1M")
    assert sum(process["fate"] == "execed" for process in report["processes"]) >= 1000


@pytest.mark.parametrize(
    "scenario", ["owns_its_descriptors", "main_leaves_first", "moves_away", "looks_at_itself"]
)
def test_the_program_is_undisturbed_and_recording_goes_on(awkward, scenario):
    report = awkward("life", scenario)
    assert cpu_by_function(report)["work"] > 70e6 * calls_by_zone(report)["work"]


def test_markers_at_odd_moments_arrive_and_the_status_is_kept(awkward):
    report = awkward("allocator", "emits_at_odd_moments", status=7)
    names = {marker["name"] for marker in report["markers"]}
    assert names >= {"constructor", "malloc", "key destructor", "atexit"}


def test_libraries_at_one_address_keep_their_own_names(tacho, awkward, request):
    for name in ("first", "other"):
        flags = (
            "-shared",
            "-fPIC",
            "-O1",
            f"-DNAME={name}_work",
            "-I",
            request.path.parents[1] / "hosts",
        )
        tacho.run_program("gcc", *flags, "-xc", "-", "-o", f"{name}.so", input=PLUGIN)
    cpu_ns = cpu_by_function(awkward("life", "swaps_libraries", "rate=1000"))
    addresses = awkward.stdout.split()
    assert len(set(addresses)) < len(addresses) - 1, "no address was used by both"
    assert (cpu_ns["first_work"], cpu_ns["other_work"]) == pytest.approx((120e6, 120e6), rel=0.3)


@pytest.mark.parametrize("settings", ["service=off", "service=on"])
def test_a_user_namespace_can_be_made(tacho, host, awkward, settings):
    alone = tacho.run_program(host("awkward_life_optional"), "unshares").stdout
    report = awkward("life", "unshares", settings)
    assert awkward.stdout == alone and cpu_by_function(report)["work"] > 150e6


def test_locking_all_memory_costs_no_more_than_is_documented(awkward):
    assert calls_by_zone(awkward("life", "locks_its_memory", "size=4M")) == {"work": 1}
    assert int(awkward.stdout) < (4 + 48) << 10
