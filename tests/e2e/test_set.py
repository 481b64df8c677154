"""Showing and changing the settings of a running process, from outside and from inside."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from control_support import Live
from support import SOURCE_DIR


def test_a_change_is_in_force_when_the_command_returns(tacho, host):
    live = Live(tacho, host)
    live.say("zones 10")
    assert "parse.threshold=1h" in live.set("Parse.Threshold = 60 min").stdout.lower()
    live.say("zones 200")
    live.set("parse.threshold=default")
    live.say("zones 3000")
    assert "parse.threshold" not in {key.lower() for key in live.settings()}
    live.finish()
    assert live.count("zones") == 3010
    assert live.count("totals where calls = 3210") == 1
    assert live.count("threads") == 1


@pytest.mark.parametrize("word", ["ON", "paused=off"])
def test_a_paused_process_is_turned_on_and_off(tacho, host, word):
    live = Live(tacho, host, "paused")
    live.say("zones 5")
    assert "paused" in live.set("rate=500").stderr
    assert live.set(word).stderr == ""
    live.say("zones 70")
    live.say("spin 60")
    live.set("off")
    live.say("zones 900")
    live.set(word)
    live.say("zones 1000")
    live.finish()
    assert live.count("zones") == 1070
    assert live.count("samples where state = 'cpu'") > 0


def test_reports_tell_of_a_changed_rate(tacho, host):
    live = Live(tacho, host, "rate=200")
    live.say("spin 200")
    assert "rate=50 (was 200)" in live.set("rate=50").stdout
    live.say("spin 200")
    live.say("set rate=off")
    report = tacho.json("report", live.finish())
    process = report["processes"][0]
    assert [process[key] for key in ("rate_hz", "lowest_rate_hz", "highest_rate_hz")] == [
        None,
        0,
        200,
    ]
    changes = [text.split(" s: ")[1] for text in report["notices"] if "changed its" in text]
    assert changes == ["rate=50 (was 200).", "rate=0 (was 50)."]
    assert 0.3e9 < report["cpu"]["sampled_ns"] < 0.5e9


def test_endless_changes_leave_room_for_names(tacho, host):
    live = Live(tacho, host, "size=1M,rate=off")
    for number in range(1, 2000):
        live.say(f"set other.threshold={number}ns")
    live.say("zones 4")
    notices = tacho.json("report", live.finish())["notices"]
    assert "Settings changed more often than is listed here." in notices
    assert live.count("zones where name = 'parse'") == 4


@pytest.mark.parametrize(
    "text, reason",
    [
        ("raet=5", "did you mean 'rate'?"),
        ("profil", "did you mean 'profile'?"),
        ("preset=fast", "default or profile"),
        ("size=2M", "size= cannot change"),
        ("service=off", "paused=on"),
        ("file=absent.conf", "No such file"),
        ("a.enabled=off," * 300, "the limit is 4095"),
    ],
    ids=lambda text: text[:16],
)
def test_a_refusal_changes_nothing(tacho, host, text, reason):
    live = Live(tacho, host)
    before = live.settings()
    assert reason in live.set("rate=7", text, status=1).stderr
    assert live.settings() == before


def test_what_has_no_effect_is_said(tacho, host):
    live = Live(tacho, host)
    live.say("zones 1")
    assert "did you mean 'parse'?" in live.set("prase.enabled=off").stderr
    assert live.set("PARSE.enabled=off", "*.enabled=on").stderr == ""
    assert live.set("lock.mutex.threshold=1s", "sample_threads=main").stderr == ""
    assert "no thread matches 'wroker*'" in live.set("marker_threads=main|wroker*").stderr
    assert "did you mean 'lock.mutex'?" in live.set("lock.mutx.threshold=1s").stderr
    assert "already set" in live.set("parse.enabled=no").stdout
    for quiet, back in ("totals=only", "totals=on"), ("rate=off", "rate=1000"):
        assert live.set(quiet).stderr == live.set(back).stderr == ""
    live.say("handle")
    assert "every spare" in live.set("rate=100").stderr
    assert live.set("signal=ALRM").stderr == ""


def test_shown_settings_make_a_file_that_restores_them(tacho, host):
    live = Live(tacho, host, '"read, cold".threshold=5 ms')
    before = live.settings()
    saved = "\ufeff# saved\n" + live.set().stdout
    (tacho.work_dir / "my settings.conf").write_text(saved, "utf-8", newline="\r\n")
    live.set("default", '"read, cold".threshold=default')
    assert (live.settings()["rate"], before["rate"]) == ("100", "1000")
    live.set("file=my settings.conf")
    assert live.settings() == before


def test_the_program_shows_and_changes_its_own(tacho, host):
    live = Live(tacho, host)
    assert live.say("set rate=1.5kHz") == str(live.pid)
    assert ",rate=1500," in live.say("get")
    assert live.settings()["rate"] == "1500"
    assert "size= cannot change" in live.say("set size=2M")
    live.say("stop")
    assert "not running" in live.say("set rate=5")
    assert live.say("get").startswith("off,rate=1500,")
    assert "tacho_stop()" in live.set("on", status=1).stderr


def test_a_forked_child_has_its_own(tacho, host):
    live = Live(tacho, host)
    child = live.say("fork")
    tacho("set", child, "rate=9")
    assert (live.settings()["rate"], tacho.json("set", child)["rate"]) == ("1000", "9")


def test_a_stopped_process_is_left_alone(tacho, host):
    live = Live(tacho, host)
    os.kill(live.pid, signal.SIGSTOP)
    while ") T" not in Path(f"/proc/{live.pid}/stat").read_text():
        time.sleep(0.01)
    assert "is stopped, and nothing was changed" in live.set("rate=9", status=1).stderr
    os.kill(live.pid, signal.SIGCONT)
    assert live.tacho.json("set", live.pid, "a.enabled=off")["rate"] == "1000"


def test_clients_take_turns(tacho, host):
    live = Live(tacho, host)
    clients = [tacho.start("set", live.pid, f"n{i}.threshold={i}ms") for i in range(1, 13)]
    assert [client.wait() for client in clients] == [0] * 12
    settings = live.settings()
    assert [settings[f"n{i}.threshold"] for i in range(1, 13)] == [f"{i}ms" for i in range(1, 13)]


def test_requests_do_not_hang_a_program_that_stops_and_starts(tacho, host):
    live = Live(tacho, host)
    live.say("restarts")
    for rate in range(1, 30):
        result = live.set(f"rate={rate}", status=None)
        assert (result.returncode == 0) == (f",rate={rate}," in live.say("get")), result.stderr


def test_another_user_cannot_control_a_region(tacho, host):
    program = tacho.start_program(host("control_cases"), env={"TACHO": "on"})
    print("hello", file=program.stdin, flush=True)
    program.stdout.readline()
    (region,) = tacho.region_dir.glob("*.region")
    assert region.stat().st_mode & 0o777 == 0o600
    region.chmod(0o666)
    assert "any user" in tacho("set", region, "rate=9", status=1).stderr
    region.chmod(0o600)
    if os.geteuid() == 0:
        os.chown(region, 65534, -1)
        assert "belongs to user 65534" in tacho("set", region, "rate=9", status=1).stderr
        os.chown(region, 0, -1)
    assert tacho.json("set", region)["rate"] == "100"


@pytest.mark.parametrize(
    "text, reason",
    [
        ("raet=5", "did you mean 'rate'?"),
        ("x" * 100000, "too long"),
        ("file=pipe", "not a regular file"),
        ("file=.", "not a regular file"),
        ("file=loop", "cannot name another"),
        ("file=wide", "save it as UTF-8"),
        ("file=large", "64 KiB"),
        ("file=wrong", "'size=lots' in line 3 of wrong"),
    ],
    ids=lambda text: text[:16],
)
def test_a_bad_variable_never_stops_the_host(tacho, host, text, reason):
    os.mkfifo(tacho.work_dir / "pipe")
    (tacho.work_dir / "loop").write_text("file=loop")
    (tacho.work_dir / "wide").write_text("rate=5", "utf-16")
    (tacho.work_dir / "large").write_text("#" * 65537)
    (tacho.work_dir / "wrong").write_bytes(b"# a, b\r\nrate=5\r\nsize=lots\r\n")
    result = tacho.run_program(host("control_cases"), env={"TACHO": text}, input="zones 5\nget\n")
    assert result.stdout.splitlines()[1].startswith("off,rate=100,")
    assert reason in result.stderr


def test_the_help_and_the_manual_have_every_key(tacho):
    refusal = tacho("run", "--set", "frequency=5", "--", "true", status=None).stderr
    keys = re.findall(r"[\w.]+", refusal.split("one of ")[1].splitlines()[0])
    assert {"rate", "NAME.period"} < set(keys)
    help_text = tacho("help", "set").stdout
    manual = (SOURCE_DIR / "docs" / "settings.md").read_text()
    assert [key for key in keys if f" {key}=" not in help_text or f"`{key}`" not in manual] == []
