"""Programs with too much of something, too little, or in a container."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from awkward import said
from report_data import calls_by_zone, cpu_by_function, loss_by_cause
from support import PREFIX, SOURCE_DIR, TIMEOUT_S

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
CONTAINER = ("unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc")
CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"


@pytest.fixture
def container(tacho):
    """container("SCRIPT") starts a command that runs the script in one, and then the rest."""
    if tacho.run_program(*CONTAINER, "true", status=None).returncode != 0:
        pytest.skip("this system does not let users make namespaces")
    return lambda script="true": (*CONTAINER, "sh", "-ec", f'{script}; exec "$@"', "sh")


@pytest.fixture
def public(host):
    """A folder that any user can use, with the installed tree and two programs."""
    with tempfile.TemporaryDirectory(prefix="tacho-test-") as name:
        folder = Path(name)
        for part in ("bin", "lib"):
            shutil.copytree(PREFIX / part, folder / part, symlinks=True)
        for program in ("awkward_resources_optional", "why_cases", "plain_deny"):
            shutil.copy(host(program), folder)
        folder.chmod(0o777)
        yield folder


def needs_root():
    if os.geteuid() != 0:
        pytest.skip("only root can act as a second user")


def assert_work_is_sampled(tacho, recording, rate_hz):
    """It burns 800 ms. Half of the rate allows for a busy machine, and is above the tick's."""
    sql = """select count(*) n, total(weight_ns) ns from samples
        where state = 'cpu' and stack like '%work_in_thread%'"""
    [work] = tacho.query(recording, sql)
    assert work["ns"] > 600e6 and work["n"] > 0.8 * rate_hz / 2


def assert_only_zones_are_lost(report):
    assert "only from outside, without zones" in said(report) and not calls_by_zone(report)
    assert cpu_by_function(report)["work_in_thread"] > 0


def test_endless_distinct_stacks_take_flat_memory(tacho, host):
    program = (host("awkward_stacks_optional"), "endless_distinct_stacks")
    tacho("exec", "--set", "size=2M", "--", *program)
    tacho.run_program(host("awkward_stacks"), program[1], env={"TACHO": "size=2M"})


def test_a_hundred_thousand_short_threads_take_flat_memory_and_stay_distinct(awkward):
    report = awkward("resources", "short_threads", "size=2M, rate=100")
    assert calls_by_zone(report) == {"in thread": 100000}
    [(zones, threads)] = awkward.rows("select count(*), count(distinct thread_id) from zones")
    assert zones == threads >= 100000 - sum(loss_by_cause(report).values())


def test_two_thousand_live_threads(awkward):
    awkward("resources", "live_threads", "rate=1000")
    assert awkward.rows("select count(distinct thread_id) from zones") == [(2000,)]


@pytest.mark.parametrize(
    "limit, words",
    [
        ("--sigpending=2", "ulimit -i"),
        ("--fsize=5000000", "smaller than size="),
    ],
)
def test_under_a_low_limit_it_records_less_and_says_so(awkward, limit, words):
    report = awkward("resources", "work", "rate=1000", before=("prlimit", limit))
    assert awkward.stdout == "done\n" and words in said(report)


def test_with_no_room_for_a_region_it_samples_from_outside_and_says_so(awkward):
    report = awkward("resources", "work", "rate=1000", before=("prlimit", "--fsize=4096"))
    assert awkward.stdout == "done\n" and "ulimit -f" in said(report)
    assert_only_zones_are_lost(report)


def test_a_run_with_no_region_at_all_says_so(tacho, host):
    run = (tacho.path, "run", "-o", "/dev/null", host("awkward_resources"), "work")
    result = tacho.run_program("prlimit", "--fsize=4096", *run)
    assert result.stdout == "done\n" and "only from outside, without zones" in result.stderr


def test_under_tacho_run_the_rate_takes_none_of_the_programs_descriptors(tacho, awkward):
    report = awkward("resources", "work", "rate=2000", before=("prlimit", "--nofile=5"))
    assert awkward.stdout == "done\n" and "tick rate" not in said(report)
    assert calls_by_zone(report) == {"work": 8}
    assert_work_is_sampled(tacho, awkward.recording, 2000)


def test_on_its_own_with_few_descriptors_it_samples_at_the_tick_and_says_so(tacho, awkward):
    command = ("prlimit", "--nofile=5", *awkward.command("resources", "work"))
    assert tacho("exec", "--set", "rate=1000", "--", *command).stdout == "done\n"
    [snapshot] = tacho.region_dir.rglob("*.tacho")
    assert "ulimit -n" in said(tacho.json("report", snapshot))


