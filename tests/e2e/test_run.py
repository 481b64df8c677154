"""tacho run: what the program sees, which processes are followed, and what is refused."""

import os
import resource
import shutil
import signal
import stat
from pathlib import Path

import pytest
from flight import wait_until
from support import PREFIX, run

PYTHON = "/usr/bin/python3"
WHOLE_ARCHIVE = ["-Wl,--whole-archive", PREFIX / "lib/libtacho.a", "-Wl,--no-whole-archive"]


def processes(tacho, recording):
    return tacho.json("report", recording)["processes"]


def notices(tacho, recording):
    return " ".join(tacho.json("report", recording)["notices"])


def script(path, text):
    path.write_bytes(text.encode())
    path.chmod(0o755)
    return path


def limited(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


@pytest.fixture(scope="module")
def compile_c(require, tmp_path_factory):
    def build(*flags, body="return 0;"):
        program = tmp_path_factory.mktemp("built") / "program"
        source = f"int main(void) {{ {body} }}"
        run(require("cc"), "-xc", "-", "-xnone", "-o", program, *flags, input=source)
        return program

    return build


@pytest.fixture(scope="module")
def static_program(compile_c):
    return compile_c("-static")


def test_streams_pass_through_and_the_summary_goes_to_stderr(tacho, tmp_path):
    result = tacho("run", "sh", "-c", "cat; echo warning >&2", input="data\n")
    assert result.stdout == "data\n"
    assert result.stderr.startswith("warning\n")
    assert "tacho report sh.tacho" in result.stderr
    assert os.listdir(tmp_path) == ["sh.tacho"]
    assert os.listdir(tacho.region_dir) == []
    assert tacho("run", "--quiet", "true").stderr == ""


@pytest.mark.parametrize("ending, status", [("exit 7", 7), ("kill -9 $$", 137)])
def test_exits_with_the_status_of_the_command(tacho, ending, status):
    recording = tacho.record("sh", "-c", ending, status=status)
    (process,) = processes(tacho, recording)
    assert (process.get("exit_status") or 128 + process["signal"]) == status


def test_a_crash_keeps_every_zone(tacho, host):
    recording = tacho.record(host("zone_count"), 1000, "crash", status=128 + signal.SIGSEGV)
    (zone,) = tacho.json("report", recording)["zones"]
    assert zone["calls"] == 1000


def test_the_program_inherits_descriptors_signals_and_limits(tacho):
    def prepare():
        os.close(0)
        os.dup2(1, 9)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))

    for command in (
        ["ls", "/proc/self/fd"],
        ["grep", "-hE", "SigBlk|SigIgn|open files", "/proc/self/status", "/proc/self/limits"],
    ):
        options = {"preexec_fn": prepare, "close_fds": False}
        alone = tacho.run_program(*command, **options).stdout
        assert tacho("run", *command, **options).stdout == alone


def test_settings_are_layered(tacho):
    def seen(*flags, **options):
        return set(tacho("run", *flags, "printenv", "TACHO", **options).stdout.strip().split(","))

    assert "rate=1000" in seen()
    flags = ["--set", "rate=5,signal=winch", "--set", "Rate = 7 Hz"]
    assert seen(*flags, env={"TACHO": "off,size=2MB,rate=3"}) >= {
        "on",
        "rate=7",
        "size=2M",
        "signal=WINCH",
    }


