"""--focus, --hide and --group-by. Each figure is compared with one from the same recording."""

import gzip
import itertools
import json
import re
from collections import Counter

import pytest
from export_readers import export_folded

ENCODERS = {"codec::encode(int)", "codec::encode(char const*)"}
WHY = ("request", "--over", "20ms")


@pytest.fixture(scope="module")
def scene(module_tacho, host):
    return module_tacho.record(host("focus_scene"), 100, settings="heap=on")


@pytest.fixture(scope="module")
def slower(module_tacho, host):
    return module_tacho.record(host("focus_scene"), 1500, settings="heap=on")


def stacks_of(tacho, recording, *flags, where="state = 'cpu'"):
    weights = Counter()
    for row in tacho.query(
        recording, f"select stack, weight_ns from samples where {where}", *flags
    ):
        weights[tuple(row["stack"].split(";"))] += row["weight_ns"]
    return weights


@pytest.fixture(scope="module")
def stacks(module_tacho, scene):
    return stacks_of(module_tacho, scene)


def figures(report):
    selves, totals = Counter(), Counter()
    for row in report["functions"]:
        selves[row["function"]] += row["self_ns"]
        totals[row["function"]] += row["total_ns"]
    return +selves, totals


def test_focus_keeps_the_stacks_with_a_match_and_says_of_what(tacho, scene, stacks):
    kept = {names: weight for names, weight in stacks.items() if ENCODERS & set(names)}
    assert stacks_of(tacho, scene, "--focus", "encode") == kept
    views = ("--functions", "--lines", "--tree", "--callers", "spin", "--focus", " Encode ")
    report = tacho.json("report", scene, *views)
    part_ns, whole_ns = sum(kept.values()), sum(stacks.values())
    assert 0 < part_ns < whole_ns
    assert report["cpu"]["sampled_ns"] == report["stack_filters"]["focused_cpu_ns"] == part_ns
    assert report["stack_filters"]["whole_cpu_ns"] == whole_ns
    assert report["cpu"]["kernel_ns"] is None
    assert sum(row["self_ns"] for row in report["lines"]) == part_ns
    assert sum(row["self_ns"] for row in report["tree"]) == part_ns
    assert report["callers"][0]["total_ns"] == sum(w for s, w in kept.items() if "spin" in s)

    def coverage(report):
        return [note for note in report["caveats"] if note["kind"] == "unsampled_time"]

    assert coverage(report) == coverage(tacho.json("report", scene, "--functions"))
    text = tacho("report", scene, *views).stdout
    assert text.splitlines()[1] == tacho("report", scene).stdout.splitlines()[1]
    assert f"Focused on 'Encode': {100 * part_ns / whole_ns:.1f}% of the" in text


@pytest.mark.parametrize(
    "flags, pprof_flags",
    [
        (["--focus", "encode", "--focus", "render"], ["-focus=^codec::encode|^render"]),
        (["--hide", "std::*", "--hide", "spin"], ["-hide=^std::|^spin$"]),
        (["--hide", "encode(int)"], [r"-hide=encode\(int\)"]),
        (["--focus", "decode<…>", "--hide", "file:work.h"], ["-focus=::decode", r"-hide=work\.h$"]),
    ],
)
def test_pprof_agrees(tacho, require, scene, flags, pprof_flags):
    def top(name, *extra):
        options = ("-top", "-unit=ns", "-nodefraction=0", "-symbolize=none", *extra, name)
        text = tacho.run_program(require("go"), "tool", "pprof", *options).stdout
        rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*)$", text, re.M)
        return sorted((re.sub(r" \(.*inline\)$", "", name), int(a), int(b)) for a, b, name in rows)

    tacho("export", scene, "-o", "whole.pprof")
    tacho("export", scene, "-o", "part.pprof", *flags)
    expected = top("whole.pprof", *pprof_flags)
    assert top("part.pprof") == expected != top("whole.pprof")
    selves, _ = figures(tacho.json("report", scene, "--functions", *flags))
    assert sorted(selves.values()) == sorted(own for _, own, _ in expected if own)


def test_hiding_everything_loses_no_time(tacho, scene, stacks):
    hidden = stacks_of(tacho, scene, "--hide", "*")
    assert sum(hidden.values()) == sum(stacks.values())
    assert max(hidden, key=hidden.get) == ("[hidden]",)


