"""The page of a process that crashed, was killed or hangs begins with that, in the text's words."""

import os
import re
import signal

import pytest
from browser import PHONE
from flight import kill, launch, run_to_death, wait_until
from support import TIMEOUT_S
from test_hangs import Stuck, named_deadlock

ENTER = "\ue007"


def text_of(tacho, recording):
    flags = ("--last-moments", "--limit", "all")
    return " ".join(tacho("report", recording, *flags).stdout.split())


def dump(tacho, pid, name):
    tacho("dump", pid, "-o", name)
    return tacho.work_dir / name


@pytest.fixture(scope="module")
def crashed(module_tacho, host):
    pid = run_to_death(module_tacho, host("flight_cases"), "crash", "wall=off")
    return dump(module_tacho, pid, "crash.tacho")


@pytest.fixture(scope="module")
def deadlocked(module_tacho, host):
    stuck = Stuck(module_tacho, host, "two")
    named_deadlock(stuck)
    kill(stuck.process)
    return stuck.path


@pytest.fixture(scope="module")
def slow_then(module_tacho, host):
    """Recordings with slow requests, by the signal that ended them."""
    return {
        number: module_tacho.record(
            "sh", "-c", f"{host('why_cases')} sleeping; kill -{number:d} $$", status=128 + number
        )
        for number in (signal.SIGKILL, signal.SIGTERM)
    }


def test_a_crash_comes_first_with_its_stack_and_zones(tacho, page_of, crashed):
    page, text = page_of("report", crashed), text_of(tacho, crashed)
    assert page.texts("h2")[:2] == ["Crash", "Summary"]
    [title] = page.texts(".crash h3")
    assert "SIGSEGV in crash (flight_cases.c" in title and title in text
    assert " ".join(page.texts(".crash li")) in text
    assert page.texts(".crash .own")[0].startswith("crash at flight_cases.c:")

    threads = page.texts("#crash .inside")
    assert len(threads) == len(tacho.json("report", crashed, "--last-moments")["last_moments"])
    assert all(line in text for line in threads)
    assert "was inside serve (" in threads[0] and "was inside request (" in threads[1]
    assert " ".join(page.texts(".moments li")) in text
    assert any(line.startswith("chew_on_input at") for line in page.texts(".moments .own"))


def test_registers_unfold_as_a_step_of_the_address(tacho, page_of, crashed):
    page = page_of("report", crashed, size=PHONE)
    page.named("summary", "Registers").send_keys(ENTER)
    [crash] = tacho.json("report", crashed)["crashes"]
    assert page.texts(".registers dt") == list(crash["registers"])
    assert page.one(".registers").is_displayed()
    assert page.driver.execute_script("return document.documentElement.scrollWidth") <= PHONE[0]
    address = page.address()
    page.back()
    assert not page.one(".registers").is_displayed()
    assert page_of(tacho.work_dir / "out.html", address=address).one(".registers").is_displayed()


def test_a_deadlock_comes_first_and_opens_on_the_timeline(tacho, page_of, deadlocked):
    page, text = page_of("report", deadlocked), text_of(tacho, deadlocked)
    assert page.texts("h2")[0] == "Deadlock"
    [title] = page.texts(".deadlock h3")
    assert title.endswith(": 2 threads wait for each other") and title in text
    waits = page.texts(".deadlock .waits")
    assert all(wait in text for wait in waits)
    pairs = {re.fullmatch(r"(\w+) .* held by (\w+) .*", wait).groups() for wait in waits}
    assert pairs == {("transfer", "audit"), ("audit", "transfer")}
    assert len(page.all(".deadlock .backtrace")) == 2

    page.one(".deadlock .link").click()
    steps = page.texts(".timeline-spot li")
    assert sorted(step.split()[0] for step in steps) == ["audit", "transfer"]


def test_a_killed_process_shows_each_thread(tacho, host, page_of):
    process = launch(tacho, host("flight_cases"), "hang")
    kill(process)
    recording = dump(tacho, process.pid, "killed.tacho")
    page, text = page_of("report", recording), text_of(tacho, recording)
    assert page.texts("h2")[0] == "Sudden end"
    threads = page.texts(".moments .inside")
    assert len(threads) == 2 and all(line in text for line in threads + page.texts(".moments h3"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_threads_that_the_kernel_ends_first_are_shown(tacho, host, page_of, number):
    script = f"ulimit -c 0; echo $$; exec {host('flight_cases')} hang"
    recorder = tacho.start("run", "-o", "run.tacho", "--", "sh", "-c", script)
    pid = int(recorder.stdout.readline())
    assert recorder.stdout.readline() == "ready\n"
    os.kill(pid, number)
    recorder.wait(TIMEOUT_S)
    threads = page_of("report", "run.tacho").texts(".ending .inside")
    assert sorted(line.split()[0] for line in threads) == ["flight_cases", "worker"]
    assert all(line in text_of(tacho, "run.tacho") for line in threads)


def test_slow_requests_are_folded_away_below_a_kill(page_of, slow_then):
    page = page_of("report", slow_then[signal.SIGKILL])
    assert page.texts("h2")[0] == "Killed"
    assert page.all(".finding") and not any(card.is_displayed() for card in page.all(".finding"))


def test_a_program_that_was_told_to_stop_begins_with_its_findings(page_of, slow_then):
    page = page_of("report", slow_then[signal.SIGTERM])
    assert page.texts("h2")[0] == "Summary" and page.texts("h2")[-1] == "Last moments"
    assert page.one(".finding").is_displayed()


@pytest.fixture(scope="module")
def hung(module_tacho, host):
    """A request never ends, after 99 that did."""

    def is_stuck():
        zones = module_tacho.json("report", dump(module_tacho, process.pid, "hung.tacho"))["zones"]
        return any(
            zone["open_max_ns"] > max(2e9, 20 * (zone["max_ns"] or 1e12))
            for zone in zones
            if zone["open_calls"]
        )

    process = module_tacho.start_program(host("why_cases"), "hang", env={"TACHO": "on"})
    wait_until(lambda: process.pid in [row["pid"] for row in module_tacho.json("ps")])
    wait_until(is_stuck)
    kill(process)
    return module_tacho.work_dir / "hung.tacho"


def test_a_request_that_never_ends_comes_first(tacho, page_of, hung):
    page = page_of("report", hung)
    assert page.texts("h2")[0] == "Possible hang"
    [thread] = page.texts("#possible-hang .inside")
    assert "request (" in thread and thread in text_of(tacho, hung)
    assert page.texts("#possible-hang .own")[0].startswith("planted_hang at")


def test_a_long_wait_for_the_outside_is_no_hang(tacho, page_of):
    recording = tacho.record("sh", "-c", "(sleep 1.5; kill $$) & wait", status=143)
    assert page_of("report", recording).texts("h2")[0] == "Summary"
