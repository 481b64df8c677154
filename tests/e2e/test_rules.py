"""Settings for a name: throttles, stacks, thresholds of markers, and periodic callbacks."""

import time

from control_support import Live


def test_a_throttle_counts_what_it_leaves_out(tacho, host):
    live = Live(tacho, host, "parse.throttle=400/s,Step.throttle=400/s,rate=off")
    live.say("flood 2200")
    recording = live.finish()
    (made,) = [row["calls"] for row in tacho.query(recording, "select calls from totals")]
    (lost,) = tacho.query(recording, "select cause, records from loss")
    zones, markers = live.count("zones"), live.count("markers")
    assert lost == {"cause": "throttled", "records": 2 * made - zones - markers}
    assert 400 < zones <= 1200 and 400 < markers <= 1200
    assert 0.4 < live.count("markers where data ->> 'number' % 2") / markers < 0.6
    assert "(throttled)" in tacho("report", recording).stdout


def test_a_throttle_spares_pairs_sums_and_zones_over_budget(tacho, host):
    live = Live(tacho, host, "*.throttle=1/s,parse.budget=1ns,snapshot_disk=off")
    for _ in range(50):
        live.say("each")
    live.finish()
    assert live.count("markers where name = 'plain'") < 25
    assert live.count("markers where name = 'pair' and phase = 'interval'") == 50
    assert live.count("counters where name = 'sum'") == live.count("zones") == 50


def test_stacks_are_switched_on_and_off(tacho, host):
    live = Live(tacho, host, "*.stack=on,traced.stack=off,step.stack=off")
    live.say("each")
    rows = tacho.query(live.finish(), "select name, stack from markers")
    stacks = {
        row["name"]: row["stack"] and row["stack"].split(";tacho_")[0].split(";")[-1]
        for row in rows
    }
    assert (stacks.pop("traced"), stacks.pop("tick")) == (None, None)
    assert stacks == dict.fromkeys(["plain", "short", "long", "pair", "parse"], "one_of_each")
    assert live.count("zones") == 1


def test_a_threshold_drops_short_intervals_and_a_type_can_be_named(tacho, host):
    live = Live(tacho, host)
    live.say("each")
    assert live.set("*.threshold=30s", "STEP.enabled=off").stderr == ""
    live.say("each")
    rows = tacho.query(live.finish(), "select name, count(*) n from markers group by 1")
    counts = {row["name"]: row["n"] for row in rows}
    assert counts == {"plain": 2, "tick": 1, "traced": 2, "short": 1, "long": 2, "pair": 2}


def await_calls(live, count):
    deadline = time.monotonic() + 30
    while int(live.say("calls")) < count:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def settled_calls(live):
    time.sleep(0.1)
    calls = int(live.say("calls"))
    time.sleep(0.1)
    assert int(live.say("calls")) == calls
    return calls


def test_a_callback_follows_the_settings(tacho, host):
    live = Live(tacho, host, "paused")
    live.say("add")
    assert settled_calls(live) == 0
    live.set("on")
    await_calls(live, 5)
    live.set("beat.period=1h")
    calls = settled_calls(live)
    live.set("beat.period=default")
    await_calls(live, calls + 5)
    live.say("remove")
    calls = settled_calls(live)
    live.finish()
    assert live.count("counters where name = 'calls' and thread = 'tacho-periodic'") == calls


def test_a_callback_can_remove_itself(tacho, host):
    live = Live(tacho, host)
    live.say("once")
    await_calls(live, 1)
    assert settled_calls(live) == 1


def test_callbacks_stay_out_of_a_forked_child(tacho, host):
    live = Live(tacho, host)
    live.say("add")
    live.say("fork")
    calls = settled_calls(live)
    live.say("remove")
    live.say("add")
    await_calls(live, calls + 2)


def test_callbacks_keep_no_process_alive(tacho, host):
    live = Live(tacho, host)
    live.say("add")
    await_calls(live, 1)
    print("leave", file=live.process.stdin, flush=True)
    assert live.process.wait(30) == 0
