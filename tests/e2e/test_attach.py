"""record, top and dump of processes that nobody prepared, and of families, as an ordinary user."""

import contextlib
import json
import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest
from flight import ask, wait_until
from report_data import cpu_by_function
from servers import Redis, await_port, fetch, free_port
from support import PREFIX, SOURCE_DIR, TIMEOUT_S, Tacho, run
from test_real_servers import NGINX_CONF

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
WAYS = {"perf": (), "ptrace": ("plain_deny", "perf", "--")}
REFUSED = ("plain_deny", "both", "--")
both_ways = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


class User(Tacho):
    """Runs everything without privilege, from copies that such a user can reach."""

    def __init__(self, prefix, folder):
        super().__init__(folder, folder / "regions")
        self.path = prefix / "bin" / "tacho"
        self.preload = {"LD_PRELOAD": prefix / "lib" / "libtacho-preload.so", "TACHO": "on"}
        self.env["PATH"] = f"{prefix}/bin:{self.env['PATH']}"
        self.env |= {"HOME": str(folder), "LD_LIBRARY_PATH": str(prefix / "lib")}

    def _options(self, **options):
        return super()._options(**{**NOBODY, **options})

    def launch(self, *prefix, **options):
        process = self.start_program(*prefix, self.path.with_name("plain_attached"), **options)
        assert process.stdout.readline() == "ready\n"
        return process

    @contextlib.contextmanager
    def recording(self, way, *arguments):
        """Records into "r" from before the block until Ctrl-C after it."""
        recorder = self.start_program(*way, self.path, "record", "-o", "r", *arguments)

        def has_begun():
            assert recorder.poll() is None, recorder.stderr.read()
            return self("report", "r", status=None).returncode == 0

        wait_until(has_begun)
        yield recorder
        recorder.send_signal(signal.SIGINT)
        recorder.messages = recorder.communicate(timeout=TIMEOUT_S)[1]
        assert recorder.returncode == 0 and "Saved" in recorder.messages, recorder.messages

    def pids(self, state="cpu", stack="%"):
        sql = f"select distinct pid from samples where state = '{state}' and stack like '{stack}'"
        return {row["pid"] for row in self.query("r", sql)}

    def processes(self):
        return sorted(row["pid"] for row in self.query("r", "select pid from processes"))


@pytest.fixture(scope="module")
def prefix(host):
    with tempfile.TemporaryDirectory(prefix="tacho-test-") as name:
        os.chmod(name, 0o755)
        Path(name, "bin").mkdir()
        for program in (Tacho.path, *map(host, ("plain_deny", "plain_attached", "hangs"))):
            shutil.copy(program, Path(name, "bin"))
        shutil.copytree(PREFIX / "lib", Path(name, "lib"), symlinks=True)
        yield Path(name)


@pytest.fixture
def user(prefix):
    with tempfile.TemporaryDirectory(prefix="tacho-test-") as name:
        os.chmod(name, 0o777)
        with contextlib.closing(User(prefix, Path(name))) as command:
            yield command


def cpu_ns(pid):
    return time.clock_gettime_ns(~pid << 3 | 2)  # how Linux numbers a process's CPU clock


def await_work(*pids, work_ns=150e6):
    goals = {pid: cpu_ns(pid) + work_ns for pid in pids}
    wait_until(lambda: all(cpu_ns(pid) > goal for pid, goal in goals.items()))


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def counts(process):
    return [int(word) for word in ask(process, "counts").split()]


@both_ways
def test_several_processes_and_their_descendants_present_and_future(user, way):
    first, second, stranger = user.launch(), user.launch(), user.launch()
    present = int(ask(first, "fork"))
    before_ns = cpu_ns(second.pid)
    with user.recording(way, f"{first.pid}\n{second.pid}", first.pid):
        inner_ns = cpu_ns(second.pid)
        future = int(ask(second, "fork"))
        await_work(present, future, stranger.pid)
        inner_ns = cpu_ns(second.pid) - inner_ns
    outer_ns = cpu_ns(second.pid) - before_ns
    assert user.processes() == sorted([first.pid, second.pid, present, future])
    assert user.pids(stack="%main;%child_work;crunch") == {present, future}
    assert user.pids("wait", "%main;%epoll_wait%") == {first.pid, second.pid}
    sampled_ns = user.json("report", "r", "--process", second.pid)["cpu"]["sampled_ns"]
    assert 0.9 * inner_ns < sampled_ns < 1.05 * outer_ns
    assert user.query("r", f"select load from usage where pid = {second.pid}")


