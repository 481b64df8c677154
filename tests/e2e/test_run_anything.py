"""`tacho run` records what cannot load Tacho or take its signal, and follows daemons.

Everything runs as an ordinary user, with perf events allowed and refused.
"""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from flight import wait_until
from servers import fetch, free_port
from support import TIMEOUT_S, run

SPIN_C = """
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) void spin(long ms)
{
    for (clock_t end = clock() + ms * 1000; clock() < end;)
        for (volatile int i = 0; i < 300000; i++)
            continue;
}

__attribute__((noinline)) void masked(void)
{
    spin(100);
}

__attribute__((noinline)) void *brief(void *unused)
{
    spin(2);
    return unused;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    sigset_t all;
    sigfillset(&all);
    if (!strcmp(mode, "block"))
        sigprocmask(SIG_BLOCK, &all, NULL);
    if (!strcmp(mode, "spawn")) {
        pid_t pid;
        posix_spawn(&pid, argv[2], NULL, NULL, argv + 2, (char *[]){NULL});
        return wait(NULL) != pid;
    }
    if (!strcmp(mode, "work"))
        spin(1100);
    if (!strcmp(mode, "daemon") || !strcmp(mode, "work")) {
        if (daemon(1, 0) != 0)
            return 1;
        if (argc > 2) {
            spin(50);
            prctl(PR_SET_DUMPABLE, 0);
            sigprocmask(SIG_BLOCK, &all, NULL);
            spin(100);
            sigprocmask(SIG_UNBLOCK, &all, NULL);
            usleep(50000);
        }
        for (int i = 0; i < 6000 && access("go", F_OK) != 0; i++)
            usleep(10000);
    }
    if (!strcmp(mode, "stretch")) {
        spin(100);
        sigprocmask(SIG_BLOCK, &all, NULL);
        masked();
        sigprocmask(SIG_UNBLOCK, &all, NULL);
    }
    bool has_threads = !strcmp(mode, "threads"), has_children = !strcmp(mode, "children");
    for (int i = 0; i < 100 && (has_threads || has_children); i++) {
        pthread_t thread;
        if (has_threads && pthread_create(&thread, NULL, brief, NULL) == 0)
            pthread_join(thread, NULL);
        else if (fork() == 0)
            _exit(brief(NULL) != NULL);
        wait(NULL);
    }
    spin(has_threads || has_children ? 0 : 400);
    return fclose(fopen("done", "w"));
}
"""

SPIN_GO = """package main

import "syscall"

var sum int

//go:noinline
func spin() {
    for i := 0; i < 3000000; i++ { sum += i }
}

func main() {
    for usage := (syscall.Rusage{}); usage.Utime.Nano() < 5e8; syscall.Getrusage(0, &usage) {
        spin()
    }
}
"""

NGINX_CONF = """pid nginx.pid; error_log errors;
events {{}}
http {{
    access_log off; gzip on; gzip_comp_level 9; gzip_types *; gzip_http_version 1.0;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; root .; }}
}}
"""

BOTH_WAYS = pytest.mark.parametrize("deny", [None, "perf"])


@pytest.fixture(scope="module")
def home(module_tacho, host, require):
    """A folder that any user can read, with Tacho and the programs."""
    with tempfile.TemporaryDirectory(prefix="tacho-test-") as name:
        folder = Path(name)
        for part in ("bin", "lib"):
            shutil.copytree(module_tacho.path.parents[1] / part, folder / part, symlinks=True)
        shutil.copy(host("plain_deny"), folder)
        (folder / "spin.c").write_text(SPIN_C)
        (folder / "spin.go").write_text(SPIN_GO)
        run("gcc", "-O1", "spin.c", "-o", "dynamic", cwd=folder)
        run("gcc", "-O1", "-static", "spin.c", "-o", "static", cwd=folder)
        run(require("musl-gcc"), "-O1", "spin.c", "-o", "musl", cwd=folder)
        run(require("go"), "build", "-ldflags=-s -w", "-o", "go", "spin.go", cwd=folder)
        folder.chmod(0o755)
        yield folder


