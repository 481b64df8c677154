"""What stays of a recording when its file cannot be written, is removed, or its writer dies."""

import os
import random
import re
import resource
import shutil
import signal

import pytest
from flight import ask, kill, launch, wait_until
from support import TIMEOUT_S


def file_limit(size_bytes):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, size_bytes))


def kept_path(tacho, message):
    return tacho.work_dir / re.search(r"is kept in (\S+)", message)[1]


def line_count(tacho, path):
    sql = "select count(*) from markers where name = 'line'"
    result = tacho("query", path, "--csv", sql, status=None)
    return int(result.stdout.split()[-1]) if result.returncode == 0 else 0


def noise(seed):
    return random.Random(seed).randbytes(3000).hex()


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "r.tacho"
    path.write_text("earlier")
    return path


@pytest.fixture
def start_run(tacho, host):
    """Starts `tacho run` on a program that has recorded one line, and waits for more."""

    def start(output):
        run = tacho.start("run", "-o", output, host("flight_cases"), "echo")
        assert run.stdout.readline() == "ready\n"
        ask(run, "first")
        return run

    return start


def finish(process, status):
    message = process.communicate(timeout=TIMEOUT_S)[1]
    assert process.returncode == status, message
    return message


def await_partial(tacho, lines):
    [partial] = tacho.work_dir.glob(".tacho-partial-*")
    wait_until(lambda: line_count(tacho, partial) == lines)
    return partial


def test_a_run_that_cannot_write_keeps_its_start_and_the_earlier_file(tacho, start_run, earlier):
    run = start_run(earlier)
    ask(run, noise(20))  # fills a block, since an idle program is written out only every 30 s
    partial = await_partial(tacho, 2)
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (partial.stat().st_size + 2000,) * 2)
    for seed in range(20):
        ask(run, noise(seed))
    message = finish(run, 1)
    kept = kept_path(tacho, message)
    assert "File too large" in message and "Saved" not in message
    assert earlier.read_text() == "earlier" and set(tacho.work_dir.iterdir()) == {earlier, kept}
    assert line_count(tacho, kept) == 2 and "cut off" in tacho("report", kept).stdout


def test_a_run_that_wrote_nothing_readable_leaves_no_file(tacho, start_run, earlier):
    run = start_run(earlier)
    [partial] = tacho.work_dir.glob(".tacho-partial-*")
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (10, 10))
    os.truncate(partial, 0)
    assert "is kept" not in finish(run, 1)
    assert earlier.read_text() == "earlier" and list(tacho.work_dir.iterdir()) == [earlier]


def test_a_run_killed_with_its_program_leaves_a_file_that_is_pointed_out(tacho, start_run):
    run = start_run("r.tacho")
    partial = await_partial(tacho, 1)
    assert "killed" not in tacho("report", "r.tacho", status=1).stderr
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    assert kept_path(tacho, tacho("report", "r.tacho", status=1).stderr) == partial
    assert "is kept" not in tacho("run", "-o", "other.tacho", "true").stderr
    assert kept_path(tacho, tacho("run", "-o", "r.tacho", "true").stderr) == partial
    assert line_count(tacho, partial) == 1


@pytest.mark.parametrize("removal", ["rm -r out", "rm out/deep/.tacho-partial-*"])
def test_a_run_whose_output_is_removed_saves_it_again(tacho, removal):
    (tacho.work_dir / "out/deep").mkdir(parents=True)
    assert "Saved" in tacho("run", "-o", "out/deep/r", "sh", "-c", removal).stderr
    assert os.listdir(tacho.work_dir / "out/deep") == ["r"]
    assert "rm" in [process["name"] for process in tacho.json("report", "out/deep/r")["processes"]]


@pytest.mark.parametrize(
    "obstacle, folder", [("mkdir out/r", "out"), ("rm -r out; touch out", "tmp")]
)
def test_a_run_that_cannot_name_its_file_keeps_it_elsewhere(tacho, tmp_path, obstacle, folder):
    for name in "out", "tmp":
        (tmp_path / name).mkdir()
    options = {"status": 1, "env": {"TMPDIR": tmp_path / "tmp"}}
    kept = kept_path(tacho, tacho("run", "-o", "out/r", "sh", "-c", obstacle, **options).stderr)
    assert kept.parent == tmp_path / folder
    assert "exited with status 0" in tacho("report", kept).stdout


