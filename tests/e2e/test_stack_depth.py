"""stack_depth= holds for every stack, and what it cuts is marked."""

import signal

import pytest
from flight import wait_until
from support import OWN_MARKERS, TIMEOUT_S

CUT = "[stack too deep]"
LEVELS = 40


def stacks(tacho, recording, source):
    found = [
        row["stack"].split(";") for row in tacho.query(recording, f"select stack from {source}")
    ]
    assert found, source
    return found


def assert_cut(stack, depth):
    """Inlined calls add to the frames, but none of them is `descend`."""
    assert stack[0] == CUT and "main" not in stack
    assert 0 < stack.count("descend") < depth


@pytest.mark.parametrize("service", ["auto", "on", "off"])
def test_every_kind_of_stack_is_cut(tacho, host, service):
    settings = f"stack_depth=12, heap=on, service={service}"
    recording = tacho.record(host("deep_stacks"), "all", settings=settings)
    exact = [CUT, *["descend"] * 11, "leaf_of_all"]
    for name in ("captured", "saved", "walked"):
        assert stacks(tacho, recording, f"markers where name = '{name}'") == [exact]
    states = ["cpu"] if service == "off" else ["cpu", "wait"]
    sources = [f"samples where state = '{state}' and" for state in states]
    for source in [*sources, "markers where data like '%pool%' and"]:
        for stack in stacks(tacho, recording, f"{source} stack like '%leaf_of_all%'"):
            assert_cut(stack, 12)
    threads = tacho.json("report", recording, "--threads")["threads"]
    [creating] = [thread["creating_stack"] for thread in threads if thread["thread"] == "child"]
    assert creating.count("descend") == 11 and "too deep" in str(creating)


def test_a_change_holds_from_the_next_stack(tacho, host):
    recording = tacho.record(host("deep_stacks"), "changes", settings=OWN_MARKERS)
    three, one, whole = stacks(tacho, recording, "markers order by start_ns")
    assert three == [CUT, "descend", "descend", "leaf_that_marks"]
    assert one == [CUT, "leaf_that_marks"]
    assert CUT not in whole and whole.count("descend") == LEVELS


def test_a_stack_of_just_that_depth_is_whole(tacho, host):
    """It has an open zone too, which does not count."""

    def captured(settings):
        recording = tacho.record(host("deep_stacks"), "all", settings=settings)
        return stacks(tacho, recording, "markers where name = 'captured'")[0]

    whole = captured("rate=0")
    assert captured(f"rate=0, stack_depth={len(whole)}") == whole
    assert captured(f"rate=0, stack_depth={len(whole) - 1}") == [CUT, *whole[1:]]


@pytest.mark.parametrize("depth, kept", [(5, 5), (193, 192)])
def test_a_crash_is_cut(tacho, host, depth, kept):
    recording = tacho.record(
        host("deep_stacks"), "crash", settings=f"stack_depth={depth}", status=None
    )
    assert stacks(tacho, recording, "crashes") == [
        [CUT, *["descend"] * (kept - 1), "leaf_that_crashes"]
    ]


def test_the_outside_recorder_follows_the_process(tacho, host):
    recording = tacho.record(host("deep_stacks"), "lowers")
    for stack in stacks(tacho, recording, "samples where state = 'wait' and stack like '%naps%'"):
        assert_cut(stack, 8)


@pytest.mark.parametrize("way", ["perf", "ptrace"])
def test_a_process_without_tacho_is_cut(tacho, host, way):
    program = tacho.start_program(host("deep_stacks"), "lasts")
    assert program.stdout.readline() == "ready\n"
    deny = (host("plain_deny"), "perf", "--") if way == "ptrace" else ()
    command = ("record", program.pid, "-o", "r", "-s", "rate=1000, stack_depth=8")
    recorder = tacho.start_program(*deny, tacho.path, *command)
    deep = "samples where stack like '%leaf_that_naps%'"
    sql = f"select distinct state from {deep}"
    wait_until(lambda: {"cpu", "wait"} <= set(tacho("query", "r", sql, status=None).stdout.split()))
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(TIMEOUT_S) == 0
    for stack in stacks(tacho, "r", deep):
        assert_cut(stack, 8)