@both_ways
def test_the_process_is_unharmed_even_if_tacho_is_killed(user, way):
    process = user.launch()
    sent = 0
    for pause_s in (0.3, 0.05, 0.11):
        recorder = user.start_program(
            *way, user.path, "record", process.pid, "-o", "r", "-s", "rate=10000"
        )
        deadline = time.monotonic() + pause_s
        while time.monotonic() < deadline:
            os.kill(process.pid, signal.SIGRTMIN + 1)
            sent += 1
            time.sleep(0.001)
        assert recorder.poll() is None, recorder.stderr.read()
        recorder.kill()
        recorder.wait()
        await_work(process.pid, work_ns=10e6)
    wait_until(lambda: "TracerPid:\t0" in Path(f"/proc/{process.pid}/status").read_text())
    assert counts(process)[1:] == [0, sent]


def test_options_and_every_reader(user):
    process = user.launch()
    ask(process, "fork")
    flags = ("--no-children", "--set", "Rate = 500", "--delay", "10ms", "--duration", "400ms")
    user("record", process.pid, *flags)
    [path] = user.work_dir.glob(f"plain_attached-{process.pid}-*.tacho")
    path.rename(user.work_dir / "r")
    assert user.processes() == [process.pid]
    assert [it["rate_hz"] for it in user.json("report", "r")["processes"]] == [500]
    user("report", "r", "--html", "r.html")
    user("diff", "r", "r")
    assert "zone" in user("why", "r", status=None).stderr + user("why", "r", status=None).stdout
    for ending in ("json", "pftrace", "trace.json", "jfr", "pprof", "svg", "folded"):
        user("export", "r", "-o", f"out.{ending}")
    assert "main;crunch " in (user.work_dir / "out.folded").read_text()
    for words in (("merge", "r"), ("cut", "r", "--from", "1ms"), ("scrub", "r")):
        user(*words, "-o", words[0])
        assert user.json("report", words[0])["cpu"]["samples"] > 0
    assert "rate" in user("record", process.pid, "--set", "rat=1", status=2).stderr


@both_ways
def test_record_ends_with_the_last_process(user, way):
    process = user.launch()
    orphan = int(ask(process, "fork"))
    with user.recording(way, process.pid) as recorder:
        process.kill()
        await_work(orphan, work_ns=30e6)
        assert recorder.poll() is None
        os.kill(orphan, signal.SIGKILL)
        recorder.wait(TIMEOUT_S)


@both_ways
def test_top_agrees_with_the_kernel(user, way):
    process = user.launch()
    pids = [process.pid, int(ask(process, "fork"))]
    before_ns = sum(map(cpu_ns, pids))
    command = (*way, user.path, "top", process.pid, "-n", 2, "-d", "300ms", "--json")
    frames = [json.loads(line) for line in user.run_program(*command).stdout.splitlines()]
    used_ns = sum(map(cpu_ns, pids)) - before_ns
    assert 0 < sum(it["cpu_percent"] / 100 * it["interval_ns"] for it in frames) <= used_ns
    for frame in frames:
        assert frame["pid"] == process.pid and frame["functions"][0]["function"] == "crunch"
        assert sorted(thread["pid"] for thread in frame["threads"]) == sorted(pids)
        shares = sum(thread["cpu_percent"] for thread in frame["threads"])
        assert shares == pytest.approx(frame["cpu_percent"], abs=8)  # a tick of each, twice
    text = user("top", process.pid, "-n", 1, "-d", "200ms", "--set", "rate=off").stdout
    assert "2 threads in 2 processes" in text and "CPU -" not in text


