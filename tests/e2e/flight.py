"""Starts and ends the programs of hosts/flight_cases.c."""

import time

from support import TIMEOUT_S


def launch(tacho, program, scenario, settings="on"):
    process = tacho.start_program(program, scenario, env={"TACHO": settings})
    assert process.stdout.readline() == "ready\n"
    return process


def ask(process, line):
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def kill(process):
    process.kill()
    process.wait()


def run_to_death(tacho, program, scenario, settings="on"):
    process = tacho.start_program(program, scenario, env={"TACHO": settings})
    process.wait(TIMEOUT_S)
    return process.pid


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