def test_modules_take_the_place_of_functions(tacho, scene):
    whole = tacho.json("report", scene, "--functions")["functions"]
    expected = Counter()
    for row in whole:
        expected[row["module"] or row["function"]] += row["self_ns"]
    report = tacho.json("report", scene, "--functions", "--group-by", " Module")
    assert figures(report)[0] == +expected
    grouped = stacks_of(tacho, scene, "--group-by", "module")
    assert ("focus_scene", "libc.so.6", "focus_scene") in grouped
    assert all(a != b for names in grouped for a, b in itertools.pairwise(names))
    flags = ("--focus", "render", "--hide", "libc", "--group-by", "module")
    alone = stacks_of(tacho, scene, *flags)
    assert max(alone, key=alone.get) == ("focus_scene",)
    assert sum(alone.values()) == sum(stacks_of(tacho, scene, "--focus", "render").values())


@pytest.mark.parametrize(
    "flags", [("--hide", "libc", "--hide", "queue_pop"), ("--group-by=module",)]
)
def test_conclusions_do_not_depend_on_what_is_shown(tacho, scene, flags):
    def conclusions(*flags):
        report = tacho.json("report", scene, "--wall", "--locks", "--io", *flags)
        calls = Counter()
        for row in report["locks"] + report["other_waits"] + report["io"]:
            calls[row["kind"], row["idle"], bool(row.get("holder"))] += row["total_ns"]
        sql = "select waits_for, sum(weight_ns) from samples group by 1"
        causes = [
            (cause["kind"], cause["extra_ns"], (cause["holder"] or {}).get("share"))
            for cause in tacho.json("why", scene, *WHY, *flags)["causes"]
        ]
        return report["wall"]["threads"], calls, tacho.query(scene, sql, *flags), causes

    threads, calls, _, causes = whole = conclusions()
    assert any(row["thread"] == "worker" and row["idle_ns"] > 0 for row in threads)
    assert calls["wait.condition", True, False] and calls["lock.mutex", False, True]
    assert any(row["lock_ns"] for row in threads) and "lock" in [kind for kind, _, _ in causes]
    assert conclusions(*flags) == whole
    views = ("--wall", "--locks", "--heap")
    assert "queue_pop" in json.dumps(tacho.json("report", scene, *views))
    shown = tacho.json("report", scene, *views, *flags)
    del shown["stack_filters"]
    assert "queue_pop" not in json.dumps(shown)


def test_waits_locks_and_the_heap_are_focused(tacho, scene):
    views = ("--wall", "--locks", "--heap", "--zones")
    whole = tacho.json("report", scene, *views)
    report = tacho.json("report", scene, *views, "--focus", "decode", "--focus", "queue_pop")

    def in_focus(rows):
        return [row for row in rows if re.search("decode|queue_pop", row["stack"] or "")]

    def as_set(rows):
        return {json.dumps(row) for row in rows}

    assert as_set(report["wall"]["waits"]) == as_set(in_focus(whole["wall"]["waits"])) != set()
    assert report["other_waits"] == in_focus(whole["other_waits"]) != []
    assert report["locks"] == in_focus(whole["locks"]) != whole["locks"]
    assert report["zones"] == whole["zones"] != []
    for window in ((), ("--from", "0s")):
        live = export_folded(tacho, scene, "--view", "heap", "--focus", "decode", *window)
        assert [size for _, size in live] == [32 << 20]
    assert export_folded(tacho, scene, "--view", "lock", "--focus", "decode") == []
    [(names, _)] = export_folded(tacho, scene, "--view=lock", "--focus=lookup", "--hide=lookup")
    assert names[-1] == "request"


def test_why_lists_the_causes_that_lead_through_the_focus(tacho, scene):
    whole = tacho.json("why", scene, *WHY)
    [lock] = [cause for cause in whole["causes"] if cause["kind"] == "lock"]
    assert "lookup" in lock["stack"]
    for pattern in ("lookup", "compact"):
        found = tacho.json("why", scene, *WHY, "--focus", pattern)
        assert lock in found["causes"]
        assert not any(c["kind"] == "cpu" and "render" in c["stack"] for c in found["causes"])
        assert found["unexplained_ns"] == whole["unexplained_ns"]
        listed_ns = sum(cause["extra_ns"] for cause in found["causes"])
        all_ns = sum(cause["extra_ns"] for cause in whole["causes"])
        assert listed_ns + found["out_of_focus_ns"] == pytest.approx(all_ns, abs=5)  # of rounding
    found = tacho.json("why", scene, *WHY, "--focus", "render", "--hide", "file:work.h")
    cause = next(c for c in found["causes"] if c["kind"] == "cpu" and "render" in c["stack"])
    assert cause["hottest"][0]["function"] == "render"
    assert "out of focus" in tacho("why", scene, *WHY, "--focus", "render").stdout


