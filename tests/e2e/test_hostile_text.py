"""No command passes on what a terminal or a spreadsheet would act on, whatever a program is called
and whatever it names its things."""

import csv
import io
import os
import re
import subprocess
import unicodedata

import pytest
from fleet_support import Agent
from servers import fetch

CONTROLS = "\x1b[2J\a\r\b\x7f\x9b\u202e\u202c\U000e0041"
TYPED = CONTROLS + os.fsdecode(b"\x9b")
RECORDING = f"recording{TYPED}.tacho"
SETTINGS = f"heap=on, I/O.threshold=0, 'unused{CONTROLS[:5]}'.enabled=off"
VIEWS = """functions tree zones counters heap io last-moments lines locks loss markers processes
    resources threads wall callers=hostile_function""".split()


def harmless(output):
    """The bytes as text, which must be UTF-8 with no control but newline and tab."""
    text = output.decode()
    acted_on = {it for it in set(text) if unicodedata.category(it) in ("Cc", "Cf", "Zl", "Zp")}
    assert acted_on <= set("\n\t"), text
    return text


def shown(tacho, *arguments, **options):
    """What the command printed on both streams, checked."""
    result = tacho(*arguments, text=False, **options)
    return harmless(result.stdout) + harmless(result.stderr)


def is_spelled_out(text):
    return re.search(r"\\(x1b|u001B)\[2J", text)


@pytest.fixture(scope="module")
def program(module_tacho, host, require):
    path = module_tacho.work_dir / f"=program{TYPED}"
    rename = ("--redefine-sym", f"hostile_function==hostile_function{TYPED}", "--strip-debug")
    module_tacho.run_program(require("objcopy"), *rename, host("hostile_names"), path)
    return path


@pytest.fixture(scope="module")
def tacho(module_tacho, program):
    """The command, in a folder that has RECORDING."""
    quiet = ("sh", "-c", 'exec "$@" 2>/dev/null', "sh")
    command = ("run", "-o", RECORDING, "--set", SETTINGS, "--", *quiet, program, TYPED)
    assert is_spelled_out(shown(module_tacho, *command, input=b"crash\n", status=None))
    return module_tacho


@pytest.fixture(scope="module")
def live(tacho, program):
    process = tacho.start_program(
        program, TYPED, env={"TACHO": SETTINGS}, stderr=subprocess.DEVNULL
    )
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_commands_that_read_a_recording(tacho, form):
    for command in (
        ("report", RECORDING),
        ("report", RECORDING, *(f"--{view}" for view in VIEWS)),
        ("why", RECORDING, f"=zone{CONTROLS}\ufffd"),
        ("diff", RECORDING, RECORDING),
        ("query", RECORDING, "select * from markers"),
    ):
        text = shown(tacho, *command, *form)
        assert is_spelled_out(text) or command[0] == "diff", command


def test_json_keeps_the_text_exact(tacho):
    names = {row["name"] for row in tacho.query(RECORDING, "select name from markers")}
    assert f"=marker{CONTROLS}\ufffd" in names


def test_exports_and_copies(tacho):
    for form in ("firefox", "chrome", "folded", "svg"):
        assert is_spelled_out(shown(tacho, "export", RECORDING, "-f", form, "-o", "-")), form
    shown(tacho, "report", RECORDING, "--html", "-")
    for command in (("merge",), ("scrub",), ("cut", "--from", "1ms"), ("export", "-f", "pprof")):
        shown(tacho, *command, RECORDING, "-o", f"copy{TYPED}")


@pytest.mark.parametrize("table", "processes threads zones markers samples counters".split())
def test_csv_has_no_formula(tacho, table):
    output = tacho("query", RECORDING, "--csv", f"select * from {table}", text=False).stdout
    cells = [cell for row in csv.reader(io.StringIO(harmless(output))) for cell in row]
    assert any(cell.startswith("'=") and is_spelled_out(cell) for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)


def test_commands_that_watch_a_process(tacho, live):
    for form in ((), ("--json",)):
        for command in (
            ("ps",),
            ("top", live.pid, "-n", 1, "-d", "200ms"),
            ("tail", live.pid, "-n", 20),
            ("set", live.pid),
        ):
            assert is_spelled_out(shown(tacho, *command, *form)), command
    assert is_spelled_out(shown(tacho, "dump", live.pid))
    assert is_spelled_out(shown(tacho, "record", live.pid, "--duration", "100ms"))


def test_metrics_keep_names_apart(tacho, live, require):
    agent = Agent(tacho, "-l", f"note={CONTROLS}")
    text = harmless(fetch(f"{agent.url}/metrics").body)
    tacho.run_program(require("promtool"), "check", "metrics", input=text)
    levels = {labels["name"]: value for labels, value in agent.series("tacho_level")}
    alike = [r"\x1b", r"\x5cx1b", r"\x0d", r"\r", r"\x5cx5cx1b"]
    assert [levels["alike" + end] for end in alike] == [1, 2, 3, 4, 5]
    assert is_spelled_out(harmless(fetch(f"{agent.url}/").body))
    agent.stop()
    harmless(agent.log_path.read_bytes())


def test_every_command_spells_out_what_it_refuses(tacho):
    commands = re.findall(r"^  (\w+(?: \w+)?)  +[A-Z]", tacho("--help").stdout, re.MULTILINE)
    assert {"run", "fleet init"} <= set(commands)
    for command in set(commands) - {"help"}:
        assert is_spelled_out(shown(tacho, *command.split(), f"--{TYPED}", status=2)), command
    for command in (
        (TYPED,),
        ("report", TYPED),
        ("report", RECORDING, "--thread", TYPED),
        ("why", RECORDING, TYPED),
        ("query", RECORDING, f'select * from "{TYPED}"'),
        ("run", "--", TYPED),
        ("exec", "--", TYPED),
        ("exec", "--set", CONTROLS[:5], "--", "true"),
    ):
        assert is_spelled_out(shown(tacho, *command, status=None)), command


def test_the_library_spells_out_a_bad_setting(tacho, host):
    options = {"env": {"TACHO": f"rate={CONTROLS[:5]}"}, "text": False, "input": b""}
    assert is_spelled_out(harmless(tacho.run_program(host("fleet_scene"), **options).stderr))