@pytest.mark.parametrize(
    "script",
    [
        "mount -t tmpfs -o size=4k none place; head -c 4096 /dev/zero >place/filler",
        "mount -t tmpfs -o size=200k none place",
        "mount -t tmpfs -o ro none place",
        "export TACHO_DIR=/no/such/place",
    ],
    ids=["full", "filling", "read-only", "missing"],
)
def test_a_useless_directory_does_not_disturb_the_program(tacho, host, container, script):
    (tacho.work_dir / "place").mkdir()
    env = {"TACHO_DIR": tacho.work_dir / "place", "TACHO": "snapshot_at_exit=on"}
    preload = f"LD_PRELOAD={PREFIX}/lib/libtacho-preload.so"
    for program in (
        [host("awkward_resources")],
        ["env", preload, host("awkward_resources_optional")],
    ):
        result = tacho.run_program(*container(script), *program, "flood", env=env, input="\n")
        assert result.stdout == "ready\ndone\n"


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL], ids=["stopped", "killed"])
def test_the_program_never_waits_for_its_reader(tacho, awkward, fate):
    command = awkward.command("resources", "flood")
    reader = tacho.start("run", "-o", awkward.recording, "--set", "size=2M", "--", *command)
    assert reader.stdout.readline() == "ready\n"
    reader.send_signal(fate)
    print(file=reader.stdin, flush=True)
    assert reader.stdout.readline() == "done\n"
    if fate == signal.SIGSTOP:
        reader.send_signal(signal.SIGCONT)
        assert reader.wait(TIMEOUT_S) == 0
        lost = loss_by_cause(tacho.json("report", awkward.recording))["reader behind"]
        [(read,)] = awkward.rows("select count(*) from zones")
        assert read < 3000000 <= read + lost < 3001000


def test_a_program_that_denies_itself_perf_events_keeps_the_rate(tacho, awkward):
    assert "tick rate" not in said(awkward("resources", "denies_perf_event_open", "rate=2000"))
    assert_work_is_sampled(tacho, awkward.recording, 2000)


def record_denied(tacho, host, awkward, denied, scenario):
    """The report of a run in which the command too is denied perf events, ptrace or both."""
    run = (tacho.path, "run", "-o", awkward.recording, "--set", "rate=10000", "--")
    command = (host("plain_deny"), denied, "--", *run, *awkward.command("resources", scenario))
    assert tacho.run_program(*command).stdout == "done\n"
    return tacho.json("report", awkward.recording)


def test_without_perf_events_it_samples_at_the_tick_and_says_so(tacho, host, awkward):
    report = record_denied(tacho, host, awkward, "perf", "work")
    assert "tick rate" in said(report) and cpu_by_function(report)["work_in_thread"] > 600e6


def test_without_process_vm_readv_own_stacks_are_still_whole(awkward):
    assert cpu_by_function(awkward("resources", "denies_process_vm_readv"))["start_thread"] > 600e6


@pytest.mark.parametrize(
    "call, words",
    [
        ("timer_create", "gave them no timer"),
        ("close_range", "close_range is denied"),
    ],
)
def test_any_other_denied_call_does_not_disturb_the_program(awkward, call, words):
    report = awkward("resources", f"denies_{call}")
    assert awkward.stdout == "done\n"
    assert words in said(report)


@pytest.mark.parametrize("call", ["madvise", "flock"])
def test_a_denied_call_that_a_region_needs_is_noted(tacho, host, awkward, call):
    report = awkward("resources", f"denies_{call}", "rate=1000")
    assert awkward.stdout == "done\n"
    assert_only_zones_are_lost(report)
    assert "was not recorded" in said(record_denied(tacho, host, awkward, "both", f"denies_{call}"))


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the counter of arm64 is always used")
def test_another_clock_source_means_the_monotonic_clock(tacho, host, container):
    (tacho.work_dir / "source").write_text("hpet\n")
    command = (*container(f"mount --bind source {CLOCK_SOURCE}"), host("why_cases"), "sleeping")
    recording = tacho.record(*command)
    report = tacho.json("report", recording, "--process", "why_cases")
    assert [process["tick_ns"] for process in report["processes"]] == [1]
    [zones] = tacho.query(recording, "select min(duration_ns) ns from zones where name = 'decoy'")
    assert 200e3 <= zones["ns"] < 210e3


def test_two_containers_share_a_directory(tacho, host, container):
    for _ in range(2):
        program = (host("awkward_resources"), "flood")
        process = tacho.start_program(*container(), *program, env={"TACHO": "on"})
        assert process.stdout.readline() == "ready\n"
    listed = tacho.json("ps")
    assert [row["pid"] for row in listed] == [1, 1] and listed[0]["id"] != listed[1]["id"]
    assert "several containers" in tacho("dump", 1, "-o", "out", status=1).stderr
    tacho("dump", listed[1]["id"], "-o", "out")


