"""A report says which modules had debug information that could not be read, and why."""

import re
from pathlib import Path

PROGRAM = """
#include <time.h>
int main(void)
{
    while (clock() < CLOCKS_PER_SEC / 5)
        for (volatile int i = 0; i < 1000000; i++) {}
}
"""
NOTE = (
    "Debug information of app could not be read: section .debug_info is compressed by an unknown "
    "method (9). Names, lines or inlined calls may be missing there."
)


def build(tacho, name, source, *options):
    tacho.run_program("gcc", "-g", "-gz", "-xc", "-", *options, "-o", name, input=source)


def spoil(tacho, name):
    sections = tacho.run_program("readelf", "-SW", name).stdout
    with Path(tacho.work_dir, name).open("r+b") as file:
        file.seek(int(re.search(r"\.debug_info +PROGBITS +\w+ (\w+) .* C ", sections)[1], 16))
        file.write(b"\x09")


def notes(tacho, recording):
    caveats = tacho.json("report", recording)["caveats"]
    return [it["text"] for it in caveats if it["kind"] == "unread_debug_info"]


def test_one_note_for_each_module_with_frames_outlives_the_file(tacho):
    unused = "".join(f"int f{it}(int x) {{ return x; }}" for it in range(20))
    build(tacho, "libunused.so", unused, "-shared", "-nostartfiles")
    build(tacho, "app", PROGRAM + unused, "-Wl,--no-as-needed,./libunused.so")
    spoil(tacho, "libunused.so")
    spoil(tacho, "app")
    recording = tacho.record("sh", "-c", "./app; ./app")
    (tacho.work_dir / "app").unlink()

    assert notes(tacho, recording) == [NOTE]
    assert " ".join(tacho("report", recording).stdout.split()).count(NOTE) == 1
    assert tacho.query(recording, "select 1 from samples where function = 'main'")
    tacho("scrub", recording, "-o", "scrubbed.tacho")
    assert notes(tacho, "scrubbed.tacho") == [NOTE]