@both_ways
@pytest.mark.parametrize("launcher", ["env", "env TACHO=service=off", "tacho run -o whole"])
def test_a_dump_finds_a_deadlock(user, way, launcher):
    pid = int(user.start_program(*launcher.split(), "hangs", "two").stdout.readline())

    def edges():
        user.run_program(*way, user.path, "dump", pid, "-o", "r")
        deadlocks = user.json("report", "r")["deadlocks"]
        return {(wait["thread"], wait["holder"]) for it in deadlocks for wait in it["threads"]}

    wait_until(lambda: edges() == {("transfer", "audit"), ("audit", "transfer")})
    assert user.processes() == [pid] and user.pids("wait", "%pthread_mutex_lock%") == {pid}


@both_ways
def test_other_mount_and_pid_namespaces(user, way):
    """The program's file exists only in there."""
    script = "mount -t tmpfs none /mnt && cp $0 /mnt/inner && exec /mnt/inner"
    outer = user.launch("unshare", "-Urmpf", "--mount-proc", "sh", "-c", script)
    [pid] = children(outer.pid)
    with user.recording(way, pid):
        ask(outer, "fork")
        await_work(pid, *children(pid))
    assert len(user.pids(stack="%main;%crunch")) == 2
    assert len(user.pids("wait", "%main;%epoll_wait%")) == 1


def test_what_is_in_the_way_is_named(user):
    process = user.launch()
    for words in (("record", "-o", "r", "--duration", "200ms"), ("top", "-n", 1, "-d", "50ms")):
        message = user.run_program(*REFUSED, user.path, *words, process.pid).stderr
        assert "perf" in message and "ptrace" in message and "seccomp" in message
    assert user.pids("wait") == {process.pid} and not user.pids(stack="%crunch")
    if NOBODY:
        foreign = user.launch(user=0)
        for command in ("record", "top", "dump"):
            message = user(command, foreign.pid, status=1).stderr
            assert "another user" in message and "CAP_SYS_PTRACE" in message
        assert list(user.work_dir.glob("*.tacho")) == []


def test_a_failed_start_leaves_no_file(user):
    process = user.launch()
    recorder = user.start("record", process.pid, "-o", "r", "--delay", "1h")
    wait_until((user.work_dir / "r").exists)
    process.kill()
    assert recorder.wait(TIMEOUT_S) == 1 and not (user.work_dir / "r").exists()


@both_ways
def test_a_mixed_family_is_counted_once(user, way):
    process = user.launch(env=user.preload)
    present = int(ask(process, "fork"))
    with user.recording(way, process.pid):
        assert "TracerPid:\t0" in Path(f"/proc/{process.pid}/status").read_text()
        bare = int(ask(process, "bare"))
        wait_until(lambda: bare in user.pids(stack="%child_work;crunch"))
        future = int(ask(process, "fork"))
        await_work(present, future)
    assert user.pids(stack="%crunch") == {process.pid, present, bare, future}
    assert {"fate": "running"} in user.query("r", f"select fate from processes where pid = {bare}")
    for pid in (process.pid, present, future):
        assert user.processes().count(pid) == 1
        sampled_ns = user.json("report", "r", "--process", pid)["cpu"]["sampled_ns"]
        assert sampled_ns < cpu_ns(pid) + 20e6  # two periods of the process's own sampler


def test_a_child_that_is_found_during_its_exec_is_sampled(user):
    """Its region is that of the image which has just gone, and whose sampler with it."""
    process = user.launch(env=user.preload)
    assert ask(process, "grow").strip() == "grown"
    with user.recording(WAYS["ptrace"], process.pid):
        bare = {int(ask(process, "bare")) for _ in range(12)}
        wait_until(lambda: bare <= user.pids(stack="%child_work;crunch"))
    running = user.query("r", "select pid from processes where fate = 'running'")
    assert {row["pid"] for row in running} == {process.pid, *bare}


