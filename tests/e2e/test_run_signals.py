"""tacho run stands in for its program: signals, the terminal and job control."""

import fcntl
import os
import re
import select
import signal
import termios

import pytest


class Terminal:
    """A pseudo-terminal, and a program that runs as the leader of its session."""

    def __init__(self, tacho, *command):
        self.fd, device = os.openpty()
        self.process = tacho.start_program(
            *command,
            stdin=device,
            stdout=device,
            stderr=device,
            env={"TERM": "dumb"},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        os.close(device)
        self.unread = ""

    def type(self, text):
        os.write(self.fd, text.encode())

    def expect(self, pattern):
        while not (match := re.search(pattern, self.unread)):
            assert select.select([self.fd], [], [], 20)[0], self.unread
            self.unread += os.read(self.fd, 4096).decode(errors="replace")
        self.unread = self.unread[match.end() :]
        return match[0]

    def number(self):
        return int(self.expect(r"\d+\r\n"))


@pytest.fixture
def echo(host):
    return host("plain_signal_echo")


def test_signals_are_passed_on_and_the_recording_is_saved(tacho, echo):
    process = tacho.start("run", "-o", "out.tacho", echo)
    pid = int(process.stdout.readline())
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1):
        process.send_signal(number)
        assert int(process.stdout.readline()) == number
    process.terminate()
    assert process.wait(20) == 128 + signal.SIGTERM
    assert tacho.json("report", "out.tacho")["processes"][0]["pid"] == pid


def test_ctrl_c_saves_the_recording(tacho):
    terminal = Terminal(tacho, tacho.path, "run", "sh", "-c", "echo ready; read line")
    terminal.expect("ready")
    terminal.type("\x03")
    terminal.expect("Saved sh.tacho")
    assert terminal.process.wait(20) == 128 + signal.SIGINT
    assert len(tacho.json("report", "sh.tacho")["processes"]) == 1


def test_ctrl_c_arrives_once(tacho, echo):
    terminal = Terminal(tacho, tacho.path, "run", echo)
    terminal.number()
    # With tacho stopped, the program takes its own copy first, so a second could not merge with it.
    terminal.process.send_signal(signal.SIGSTOP)
    os.waitpid(terminal.process.pid, os.WUNTRACED)
    terminal.type("\x03")
    assert terminal.number() == signal.SIGINT
    terminal.process.send_signal(signal.SIGCONT)
    terminal.process.send_signal(signal.SIGUSR1)
    assert terminal.number() == signal.SIGUSR1


def test_a_hangup_reaches_the_program(tacho, tmp_path):
    terminal = Terminal(tacho, tacho.path, "run", "sh", "-c", "echo ready; exec sleep 60")
    terminal.expect("ready")
    os.close(terminal.fd)
    assert terminal.process.wait(20) == 128 + signal.SIGHUP
    assert (tmp_path / "sh.tacho").exists()


@pytest.mark.parametrize("stop, keys", [(":", "\x1a"), ("kill -TSTP $$", "")])
def test_a_shell_can_suspend_and_resume_the_job(tacho, stop, keys):
    program = f"echo ready; {stop}; read line; echo got $line; exit 4"
    job = '"$0" run -q sh -c "$1"; echo stopped $?; fg > /dev/null; echo ended $?'
    terminal = Terminal(tacho, "bash", "-mc", job, tacho.path, program)
    terminal.expect("ready")
    terminal.type(keys)
    terminal.expect(f"stopped {128 + signal.SIGTSTP}")
    terminal.type("it\n")
    terminal.expect("got it")
    terminal.expect("ended 4")


def test_stopping_the_program_alone_does_not_stop_tacho(tacho):
    code = "(sleep 0.3; while kill -CONT $$; do sleep 0.1; done) 2>&- & kill -STOP $$; kill $!"
    tacho("run", "sh", "-c", code, timeout=20)
