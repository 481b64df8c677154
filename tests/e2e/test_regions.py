"""A region is made wherever it can be, found while it has no name, and kept after a failure."""

import contextlib
import os
import shutil
import signal
import socket
import tempfile
import time
from pathlib import Path

import pytest
from fleet_support import Agent
from flight import kill, wait_until
from support import PREFIX, TIMEOUT_S, Tacho

NOBODY = 65534
CONTAINER = ("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc")


class Scene(Tacho):
    """Tacho and hosts/plain_region_cases.c in a folder that any user can use, run as `user`."""

    def __init__(self, folder, region_dir, user):
        super().__init__(folder, region_dir)
        self.path = folder / "bin" / "tacho"
        self.program = folder / "cases"
        self.user = {"user": user, "group": user, "extra_groups": []} if user else {}

    def _options(self, **options):
        return super()._options(**{**self.user, **options})

    def launch(self, *steps, settings="on"):
        """Starts the program always-on, and returns it with the PID that has reported."""
        process = self.start("exec", "--set", settings, "--", self.program, *steps)
        return process, reported(process)

    def states(self):
        return {row["pid"]: row["state"] for row in self.json("ps")}

    def burners(self, recording):
        sql = "select distinct pid from samples where stack like '%burn%'"
        return [row["pid"] for row in self.query(recording, sql)]

    def dumped(self, pid, **options):
        self("dump", pid, "-o", "dump.tacho", **options)
        return self.burners("dump.tacho")

    def record_inside(self, *command):
        """Records with the outside recorder refused, so that only regions count."""
        self.run_program("./plain_deny", "both", "--", self.path, "run", "-o", "in", "--", *command)
        return "in"

    def missed(self, recording):
        return [n for n in self.json("report", recording)["notices"] if "not recorded" in n]


@contextlib.contextmanager
def scene_of(host, user):
    with tempfile.TemporaryDirectory(prefix="tacho-test-") as name:
        with tempfile.TemporaryDirectory(prefix="tacho-test-", dir="/dev/shm") as shared:
            folder = Path(name)
            for part in ("bin", "lib"):
                shutil.copytree(PREFIX / part, folder / part, symlinks=True)
            shutil.copy(host("plain_region_cases"), folder / "cases")
            shutil.copy(host("plain_deny"), folder)
            (folder / "jail").mkdir()
            for public in (folder, Path(shared)):
                public.chmod(0o777)
            with contextlib.closing(Scene(folder, Path(shared) / "regions", user)) as scene:
                yield scene


@pytest.fixture
def user(host):
    with scene_of(host, NOBODY if os.geteuid() == 0 else None) as scene:
        yield scene


@pytest.fixture
def root(host):
    if os.geteuid() != 0:
        pytest.skip("only root can change user or root directory")
    with scene_of(host, None) as scene:
        yield scene


def reported(process):
    pid, lowest_descriptor = map(int, process.stdout.readline().split())
    assert lowest_descriptor == 3
    return pid


def resume(process):
    process.communicate("\n", TIMEOUT_S)
    return process.returncode


def is_gone(pid):
    try:
        return not os.path.exists(f"/proc/{pid}/exe") and len(os.listdir(f"/proc/{pid}/task")) < 2
    except (FileNotFoundError, ProcessLookupError):
        return True


def remove_directory(scene, pid):
    """A new thread shares the program's descriptors, so only the link tells that it has its own."""
    firsts = Path(f"/proc/{pid}/task").glob
    wait_until(lambda: any(os.path.realpath(fd).endswith(".region") for fd in firsts("*/fd/0")))
    shutil.rmtree(scene.region_dir)


def test_a_failing_exit_is_kept(user):
    process, pid = user.launch("burn", "report", "fail")
    assert resume(process) == 1
    assert user.states() == {pid: "exited"} and user.dumped(pid) == [pid]


def test_a_crash_is_kept_though_its_handler_exits_cleanly(user):
    process, pid = user.launch("report", "fault")
    assert resume(process) == 0
    user("exec", "--", "true")
    assert user.states() == {pid: "dead"}


def test_a_loop_of_failures_evicts_neither_a_crash_nor_a_server(user):
    server, _ = user.launch("report", "fail")
    crash, _ = user.launch("report", "abort")

    def server_life_ns():
        [row] = [row for row in user.json("ps") if row["pid"] == server.pid]
        return time.time_ns() - row["start_unix_ns"]

    wait_until(lambda: server_life_ns() > 1.2e9)
    assert (resume(server), resume(crash)) == (1, -signal.SIGABRT)
    loop = "for i in $(seq 30); do /bin/false; sh -c 'kill -9 $$'; done; true"
    user("exec", "--", "sh", "-c", loop)
    states = user.states()
    assert (states.pop(server.pid), states.pop(crash.pid)) == ("exited", "dead")
    assert 16 + 8 <= len(states) < 40


