"""Runs the programs of hosts/awkward_*, linked with Tacho or under its preload library."""

import pytest


class Awkward:
    def __init__(self, tacho, host, mode):
        self.tacho, self.host, self.mode = tacho, host, mode
        self.recording = tacho.work_dir / "awkward.tacho"
        self.refusing = ()

    def refuse_outside(self):
        """From now on only the library records, as it does when always on."""
        self.refusing = (self.host("plain_deny"), "both", "--")

    def command(self, name, scenario):
        """To follow `tacho run --`."""
        if self.mode == "linked":
            return ["env", "-u", "LD_PRELOAD", self.host(f"awkward_{name}"), scenario]
        return [self.host(f"awkward_{name}_optional"), scenario]

    def __call__(self, name, scenario, settings="rate=10000", before=(), **options):
        """Records the scenario, and returns the report. `stdout` is then what it printed."""
        flags = ("-o", self.recording, "--set", settings, "--")
        command = (self.tacho.path, "run", *flags, *before, *self.command(name, scenario))
        self.stdout = self.tacho.run_program(*self.refusing, *command, **options).stdout
        return self.tacho.json("report", self.recording)

    def rows(self, sql):
        return [tuple(row.values()) for row in self.tacho.query(self.recording, sql)]


@pytest.fixture(params=["linked", "preloaded"])
def awkward(request, tacho, host):
    return Awkward(tacho, host, request.param)


def said(report):
    return " ".join(report["notices"] + [caveat["text"] for caveat in report["caveats"]])
