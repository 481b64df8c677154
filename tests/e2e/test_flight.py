"""tacho exec, ps and dump, and what dead processes leave."""

import os
import shutil
import signal
import time

import pytest
from flight import ask, kill, launch, run_to_death, wait_until
from support import PREFIX, SOURCE_DIR, run


@pytest.fixture
def cases(host):
    return host("flight_cases")


def states(tacho):
    return {row["pid"]: row["state"] for row in tacho.json("ps")}


def dump(tacho, target, *flags):
    tacho("dump", target, "-o", "dump.tacho", *flags)
    return "dump.tacho"


def check_scene(tacho, recording):
    report = tacho.json("report", recording)
    inside = {m["thread"]: [z["name"] for z in m["inside"]] for m in report["last_moments"]}
    assert inside == {"flight_cases": ["serve"], "worker": ["request", "parse"]}
    assert "chew_on_input" in str(report["functions"])
    totals = tacho.query(recording, "select name, calls from totals")
    assert {row["name"]: row["calls"] for row in totals} == {"done": 100, "counted": 100}


def test_exec_becomes_the_command_and_a_clean_exit_leaves_nothing(tacho):
    shell = tacho.start("exec", "--set", "size=2 MiB", "--", "sh", "-c", "echo $$; read x; exit 0")
    assert int(shell.stdout.readline()) == shell.pid
    assert states(tacho) == {shell.pid: "running"}
    assert "read x" in tacho("ps").stdout
    shell.communicate("\n")
    assert list(tacho.region_dir.glob("*.region")) == []
    tacho("exec", "--", "sh", "-c", "exit 7", status=7)
    assert list(states(tacho).values()) == ["exited"]


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["exec", "--", "no-such-program"], 127, "no-such-program"),
        (["exec", "--set", "rat=5", "--", "true"], 2, "rate"),
        (["dump"], 2, "tacho ps"),
        (["dump", "1", "--last", "5"], 2, "--last"),
        (["dump", "2147483647"], 1, "no process"),
        (["dump", "server"], 1, "not one PID"),
    ],
)
def test_mistakes_are_named(tacho, arguments, status, words):
    assert words in tacho(*arguments, status=status).stderr


@pytest.mark.parametrize("state", ["running", "stopped", "dead"])
def test_a_hung_process_is_dumped_in_any_state(tacho, cases, state):
    process = launch(tacho, cases, "hang")
    if state != "running":
        process.send_signal(signal.SIGSTOP if state == "stopped" else signal.SIGKILL)
    wait_until(lambda: states(tacho) == {process.pid: state})
    check_scene(tacho, dump(tacho, tacho.json("ps")[0]["id"]))


def test_the_report_of_a_crash_opens_with_the_fault_and_the_last_moments(tacho, cases):
    pid = run_to_death(tacho, cases, "crash", "wall=off")
    text = tacho("report", dump(tacho, pid, "--remove")).stdout
    fault, moments = text.split("\n\n")[1:3]
    assert "SIGSEGV in crash (flight_cases.c" in fault and "The history covers all" in moments
    assert "was inside request (" in moments and "chew_on_input" in moments
    assert states(tacho) == {}


def test_a_window_counts_back_from_the_death(tacho, cases):
    pid = run_to_death(tacho, cases, "old_and_new", "service=off")
    time.sleep(0.4)
    for flags, names in (([], ["old", "new"]), (["--last", "300 ms"], ["new"])):
        rows = tacho.query(dump(tacho, pid, *flags), "select name from markers order by start_ns")
        assert [row["name"] for row in rows] == names
    assert "covers the last 300 ms" in tacho("report", "dump.tacho").stdout


def test_a_wrapped_ring_says_how_much_it_covers(tacho, cases):
    process = launch(tacho, cases, "flood", "size=1M")
    ask(process, 1000000)
    recording = dump(tacho, process.pid)
    [described] = tacho.json("report", recording)["processes"]
    [kept] = tacho.query(recording, "select count(*) n, min(start_ns) first_ns from zones")
    assert kept["n"] + described["overwritten_events"] == 1000000
    assert described["start_ns"] < described["events_from_ns"] <= kept["first_ns"] + 1000000
    sql = f"select count(*) n from zones where start_ns < {described['events_from_ns']}"
    assert tacho.query(recording, sql)[0]["n"] <= 1


