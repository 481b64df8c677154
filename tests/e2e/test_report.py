"""`tacho report`: each view, the filters, JSON, mistakes, and files that are not whole."""

import gzip
import random
import re
import struct

import pytest
from report_data import calls_by_zone, caveat_kinds, cpu_by_function, loss_by_cause, zones_by_name
from support import OWN_MARKERS, SOURCE_DIR

HEADINGS = {
    "--processes": "Processes",
    "--functions": "Functions by self time",
    "--tree": "Call tree",
    "--callers=checksum": "Callers",
    "--lines": "Lines by self time",
    "--threads": "Threads by",
    "--zones": "Zones by total time",
    "--markers": "Markers",
    "--loss": "Loss by thread",
}
CHUNK_HEADER = struct.Struct("<8sIIII")


@pytest.fixture(scope="module")
def recording(module_tacho, host):
    return module_tacho.record(host("report_scene"), settings=OWN_MARKERS)


@pytest.fixture(scope="module")
def whole(module_tacho, recording):
    return module_tacho.json("report", recording)


def test_the_overview_says_what_ran_and_what_was_lost(tacho, recording):
    result = tacho("report", recording)
    assert "report_scene: exited with status 0 after" in result.stdout.splitlines()[0]
    for words in ("exited with status 3", "checksum", "Reader", "step", "sent", "zone not ended"):
        assert words in result.stdout
    assert result.stderr == ""


def test_the_overview_ranks_totals_without_the_steps_that_lead_to_them(tacho, recording):
    ranking = tacho("report", recording).stdout.split("Functions by total time")[1].split("\n\n")[0]
    assert "parse_request" in ranking and "pass_on" not in ranking
    assert "pass_on" in tacho("report", recording, "--functions", "--sort=total").stdout


@pytest.mark.parametrize("flag", HEADINGS)
def test_a_view_comes_alone_and_with_the_loss(tacho, recording, flag):
    text = tacho("report", recording, flag).stdout
    shown = [heading for heading in HEADINGS.values() if re.search(f"^{heading}", text, re.M)]
    assert shown == [HEADINGS[flag]]
    assert "Loss: 1 record (zone not ended)" in text


def test_text_is_harmless_and_fits_the_terminal(tacho, recording):
    text = tacho("report", recording, *HEADINGS, env={"COLUMNS": 80}).stdout
    assert "writer" in text and "\033" not in text
    assert max(map(len, text.splitlines())) <= 80


def test_functions(tacho, recording, whole):
    totals_ns = cpu_by_function(whole)
    assert totals_ns["parse_request"] == pytest.approx(200e6, rel=0.3)
    assert totals_ns["checksum"] == totals_ns["parse_request"] + totals_ns["parse_reply"]
    assert sum(row["self_ns"] for row in whole["functions"]) == whole["cpu"]["sampled_ns"]

    for order in ("self", "total"):
        rows = tacho.json("report", recording, "--functions", "--sort", order, "--limit", 3)
        largest = sorted((row[f"{order}_ns"] for row in whole["functions"]), reverse=True)
        assert [row[f"{order}_ns"] for row in rows["functions"]] == largest[:3]


def test_the_tree_adds_up_and_can_be_pruned(tacho, recording, whole):
    nodes = tacho.json("report", recording, "--tree")["tree"]
    for node in [{"id": None, "self_ns": 0, "total_ns": whole["cpu"]["sampled_ns"]}, *nodes]:
        under_ns = sum(other["total_ns"] for other in nodes if other["parent_id"] == node["id"])
        assert node["total_ns"] == node["self_ns"] + under_ns

    text = tacho("report", recording, "--tree", "--min-percent", "50%").stdout
    assert "parse_request" in text and "parse_reply" not in text


def test_callers_share_out_a_function(tacho, recording, whole):
    nodes = tacho.json("report", recording, "--callers", "CheckS")["callers"]
    callers_ns = {node["function"]: node["total_ns"] for node in nodes if node["depth"] == 1}
    totals_ns = cpu_by_function(whole)
    assert nodes[0]["function"] == "checksum"
    assert callers_ns == {name: totals_ns[name] for name in ("parse_request", "parse_reply")}


def test_the_hottest_line_is_in_the_inlined_loop(tacho, recording):
    hottest = tacho.json("report", recording, "--lines")["lines"][0]
    source = (SOURCE_DIR / "tests/hosts/work.h").read_text().splitlines()
    assert hottest["function"] == "spin" and hottest["file"].endswith("/work.h")
    assert re.search("i < steps|__asm__", source[hottest["line"] - 1])


def test_threads_and_processes(whole):
    assert [thread["thread"] for thread in whole["threads"][:2]] == ["Reader", "writer \033[31m"]
    assert sum(thread["sampled_ns"] for thread in whole["threads"]) == whole["cpu"]["sampled_ns"]
    parent, child = whole["processes"]
    assert (child["parent_pid"], child["exit_status"]) == (parent["pid"], 3)


def test_zones_markers_and_loss(whole):
    step = zones_by_name(whole)["step"]
    assert step["calls"] == 100
    assert step["p50_ns"] < 1e6 and 19e6 < step["p99_ns"] <= step["max_ns"] < step["total_ns"]
    assert [(row["name"], row["count"]) for row in whole["markers"]] == [("sent", 3)]
    assert loss_by_cause(whole) == {"zone not ended": 1}


