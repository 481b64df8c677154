"""The self-contained command, alone in a root directory with only /proc, /dev and /tmp."""

import gzip
import re
import shutil
from pathlib import Path

import pytest
from support import BUILD_DIR, SOURCE_DIR, run

STANDALONE = BUILD_DIR / "standalone" / "tacho"
ENTER = """mount --rbind /proc root/proc && mount --rbind /dev root/dev &&
    exec env -i TERM=xterm LANG=de_DE.UTF-8 $(command -v chroot) root /tacho "$@" """


@pytest.fixture(autouse=True)
def debian(require):
    require("dpkg-query")


@pytest.fixture
def alone(tacho):
    """Runs the file in the empty root, whose /tmp is root/tmp of the working folder."""
    for name in ("proc", "dev", "tmp"):
        (tacho.work_dir / "root" / name).mkdir(parents=True)
    shutil.copy(STANDALONE, tacho.work_dir / "root")
    enter = ("unshare", "--map-root-user", "--mount", "sh", "-c", ENTER, "sh")
    return lambda *arguments, **options: tacho.run_program(*enter, *arguments, **options)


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
    libraries = run("ldd", tacho.path).stdout
    assert "libglib" in libraries
    assert not re.search("curl|microhttpd|ssl|gnutls", libraries)