def test_the_regions_of_a_killed_run_outlast_the_next(user):
    run = user.start("run", "--", user.program, "burn", "report")
    pid = reported(run)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    wait_until(lambda: is_gone(pid))
    user.record("true")
    assert user.states() == {pid: "dead"} and user.dumped(pid) == [pid]
    assert [path.suffix for path in user.region_dir.iterdir()] == [".region"]


def test_a_run_writes_out_an_ended_image_before_its_own_end(user):
    run = user.start("run", "-o", "out", "--", user.program, "burn", "exec", "report")
    pid = reported(run)
    [partial] = user.work_dir.glob(".tacho-partial-*")
    sql = "select stack from samples where stack like '%burn%' limit 1"
    wait_until(lambda: "burn" in user("query", partial, sql, "--csv", status=None).stdout)
    assert resume(run) == 0 and user.burners("out") == [pid]
    assert len(user.json("report", "out")["processes"]) == 2


@pytest.mark.parametrize(
    "steps", ["setuid fork", "chroot fork", "chroot setuid fork fork", "setuid fork exec"]
)
def test_a_run_records_children_that_cannot_reach_its_directory(root, steps):
    run = root.start("run", "-o", "out", "--", root.program, *steps.split(), "burn", "report")
    pid = reported(run)
    assert resume(run) == 0
    assert root.burners("out") == [pid] and root.missed("out") == []


@pytest.mark.parametrize("steps", ["chroot offline fork", "chroot seccomp fork"])
def test_a_child_that_is_out_of_reach_is_recorded_from_outside(root, steps):
    recording = root.record(root.program, *steps.split(), "burn")
    assert len(root.burners(recording)) == 1 and root.missed(recording) == []


@pytest.mark.parametrize("step", ["offline", "seccomp"])
def test_a_child_that_is_out_of_all_reach_is_unharmed_and_noted(root, step):
    recording = root.record_inside(root.program, "chroot", step, "fork", "burn")
    assert root.burners(recording) == [] and len(root.missed(recording)) == 1


@pytest.mark.parametrize("steps", ["fork", "exec"])
def test_a_run_goes_on_after_its_directory_is_removed(user, steps):
    run = user.start("run", "-o", "out", "--", user.program, "report", steps, "burn", "report")
    reported(run)
    shutil.rmtree(user.region_dir)
    print(file=run.stdin, flush=True)
    pid = reported(run)
    assert resume(run) == 0 and user.burners("out") == [pid]


def test_a_run_records_on_a_full_file_system(root):
    script = "mount -t tmpfs -o size=4k none jail; head -c 4096 /dev/zero >jail/filler; "
    script += "TACHO_DIR=jail bin/tacho run -o out -- ./cases fork burn"
    root.run_program("unshare", "--mount", "sh", "-ec", script)
    assert len(root.burners("out")) == 1 and root.missed("out") == []


def test_a_run_takes_no_region_without_its_secret(user):
    script = 'TACHO_RUN_DIR=/none TACHO_RUN_SOCKET=$(echo "$TACHO_RUN_SOCKET" | sed "$0") "$1" burn'
    for edit, count in (("", 1), (r"s/^\(.\{36\}\)./\1!/", 0)):
        recording = user.record_inside("sh", "-c", script, edit, user.program)
        assert (len(user.burners(recording)), len(user.missed(recording))) == (count, 1 - count)


@pytest.mark.parametrize("is_owner", [True, False])
def test_a_region_is_handed_only_to_the_user_of_the_run(user, is_owner):
    name = os.urandom(18).hex()
    variable = f"{name}{'s' * 36}{os.geteuid() + (not is_owner)}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"\0tacho-{name}")
        listener.listen()
        listener.settimeout(TIMEOUT_S)
        user("exec", "--", "true", env={"TACHO_RUN_DIR": "/none", "TACHO_RUN_SOCKET": variable})
        with listener.accept()[0] as connection:
            descriptors = socket.recv_fds(connection, 64, 1)[1]
    assert [os.fstat(number).st_mode & 0o777 for number in descriptors] == [0o600] * is_owner
    for number in descriptors:
        os.close(number)


@pytest.mark.parametrize("step", ["spawn", "vfork"])
def test_a_spawned_program_is_recorded_or_noted(user, step):
    assert user.missed(user.record(user.program, step, "/bin/true", "vfork", "/none")) == []
    [notice] = user.missed(user.record_inside(user.program, f"{step}-bare", "/bin/true"))
    assert "a child of cases" in notice


def test_a_child_after_chroot_is_dumped_while_it_lives(root):
    _, pid = root.launch("chroot", "fork", "burn", "report")
    assert root.states()[pid] == "running" and root.dumped(pid) == [pid]


