"""Recordings with more distinct stacks than a reader keeps, read under a cap on address space."""

import fcntl
import itertools
import json
import os
import resource
import signal
import time
import xml.etree.ElementTree as xml
from collections import Counter
from pathlib import Path

import pytest
from export_readers import folded_stacks
from support import TIMEOUT_S

STACKS = 2000
DEPTH = 1000
SAMPLED = "rate=100,size=64M,wall=off"
GAP = "[frames left out]"


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))


@pytest.fixture(scope="module")
def recording(module_tacho, host):
    return module_tacho.record(host("stack_scene"), "cpu", STACKS, DEPTH, settings=SAMPLED)


@pytest.fixture(scope="module")
def stacks(module_tacho, recording):
    """Each CPU sample's functions from the root, and its weight."""
    sql = "select stack, weight_ns from samples where state = 'cpu'"
    rows = module_tacho.query(recording, sql, preexec_fn=cap)
    found = [(row["stack"].split(";"), row["weight_ns"]) for row in rows]
    assert sum(len(names) > DEPTH for names, _ in found) >= STACKS
    assert not any(GAP in names for names, _ in found)
    return found


@pytest.fixture(scope="module")
def report(module_tacho, recording):
    views = ("--functions", "--lines", "--tree", "--callers", "leaf_cpu", "--min-percent", 0.5)
    return module_tacho.json("report", recording, *views, preexec_fn=cap)


@pytest.fixture(scope="module")
def totals(stacks):
    weights = Counter()
    for names, weight in stacks:
        weights.update(dict.fromkeys(names, weight))
    return weights


def test_functions_and_lines_count_every_frame(report, stacks, totals):
    selves = Counter()
    for names, weight in stacks:
        selves[names[-1]] += weight
    for name in ("main", "rare", "late", "decode", "leaf_cpu", "syscall"):
        (row,) = (row for row in report["functions"] if row["function"] == name)
        assert (row["self_ns"], row["total_ns"]) == (selves[name], totals[name])
    assert GAP not in [row["function"] for row in report["functions"]]
    lines = Counter()
    for row in report["lines"]:
        lines[row["function"]] += row["self_ns"]
    assert lines == selves


@pytest.mark.parametrize("views", [(), ("--wall",)])
def test_focus_and_hiding_go_by_whole_stacks(tacho, recording, stacks, totals, views):
    """rare() lies in the part that abridging leaves out."""
    flags = ("--functions", *views, "--focus", "rare", "--focus", "late", "--hide", "libc")
    report = tacho.json("report", recording, *flags, preexec_fn=cap)
    found = {row["function"]: row for row in report["functions"]}
    assert report["cpu"]["sampled_ns"] == totals["rare"] + totals["late"]
    assert found["varied"]["total_ns"] == found["rare"]["total_ns"] == totals["rare"]
    assert "syscall" not in found
    assert found["leaf_cpu"]["self_ns"] == found["leaf_cpu"]["total_ns"] > 0
    report = tacho.json("report", recording, "--functions", *views, "--hide=rare", preexec_fn=cap)
    found = {row["function"]: row["total_ns"] for row in report["functions"]}
    assert "rare" not in found and found["decode"] == totals["decode"]


def test_source_counts_every_frame(tacho, recording, report):
    row = report["functions"][0]
    (function,) = tacho.json("report", recording, "--source", row["function"])["source"]
    lines = [line for file in function["files"] for line in file["lines"]] + [function["no_line"]]
    for key in ("self_ns", "total_ns"):
        assert sum(line[key] for line in lines) == function[key] == row[key]


def check_tree(nodes, paths):
    """Every node but a gap has the weight of the paths that pass through it."""
    passing = {None: paths}
    for node in nodes:
        if node["function"] != GAP:
            step = slice(node["depth"], node["depth"] + 1)
            own = [it for it in passing[node["parent_id"]] if it[0][step] == [node["function"]]]
            assert node["total_ns"] == sum(weight for _, weight in own)
            passing[node["id"]] = own


def test_trees_keep_a_heavy_path_that_comes_last(report, stacks):
    check_tree(report["tree"], stacks)
    called = [(names, weight) for names, weight in stacks if "leaf_cpu" in names]
    check_tree(report["callers"], [(it[it.index("leaf_cpu") :: -1], ns) for it, ns in called])
    for key in ("tree", "callers"):
        assert [node["function"] for node in report[key]].count("late") == 21
        assert report[f"{key}_left_out_ns"] > 0
    assert GAP in json.dumps(report["notices"])


