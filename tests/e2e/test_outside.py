"""The times that are recorded from outside, against the program's own clocks."""

import signal
import time
from pathlib import Path

import pytest
from flight import ask, wait_until
from support import TIMEOUT_S

both_ways = pytest.mark.parametrize("way", ["perf", "ptrace"])


class Session:
    def __init__(self, tacho, host, way):
        self.tacho = tacho
        self.program = tacho.start_program(host("plain_states"))
        assert self.program.stdout.readline() == "ready\n"
        deny = (host("plain_deny"), "perf", "--") if way == "ptrace" else ()
        self.recorder = tacho.start_program(
            *deny, tacho.path, "record", self.program.pid, "-o", "r", "-s", "rate=1000"
        )
        wait_until(lambda: tacho("report", "r", status=None).returncode == 0)

    def spend(self, how):
        """The nanoseconds that it ran, was queued and waited."""
        elapsed, cpu, queued = map(int, ask(self.program, how).split())
        return cpu, queued, elapsed - cpu - queued

    def finish(self):
        self.recorder.send_signal(signal.SIGINT)
        assert self.recorder.wait(TIMEOUT_S) == 0

    def total(self, condition):
        sql = f"select coalesce(sum(weight_ns), 0) as ns from samples where {condition}"
        return self.tacho.query("r", sql)[0]["ns"]


@both_ways
@pytest.mark.parametrize("naps", ["short", "long"])
def test_running_runnable_and_waiting_time(tacho, host, way, naps):
    session = Session(tacho, host, way)
    cpu, queued, waited = session.spend(naps)
    session.finish()
    slack = 0.05 * (cpu + queued + waited)
    assert session.total("state = 'cpu'") == pytest.approx(cpu, rel=0.05)
    assert session.total("state = 'runnable'") == pytest.approx(queued, abs=slack)
    napped = session.total("state = 'wait' and stack like '%naps;nap;%'")
    unplaced = session.total("state = 'wait' and stack not like '%main%'")
    assert napped + unplaced == pytest.approx(waited, abs=3 * slack)
    assert napped > unplaced


@both_ways
def test_a_stopped_thread_keeps_its_time(tacho, host, way):
    session = Session(tacho, host, way)
    program = session.program
    program.stdin.write("stop\n")
    program.stdin.flush()
    wait_until(lambda: Path(f"/proc/{program.pid}/stat").read_text().split()[2] in "Tt")
    time.sleep(0.5)
    program.send_signal(signal.SIGCONT)
    elapsed, cpu, queued = map(int, program.stdout.readline().split())
    session.finish()
    stopped = session.total("state = 'wait' and call = 'stopped' and stack like '%main%'")
    assert stopped == pytest.approx(elapsed - cpu - queued, rel=0.1)


@both_ways
def test_kernel_time_is_not_given_to_the_next_function(tacho, host, way):
    session = Session(tacho, host, way)
    kernel = session.spend("kernel")[0]
    user = session.spend("compute")[0]
    session.finish()
    assert session.total("state = 'cpu'") == pytest.approx(kernel + user, rel=0.05)
    assert 0.8 * user < session.total("state = 'cpu' and stack like '%compute%'") < 1.1 * user
    in_kernel = "state = 'cpu' and (stack like '%[kernel]%' or stack like '%read_zeros%')"
    assert session.total(in_kernel) > 0.9 * kernel


def test_page_faults_have_a_stack_and_a_count(tacho, host):
    session = Session(tacho, host, "perf")
    session.spend("faults")
    session.finish()
    sql = "select sum(faults) as faults from page_faults where stack like '%touch_pages'"
    assert tacho.query("r", sql)[0]["faults"] == pytest.approx(16384, rel=0.1)
    assert tacho.query("r", "select * from markers") == []
    assert tacho.query("r", "select * from usage where period_ns = 0") == []


@both_ways
def test_a_thousand_new_threads_all_have_their_wait(tacho, host, way):
    session = Session(tacho, host, way)
    session.spend("threads")
    sql = "select count(distinct thread_id) as n from samples where stack like '%idle;%pause%'"
    wait_until(lambda: tacho.query("r", sql)[0]["n"] == 1000)
    status = Path(f"/proc/{session.recorder.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 100 * 1024
    session.finish()


@pytest.mark.parametrize("command", ["run", "record"])
def test_a_process_found_just_before_its_exec_leaves_no_empty_thread(tacho, host, command):
    script = "for i in $(seq 60); do env env sleep 0.01; done"
    deny = (host("plain_deny"), "perf", "--", tacho.path, command, "-o", "r")
    if command == "run":
        tacho.run_program(*deny, "--", "sh", "-c", script)
    else:
        program = tacho.start_program("sh", "-c", f"read go; {script}; echo done")
        recorder = tacho.start_program(*deny, program.pid)
        wait_until(lambda: tacho("report", "r", status=None).returncode == 0)
        ask(program, "go")
        assert recorder.wait(TIMEOUT_S) == 0
    sql = """select thread, process, threads.end_ns - threads.start_ns as ns
             from threads join processes using (process_id) where fate = 'execed'"""
    replaced = tacho.query("r", sql)
    assert [row for row in replaced if row["ns"] == 0] == []
    assert tacho.query("r", "select 1 from processes where process = 'sleep'")
