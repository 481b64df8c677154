"""What all commands share: help, version, typos and errors."""

import re

import pytest


@pytest.mark.parametrize("word", ["--help", "-h", "help"])
def test_help_opens_with_examples(tacho, word):
    assert tacho(word).stdout.startswith("Examples:\n  tacho run")


def test_every_command_has_help(tacho):
    names = re.findall(r"^  (\w+) ", tacho("--help").stdout.split("Commands:")[1], re.M)
    assert "run" in names
    for name in set(names) - {"help"}:
        text = tacho("help", name).stdout
        assert text.startswith("Examples:\n  ") and text.count("Examples:") == 1
        assert f"Usage: tacho {name}" in text
        assert text == tacho(name, "--help").stdout


def test_version(tacho):
    assert re.fullmatch(r"tacho \d+\.\d+\.\d+\n", tacho("--version").stdout)


@pytest.mark.parametrize("arguments", [[], ["run"], ["run", "--bogus"], ["help", "bogus"]])
def test_usage_errors_exit_with_2(tacho, arguments):
    result = tacho(*arguments, status=2)
    assert result.stderr and not result.stdout


def test_a_typo_gets_the_nearest_command(tacho):
    assert "did you mean 'tacho run'?" in tacho("rnu", status=2).stderr


def test_an_error_is_one_harmless_line(tacho):
    assert tacho("\x1b[2J\nxyz", status=2).stderr == (
        "tacho: '\\x1b[2J\\nxyz' is not a command; 'tacho --help' lists them\n"
    )


@pytest.mark.parametrize("arguments", [["--version"], ["run", "--help"]])
def test_a_failed_write_is_reported(tacho, arguments):
    with open("/dev/full", "w") as full:
        assert "No space left" in tacho(*arguments, stdout=full, status=1).stderr