def test_memory_is_the_same_after_10_and_100_million_zones(tacho, cases):
    process = launch(tacho, cases, "flood", "size=32M,rate=off")
    ask(process, 1)
    after_10 = int(ask(process, 10_000_000))
    assert abs(int(ask(process, 90_000_000)) - after_10) <= 64


def test_names_outlive_the_binary_and_never_come_from_its_successor(tacho, cases, require):
    program = tacho.work_dir / "flight_cases"
    shutil.copy(cases, program)
    env = {"TACHO": "on", "LD_LIBRARY_PATH": PREFIX / "lib"}
    process = tacho.start_program(program, "crash", env=env)
    process.wait()
    tacho("dump", process.pid, "-o", "early.tacho")
    program.unlink()
    check_scene(tacho, "early.tacho")

    source = SOURCE_DIR / "tests" / "hosts" / "flight_cases.c"
    flags = ["-O2", "-g", "-D_GNU_SOURCE", "-DHOT_FUNCTION=impostor", f"-I{SOURCE_DIR}/include"]
    run(require("gcc"), *flags, source, "-o", program, f"-L{PREFIX}/lib", "-ltacho")
    text = tacho("report", dump(tacho, process.pid)).stdout
    assert "was inside request" in text and "shown as addresses" in " ".join(text.split())
    assert "impostor" not in text and "get_stuck" not in text


def test_regions_are_closed_to_other_users(tacho, cases):
    private = tacho.region_dir / "private"
    tacho.env["TACHO_DIR"] = str(private)
    process = launch(tacho, cases, "hang")
    [region] = private.glob("*.region")
    assert (private.stat().st_mode & 0o777, region.stat().st_mode & 0o777) == (0o700, 0o600)
    region.chmod(0o666)
    assert "any user" in tacho("dump", region, status=1).stderr
    region.chmod(0o600)
    if os.geteuid() != 0:
        return
    nobody = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/", "status": 1}
    shutil.copytree(tacho.path.parents[1] / "lib/tacho", tacho.region_dir / "lib/tacho")
    (tacho.region_dir / "bin").mkdir()
    command = shutil.copy(tacho.path, tacho.region_dir / "bin")
    for folder in (tacho.region_dir, private):
        folder.chmod(0o755)
    for words in (["dump"], ["tail"], ["top"], ["record"], ["set"]):
        assert "another user" in tacho.run_program(command, *words, process.pid, **nobody).stderr
        assert "denied" in tacho.run_program(command, *words, region, **nobody).stderr


def test_only_the_newest_crashes_are_kept(tacho, cases):
    alive = launch(tacho, cases, "hang")
    pids = [run_to_death(tacho, cases, "die", "size=1M") for _ in range(22)]
    assert list(states(tacho)) == [alive.pid] + pids[-17:]
    kill(alive)


@pytest.mark.parametrize("preloaded", [False, True])
def test_exec_and_underscore_exit_evict_no_crash(tacho, cases, preloaded):
    crashed = run_to_death(tacho, cases, "fail_to_exec")
    prefix = [tacho.path, "exec", "--"] if preloaded else []
    tacho.run_program(*prefix, cases, "children", env={"TACHO": "on"})
    found = states(tacho)
    assert found.pop(crashed) == "dead"
    assert set(found.values()) == {"exited"}
    assert len(list(tacho.region_dir.glob("*.region"))) <= 1 + 8 + 1


def test_a_failing_underscore_exit_is_kept(tacho, cases):
    text = tacho("report", dump(tacho, run_to_death(tacho, cases, "give_up"))).stdout
    assert "exited with status 3" in text and "was inside handler" in text


def test_dump_names_its_file_and_spares_the_region(tacho, cases):
    process = launch(tacho, cases, "echo", "rate=off")
    tacho("dump", process.pid)
    tacho("dump", process.pid, "-o", "100%%-%p.tacho")
    assert len(list(tacho.work_dir.glob(f"flight_cases-{process.pid}-2*-*.tacho"))) == 1
    assert (tacho.work_dir / f"100%-{process.pid}.tacho").exists()
    [region] = tacho.region_dir.glob("*.region")
    for command in ("dump", "record"):
        assert "region itself" in tacho(command, process.pid, "-o", region, status=1).stderr
    assert "is alive" in tacho("dump", process.pid, "--remove", status=1).stderr
    assert ask(process, "still here") == "marked"
