"""Manual pages, as mandoc reads them, and completion, as bash and zsh do it."""

import os
import pty
import re
import select
import shlex

import pytest
from support import PREFIX, TIMEOUT_S, run

SHARE = PREFIX / "share"


def commands(tacho):
    listed = tacho("--help").stdout.split("Commands:")[1]
    return set(re.findall(r"^  (\w+(?: \w+)?)  ", listed, re.M)) - {"help"}


def options(text):
    return set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", text, re.M)) - {"--help"}


def rendered(require, page):
    return re.sub(".\b", "", run(require("mandoc"), "-Tascii", SHARE / "man" / page).stdout)


def test_the_pages_have_no_faults(require):
    pages = list(SHARE.glob("man/man*/*"))
    assert len(pages) > 10
    assert run(require("mandoc"), "-Tlint", "-Wwarning", *pages, status=None).stdout == ""


def test_each_command_has_a_page_with_its_options_and_examples(tacho, require):
    overview = rendered(require, "man1/tacho.1")
    for command in commands(tacho):
        name = "tacho-" + command.replace(" ", "-")
        page = rendered(require, f"man1/{name}.1")
        help_text = tacho(*command.split(), "--help").stdout
        assert f"{name}(1)" in overview
        assert options(page) >= options(help_text.split("Usage:")[1])
        assert help_text.splitlines()[1].strip() in page


def bash_command(require):
    library = "/usr/share/bash-completion/bash_completion"
    if not os.path.exists(library):
        pytest.skip("bash-completion is not installed; scripts/test installs it")
    script = shlex.quote(str(SHARE / "bash-completion/completions/tacho"))
    return [require("bash"), "--norc", "-i"], f"source {library}; source {script}"


def zsh_command(require):
    folder = shlex.quote(str(SHARE / "zsh/site-functions"))
    return [require("zsh"), "-f", "-i"], f"fpath+={folder}; autoload compinit; compinit -u -D"


@pytest.fixture(params=[bash_command, zsh_command])
def complete(request, tacho, require):
    """Types a line and a tab at a real shell's prompt, and returns the words that it became."""
    command, setup = request.param(require)
    terminal, inside = pty.openpty()
    path = f"{tacho.path.parent}:{os.environ['PATH']}"
    streams = dict(stdin=inside, stdout=inside, stderr=inside)
    env = {"PATH": path, "TERM": "xterm", "HOME": tacho.work_dir, "EDITOR": "ed"}
    tacho.start_program("setsid", "--ctty", "--wait", *command, env=env, **streams)

    def answer(keys):
        os.write(terminal, keys.encode())
        shown = ""
        while not (match := re.search(r"<<(.*)>>", shown)):
            assert select.select([terminal], [], [], TIMEOUT_S)[0], shown
            shown += os.read(terminal, 4096).decode()
        return match[1]

    answer(setup + '; show() { echo "<""<$*>"">"; }; show\n')
    yield lambda line: answer(f"{line}\t\x01show \n")
    os.write(terminal, b"exit\n")
    os.close(terminal)
    os.close(inside)


def test_a_shell_completes_commands_options_and_values(tacho, host, complete):
    (tacho.work_dir / "server.tacho").touch()
    assert complete("tacho rep") == "tacho report"
    assert complete("tacho help du") == "tacho help dump"
    assert complete("tacho report ser") == "tacho report server.tacho"
    assert complete("tacho report server.tacho --js") == "tacho report server.tacho --json"
    assert complete("tacho report --sort to") == "tacho report --sort total"
    assert complete("tacho export --format fo") == "tacho export --format folded"
    assert complete("tacho export --format=fo") == "tacho export --format=folded"
    assert complete("tacho run -o ser") == "tacho run -o server.tacho"
    assert complete("tacho run -q -- sha512s") == "tacho run -q -- sha512sum"

    live = tacho.start("exec", "--", "sh", "-c", "echo; read line", stdin=-1)
    live.stdout.readline()
    assert complete("tacho dump ") == f"tacho dump {live.pid}"