def test_no_frame_of_a_flame_graph_is_too_narrow(tacho, recording, stacks):
    svg = tacho("report", recording, "--svg", "-", preexec_fn=cap).stdout
    boxes = [
        (-int(g[1].get("y")), float(g[1].get("x")), float(g[1].get("width")), g[0].text)
        for g in xml.fromstring(svg).iterfind("{*}g")
    ]
    rows = [list(row) for _, row in itertools.groupby(sorted(boxes), lambda box: box[0])]
    (_, left, whole_width, _), total = rows[0][0], sum(weight for _, weight in stacks)
    above = [(left, stacks)]
    for depth, row in enumerate(rows[1:40]):
        placed = []
        for _, x, width, title in row:
            name = title.rsplit(" (", 1)[0]
            paths = [paths for start, paths in above if start <= x][-1]
            if paths is not None and name not in (GAP, "[…]"):
                paths = [it for it in paths if it[0][depth : depth + 1] == [name]]
                share = sum(weight for _, weight in paths) / total
                assert width == pytest.approx(share * whole_width, abs=0.011), (depth, name)
            placed.append((x, None if name in (GAP, "[…]") else paths))
        above = placed
    assert len(rows) > 20


def test_diff_counts_every_frame(tacho, host, recording, totals):
    few = tacho.record(host("stack_scene"), "cpu", 10, DEPTH, settings=SAMPLED)
    diff = tacho.json("diff", few, recording, "--html", "diff.html", status=None, preexec_fn=cap)
    rows = {row["function"]: row for row in diff["functions"]}
    assert GAP not in rows
    assert "syscall" in rows
    for name in rows.keys() & {"decode", "hash", "sort", "rare", "syscall"}:
        assert rows[name]["total_ns"]["after"] == pytest.approx(totals[name], abs=1)


def test_a_folded_export_is_whole_and_in_order(tacho, recording, stacks):
    text = tacho("export", recording, "--format", "folded", "-o", "-", preexec_fn=cap).stdout
    found = [";".join(names) for names, _ in folded_stacks(text)]
    assert found == sorted(set(found))
    assert len(found) >= STACKS * 0.9 and set(found) <= {";".join(names) for names, _ in stacks}


def test_a_timeline_keeps_the_innermost_frames(tacho, recording):
    result = tacho("export", recording, "-o", "profile.json", preexec_fn=cap)
    assert GAP in result.stderr
    profile = json.loads((tacho.work_dir / "profile.json").read_text())
    shared = profile["shared"]

    def name_of(stack):
        function = shared["frameTable"]["func"][shared["stackTable"]["frame"][stack]]
        return shared["stringArray"][shared["funcTable"]["name"][function]]

    leaves = [stack for thread in profile["threads"] for stack in thread["samples"]["stack"]]
    names = Counter(name_of(stack) for stack in leaves if stack is not None)
    assert names["syscall"] >= STACKS and GAP not in names


def test_the_page_fits_too(tacho, recording):
    tacho("report", recording, "--html", "report.html", preexec_fn=cap)
    assert f'"3{GAP}"' in (tacho.work_dir / "report.html").read_text()


def test_run_keeps_the_status_when_its_summary_is_killed(tacho):
    """As the kernel would for lack of memory. A nearly full pipe holds the summary up."""
    reader, writer = os.pipe()
    os.write(writer, b" " * (fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1) - 1))
    run = tacho.start("run", "-o", "r.tacho", "--", "sh", "-c", "exit 7", stderr=writer)
    os.close(writer)
    children = Path(f"/proc/{run.pid}/task/{run.pid}/children")
    deadline = time.monotonic() + TIMEOUT_S
    while not ((tacho.work_dir / "r.tacho").exists() and (pids := children.read_text().split())):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    (summary,) = pids
    os.kill(int(summary), signal.SIGKILL)
    with open(reader) as stream:
        messages = stream.read()
    assert run.wait(TIMEOUT_S) == 7, messages
    assert "tacho: no summary" in messages and "Saved r.tacho" in messages
    assert tacho.json("report", "r.tacho")["processes"][0]["exit_status"] == 7
