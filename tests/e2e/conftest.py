"""Fixtures for the end-to-end tests."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from awkward import awkward  # noqa: F401
from browser import browser, page_of  # noqa: F401
from export_readers import firefox_reader
from support import BUILD_DIR, TOOLS_DIR, Tacho


@contextlib.contextmanager
def private_tacho(work_dir):
    with tempfile.TemporaryDirectory(prefix="tacho-test-", dir="/dev/shm") as region_dir:
        with contextlib.closing(Tacho(work_dir, Path(region_dir))) as command:
            yield command


@pytest.fixture
def tacho(tmp_path):
    """The tacho command, working in tmp_path."""
    with private_tacho(tmp_path) as command:
        yield command


@pytest.fixture(scope="module")
def module_tacho(tmp_path_factory):
    """The same, for a module's fixture that makes one recording for several tests."""
    with private_tacho(tmp_path_factory.mktemp("module")) as command:
        yield command


@pytest.fixture(scope="session")
def host():
    """host("NAME") is the path of what tests/hosts/NAME.c was built into."""

    def find(name):
        path = BUILD_DIR / "tests" / name
        if name.startswith("lib_"):
            path = path.with_suffix(".so")
        assert path.exists(), f"{path} is not built; scripts/test builds it"
        return path

    return find


@pytest.fixture(scope="session")
def require():
    """require("xz") is that program's path. The test is skipped if it is not installed."""

    def find(program):
        return shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(
            f"{program} is not installed; scripts/test installs it"
        )

    return find


@pytest.fixture(scope="session")
def profiler_cli(require):
    """The path of Mozilla's profile reader, in a wrapper that gives it a Node it can run on."""
    return require(TOOLS_DIR / "bin" / "profiler-cli")


@pytest.fixture(scope="module")
def reader(profiler_cli, exported):
    """That reader, with the module's own fixture `exported` loaded."""
    with firefox_reader(profiler_cli, exported) as loaded:
        yield loaded


def fail_skip_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI runs every test. {report.longrepr[2]}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_skip_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_skip_in_ci((yield).get_result())
