"""Under `tacho run` the command does the service thread's work, and the program has no such one."""

import os
import signal
import sys
import time

import pytest


class Program:
    def __init__(self, tacho, host, settings="on", before=()):
        self.tacho = tacho
        flags = ("-q", "-o", "out.tacho", "--set", settings, "--")
        self.process = tacho.start_program(
            *before, tacho.path, "run", *flags, host("plain_supervised")
        )
        self.threads_after("hello")

    def threads_after(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        self.pid, threads = map(int, self.process.stdout.readline().split())
        return threads

    def await_thread(self):
        deadline = time.monotonic() + 30
        while self.threads_after("sleep") == 1:
            assert time.monotonic() < deadline

    def set(self, settings):
        """Changes the settings while the program works."""
        client = self.tacho.start("set", self.pid, settings)
        while client.poll() is None:
            self.threads_after("spin")
        assert client.returncode == 0

    def finish(self):
        self.process.communicate(timeout=60)

    def total(self, rows):
        return self.tacho.query("out.tacho", f"SELECT total(weight_ns) n FROM {rows}")[0]["n"]


def test_a_program_with_one_thread_keeps_to_one(tacho, host):
    program = Program(tacho, host)
    # A busy machine can hold up the recorder's polls for the whole of one sleep.
    lines = ("sleep", "spin", "sleep", "spin", "sleep")
    assert [program.threads_after(line) for line in lines] == [1] * len(lines)
    program.finish()
    assert program.total("samples WHERE state = 'cpu'") == pytest.approx(400e6, rel=0.1)
    assert program.total("samples WHERE kind = 'sleep'") > 0


@pytest.mark.parametrize("is_privileged", [True, False])
def test_a_long_system_call_is_counted_once(tacho, host, is_privileged):
    drops = os.geteuid() == 0 and not is_privileged
    program = Program(tacho, host, before=("setpriv", "--bounding-set=-all") if drops else ())
    program.threads_after("populate")
    program.finish()
    [thread] = tacho.query("out.tacho", "SELECT cpu_ns FROM threads")
    assert program.total("samples WHERE state = 'cpu'") == pytest.approx(thread["cpu_ns"], rel=0.1)


def test_a_killed_program_has_its_name_and_cpu_time(tacho, host):
    program = Program(tacho, host)
    program.threads_after("spin")
    program.threads_after("rename")
    os.kill(program.pid, signal.SIGKILL)
    program.finish()
    [thread] = tacho.query("out.tacho", "SELECT thread AS name, cpu_ns FROM threads")
    assert thread["name"] == "renamed" and thread["cpu_ns"] > 0


@pytest.mark.parametrize("settings", ["snapshot_signal=USR2", "frame.budget=5ms"])
def test_a_setting_can_need_the_thread(tacho, host, settings):
    assert Program(tacho, host, settings).threads_after("hello") == 2
    program = Program(tacho, host)
    program.set(settings)
    program.await_thread()


@pytest.mark.parametrize("settings", ["on", "service=off"])
def test_settings_change_with_no_thread(tacho, host, settings):
    program = Program(tacho, host, settings)
    for change, paused in ("off", "on"), ("on", "off"):
        program.set(change)
        assert tacho.json("set", program.pid)["paused"] == paused
    assert program.threads_after("sleep") == 1


def test_a_change_is_pending_while_the_program_sleeps(tacho, host):
    program = Program(tacho, host, "I/O.enabled=off")
    assert "no such key" in tacho("set", program.pid, "rat=5", status=1).stderr
    for change in "rate=50", "wall=off":
        assert "pending" in tacho("set", "--timeout=50ms", program.pid, change).stderr
    assert tacho.json("set", program.pid)["rate"] == "1000"
    program.threads_after("sleep")
    settings = tacho.json("set", program.pid)
    assert (settings["rate"], settings["wall"]) == ("50", "off")


def test_a_program_gets_the_thread_it_asked_for_when_the_run_is_killed(tacho, host):
    program = Program(tacho, host, "service=on")
    program.threads_after("spin")
    program.process.kill()
    program.await_thread()
    program.finish()


@pytest.mark.parametrize("settings, lacks_waits", [("on", True), ("frame.budget=5ms", False)])
def test_only_a_file_without_the_waits_says_so(tacho, host, settings, lacks_waits):
    def has_notice(path):
        return any("lacks waits" in text for text in tacho.json("report", path)["notices"])

    program = Program(tacho, host, settings)
    program.threads_after("sleep")
    tacho("dump", program.pid, "-o", "dump.tacho")
    program.finish()
    assert has_notice("dump.tacho") == lacks_waits
    assert not has_notice("out.tacho")


def test_a_program_that_hides_gets_its_thread(tacho, host):
    unprivileged = ("setpriv", "--bounding-set=-all") if os.geteuid() == 0 else ()
    program = Program(tacho, host, "service=on", before=unprivileged)
    program.threads_after("hide")
    program.await_thread()
    program.finish()
    assert any("not dumpable" in text for text in tacho.json("report", "out.tacho")["notices"])


SPIN_THEN_EXEC = """
import os, time
while time.process_time() < 0.3:
    pass
os.execvp("sh", ["sh", "-c", "echo ready; read line"])
"""


def test_a_thread_leaves_its_cpu_time_behind_at_an_exec(tacho):
    tacho("run", "-o", "r", "--", sys.executable, "-c", SPIN_THEN_EXEC, input="\n")
    before, after = tacho.query("r", "SELECT cpu_ns FROM threads ORDER BY start_ns")
    assert before["cpu_ns"] > 250e6 and after["cpu_ns"] < 150e6


def test_a_dump_has_no_cpu_time_from_before_an_exec(tacho):
    program = tacho.start_program(tacho.path, "exec", "--", sys.executable, "-c", SPIN_THEN_EXEC)
    assert program.stdout.readline() == "ready\n"
    tacho("dump", program.pid, "-o", "r")
    [thread] = tacho.query("r", "SELECT cpu_ns FROM threads WHERE thread = 'sh'")
    assert thread["cpu_ns"] < 150e6


def test_a_thread_whose_exit_the_recorder_missed_ends_when_it_did(tacho, host):
    run = tacho.start("run", "-q", "-o", "out.tacho", "--", host("unseen_exits"))
    assert run.stdout.readline() == "ready\n"
    run.send_signal(signal.SIGSTOP)
    os.waitpid(run.pid, os.WUNTRACED)
    print(file=run.stdin, flush=True)
    assert run.stdout.readline() == "all gone\n"
    run.send_signal(signal.SIGCONT)
    assert run.wait(60) == 0

    def times(column, table, condition):
        sql = f"select {column} as ns from {table} where {condition} order by 1"
        return [row["ns"] for row in tacho.query("out.tacho", sql)]

    [gone_ns] = times("start_ns", "markers", "name = 'all gone'")
    ends_ns = times("end_ns", "threads", "tid != pid")
    assert len(ends_ns) == 50 and ends_ns[-1] < gone_ns
