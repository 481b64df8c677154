"""`tacho export`: choosing a format and an output, folded stacks, large recordings and mistakes."""

import gzip
import json
import os
from collections import Counter

import pytest
from export_readers import count_under, export_folded, folded_stacks


@pytest.fixture(scope="module")
def recording(module_tacho, host):
    return module_tacho.record(host("export_scene"))


@pytest.fixture(scope="module")
def crowd(module_tacho, host):
    """More zones than the export keeps in memory, on many threads."""
    return module_tacho.record(host("export_scene"), "crowd", 1000, 1000, settings="size=64M")


def test_folded_is_merged_sorted_and_without_zones(tacho, recording):
    stacks = export_folded(tacho, recording)
    lines = [";".join(names).encode() for names, _ in stacks]
    assert lines == sorted(set(lines))
    assert all(count > 0 for _, count in stacks)
    heaviest, _ = max(stacks, key=lambda stack: stack[1])
    assert heaviest[-3:] == ["serve", "search_index", "inlined_spin"]


@pytest.mark.parametrize("rate_hz", [100, 1000])
def test_folded_counts_are_time_in_sampling_periods(tacho, host, rate_hz):
    recording = tacho.record(host("export_scene"), settings=f"rate={rate_hz}")
    report = tacho.json("report", recording)
    period_ns = 1e9 / max(process["rate_hz"] for process in report["processes"])
    stacks = export_folded(tacho, recording)

    total = sum(count for _, count in stacks)
    assert total == pytest.approx(report["cpu"]["sampled_ns"] / period_ns, abs=0.5)
    totals_ns = {row["function"]: row["total_ns"] for row in report["functions"]}
    for name in ("serve", "search_index", "nap"):
        assert count_under(stacks, name) == pytest.approx(totals_ns[name] / period_ns, abs=1)


def test_folded_takes_filters(tacho, recording):
    stacks = export_folded(tacho, recording, "--thread", "napper")
    assert count_under(stacks, "work_between_naps") > 40
    assert count_under(stacks, "serve") == 0


@pytest.mark.parametrize(
    "name, format",
    [
        ("out.json", "firefox"),
        ("OUT.JSON.GZ", "firefox"),
        ("out.json.folded", "folded"),
        ("out.Collapsed.gz", "folded"),
    ],
)
def test_name_chooses_format_and_compression(tacho, tmp_path, recording, name, format):
    expected = tacho("export", recording, "--format", format, "-o", "-", text=False).stdout
    assert tacho("export", recording, "-o", name).stdout == ""
    written = (tmp_path / name).read_bytes()
    assert (gzip.decompress(written) if name.lower().endswith(".gz") else written) == expected


def test_format_option_beats_the_name_in_any_case(tacho, tmp_path, recording):
    tacho("export", recording, "--format", " FOLDED ", "-o", "out.json")
    assert count_under(folded_stacks((tmp_path / "out.json").read_text()), "serve") > 0


def test_binary_format_is_kept_from_a_terminal(tacho, recording):
    reader, terminal = os.openpty()
    with open(reader), open(terminal):
        result = tacho("export", recording, "-f", "pprof", "-o", "-", stdout=terminal, status=1)
    assert "binary format" in result.stderr


def test_loss_in_the_exported_threads_is_told(tacho, recording):
    told = "Lost 1 record (zone not ended)"
    assert told in tacho("export", recording, "-o", "out.folded").stderr
    assert told not in tacho("export", recording, "-o", "out.folded", "--thread", "napper").stderr


def test_damage_is_told_and_shown(tacho, tmp_path, recording):
    (tmp_path / "damaged.tacho").write_bytes(recording.read_bytes() + b"not a chunk")
    [notice] = set(tacho.json("report", "damaged.tacho")["notices"]) - set(
        tacho.json("report", recording)["notices"]
    )
    result = tacho("export", "damaged.tacho", "--format", "firefox", "-o", "-")
    assert notice in result.stderr
    first_thread = json.loads(result.stdout)["threads"][0]
    assert {"type": "Warning", "text": notice} in first_thread["markers"]["data"]


def test_every_zone_of_a_crowd_reaches_its_thread(tacho, tmp_path, crowd):
    spool_dir = tmp_path / "spool"
    spool_dir.mkdir()
    result = tacho("export", crowd, "--format", "firefox", "-o", "-", env={"TMPDIR": spool_dir})
    profile = json.loads(result.stdout)

    step = profile["shared"]["stringArray"].index("step")
    counts = Counter(thread["markers"]["name"].count(step) for thread in profile["threads"])
    assert counts == {1000: 1000, 0: 1}
    assert list(spool_dir.iterdir()) == []


def test_failed_export_keeps_the_earlier_file(tacho, tmp_path, crowd):
    (tmp_path / "out.json").write_text("earlier")
    result = tacho("export", crowd, "-o", "out.json", env={"TMPDIR": tmp_path / "gone"}, status=1)
    assert "gone" in result.stderr and "set TMPDIR" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_recording_is_never_its_own_output(tacho, tmp_path, recording):
    before = recording.read_bytes()
    (tmp_path / "link.json").symlink_to(recording)
    assert "the recording itself" in tacho("export", recording, "-o", "link.json", status=1).stderr
    assert recording.read_bytes() == before


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        ([], 2, "-o OUT"),
        (["out.json"], 2, "name the output with -o"),
        (["-o", "out.bin"], 2, "'out.bin'; give --format firefox"),
        (["-o", "-"], 2, "give --format"),
        (["-o", "out.json", "--format", "gecko"], 2, "no format 'gecko'"),
        (["-o", "out.pprof", "--view", "gpu"], 2, "no view 'gpu'; choose from 'cpu', 'wall'"),
        (["-o", "out.json", "--view", "wall"], 2, "--view is for pprof, folded and svg"),
        (["-o", "missing/out.json"], 1, "missing/out.json"),
        (["-o", "/dev/full", "--format", "firefox"], 1, "No space left"),
        (["-o", "out.json", "--thread", "nobody"], 1, "nobody"),
    ],
)
def test_mistake_is_explained(tacho, tmp_path, recording, arguments, status, words):
    result = tacho("export", recording, *arguments, status=status)
    assert words in result.stderr
    assert result.stdout == "" and list(tmp_path.iterdir()) == []