def test_a_run_does_not_write_over_its_program(tacho):
    program = shutil.copy("/bin/true", tacho.work_dir)
    assert "the program itself" in tacho("run", "-o", "true", program, status=1).stderr
    tacho.run_program(program)


@pytest.fixture
def echo(tacho, host):
    process = launch(tacho, host("flight_cases"), "echo", "rate=off")
    ask(process, "first")
    return process


@pytest.fixture
def start_record(tacho, echo):
    def start(*options):
        (tacho.work_dir / "out").mkdir()
        recorder = tacho.start("record", echo.pid, "-o", "out/r", *options)
        wait_until(lambda: line_count(tacho, "out/r") == 1)
        return recorder

    return start


def remove_while_stopped(process, path):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    shutil.rmtree(path)


SHAPES = [(), ("--max-size", "1G"), ("--max-size", "512K")]


@pytest.mark.parametrize("options", SHAPES)
def test_record_saves_a_removed_output_again(tacho, echo, start_record, options):
    recorder = start_record(*options)
    remove_while_stopped(recorder, tacho.work_dir / "out")
    recorder.send_signal(signal.SIGCONT)
    for seed in range(30):
        ask(echo, noise(seed))
    echo.communicate()
    assert "Saved" in finish(recorder, 0)
    assert line_count(tacho, "out/r") == 31
    assert (len(list(tacho.work_dir.glob("out/r/*"))) > 1) == ("512K" in options)


@pytest.mark.parametrize("options", SHAPES[:2])
def test_record_leaves_a_replacement_alone(tacho, echo, start_record, options):
    recorder = start_record(*options)
    remove_while_stopped(recorder, tacho.work_dir / "out")
    other = tacho.work_dir / ("out/r/part-00000001.tacho" if options else "out/r")
    other.parent.mkdir(parents=True)
    other.write_text("other")
    recorder.send_signal(signal.SIGCONT)
    ask(echo, "second")
    echo.communicate()
    message = finish(recorder, 1)
    assert "Saved" not in message and other.read_text() == "other"
    assert line_count(tacho, kept_path(tacho, message)) == 2


def test_record_says_that_its_file_was_written_over(tacho, echo, start_record):
    recorder = start_record()
    (tacho.work_dir / "out/r").write_text("other")
    echo.communicate()
    message = finish(recorder, 1)
    assert "wrote over out/r" in message and "is kept" not in message


def test_record_replaces_an_earlier_file_only_with_a_recording(tacho, echo, earlier):
    record = ("record", echo.pid, "-o", earlier)
    assert "File too large" in tacho(*record, status=1, preexec_fn=file_limit(100)).stderr
    assert earlier.read_text() == "earlier"
    recorder = tacho.start(*record)
    wait_until(lambda: line_count(tacho, earlier) == 1)
    assert "another process" in tacho(*record, status=1).stderr
    ask(echo, "second")
    echo.communicate()
    finish(recorder, 0)
    assert line_count(tacho, earlier) == 2 and list(tacho.work_dir.iterdir()) == [earlier]


def test_record_keeps_an_earlier_file_if_the_process_ends_in_the_delay(tacho, echo, earlier):
    recorder = tacho.start("record", echo.pid, "-o", earlier, "--delay", "1h")
    descriptors = f"/proc/{recorder.pid}/fd"
    wait_until(
        lambda: str(earlier) in tacho.run_program("ls", "-l", descriptors, status=None).stdout
    )
    kill(echo)
    assert "during the delay" in finish(recorder, 1) and earlier.read_text() == "earlier"


def test_record_appends_to_standard_output(tacho, echo, earlier):
    with open(earlier, "a") as output:
        tacho("record", echo.pid, "-o", "/dev/stdout", "--duration", "1ms", stdout=output)
    assert earlier.read_bytes().startswith(b"earlier\x89TACHO")


def test_parts_are_merged_and_never_written_over(tacho, echo, tmp_path):
    (tmp_path / "all").mkdir()
    parts = "all/r.tacho"
    tacho("record", echo.pid, "-o", f"{parts}/", "--duration", "1ms", "--last", "1h")
    [part] = (tmp_path / parts).iterdir()
    before = part.read_bytes()
    for command in ("cut", "--from", "0s"), ("scrub",), ("export", "--format", "folded"):
        assert "recording itself" in tacho(*command, parts, "-o", part, status=None).stderr
    assert part.read_bytes() == before
    tacho("merge", "all", "-o", "merged")
    assert line_count(tacho, "merged") == 1
