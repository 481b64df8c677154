"""Talks to tests/hosts/control_cases.c while `tacho run` records it."""


class Live:
    def __init__(self, tacho, host, settings="on"):
        self.tacho = tacho
        self.recording = tacho.work_dir / "live.tacho"
        # Whether one of the program's own reads or sleeps is slow enough to record is chance.
        settings = "I/O.enabled=off,waits.enabled=off,locks.enabled=off," + settings
        # Only Tacho's own thread answers while the program waits for a line, and this asks for it.
        settings = "snapshot_signal=USR2," + settings
        self.process = tacho.start(
            "run", "-q", "-o", self.recording, "--set", settings, "--", host("control_cases")
        )
        self.pid = int(self.say("hello"))

    def say(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        return self.process.stdout.readline().rstrip("\n")

    def set(self, *arguments, **options):
        return self.tacho("set", self.pid, *arguments, **options)

    def settings(self):
        return self.tacho.json("set", self.pid)

    def finish(self):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0
        return self.recording

    def count(self, rows):
        return self.tacho.query(self.recording, f"select count(*) n from {rows}")[0]["n"]