class User:
    """Runs commands as an ordinary user, in a folder of their own."""

    def __init__(self, tacho, home):
        self.tacho, self.home = tacho, home
        self.folder = Path(tempfile.mkdtemp(dir=home))
        self.folder.chmod(0o777)
        self.recording = self.folder / "out.tacho"
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        place = ["env", "-C", self.folder, f"TACHO_DIR={self.folder}/r"]
        self.prefix = nobody * (os.geteuid() == 0) + place

    def start(self, deny, *arguments):
        denial = [self.home / "plain_deny", deny, "--"] if deny else []
        record = [self.home / "bin/tacho", "run", "-q", "-o", self.recording]
        return self.tacho.start_program(*self.prefix, *denial, *record, *arguments)

    def report(self):
        return self.tacho.json("report", self.recording)

    def sampled_ms(self, function):
        sql = f"""select total(weight_ns) / 1e6 as ms from samples
            where state = 'cpu' and stack like '%{function}%'"""
        return self.tacho.query(self.recording, sql)[0]["ms"]

    def assert_covered(self):
        report = self.report()
        assert 0.95 <= report["cpu"]["sampled_ns"] / report["cpu"]["kernel_ns"] <= 1.1
        assert not [n for n in report["notices"] if "not recorded" in n or "every spare" in n]
        return report

    def let_daemon_finish(self):
        assert not (self.folder / "done").exists()
        (self.folder / "go").touch()
        wait_until((self.folder / "done").exists)


@pytest.fixture
def user(tacho, home):
    return User(tacho, home)


@contextlib.contextmanager
def daemon_of(pid_file, stop_signal):
    """Ends the daemon if the test has not."""
    try:
        yield
    finally:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int(pid_file.read_text().split()[0]), stop_signal)


@BOTH_WAYS
@pytest.mark.parametrize(
    "command",
    [
        "../static",
        "../musl",
        "../go",
        "env -i ../dynamic",
        "../dynamic block",
        "../dynamic spawn ../static",
    ],
)
def test_samples_cover_the_kernels_count(user, deny, command):
    assert user.start(deny, *command.split()).wait(TIMEOUT_S) == 0
    user.assert_covered()
    assert user.sampled_ms("spin") > 340


def test_a_stretch_with_signals_blocked_gets_its_time(user):
    assert user.start(None, "../dynamic", "stretch").wait(TIMEOUT_S) == 0
    user.assert_covered()
    assert 90 < user.sampled_ms("masked") < 110 and user.sampled_ms("sigmask") < 10


@pytest.mark.parametrize("kind", ["threads", "children"])
def test_short_lives_are_covered_once(user, kind):
    assert user.start(None, "../dynamic", kind).wait(TIMEOUT_S) == 0
    cpu = user.report()["cpu"]
    assert 0.95 <= cpu["sampled_ns"] / cpu["kernel_ns"] <= 1.05
    assert user.sampled_ms("brief") > 150


@BOTH_WAYS
def test_a_process_with_a_region_is_there_once(user, deny):
    assert user.start(deny, "../dynamic").wait(TIMEOUT_S) == 0
    report = user.assert_covered()
    assert [process["name"] for process in report["processes"]] == ["dynamic"]
    assert len(report["threads"]) == 1


def test_with_no_view_from_outside_only_what_loads_tacho_is_recorded(user):
    refused = user.start("both", "../static")
    assert refused.wait(TIMEOUT_S) == 126 and "statically linked" in refused.stderr.read()
    assert not (user.folder / "done").exists()
    assert user.start("both", "sh", "-c", "../dynamic; ../static; true").wait(TIMEOUT_S) == 0
    assert 340 < user.sampled_ms("spin") < 600
    assert any("was not recorded" in notice for notice in user.report()["notices"])


@pytest.mark.parametrize("deny", [None, "perf", "both"])
def test_a_daemon_is_recorded_to_its_end(user, deny):
    recorder = user.start(deny, "../dynamic", "daemon")
    assert "Recording until it ends" in recorder.stderr.readline()
    user.let_daemon_finish()
    assert recorder.wait(TIMEOUT_S) == 0 and user.sampled_ms("spin") > 340


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_daemon_running(user, number):
    recorder = user.start(None, "--until=all", "sh", "-c", "../static daemon; exit 3")
    assert "Recording until it ends" in recorder.stderr.readline()
    recorder.send_signal(number)
    assert recorder.wait(TIMEOUT_S) == 3
    assert "running" in [process["fate"] for process in user.report()["processes"]]
    user.let_daemon_finish()