def test_a_prepared_process_needs_no_permission(user):
    process = user.launch(env=user.preload)
    bare = int(ask(process, "bare"))
    await_work(bare, work_ns=20e6)
    with user.recording(REFUSED, process.pid) as recorder:
        await_work(process.pid)
    assert (
        process.pid in user.pids(stack="%crunch")
        and "not sampled from outside" in recorder.messages
    )
    assert any(
        "not sampled from outside" in notice for notice in user.json("report", "r")["notices"]
    )


def nginx_start(user, require, **options):
    port, conf = free_port(), user.work_dir / "nginx.conf"
    conf.write_text(NGINX_CONF.format(port=port, text="hello"))
    command = (require("nginx"), "-p", user.work_dir, "-e", "errors", "-c", conf)
    server = user.start_program(*command, **options)
    await_port(port, server)
    wait_until(lambda: len(children(server.pid)) == 2)
    return server, f"http://127.0.0.1:{port}/"


def test_a_dump_of_a_prepared_nginx_has_its_workers_and_their_crashes(user, require):
    server, _ = nginx_start(user, require, env=user.preload)
    wait_until(lambda: len(list(user.region_dir.glob("*.region"))) == 3)
    crashed, survivor = children(server.pid)
    wait_until(lambda: user("dump", crashed, "-o", "r") and user.pids("wait", "%epoll%"))
    os.kill(crashed, signal.SIGSEGV)
    wait_until(lambda: len({crashed, *children(server.pid)}) == 3)
    [heir] = set(children(server.pid)) - {survivor}
    family = sorted([server.pid, crashed, survivor, heir])
    wait_until(lambda: user("dump", server.pid, "-o", "r") and user.processes() == family)
    assert "SIGSEGV" in user("report", "r").stdout
    for pid in (server.pid, crashed):
        user("dump", pid, "--no-children", "-o", "r")
        assert user.processes() == [pid]


@both_ways
def test_nginx_across_a_reload(user, require, way):
    server, url = nginx_start(user, require)
    old = set(children(server.pid))
    with user.recording(way, server.pid):
        server.send_signal(signal.SIGHUP)
        wait_until(lambda: not old & set(children(server.pid)))
        summary = user.run_program(require("wrk"), "-t1", "-c8", "-d1s", url).stdout
    assert "Non-2xx" not in summary and "Socket errors" not in summary
    busy = user.pids(stack="%ngx_process_events_and_timers%")
    assert busy & set(children(server.pid)) and old < set(user.processes())
    assert (user.work_dir / "errors").read_text() == ""


@both_ways
def test_redis(user, require, way):
    redis = Redis(user, require)
    with user.recording(way, redis.process.pid):
        redis.ask("debug", "populate", 200000)
        assert redis.load("-t", "incr", "-n", 5000).wait(TIMEOUT_S) == 0
    assert redis.ask("get", "counter:__rand_int__") == "5000"
    assert user.pids(stack="%main;aeMain;%debugCommand%") == {redis.process.pid}
    redis.stop()


def test_postgresql(user, require):
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    programs, port = Path(require(found[-1] if found else "postgres")).parent, free_port()
    user.run_program(programs / "initdb", "--no-sync", "-U", "test", "data")
    options = ("-D", "data", "-p", port, "-h", "127.0.0.1", "-k", user.work_dir, "-F")
    server = user.start_program(programs / "postgres", *options)
    place = ("-h", "127.0.0.1", "-p", port, "-U", "test")
    wait_until(
        lambda: not user.run_program(programs / "pg_isready", *place, status=None).returncode
    )
    sql = "select sum(n) from (select generate_series(1, 5000000) n) numbers"
    for way in WAYS.values():
        (user.work_dir / "r").unlink(missing_ok=True)
        with user.recording(way, server.pid):
            answer = user.run_program(programs / "psql", *place, "-XAtc", sql, "postgres").stdout
        assert answer == "12500002500000\n"
        assert cpu_by_function(user.json("report", "r"))["PostgresMain"] > 50e6
        assert "postgres: checkpointer" in str(user.query("r", "select * from processes"))
    server.send_signal(signal.SIGINT)
    assert server.wait(TIMEOUT_S) == 0


