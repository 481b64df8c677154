"""The self-contained command, alone in a root directory with only /proc, /dev and /tmp."""

import gzip
import itertools
import os
import re
import shutil
from pathlib import Path

import pytest
from support import BUILD_DIR, SOURCE_DIR, run

STANDALONE = BUILD_DIR / "standalone" / "tacho"
ENTER_SCRIPT = """mount --rbind /proc root/proc && mount --rbind /dev root/dev &&
    exec env -i TERM=xterm LANG=de_DE.UTF-8 $(command -v chroot) root "$@" """
ENTER = ("unshare", "--map-root-user", "--mount", "sh", "-c", ENTER_SCRIPT, "sh")
BUSY = """#include <stdio.h>
__attribute__((noinline)) void planted_spin(void) { puts("ready"); fflush(stdout); for (;;); }
int main(void) { planted_spin(); }"""
BRIEF = """#include <time.h>
__attribute__((noinline)) void planted_spin(void) {
    while (clock() < CLOCKS_PER_SEC / 4) for (volatile int i = 0; i < 1000000; i++);
}
int main(void) { planted_spin(); return 7; }"""


@pytest.fixture(autouse=True)
def debian(require):
    require("dpkg-query")


def root_make(tacho):
    root = tacho.work_dir / "root"
    for name in ("proc", "dev", "tmp"):
        (root / name).mkdir(parents=True)
    shutil.copy(STANDALONE, root)
    return root


@pytest.fixture
def alone(tacho):
    """Runs the file in the empty root, whose /tmp is root/tmp of the working folder."""
    root_make(tacho)
    return lambda *arguments, **options: tacho.run_program(*ENTER, "/tacho", *arguments, **options)


def test_it_reads_a_recording_as_the_installed_command_does(tacho, alone, host):
    recording = tacho.record(host("why_cases"), "lock")
    shutil.copy(recording, tacho.work_dir / "root/tmp/a.tacho")
    shutil.copy(recording, tacho.work_dir / "a.tacho")
    for command, *rest in (
        ["report"],
        ["why", "request"],
        ["query", "select count(*) from samples"],
    ):
        expected = tacho(command, "a.tacho", *rest).stdout
        assert expected
        assert alone(command, "/tmp/a.tacho", *rest).stdout.replace("/tmp/a.", "a.") == expected
    alone("report", "/tmp/a.tacho", "--html", "/tmp/a.html")
    assert "uPlot" in (tacho.work_dir / "root/tmp/a.html").read_text()
    alone("export", "/tmp/a.tacho", "-o", "/tmp/a.pb.gz")
    assert b"request" in gzip.decompress((tacho.work_dir / "root/tmp/a.pb.gz").read_bytes())


@pytest.mark.parametrize("command", ["view", "agent", "push", "fleet report"])
def test_a_command_of_the_second_executable_names_it(alone, command):
    message = alone(*command.split(), status=1).stderr
    assert f"'tacho {command}' needs /libexec/tacho/tacho: No such file" in message


@pytest.mark.parametrize("is_static", [True, False])
def test_run_records_from_outside_and_says_so(tacho, alone, is_static):
    source = tacho.work_dir / "brief.c"
    source.write_text(BRIEF)
    link = ("-static",) if is_static else ()
    tacho.run_program("cc", "-O1", *link, "-o", "root/tmp/brief", source)
    if is_static:
        result = alone("run", "-o", "/tmp/a.tacho", "--", "/tmp/brief", status=7)
    else:
        arguments = ("run", "-o", "root/tmp/a.tacho", "--", "root/tmp/brief")
        result = tacho.run_program("root/tacho", *arguments, status=7)
    assert "recording from outside only" in result.stderr
    assert "could make no region" not in result.stderr
    assert "planted_spin" in alone("report", "/tmp/a.tacho").stdout


def test_exec_names_the_missing_library(alone):
    assert "/lib/libtacho-preload.so" in alone("exec", "--", "/tacho", "-V", status=1).stderr


def test_it_prints_the_notice_of_every_archive_in_it(alone):
    notices = alone("--licenses").stdout
    commands = run("ninja", "-C", BUILD_DIR, "-t", "commands", "tacho_standalone").stdout
    names = set(re.findall(r" -l(\S+)", commands.splitlines()[-1]))
    assert "glib-2.0" in names
    for name in names | {"c", "iberty"}:
        archive = Path(run("cc", f"-print-file-name=lib{name}.a").stdout.strip()).resolve()
        package = run("dpkg-query", "--search", archive).stdout.split(":")[0]
        assert Path("/usr/share/doc", package, "copyright").read_text() in notices, name
    for path in (SOURCE_DIR / "web/vendor/LICENSE", Path("/usr/share/common-licenses/LGPL-3")):
        assert path.read_text() in notices


def test_the_installed_command_loads_no_http_library(tacho):
    libraries = run("ldd", tacho.path.parents[1] / "lib/tacho/command.so").stdout
    assert "libglib" in libraries
    assert not re.search("curl|microhttpd|ssl|gnutls", libraries)


@pytest.fixture
def attached(tacho):
    """Starts a static program in the empty root. Returns its pid, and the command in that root."""
    root = root_make(tacho)
    (root / "busy.c").write_text(BUSY)
    tacho.run_program("cc", "-O1", "-static", "-o", root / "tmp/busy", root / "busy.c")
    (root / "busy.c").unlink()
    program = tacho.start_program(*ENTER, "/tmp/busy")
    assert program.stdout.readline() == "ready\n"
    join = ("nsenter", "-t", program.pid, "--user", "--mount", "--root", "--wd")
    return program.pid, ("env", "-i", "TERM=xterm", *join, "--preserve-credentials", "/tacho")


@pytest.mark.parametrize("is_perf_refused", [False, True])
def test_it_records_a_static_program(tacho, attached, host, is_perf_refused):
    pid, command = attached
    deny = (host("plain_deny"), "perf", "--") if is_perf_refused else ()
    tacho.run_program(*deny, *command, "record", pid, "--duration", "500ms", "-o", "/tmp/a.tacho")
    assert "planted_spin" in tacho.run_program(*command, "report", "/tmp/a.tacho").stdout


def test_it_dumps_a_static_program(tacho, attached):
    pid, command = attached
    tacho.run_program(*command, "dump", pid, "-o", "/tmp/a.tacho")
    assert "planted_spin" in tacho.run_program(*command, "report", "/tmp/a.tacho").stdout


def test_top_works_on_a_terminal_without_terminfo(tacho, attached):
    pid, command = attached
    screen, terminal = os.openpty()
    tacho.start_program(*command, "top", pid, "--interval", "200ms", stdout=terminal)
    os.close(terminal)
    with open(screen, errors="replace") as lines:
        assert any("planted_spin" in line for line in itertools.islice(lines, 500))
