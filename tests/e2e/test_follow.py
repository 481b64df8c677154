"""tacho record, tail and top."""

import json
import os
import pty
import random
import re
import resource
import select
import signal
import termios
import time

import pytest
from flight import ask, kill, launch, wait_until
from support import TIMEOUT_S


@pytest.fixture
def cases(host):
    return host("flight_cases")


@pytest.fixture
def echo(tacho, cases):
    return launch(tacho, cases, "echo", "rate=off")


def lines_in(tacho, recording):
    sql = "select data from markers where name = 'line' order by start_ns"
    result = tacho("query", recording, "--json", sql, status=None)
    rows = json.loads(result.stdout) if result.returncode == 0 else []
    data = [row["data"] for row in rows]
    return [next(iter((json.loads(d) if isinstance(d, str) else d).values())) for d in data]


def noise(seed):
    return random.Random(seed).randbytes(3000).hex()


def test_several_recorders_follow_one_process_to_its_end(tacho, echo):
    ask(echo, "before")
    recorders = [tacho.start("record", echo.pid, "-o", f"{name}-%p") for name in "abc"]
    paths = [f"{name}-{echo.pid}" for name in "abc"]
    wait_until(lambda: all(lines_in(tacho, path) for path in paths))
    assert "another process" in tacho("record", echo.pid, "-o", paths[0], status=1).stderr
    ask(echo, "during")
    recorders[0].send_signal(signal.SIGINT)
    assert recorders[0].wait(TIMEOUT_S) == 0
    wait_until(lambda: len(lines_in(tacho, paths[1])) == 2)
    kill(recorders[1])
    ask(echo, "after")
    echo.communicate()
    assert recorders[2].wait(TIMEOUT_S) == 0
    early = ["before", "during"]
    assert [lines_in(tacho, path) for path in paths] == [early, early, early + ["after"]]
    assert "exited with status 0" in tacho("report", paths[2]).stdout


def test_delay_and_duration_bound_the_recording(tacho, cases):
    process = launch(tacho, cases, "tick", "rate=off")
    tacho("record", process.pid, "-o", "r", "--delay", "300ms", "--duration", "0.4 s")
    [described] = tacho.json("report", "r")["processes"]
    [zones] = tacho.query("r", "select min(start_ns + duration_ns) first_ns from zones")
    assert zones["first_ns"] >= described["events_from_ns"] >= 300e6
    assert described["end_ns"] - described["events_from_ns"] >= 400e6


def test_the_oldest_parts_go_to_keep_a_size(tacho, echo):
    recorder = tacho.start("record", echo.pid, "-o", "parts", "--max-size", "64 KiB")
    sent = []
    for _ in range(4):
        for _ in range(8):
            sent.append(noise(len(sent)))
            ask(echo, sent[-1])
        wait_until(lambda: sent[-1] in lines_in(tacho, "parts"))
    echo.communicate()
    assert recorder.wait(TIMEOUT_S) == 0
    assert sum(part.stat().st_size for part in (tacho.work_dir / "parts").iterdir()) <= 64 << 10
    kept = lines_in(tacho, "parts")
    assert 8 <= len(kept) < len(sent) and kept == sent[-len(kept) :]
    assert tacho.json("report", "parts")["processes"][0]["events_from_ns"] > 0


def test_the_oldest_parts_go_to_keep_an_age(tacho, echo):
    ask(echo, "old")
    tacho("record", echo.pid, "-o", "p", "--max-age", "0.5s", "--duration", "1s", "--last", "1h")
    assert lines_in(tacho, "p") == []
    assert "The history covers the last" in tacho("report", "p").stdout
    assert "already holds" in tacho("record", echo.pid, "-o", "p", status=1).stderr


def test_a_write_that_fails_keeps_what_was_written(tacho, echo):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    ask(echo, "kept")
    recorder = tacho.start("record", echo.pid, "-o", "r", preexec_fn=limit)
    wait_until(lambda: lines_in(tacho, "r"))
    for seed in range(20):
        ask(echo, noise(seed))
    assert "is kept" in recorder.communicate(timeout=TIMEOUT_S)[1] and recorder.returncode == 1
    assert lines_in(tacho, "r")[0] == "kept" and tacho.json("report", "r")["notices"] == []
    assert "No space left" in tacho("record", echo.pid, "-o", "/dev/full", status=1).stderr


def test_tail_streams_each_event_once_and_ends_with_the_process(tacho, echo):
    ask(echo, "first")
    tail = tacho.start("tail", echo.pid, "--json", "--last", "1h")
    events = [json.loads(tail.stdout.readline()) for _ in range(3)]
    assert [event["kind"] for event in events] == ["marker", "counter", "zone"]
    assert events[1]["value"] == 5 and abs(events[0]["start_unix_ns"] / 1e9 - time.time()) < 60
    for number in range(50):
        ask(echo, number)
    kill(echo)
    rest = [json.loads(line) for line in tail.stdout]
    texts = [list(event["data"].values()) for event in rest if event["kind"] == "marker"]
    assert texts == [[str(number)] for number in range(50)]
    assert "crashed or was killed" in tail.stderr.read() and tail.wait() == 0


@pytest.mark.parametrize(
    "flags, names",
    [
        (["--name", "L*"], ["line", "length"]),
        (["--kind", "Zones, marker"], ["line", "read"]),
        (["--thread", "flight*", "-n", "1"], ["line"]),
        (["--thread", "other"], []),
        (["--min", "1 h"], []),
    ],
)
def test_tail_filters(tacho, echo, flags, names):
    ask(echo, "\x1b[2J")
    kill(echo)
    text = tacho("tail", echo.pid, "--last", "1h", *flags).stdout
    assert "\x1b" not in text
    assert [line[51:].split()[0] for line in text.splitlines()] == names


