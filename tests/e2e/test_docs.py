"""The manual's links lead somewhere, and its commands run."""

import re
import shutil

import pytest
from support import BUILD_DIR, SOURCE_DIR

PAGES = [SOURCE_DIR / "README.md", *sorted((SOURCE_DIR / "docs").glob("*.md"))]
NEEDS_CLICKHOUSE = "fleet.md"  # test_fleet.py runs its commands
INPUTS = ("server", "app", "redis", "old", "new", "before", "after")
ENDLESS = r"tacho (top|tail|record|view) "
PYTHON_APP = """import asyncio, time
async def do_GET():
    while time.thread_time() < 0.5:
        sum(range(10000))
asyncio.run(do_GET())
"""


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_of(page):
    """Those that start with `tacho`, with any further lines of a quoted argument."""
    blocks = "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S))
    commands = re.findall(r"^tacho .*(?:\n {4}.*)*", blocks, re.M)
    return [command for command in commands if not re.search(r"\$!|/var/tmp|redis-server", command)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), anchor


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.fixture(scope="module")
def recording(module_tacho):
    """Long enough for the examples' windows of time."""
    server = BUILD_DIR / "examples" / "server"
    return module_tacho.record("sh", "-c", f"sleep 2; {server}", settings="heap=on")


@pytest.fixture
def stage(tacho, host, recording, require):
    """What the examples take for granted: programs, recordings and a live process."""
    programs = tacho.work_dir / "bin"
    programs.mkdir()
    (programs / "tacho").symlink_to(tacho.path)
    (programs / "jq").symlink_to(require("jq"))
    (programs / "python3").symlink_to(require("/usr/bin/python3"))
    (tacho.work_dir / "app.py").write_text(PYTHON_APP)
    scene = f"exec {host('why_cases')} sleeping"
    scripts = {"server": scene, "app": scene, "bin/flamegraph.pl": "cat"}
    for name, script in scripts.items():
        (tacho.work_dir / name).write_text(f"#!/bin/sh\n{script}\n")
        (tacho.work_dir / name).chmod(0o755)
    (tacho.work_dir / "build").symlink_to(BUILD_DIR)
    tacho.run_program(require("sqlite3"), "big.db", "create table t(x)")
    for name in INPUTS:
        shutil.copy(recording, tacho.work_dir / f"{name}.tacho")
    live = tacho.start_program(host("fleet_scene"), env={"TACHO": "on"})
    print("serve 10", file=live.stdin, flush=True)
    live.stdout.readline()
    return live.pid, {"PATH": f"{programs}:{tacho.env['PATH']}"}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands_of(page) and page.name != NEEDS_CLICKHOUSE],
    ids=lambda page: page.name,
)
def test_commands_run(tacho, stage, page):
    pid, env = stage
    for command in commands_of(page):
        for example, real in (("4242", str(pid)), ("/var/log/", ""), ("malloc ", "text_crc32 ")):
            command = command.replace(example, real)
        command = command.replace("tacho view", "tacho view --no-browser")
        if re.match(ENDLESS, command):
            command = f"timeout --preserve-status --signal INT 1.5 {command}"
        result = tacho.run_program("bash", "-o", "pipefail", "-c", command, env=env, status=None)
        assert result.returncode in (0, 130), f"{command}\n{result.stderr}"