def test_an_interrupted_recording_does_not_advise_waiting(user):
    recorder = user.start(None, "../dynamic", "daemon")
    assert "Recording until it ends" in recorder.stderr.readline()
    recorder.terminate()
    assert recorder.wait(TIMEOUT_S) == 0
    notices = str(user.report()["notices"])
    user.let_daemon_finish()
    assert "was interrupted" in notices and "--until" not in notices


@BOTH_WAYS
def test_a_daemon_that_hides_gets_one_notice(user, deny):
    (user.folder / "go").touch()
    assert user.start(deny, "../dynamic", "daemon", "hide").wait(TIMEOUT_S) == 0
    notices = user.report()["notices"]
    assert len([n for n in notices if "dumpable" in n.lower() or "debugger" in n]) == 1, notices


def test_a_setuid_command_runs_with_its_privilege(user, require):
    command, output = [require("mount"), "--version"], "mount"
    if os.geteuid() == 0:
        shutil.copy(require("id"), user.folder)
        os.chown(user.folder / "id", 1, 1)
        (user.folder / "id").chmod(0o4755)
        command, output = ["./id"], "euid=1("
    recorder = user.start(None, *command)
    assert recorder.wait(TIMEOUT_S) == 0 and output in recorder.stdout.read()
    assert "is setuid" in recorder.stderr.read()
    assert user.report()["processes"][-1]["name"] == Path(command[0]).name


def test_a_job_that_leaves_a_server_behind_is_not_waited_for(user):
    recorder = user.start(None, "../dynamic", "work")
    assert recorder.wait(TIMEOUT_S) == 0 and "Not waiting" in recorder.stderr.readline()
    user.let_daemon_finish()


def test_the_option_decides_outright(user):
    assert user.start(None, "--until", "Command", "../dynamic", "daemon").wait(TIMEOUT_S) == 0
    user.let_daemon_finish()
    assert "command or all" in user.tacho("run", "--until=x", "true", status=2).stderr


@BOTH_WAYS
def test_postgresql_started_by_pg_ctl(user, require, deny):
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    programs = Path(require(found[-1] if found else "postgres")).parent
    as_user = (*user.prefix, programs / "initdb")
    user.tacho.run_program(*as_user, "--no-sync", "--no-locale", "-U", "test", "data")
    options = f"-h '' -k {user.folder} -F -c jit=off"
    with daemon_of(user.folder / "data/postmaster.pid", signal.SIGINT):
        start = (programs / "pg_ctl", "-D", "data", "-l", "log", "-o", options, "start")
        recorder = user.start(deny, *start)
        assert "left postgres" in recorder.stderr.readline()
        sql = "do $$ begin for i in 1..1500000 loop perform; exit when i > 1e6; end loop; end $$"
        place = ("-h", user.folder, "-U", "test")
        user.tacho.run_program(programs / "psql", *place, "-Xc", sql, "postgres")
    assert recorder.wait(TIMEOUT_S) == 0
    titles = [process.get("title") for process in user.assert_covered()["processes"]]
    # While it shuts down, the checkpointer adds what it is doing.
    assert any((title or "").startswith("postgres: checkpointer") for title in titles), titles
    assert user.sampled_ms("PostgresMain") > 100


@BOTH_WAYS
def test_nginx_as_a_daemon(user, require, deny):
    port, conf = free_port(), user.folder / "nginx.conf"
    conf.write_text(NGINX_CONF.format(port=port))
    (user.folder / "page").write_text(" ".join(str(i * i) for i in range(200000)))
    with daemon_of(user.folder / "nginx.pid", signal.SIGQUIT):
        recorder = user.start(deny, require("nginx"), "-p", user.folder, "-e", "errors", "-c", conf)
        assert "left nginx" in recorder.stderr.readline()
        for _ in range(3):
            assert fetch(f"http://127.0.0.1:{port}/page", headers={"Accept-Encoding": "gzip"}).body
    assert recorder.wait(TIMEOUT_S) == 0
    titles = [process.get("title") for process in user.assert_covered()["processes"]]
    assert "nginx: worker process" in titles and user.sampled_ms("deflate") > 100