def test_a_thread_is_chosen_by_name_pattern_or_id(tacho, recording, whole):
    by_id = tacho.json("report", recording, "--thread", whole["threads"][0]["tid"])
    assert cpu_by_function(by_id)["checksum"] == cpu_by_function(whole)["parse_request"]
    assert calls_by_zone(by_id) == {"step": 100} and by_id["markers"] == []
    assert "zones_from_records" in caveat_kinds(by_id)
    for name in ("Reader", " READER ", "rea*", "?eader"):
        assert tacho.json("report", recording, "--thread", name) == by_id

    both = tacho.json("report", recording, "--thread", "reader", "--thread", "writer*")
    assert calls_by_zone(both) == {"step": 100, "reply": 1}


def test_a_process_is_chosen_by_name_or_id(tacho, recording, whole):
    assert tacho.json("report", recording, "--process", "report_scene") == whole
    child = tacho.json("report", recording, "--process", whole["processes"][1]["pid"])
    assert list(zones_by_name(child)) == ["child"] and child["loss"] == []


def test_two_windows_of_time_make_the_whole(tacho, recording, whole):
    border = f"{whole['threads'][1]['start_ns']}ns"
    before = tacho.json("report", recording, "--to", border)
    after = tacho.json("report", recording, "--from", border)
    assert cpu_by_function(before) + cpu_by_function(after) == cpu_by_function(whole)
    assert cpu_by_function(before)["parse_reply"] == cpu_by_function(after)["parse_request"] == 0
    assert (calls_by_zone(before), calls_by_zone(after)) == ({"step": 100}, {"reply": 1})


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["--thread", "nobody"], 1, "Reader"),
        (["--process", "nobody"], 1, "report_scene"),
        (["--callers", "nothing"], 1, "the hottest are"),
        (["--callers", "parse_re"], 1, "parse_reply"),
        (["--from", "1h"], 1, "past the end"),
        (["--from", "5"], 2, "unit"),
        (["--from", "2s", "--to", "1s"], 2, "later than --from"),
        (["--limit", "0"], 2, "from 1 up"),
        (["--sort", "name"], 2, "self or total"),
        (["--min-percent", "101"], 2, "0 to 100"),
        (["another.tacho"], 2, "one recording"),
    ],
)
def test_a_mistake_is_explained(tacho, recording, arguments, status, words):
    result = tacho("report", recording, *arguments, status=status)
    assert words in result.stderr and result.stdout == ""


def chunk_ends(data):
    ends = [0]
    while ends[-1] < len(data):
        ends.append(ends[-1] + CHUNK_HEADER.size + CHUNK_HEADER.unpack_from(data, ends[-1])[2])
    return ends[1:]


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:5], "cut off"),
        (lambda data: data[: chunk_ends(data)[0] - 1], "cut off"),
        (lambda data: b"name,time\nparse,3\n" * 10, "not a Tacho recording"),
        (lambda data: gzip.compress(data), "not a Tacho recording"),
    ],
    ids=["empty", "cut in the header", "cut in the first chunk", "text", "gzip"],
)
def test_a_file_with_nothing_to_read_gets_the_cause_and_a_fix(tacho, recording, spoil, cause):
    (tacho.work_dir / "bad.tacho").write_bytes(spoil(recording.read_bytes()))
    result = tacho("report", "bad.tacho", status=1)
    assert re.fullmatch(f"tacho: bad.tacho .*{cause}.*; .+\n", result.stderr)
    assert result.stdout == ""


@pytest.mark.parametrize("path, cause", [("gone.tacho", "No such file"), (".", "directory")])
def test_a_path_that_is_no_file_is_refused(tacho, path, cause):
    assert cause in tacho("report", path, status=1).stderr


def test_a_cut_off_file_opens_up_to_its_last_whole_chunk(tacho, recording):
    data = recording.read_bytes()
    (tacho.work_dir / "cut.tacho").write_bytes(data[:-10])
    (tacho.work_dir / "chunks.tacho").write_bytes(data[: chunk_ends(data)[-2]])
    cut, chunks = tacho.json("report", "cut.tacho"), tacho.json("report", "chunks.tacho")
    assert any("cut off" in notice for notice in cut["notices"])
    assert cut["processes"] and {**cut, "notices": []} == {**chunks, "notices": []}
    assert "nothing lost" not in tacho("report", "cut.tacho").stdout


def test_a_changed_byte_never_goes_unnoticed(tacho, recording, whole):
    data = recording.read_bytes()
    in_headers = [start + at for start in (0, chunk_ends(data)[-2]) for at in range(0, 24, 4)]
    for offset in in_headers + random.Random(1).sample(range(len(data)), 12):
        damaged = bytearray(data)
        damaged[offset] ^= 0x10
        (tacho.work_dir / "damaged.tacho").write_bytes(damaged)
        report = tacho.json("report", "damaged.tacho")
        assert any("damaged" in notice for notice in report["notices"]), offset
        assert report["cpu"]["sampled_ns"] <= whole["cpu"]["sampled_ns"]


def test_a_recording_holds_its_own_symbols(tacho, host):
    program = tacho.work_dir / "copy"
    program.write_bytes(host("plain_sampling").read_bytes())
    program.chmod(0o700)
    recording = tacho.record(program, "resets_every_signal")
    program.unlink()
    assert cpu_by_function(tacho.json("report", recording))["worker"] > 0
