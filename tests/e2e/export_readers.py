"""Readers of exports: Mozilla's own for the Firefox format, and a parser of folded stacks."""

import contextlib
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

from support import TIMEOUT_S, TOOLS_DIR, run, start, stop

SESSION = ("--session", "test")


class FirefoxReader:
    """A profile as profiler-cli sees it. Calling it runs one command and parses the answer."""

    def __init__(self, program, session_dir):
        self._program = program
        self._env = {
            **os.environ,
            "PROFILER_CLI_NO_SYMBOLICATE": "1",
            "PROFILER_CLI_SESSION_DIR": session_dir,
        }

    def load(self, path):
        """Starts the daemon. `profiler-cli load` would give up on one that takes 500 ms."""
        return start(self._program, "--daemon", path, *SESSION, env=self._env)

    def run(self, *arguments, **options):
        return run(self._program, *arguments, *SESSION, env=self._env, **options)

    def __call__(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def is_ready(self):
        result = self.run("status", status=None)
        assert "load failed" not in result.stderr, result.stderr
        return result.returncode == 0

    def threads(self):
        return self("thread", "list", "--limit", 0)["threads"]

    def of_thread(self, thread, command, *arguments):
        return self("thread", command, "--thread", thread["threadHandle"], *arguments)

    def markers(self, thread):
        return self.of_thread(thread, "markers", "--list", "--limit", 0)["flatMarkers"]

    def info(self, marker):
        return self("marker", "info", marker["handle"])


def shown_fields(marker):
    """The text that the reader shows for each of a marker's fields, by key."""
    return {field["key"]: field["formattedValue"] for field in marker.get("fields", [])}


@contextlib.contextmanager
def firefox_reader(program, path):
    """Loads a profile into a daemon of its own, which is stopped whatever happens."""
    # The daemon's socket is in this folder, so its path has to be short.
    with tempfile.TemporaryDirectory(prefix="tacho-", dir="/tmp") as session_dir:
        reader = FirefoxReader(program, session_dir)
        daemon = reader.load(path)
        try:
            deadline = time.monotonic() + TIMEOUT_S
            while not os.path.exists(f"{session_dir}/test.json") or not reader.is_ready():
                assert daemon.poll() is None, daemon.stderr.read()
                assert time.monotonic() < deadline, "the reader did not load the profile"
                time.sleep(0.05)
            yield reader
        finally:
            stop(daemon)


def firefox_share(path):
    """What firefox_share.js prints, on the Node that profiler-cli runs on."""
    node = shutil.which("node", path=f"{TOOLS_DIR}/node/bin:{os.environ['PATH']}")
    bundle = TOOLS_DIR / "profiler-cli" / "node_modules" / ".bin" / "profiler-cli"
    script = Path(__file__).with_name("firefox_share.js")
    env = {**os.environ, "PROFILER_CLI_NO_SYMBOLICATE": "1"}
    return json.loads(run(node, script, bundle, path, env=env).stdout)


def raw_markers(profile):
    """The name and payload of each row in a Firefox profile's tables of markers."""
    strings = profile["shared"]["stringArray"]
    tables = [thread["markers"] for thread in profile["threads"]]
    return [(strings[i], data) for table in tables for i, data in zip(table["name"], table["data"])]


def folded_stacks(text):
    """A list of (function names from the root, count)."""
    lines = (line.rpartition(" ") for line in text.splitlines())
    return [(stack.split(";"), int(count)) for stack, _, count in lines]


def export_folded(tacho, recording, *filters):
    text = tacho("export", recording, "--format", "folded", "-o", "-", *filters).stdout
    return folded_stacks(text)


def count_under(stacks, function):
    return sum(count for names, count in stacks if function in names)