def test_a_child_after_setuid_records_as_its_new_user(root):
    process, pid = root.launch("setuid", "fork", "burn", "report", "fail")
    assert f"belongs to user {NOBODY}" in root("dump", pid, "-o", "outside").stderr
    assert resume(process) == 1
    nobody = {"user": NOBODY, "group": NOBODY, "env": {"TACHO_DIR": ""}}
    root("dump", pid, "--remove", "-o", "out", **nobody)
    assert root.burners("out") == [pid]


def test_a_child_makes_the_directory_again(user):
    process, parent = user.launch("report", "fork", "burn", "report", "fail")
    shutil.rmtree(user.region_dir)
    print(file=process.stdin, flush=True)
    child = reported(process)
    assert resume(process) == 1
    assert user.states()[child] == "exited" and user.dumped(child) == [child]


@pytest.mark.parametrize("state", ["running", "stopped"])
def test_a_live_process_is_found_after_its_region_is_removed(user, state):
    process, pid = user.launch("burn", "report", settings="service=on")
    remove_directory(user, pid)
    user("set", pid, "rate=200")
    if state == "stopped":
        process.send_signal(signal.SIGSTOP)
    wait_until(lambda: user.states() == {pid: state})
    assert user.dumped(pid) == user.dumped(user.json("ps")[0]["id"]) == [pid]
    assert user.json("ps", env={"TACHO_DIR": user.work_dir / "other"}) == []


def test_root_finds_a_removed_region_that_no_thread_holds(root):
    _, pid = root.launch("burn", "report")
    shutil.rmtree(root.region_dir)
    assert root.states() == {pid: "running"} and root.dumped(pid) == [pid]


@pytest.mark.parametrize("steps, states", [([], []), (["fail"], ["exited"]), (["abort"], ["dead"])])
def test_a_removed_region_is_put_back_by_a_failure(user, steps, states):
    process, pid = user.launch("burn", "report", *steps)
    shutil.rmtree(user.region_dir)
    resume(process)
    assert list(user.states().values()) == states
    assert not states or user.dumped(pid) == [pid]


@pytest.mark.parametrize("settings", ["on", "service=off"])
def test_a_child_that_holds_the_lock_keeps_no_process_alive(user, settings):
    process, pid = user.launch("clone", "report", settings=settings)
    assert user.states() == {pid: "running"}
    process.kill()
    wait_until(lambda: user.states() == {pid: "dead"})
    process.wait()
    assert user.states() == {pid: "dead"}
    user("dump", pid, "--remove")


def test_nor_does_it_for_a_run(user):
    run = user.start("run", "-o", "out", "--", user.program, "fork", "clone", "abort")
    assert run.wait(TIMEOUT_S) == 128 + signal.SIGABRT
    assert "outlived" not in str(user.json("report", "out")["notices"])


def test_nor_does_it_in_another_pid_namespace(root):
    script = "bin/tacho exec -- ./cases clone burn abort; echo; read line"
    root.start_program(*CONTAINER, "sh", "-c", script).stdout.readline()
    assert list(root.states().values()) == ["dead"]


def test_nor_does_a_process_that_is_given_the_same_pid(root):
    script = """bin/tacho exec --set service=off -- ./cases clone burn abort & wait; first=$!
        echo $((first - 1)) >/proc/sys/kernel/ns_last_pid; sleep 60 &
        test $! = $first && bin/tacho ps"""
    assert " dead " in root.run_program(*CONTAINER, "sh", "-c", script).stdout


def test_a_killed_process_is_dated_by_the_last_round(user):
    """It keeps running, or the service thread would park."""
    process, pid = user.launch("report", *["burn"] * 1000, settings="service=on,wall=off,usage=off")
    print(file=process.stdin, flush=True)
    seen = set()

    def has_seen_rounds():
        [row] = user.json("ps")
        life_ns = row["seen_unix_ns"] - row["start_unix_ns"]
        seen.update([life_ns] * (life_ns > 2e9))
        times = sorted(seen)
        return len(times) > 1 and 1e6 < times[-1] - times[-2] < 0.5e9

    wait_until(has_seen_rounds)
    kill(process)
    user("dump", pid, "-o", "out")
    [described] = user.json("report", "out")["processes"]
    assert described["end_ns"] - described["start_ns"] >= max(seen) - 1e6


def test_the_agent_finds_a_removed_region_and_sees_its_process_die(tacho, host):
    program = host("plain_region_cases"), "clone", "report"
    process = tacho.start("exec", "--set", "service=on", "--", *program)
    remove_directory(tacho, reported(process))
    agent = Agent(tacho)
    assert agent.total("tacho_processes") == 1
    kill(process)
    wait_until(lambda: agent.total("tacho_crashes_total") == 1)
