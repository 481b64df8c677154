"""Periodic readings of CPU time, memory, faults and context switches."""

import json
import resource
import time

import pytest
from control_support import Live


@pytest.fixture(scope="module")
def used(module_tacho, host):
    """A recording, and the kernel's own figures for its thread named user."""
    live = Live(module_tacho, host, "usage=20ms")
    time.sleep(0.2)
    figures = [int(word) for word in live.say("use").split()]
    time.sleep(0.5)
    return live.finish(), figures


@pytest.mark.parametrize("thread", ["= 'user'", "is null"])
def test_readings_add_up_to_the_kernels_count(module_tacho, used, thread):
    recording, (faults, switches, cpu_us) = used
    (row,) = module_tacho.query(
        recording,
        "select sum(minor_faults) faults, sum(voluntary_switches) switches, sum(user_ns) user, "
        f"sum(system_ns) system, max(load) load from usage where thread {thread}",
    )
    assert row["faults"] == pytest.approx(faults, rel=0.05)
    assert row["switches"] == pytest.approx(switches, rel=0.2)
    assert (row["user"] + row["system"]) / 1000 == pytest.approx(cpu_us, rel=0.1)
    assert row["user"] > row["system"]
    assert 0 < row["load"] < 1.5


def test_the_report_has_memory_and_keeps_readings_apart(module_tacho, used):
    report = module_tacho.json("report", used[0])
    process, busiest = report["usage"][:2]
    assert (process["thread"], busiest["thread"]) == (None, "user")
    assert 1 <= process["max_anonymous_bytes"] / (8192 * resource.getpagesize()) < 1.3
    assert process["max_resident_bytes"] > process["max_anonymous_bytes"]
    assert report["markers"] == []
    assert report["counters"] == []
    assert len(report["threads"]) == 2
    assert "thread user" in module_tacho("report", used[0], "--resources").stdout


def test_firefox_gets_tracks_and_markers(module_tacho, used):
    text = module_tacho("export", used[0], "--format", "firefox", "-o", "-").stdout
    profile = json.loads(text)
    tracks = {counter["name"]: counter for counter in profile["counters"]}
    assert set(tracks) == {"User CPU", "System CPU", "Resident memory"}
    assert sum(tracks["Resident memory"]["samples"]["count"]) > 8192 * resource.getpagesize()
    (thread,) = [thread for thread in profile["threads"] if thread["name"] == "user"]
    assert any(data and "minor_faults" in data for data in thread["markers"]["data"])


def test_a_pause_is_in_no_reading(tacho, host):
    live = Live(tacho, host, "usage=20ms")
    live.set("off")
    live.say("spin 200")
    live.set("on")
    time.sleep(0.3)
    (row,) = tacho.query(live.finish(), "select sum(user_ns) user from usage")
    assert row["user"] < 50e6


def test_sampled_page_faults_can_be_turned_off(tacho, host):
    live = Live(tacho, host, "page.fault.enabled=off")
    assert int(live.say("use").split()[0]) >= 8192
    live.finish()
    assert live.count("page_faults") == 0
