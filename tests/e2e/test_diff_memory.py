"""`tacho diff` on memory: the program's peak and heap, and its own."""

import shutil
import sys

import pytest

GATE = ("--fail-over", "10%")


@pytest.fixture(scope="module")
def scene(module_tacho, host):
    return lambda *words, **options: module_tacho.record(host("diff_scene"), *words, **options)


def test_a_brief_peak_fails(tacho, scene):
    diff = tacho.json("diff", scene(1, 1), scene(1, 1, "spike"), *GATE, status=3)
    peak = diff["peak_resident_bytes"]
    assert peak["over_limit"] and peak["after"] == pytest.approx(66 << 20, abs=3 << 20)


def test_a_static_program_has_its_peak(tacho):
    source = "#include <string.h>\nchar all[64 << 20];\nint main() { memset(all, 1, sizeof all); }"
    tacho.run_program("cc", "-static", "-o", "static", "-xc", "-", input=source)
    recording = tacho.record("./static")
    peak = tacho.json("diff", recording, recording)["peak_resident_bytes"]
    assert peak["after"] == pytest.approx(66 << 20, abs=3 << 20)


def test_the_peak_of_a_large_parent_is_not_its_childs(tacho, host):
    spawn = (
        f"os.waitpid(os.posix_spawn('{host('diff_scene')}', ['scene', '1', '1'], os.environ), 0)"
    )
    recording = tacho.record(sys.executable, "-c", f"import os; x = b'x' * (100 << 20); {spawn}")
    assert tacho.json("diff", recording, recording)["peak_resident_bytes"]["after"] > 100 << 20
    child = tacho.json("diff", recording, recording, "--process", "diff_scene")
    assert (child["peak_resident_bytes"] or {"after": 0})["after"] < 20 << 20


def test_a_leak_and_more_allocation_fail_with_their_place(tacho, scene):
    clean, churn, leak = (scene(10, 1, it, settings="heap=on") for it in ("", "churn", "leak"))
    diff = tacho.json("diff", churn, leak, *GATE, status=3)
    [row] = diff["heap"]
    assert row["place"].startswith("hoard") and not row["allocated_bytes"]["changed"]
    assert row["live_bytes"]["over_limit"] and diff["heap_live_bytes"]["over_limit"]
    assert row["live_bytes"]["after"] == pytest.approx(500e6, rel=0.05)
    result = tacho("diff", clean, churn, *GATE, status=3)
    assert "The heap allocated in hoard" in result.stderr and "live" not in result.stderr
    assert not tacho.json("diff", leak, churn)["heap_live_bytes"]["over_limit"]
    assert "no heap profile" in tacho("diff", leak, scene(10, 1, "leak"), *GATE, status=3).stderr


def test_memory_does_not_grow_with_the_recordings(tacho, scene):
    recording = scene(20, 1)

    def peak_with(count):
        folder = tacho.work_dir / str(count)
        folder.mkdir()
        for number in range(count):
            shutil.copy(recording, folder / f"{number}.tacho")
        own = tacho.record(tacho.path, "diff", folder, folder, settings="rate=off")
        return tacho.json("diff", own, own)["peak_resident_bytes"]["after"]

    assert peak_with(200) < peak_with(2) + (2 << 20)