@pytest.fixture(scope="module")
def go_servers(prefix, require):
    whole, stripped = prefix / "bin" / "go-whole", prefix / "bin" / "go-stripped"
    source = SOURCE_DIR / "tests" / "programs" / "server.go"
    run(require("go"), "build", "-o", whole, source)
    run(require("go"), "build", "-ldflags=-s -w", "-o", stripped, source)


@both_ways
@pytest.mark.parametrize("program", ["go-whole", "go-stripped"])
def test_a_go_server(user, go_servers, way, program):
    port = free_port()
    server = user.start_program(program, port)
    await_port(port, server)
    with user.recording(way, server.pid):
        assert len({fetch(f"http://127.0.0.1:{port}/").body for _ in range(100)}) == 1
    assert user.pids(stack="%net/http.(*conn).serve;%main.answer;main.checksum") == {server.pid}


@both_ways
def test_static_busybox(user, require, way):
    """It is stripped, and only its libc has unwind tables."""
    busybox = require("busybox")
    assert "INTERP" not in run("readelf", "-l", busybox).stdout, "install busybox-static"
    process = user.start_program(busybox, "sh", "-c", "read line; while :; do :; done")
    with user.recording(way, process.pid):
        print(file=process.stdin, flush=True)
        await_work(process.pid, work_ns=200e6)
    sql = "select sum(weight_ns) ns from samples where state = 'cpu' and stack like '%busybox+%'"
    assert user.query("r", sql)[0]["ns"] > 150e6
    assert user.pids("wait", "%busybox+%") == {process.pid}


SPIN = ("sh", "-c", "while :; do :; done")


def test_a_recording_starts_when_sampling_does(tacho):
    """With privilege, the kernel's symbols are read first, which takes long."""
    process = tacho.start_program(*SPIN)
    tacho("dump", process.pid, "-o", "r")
    report = tacho.json("report", "r")
    used_ns = report["usage"][0]["user_ns"] + report["usage"][0]["system_ns"]
    assert used_ns < report["cpu"]["sampled_ns"] + 50e6


@both_ways
def test_an_end_that_was_not_seen_is_no_crash(user, way):
    process = user.start_program("sh", "-c", "read line")
    with user.recording(way, process.pid) as recorder:
        recorder.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, recorder.pid, os.WSTOPPED)
        process.communicate("\n", timeout=TIMEOUT_S)
        recorder.send_signal(signal.SIGCONT)
        recorder.wait(TIMEOUT_S)
    text = user("report", "r").stdout
    assert "ended with an unknown status" in text and "Last moments" not in text


@both_ways
def test_the_last_stack_of_a_busy_thread_has_frames(user, way):
    process = user.start_program(*SPIN)
    with user.recording(way, process.pid):
        await_work(process.pid, work_ns=50e6)
    [moment] = user.json("report", "r")["last_moments"]
    assert moment["last_sample"]["stack"] not in ("[no stack]", "[kernel]")


def test_a_dump_reports_on_every_process(user):
    pids = [user.start_program("sleep", "1000").pid for _ in range(3)]
    wait_until(lambda: all("(sleep) S" in Path(f"/proc/{it}/stat").read_text() for it in pids))
    assert "Saved 3 live processes" in user("dump", *pids, "-o", "r").stderr
    text = user("report", "r").stdout
    blocked = text.split("Blocked threads")[1].split("\n\n")[0]
    for pid in pids:
        assert f"Last moments of sleep (pid {pid})" in text and f"(tid {pid})" in blocked


def test_stopped_time_and_loss_are_explained(user):
    stopped, busy = user.launch(), user.launch()
    stopped.send_signal(signal.SIGSTOP)
    with user.recording(REFUSED, stopped.pid, busy.pid):
        await_work(busy.pid, work_ns=50e6)
    text = " ".join(user("report", "r").stdout.split())
    assert "stopped by a signal or a debugger" in text and "from outside, no access" in text