def test_diff_compares_and_gates_only_the_focus(tacho, scene, slower):
    def compare(pattern, status):
        flags = ("--focus", pattern, "--fail-over", "200%")
        return tacho.json("diff", scene, slower, *flags, status=status)

    grown = compare("decode", status=None)
    assert grown["cpu_ns"]["over_limit"] and not grown["elapsed_ns"]["over_limit"]
    for side, recording in (("before", scene), ("after", slower)):
        assert grown["cpu_ns"][side] == sum(stacks_of(tacho, recording, "--focus=decode").values())
    assert not compare("checksum", status=0)["obstacles"]
    text = tacho("diff", scene, slower, "--focus", "decode").stdout
    assert text.count("Focused on 'decode'") == 2 and "CPU time in focus" in text
    rows = tacho.json("diff", scene, slower, "--group-by", "module")["functions"]
    assert rows[0]["function"] == "focus_scene"


def test_in_diff_a_pattern_need_only_match_on_one_side(tacho, host, scene):
    other = tacho.record(host("stack_scene"), "cpu", 10, 10)
    change = tacho.json("diff", other, scene, "--focus", "render")["cpu_ns"]
    assert change["before"] == 0 < change["after"]
    assert "'render'" in tacho("diff", other, scene, "--focus", "rendr", status=1).stderr


@pytest.mark.parametrize("name", ["firefox", "chrome", "perfetto", "jfr", "pprof", "folded", "svg"])
def test_every_export_takes_them(tacho, scene, name):
    def export(*flags):
        result = tacho("export", scene, "--format", name, "-o", "out", *flags)
        data = (tacho.work_dir / "out").read_bytes()
        return result.stderr, gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data

    _, whole = export()
    assert b"checksum" in whole and b"render" in whole
    stderr, part = export("--focus", "encode", "--hide", "check?um")
    assert "Focused on 'encode'" in stderr
    assert b"encode(int)" in part and b"checksum" not in part and b"render" not in part


def test_the_page_says_what_it_shows(tacho, scene):
    tacho("report", scene, "--html", "a.html", "--focus", "encode")
    page = (tacho.work_dir / "a.html").read_text()
    assert "Focused on 'encode'" in page and "codec::decode" not in page


def test_mistakes_are_refused(tacho, scene):
    def refusal(*arguments):
        result = tacho(*arguments, status=None)
        assert result.returncode != 0 and result.stdout == ""
        return result.stderr

    assert "'codec::encode(int)'" in refusal("report", scene, "--focus", "encdoe")
    assert "'libc.so.6'" in refusal("report", scene, "--hide", "module:glibc")
    assert "matches no function" in refusal("report", scene, "--focus", "module:encode")
    assert "--focus" in refusal("report", scene, "--focus", " ")
    assert "module" in refusal("report", scene, "--group-by", "thread")
    for command in (("cut", scene, "--from", "0s"), ("merge", scene, scene), ("scrub", scene)):
        for flag in ("--focus=main", "--hide=main", "--group-by=module"):
            assert "unrecognized option" in refusal(*command, "-o", "out.tacho", flag)


LIBRARY = """
static volatile long sink;
static __attribute__((noinline)) void grind(void) { for (long i = 0; i < 100000; i++) sink = i; }
void work(void) { grind(); sink = 0; }
"""
TWO_THREADS = """
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
void work(void);
static void *spin(void *is_deaf) {
    if (is_deaf)
        syscall(SYS_rt_sigprocmask, 0, &(long){-1}, NULL, sizeof(long));
    for (struct timespec used = {0}; used.tv_sec == 0;) {
        work();
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return NULL;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, spin, "yes");
    spin(NULL);
    return pthread_join(thread, NULL);
}
"""


def test_a_library_is_one_module_from_inside_and_outside(tacho, require):
    """The thread that blocks the signal is sampled from outside, where links are resolved."""
    (tacho.work_dir / "work.c").write_text(LIBRARY)
    (tacho.work_dir / "two.c").write_text(TWO_THREADS)
    gcc, file, link = require("gcc"), "libwork.so.1.2.3", "libwork.so.1"
    tacho.run_program(gcc, "-shared", "-fPIC", "-s", f"-Wl,-soname,{link}", "work.c", "-o", file)
    (tacho.work_dir / link).symlink_to(file)
    tacho.run_program(gcc, "two.c", link, "-pthread", "-Wl,-rpath,$ORIGIN", "-o", "two")
    recording = tacho.record("./two")
    for flags, pattern in (([], r"\+0x\w+"), (["--group-by", "module"], "")):
        rows = tacho.json("report", recording, "--functions", *flags)["functions"]
        assert re.fullmatch(re.escape(link) + pattern, rows[0]["function"])
        assert not any(file in f"{row['module']} {row['function']}" for row in rows)
