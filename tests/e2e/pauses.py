"""Repeats, once, a test whose check failed while a hypervisor had stopped the machine.

Some kernels charge such a pause to the CPU clock of the thread that was running, so a host program
does less work than the test asked for. A crash, a hang or a wrong exit status is never repeated.
"""

import os
from pathlib import Path

import pytest
import support
from _pytest.runner import runtestprotocol

PAUSE_MS = 50


def stolen_ms():
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks * 1000 // os.sysconf("SC_CLK_TCK")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    error = call.excinfo
    (yield).get_result().is_failed_check = (
        error is not None
        and error.errisinstance(AssertionError)
        and error.traceback[-1].path != Path(support.__file__)
    )


def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    before_ms = stolen_ms()
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    paused_ms = stolen_ms() - before_ms
    failures = [(report.when, report.is_failed_check) for report in reports if report.failed]
    if paused_ms >= PAUSE_MS and failures == [("call", True)]:
        item.warn(UserWarning(f"repeated after a pause of {paused_ms} ms"))
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