def test_an_existing_preload_stays_first(tacho):
    result = tacho("run", "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
    assert result.stdout == f"libm.so.6:{PREFIX}/lib/tacho/${{PLATFORM}}.so\n"


def test_works_from_a_prefix_that_ld_preload_cannot_name(tacho, tmp_path):
    prefix = tmp_path / "my tools:1"
    for folder in ("bin", "lib"):
        shutil.copytree(PREFIX / folder, prefix / folder, True, shutil.ignore_patterns("*.a"))
    assert tacho.run_program(prefix / "bin/tacho", "run", "-q", "true").stderr == ""
    assert [process["name"] for process in processes(tacho, "true.tacho")] == ["true"]


def test_records_a_program_built_with_address_sanitizer(tacho, compile_c):
    recording = tacho.record(compile_c("-fsanitize=address", body="return 5;"), status=5)
    assert processes(tacho, recording)[0]["exit_status"] == 5  # the next is the leak checker


def test_follows_fork_and_exec(tacho):
    code = "import os; os.fork() or os.execv('/bin/true', ['true']); os.wait()"
    recording = tacho.record(PYTHON, "-c", code)
    parent, forked, execed = processes(tacho, recording)
    assert (forked["name"], execed["name"]) == (parent["name"], "true")
    assert forked["pid"] == execed["pid"] != parent["pid"]
    assert "not recorded" not in notices(tacho, recording)


def test_short_processes_are_all_saved_and_their_regions_removed_meanwhile(tacho):
    loop = "for i in $(seq 1000); do /bin/true; done; sleep 0.5; ls $TACHO_RUN_DIR | wc -l"
    assert int(tacho("run", "sh", "-c", loop).stdout) < 500
    assert [process["name"] for process in processes(tacho, "sh.tacho")].count("true") == 1000


def test_more_live_processes_than_descriptors(tacho):
    loop = "for i in $(seq 200); do sleep 1 & done; wait"
    recording = tacho.record("sh", "-c", loop, preexec_fn=limited(resource.RLIMIT_NOFILE, 128))
    assert [process["name"] for process in processes(tacho, recording)].count("sleep") == 200


def test_processes_that_are_found_late_are_joined_to_their_regions(tacho):
    """The stopped recorder loses their fork events, and finds them when they are a second old."""
    start = "for i in $(seq 200); do sleep 3 & done"
    script = f"kill -STOP $PPID; {start}; sleep 1.2; kill -CONT $PPID; wait"
    recording = tacho.record("sh", "-c", script)
    assert [process["name"] for process in processes(tacho, recording)].count("sleep") == 201


def test_a_ring_is_drained_while_the_program_runs(tacho, host):
    recording = tacho.record(host("zone_count"), 10_000_000, settings="size=8M")
    report = tacho.json("report", recording)
    lost = sum(loss["records"] for loss in report["loss"])
    assert report["zones"][0]["calls"] == 10_000_000
    assert 10_000_000 - lost > (8 << 20) // 8


def test_a_child_that_outlives_the_command_is_noted_and_unharmed(tacho):
    late = "exec 3<&0; (: > started; read line <&3; /bin/echo got $line) &"
    wait = "until [ -e started ]; do :; done"
    process = tacho.start("run", "-q", "sh", "-c", f"{late} {wait}")
    assert process.wait(20) == 0
    assert os.listdir(tacho.region_dir) == []
    assert "outlived the command" in notices(tacho, "sh.tacho")
    assert process.communicate("it\n", 20) == ("got it\n", "")
    wait_until(lambda: not os.listdir(tacho.region_dir))  # echo closes its output before it ends


def test_a_killed_run_is_cleared_away_once_its_processes_are_dead(tacho):
    process = tacho.start("run", "sh", "-c", "echo $$; read line; echo got $line")
    program = Path(f"/proc/{int(process.stdout.readline())}")
    process.kill()
    process.wait()
    tacho.record("true")
    assert len(os.listdir(tacho.region_dir)) == 1
    assert process.communicate("it\n", 20)[0] == "got it\n"
    wait_until(lambda: not (program / "exe").exists())
    wait_until(lambda: tacho.record("true") and not os.listdir(tacho.region_dir))


def test_an_exec_that_escapes_is_noted(tacho, host, static_program):
    for command in (["env", static_program], ["env", "-i", "/bin/true"]):
        tacho.run_program(host("plain_deny"), "both", "--", tacho.path, "run", *command)
        assert "was not recorded" in notices(tacho, "env.tacho")


def test_the_archive_leaves_no_call_for_a_handler_to_bind(compile_c):
    program = compile_c("-Wl,-z,lazy", *WHOLE_ARCHIVE)
    relocations = run("readelf", "-rW", program).stdout.splitlines()
    for function in ("_dl_find_object", "clock_gettime", "__errno_location"):
        (line,) = [line for line in relocations if f" {function}@" in line]
        assert "GLOB_DAT" in line


def test_a_static_program_linked_with_tacho_is_recorded(tacho, compile_c):
    assert len(processes(tacho, tacho.record(compile_c("-static", "-s", *WHOLE_ARCHIVE)))) == 1


def test_a_script_needs_no_first_line(tacho, tmp_path):
    assert tacho("run", script(tmp_path / "bare", "echo $1"), "word").stdout == "word\n"


@pytest.fixture
def refused(tacho, tmp_path):
    """Runs a command that must fail, checks that nothing changed, and returns the message."""

    def attempt(*arguments, status, **options):
        earlier = tmp_path / "earlier.tacho"
        earlier.write_text("earlier")
        files = set(os.listdir(tmp_path))
        result = tacho("run", "-o", earlier, *arguments, status=status, **options)
        assert earlier.read_text() == "earlier"
        assert set(os.listdir(tmp_path)) == files
        assert os.listdir(tacho.region_dir) == []
        assert result.stderr.startswith("tacho") and not result.stdout
        return result.stderr

    return attempt


def test_refuses_what_cannot_be_run(refused, tmp_path):
    (tmp_path / "data").write_text("")
    assert "command not found" in refused("no-such-command", status=127)
    assert "No such file" in refused("./missing", status=127)
    assert "write ./data" in refused("data", status=127)
    assert "chmod +x" in refused("./data", status=126)
    assert "a directory" in refused(tmp_path, status=126)
    assert "/no/sh" in refused(script(tmp_path / "lost", "#!/no/sh\n"), status=126)
    assert "Windows" in refused(script(tmp_path / "dos", "#!/bin/sh\r\n"), status=126)
    assert "a script too" in refused(script(tmp_path / "loop", "#!./loop\n"), status=126)


def test_refuses_what_cannot_be_recorded(tacho, refused, tmp_path, static_program, compile_c):
    assert "statically linked" in tacho("exec", static_program, status=126).stderr
    wrapper = script(tmp_path / "wrapper", f"#! {static_program} -x\n")
    assert "statically linked" in tacho("exec", wrapper, status=126).stderr
    assert "is missing" in refused(compile_c("-Wl,-I/lib/ld-musl.so.1"), status=126)
    with open(foreign := compile_c(), "r+b") as file:
        file.seek(18)
        file.write((21).to_bytes(2, "little"))  # e_machine: EM_PPC64
    assert "another architecture" in refused(foreign, status=126)


def test_refuses_bad_settings_and_outputs_before_starting(refused):
    marker = ["touch", "started"]
    assert "did you mean 'rate'" in refused("--set", "raet=5", *marker, status=2)
    assert "variable TACHO" in refused(*marker, env={"TACHO": "size=1"}, status=2)
    assert "rate=off" in refused("--set", "off", *marker, status=2)
    assert "belongs to the program" in refused("-o", "-", *marker, status=2)
    assert "create its directory" in refused("-o", "no/such.tacho", *marker, status=1)
    assert "Is a directory" in refused("-o", ".", *marker, status=1)
    assert "set TACHO_DIR" in refused(*marker, env={"TACHO_DIR": "/dev/null"}, status=1)


def test_recording_nothing_keeps_the_earlier_file(refused):
    no_files = limited(resource.RLIMIT_FSIZE, 0)
    assert "File too large" in refused("true", status=1, preexec_fn=no_files)


def test_a_full_disk_does_not_disturb_the_program(tacho):
    code = "/bin/true; /bin/true; sleep 0.3; echo done; exit 3"
    result = tacho("run", "-o", "/dev/full", "sh", "-c", code, status=3)
    assert result.stdout == "done\n"
    assert "No space left" in result.stderr


def test_the_output_can_be_a_link_a_fifo_or_a_device(tacho, tmp_path):
    (tmp_path / "link").symlink_to("target")
    tacho("run", "-o", "link", "true")
    (tmp_path / "target").chmod(0o640)
    tacho("run", "-o", "link", "true")
    assert (tmp_path / "link").is_symlink()
    assert stat.S_IMODE((tmp_path / "target").stat().st_mode) == 0o640

    os.mkfifo(tmp_path / "fifo")
    reader = tacho.start_program("cp", "fifo", "copy")
    tacho("run", "-o", "fifo", "true")
    assert reader.wait(20) == 0
    assert len(processes(tacho, "target")) == len(processes(tacho, "copy")) == 1
    assert tacho("run", "-o", "/dev/null", "true").stderr == ""


@pytest.mark.parametrize("end", ["exit 0", "kill -9 $$", "kill -SEGV $$"])
def test_a_count_of_cpu_time_that_may_be_old_is_shown_as_a_lower_bound(tacho, end):
    script = f"i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done; {end}"
    summary = tacho("run", "-o", "ended.tacho", "--", "sh", "-c", script, status=None).stderr
    assert "by the kernel's count" in summary
    assert ("CPU time: at least" in summary) == end.startswith("kill")