def test_everything_works_as_an_ordinary_user_in_a_small_container(tacho, public, container):
    script = """mount -t tmpfs -o size=64m none /dev/shm
        ./plain_deny perf -- bin/tacho run -o denied.tacho --set heap=on -- \
            ./awkward_resources_optional work
        bin/tacho run -o why.tacho -- ./why_cases lock
        bin/tacho why why.tacho request >why.txt
        bin/tacho exec -- ./why_cases hang <&3 &
        until bin/tacho ps | grep -q why_cases; do sleep 0.1; done
        bin/tacho set $! rate=250
        until bin/tacho dump $! -o live.tacho && bin/tacho report live.tacho | grep -q planted_hang
        do sleep 0.1; done
        kill -9 $!
        wait
        bin/tacho dump $! -o dead.tacho"""
    user = NOBODY if os.geteuid() == 0 else ()
    env = {"TACHO_DIR": "", "LD_LIBRARY_PATH": public / "lib"}
    process = tacho.start_program(
        *user, *container(f"exec 3<&0; {script}"), "true", cwd=public, env=env
    )
    assert process.wait(TIMEOUT_S) == 0, process.stderr.read()

    denied = tacho.json("report", public / "denied.tacho")
    assert "tick rate" in said(denied) and cpu_by_function(denied)["work_in_thread"] > 600e6
    assert "waiting for a lock in planted_lock" in (public / "why.txt").read_text()
    assert "crashed or was killed" in tacho("report", public / "dead.tacho").stdout


def test_a_linked_setuid_program_ignores_the_variable(tacho, public):
    needs_root()
    source = SOURCE_DIR / "tests/hosts/awkward_resources.c"
    flags = ("-D_GNU_SOURCE", f"-I{PREFIX}/include", f"-L{public}/lib", f"-Wl,-rpath,{public}/lib")
    tacho.run_program("gcc", source, *flags, "-ltacho", "-o", public / "program")
    command = (*NOBODY, public / "program", "say_whether_active")
    assert tacho.run_program(*command, cwd=public, env={"TACHO": "on"}).stdout == "active\n"
    (public / "program").chmod(0o4755)
    assert tacho.run_program(*command, cwd=public, env={"TACHO": "on"}).stdout == "off\n"


@pytest.mark.parametrize("plant", ["ln -s $PWD/trap", "mkdir -m 777"], ids=["link", "directory"])
def test_a_directory_that_another_user_planted_is_refused(tacho, public, plant):
    needs_root()
    (public / "trap").mkdir()
    script = f"""mount -t tmpfs none /dev/shm
        {" ".join(NOBODY)} {plant} /dev/shm/tacho-0
        TACHO=snapshot_at_exit=on LD_PRELOAD=$PWD/lib/libtacho-preload.so \
            ./awkward_resources_optional work
        ls -A /dev/shm/tacho-0/
        exec bin/tacho ps"""
    command = ("unshare", "--mount", "sh", "-ec", script)
    result = tacho.run_program(*command, cwd=public, env={"TACHO_DIR": ""}, status=1)
    assert result.stdout == "done\n" and "/dev/shm/tacho-0" in result.stderr


def build_program(tacho, compiler, name, *extra):
    source = SOURCE_DIR / "tests" / "hosts" / f"{name}.c"
    flags = ("-D_GNU_SOURCE", f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib")
    tacho.run_program(compiler, "-g", source, *flags, "-Wl,--no-as-needed", *extra, "-o", "program")


@pytest.mark.parametrize("flag", ["-fsanitize=address", "-fsanitize=thread", "-l:libjemalloc.so.2"])
@pytest.mark.parametrize("how", ["-ltacho", "-DTACHO_OPTIONAL"])
def test_sanitizers_and_jemalloc_report_nothing_false(tacho, flag, how):
    build_program(tacho, "gcc", "awkward_resources", flag, how)
    unload = ("env", "-u", "LD_PRELOAD") if how == "-ltacho" else ()
    result = tacho("run", "-o", "out", "--", "setarch", "-R", *unload, "./program", "work")
    assert result.stdout == "done\n" and "Sanitizer" not in result.stderr
    assert calls_by_zone(tacho.json("report", "out")) == {"work": 8}


@pytest.mark.parametrize("compiler", ["gcc", "clang-14"])
@pytest.mark.parametrize("scenario", ["watch", "forked", "periodic"])
def test_a_sanitizers_allocator_is_free_whenever_the_program_may_fork(tacho, compiler, scenario):
    build_program(tacho, compiler, "awkward_sanitizer", "-fsanitize=address", "-ltacho")
    program = ("setarch", "-R", "./program", scenario)
    with_thread = tacho("exec", "--set", "service=on", "--", *program)
    assert with_thread.stdout == "some before, 0 after\n"
    # Here Tacho has no thread, unless a callback needs one.
    before = "some" if scenario == "periodic" else "none"
    for how in ("exec",), ("run", "-o", "out"):
        assert tacho(*how, "--", *program).stdout == f"{before} before, 0 after\n"


@pytest.mark.parametrize("compiler", ["gcc", "clang-14"])
@pytest.mark.parametrize("env", [{}, {"TACHO": "on"}], ids=["off", "on"])
def test_a_leak_checker_finds_only_the_programs_own_leaks(tacho, compiler, env):
    build_program(tacho, compiler, "awkward_leak_check", "-fsanitize=address", "-ltacho")
    program = ("setarch", "-R", "./program")
    assert tacho.run_program(*program, "tidy", env=env).stderr == ""
    assert "4 byte(s) leaked" in tacho.run_program(*program, "leaky", env=env, status=1).stderr
