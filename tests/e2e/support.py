"""Where the built files are, and how the tests run the tacho command and other programs."""

import contextlib
import itertools
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

SOURCE_DIR = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("TACHO_BUILD_DIR", SOURCE_DIR / "build")).resolve()
PREFIX = Path(os.environ.get("TACHO_PREFIX", BUILD_DIR)).resolve()
TOOLS_DIR = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tacho-tests"
TIMEOUT_S = 60

# What libtacho.so exports for the preload library alone.
FOR_PRELOAD = {
    f"tacho_{name}_"
    for name in """runtime_hooks heap_left heap_rules call_rules live_thread event_loop
        loop_end_if_parked pollers poller_add poller_find_waker poller_take_turn traffic
        traffic_begin traffic_begin_pair traffic_close traffic_end_reply traffic_may_follow
        traffic_hide_request traffic_read traffic_read_nothing traffic_rules traffic_turn_away
        traffic_turn_to traffic_write""".split()
}
# For tests that count markers, which a slow call, a sleep or a page fault would add to.
OWN_MARKERS = "waits.enabled=off, I/O.enabled=off, page.fault.enabled=off"


def start(*command, **options):
    """Starts a command in a process group of its own. The options are those of Popen."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    defaults = {**pipes, "text": True, "start_new_session": True}
    return subprocess.Popen([str(word) for word in command], **{**defaults, **options})


def stop(process):
    """Kills what start() started, with its children."""
    with process, contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def run(*command, status=0, input=None, timeout=TIMEOUT_S, **options):
    """Runs a command to its end and asserts its exit status, unless status is None."""
    process = start(*command, **options)
    try:
        stdout, stderr = process.communicate(input, timeout)
    except BaseException:
        stop(process)
        raise
    message = f"{shlex.join(process.args)} exited with {process.returncode}:\n{stderr}"
    assert status in (None, process.returncode), message
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class Tacho:
    """The tacho command, run in a scratch folder and with a TACHO_DIR of its own.

    Calls take the options of run(). An env option adds to the environment.
    """

    path = PREFIX / "bin" / "tacho"

    def __init__(self, work_dir, region_dir):
        self.work_dir = work_dir
        self.region_dir = region_dir
        self.env = {**os.environ, "TACHO_DIR": str(region_dir)}
        for name in ("TACHO", "DEBUGINFOD_URLS"):
            self.env.pop(name, None)
        self._numbers = itertools.count(1)
        self._started = []

    def __call__(self, *arguments, **options):
        return self.run_program(self.path, *arguments, **options)

    def json(self, *arguments, **options):
        """Runs the command with --json and returns what it printed, parsed."""
        if "--json" not in arguments:
            arguments += ("--json",)
        return json.loads(self(*arguments, **options).stdout)

    def query(self, recording, sql, *flags, **options):
        """Runs SQL on a recording and returns its rows, as a list of dicts."""
        return self.json("query", recording, sql, *flags, **options)

    def record(self, *command, settings=None, **options):
        """Records a command with `tacho run` and returns the recording's path."""
        recording = self.work_dir / f"recording{next(self._numbers)}.tacho"
        flags = ["--set", settings] if settings else []
        self("run", "-o", recording, *flags, "--", *command, **options)
        return recording

    def run_program(self, *command, **options):
        """Runs any program in the same folder and environment."""
        return run(*command, **self._options(**options))

    def start_program(self, *command, **options):
        """Starts any program and returns its Popen. It is killed when the test ends."""
        self._started.append(start(*command, **self._options(**options)))
        return self._started[-1]

    def start(self, *arguments, **options):
        """Starts the command and returns its Popen. It is killed when the test ends."""
        return self.start_program(self.path, *arguments, **options)

    def close(self):
        for process in self._started:
            stop(process)

    def _options(self, env=None, **options):
        added = {name: str(value) for name, value in (env or {}).items()}
        return {"cwd": self.work_dir, "env": {**self.env, **added}, **options}