def test_tail_counts_what_it_could_not_keep_up_with(tacho, cases):
    process = launch(tacho, cases, "flood", "size=1M,rate=off")
    ask(process, 1)
    tail = tacho.start("tail", process.pid, "--json", "--last", "1h")
    tail.stdout.readline()
    tail.send_signal(signal.SIGSTOP)
    ask(process, 500000)
    kill(process)
    tail.send_signal(signal.SIGCONT)
    events = [json.loads(line) for line in tail.stdout]
    losses = [event for event in events if event["kind"] == "loss"]
    assert len(events) - len(losses) + losses[-1]["process_total"] == 500000
    assert {loss["thread"] for loss in losses} == {"flight_cases"}


def test_loss_is_told_as_an_amount_and_a_running_total(tacho, cases):
    process = launch(tacho, cases, "lose", "rate=off")
    tail = tacho.start("tail", process.pid, "--json", "--name", "none")
    recorder = tacho.start("record", process.pid, "-o", "r")
    steps = [("loser", 1, 1), ("loser", 1, 2), ("loser", 1, 3)]
    sql = "select thread, records, total from loss_steps order by time_ns"
    for step in steps:
        ask(process, step[1])
        told = json.loads(tail.stdout.readline())
        assert (told["thread"], told["records"], told["total"]) == step
        wait_until(lambda: f"{step[2]}\n" in tacho("query", "r", "--csv", sql, status=None).stdout)
    process.communicate()
    recorder.wait(TIMEOUT_S)
    assert [tuple(row.values()) for row in tacho.query("r", sql)] == steps
    [loss] = tacho.json("report", "r")["loss"]
    assert (loss["thread"], loss["latest_records"], loss["records"]) == steps[-1]
    assert "; 3 so far" in tacho("export", "r", "--format", "firefox", "-o", "-").stdout
    tacho("merge", "r", "r", "-o", "merged")
    assert tacho.query("merged", "select sum(records) n from loss_steps") == [{"n": 3}]


def test_each_chunk_alone_has_the_host_limits_modules_and_names(tacho, cases):
    def describes_all(path):
        sql = """select host, command, soft, hard, module from processes, limits, modules
            where resource = 'nofile' and module like 'libresolv%' and build_id is not null
            and exists (select 1 from zones where name = 'tick')
            and exists (select 1 from samples where stack like '%main;settle%')"""
        found = [tuple(row.values()) for row in tacho.query(path, sql)]
        return found == [(os.uname().nodename, f"{cases} settle", 123, 456, "libresolv.so.2")]

    process = launch(tacho, cases, "settle", "rate=1000")
    print(file=process.stdin, flush=True)
    wait_until(lambda: tacho("dump", process.pid, "-o", "d") and describes_all("d"))
    tacho("record", process.pid, "-o", "r", "--duration", "1.2s", "--last", "1s")
    magic = b"\x89TACHO\r\n"
    chunks = (tacho.work_dir / "r").read_bytes().split(magic)[1:]
    assert len(chunks) >= 2
    for chunk in chunks[:2]:
        (tacho.work_dir / "chunk").write_bytes(magic + chunk)
        assert describes_all("chunk")


def test_top_gives_rates_for_each_interval(tacho, cases):
    process = launch(tacho, cases, "tick", "rate=1000")
    output = tacho("top", process.pid, "-n", "2", "-d", "400ms", "--json").stdout
    first, frame = map(json.loads, output.splitlines())
    assert frame["interval_ns"] == pytest.approx(frame["time_ns"] - first["time_ns"])
    zones = {zone["name"]: zone for zone in frame["zones"]}
    assert 0 < zones["tick"]["calls_per_second"] <= 190 and zones["tick"]["p50_ns"] >= 5.4e6
    assert zones["tock"]["calls"] == pytest.approx(10 * zones["tick"]["calls"], abs=20)
    assert zones["tock"]["p50_ns"] is None
    assert frame["threads"][0]["inside"].startswith("serve (")
    assert 0 < frame["cpu_percent"] < 65 and frame["functions"]
    text = tacho("top", process.pid, "-n", "1", "-d", "300ms").stdout
    assert "Calls/s" in text and "serve (" in text and "\x1b" not in text


@pytest.mark.parametrize("ending", ["q", "interrupt", "death"])
def test_top_draws_on_a_terminal_and_gives_it_back(tacho, cases, ending):
    process = launch(tacho, cases, "tick", "rate=off")
    master, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    streams = {"stdin": terminal, "stdout": terminal}
    env = {"TERM": "xterm-256color", "NO_COLOR": "1"}
    top = tacho.start("top", process.pid, "-d", "200ms", env=env, **streams)
    shown = b""
    while b"tock" not in shown:
        assert select.select([master], [], [], TIMEOUT_S)[0]
        shown += os.read(master, 65536)
    assert termios.tcgetattr(terminal) != before
    assert not re.search(rb"\x1b\[[\d;]*[349][0-8](;[\d;]*)?m", shown), "it used a colour"
    {"q": lambda: os.write(master, b"q"), "interrupt": top.terminate, "death": process.kill}[
        ending
    ]()
    assert top.wait(TIMEOUT_S) == 0
    assert termios.tcgetattr(terminal) == before
    os.close(master)
    os.close(terminal)
