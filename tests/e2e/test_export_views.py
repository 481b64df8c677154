"""The views of pprof, as `go tool pprof` reads them, and of folded stacks."""

import gzip
import re
from collections import Counter, namedtuple

import pytest
from export_readers import count_under, export_folded
from support import SOURCE_DIR, run

Sample = namedtuple("Sample", "count amount lines labels")
Line = namedtuple("Line", "function file line")


class Pprof:
    """What `go tool pprof -raw` prints of a profile."""

    def __init__(self, text):
        self.header, rest = text.split("Samples:\n")
        self.types, rest = rest.split("\n", 1)
        samples, places, self.mappings = re.split(r"^(?:Locations|Mappings)\n", rest, flags=re.M)
        self.places = {}
        for place in re.split(r"^ *(?=\d+: 0x)", places, flags=re.M)[1:]:
            number, lines = re.fullmatch(r"(\d+): \S+ (?:M=\d+ )?(.*)", place, re.S).groups()
            found = re.findall(r"^ *(.*) (\S*):(\d+)(?::0)? s=0", lines, re.M)
            self.places[number] = [Line(name, file, int(line)) for name, file, line in found]
        self.samples = [
            Sample(
                int(count),
                int(amount),
                [line for number in numbers.split() for line in self.places[number]],
                dict(re.findall(r"(\w+):\[(.*?)\](?= \w+:\[|$)", labels)),
            )
            for count, amount, numbers, labels in re.findall(r"(\d+) +(\d+): (.*)\n(.*)", samples)
        ]

    def by(self, key):
        amounts = Counter()
        for sample in self.samples:
            amounts[key(sample)] += sample.amount
        return amounts

    def by_label(self, name):
        return self.by(lambda sample: sample.labels.get(name))


@pytest.fixture
def pprof(tacho, require):
    def read(recording, *flags):
        tacho("export", recording, "-o", "out.pb.gz", *flags)
        command = (require("go"), "tool", "pprof", "-raw", tacho.work_dir / "out.pb.gz")
        return Pprof(run(*command).stdout)

    return read


@pytest.fixture(scope="module")
def scene(module_tacho, host):
    return module_tacho.record(host("export_scene"))


@pytest.fixture(scope="module")
def locks(module_tacho, host):
    return module_tacho.record(host("plain_locks_io"), "locks")


def test_cpu_agrees_with_the_report_to_the_nanosecond(tacho, pprof, scene):
    profile = pprof(scene)
    report = tacho.json("report", scene, "--functions", "--threads")
    assert profile.types.split() == ["samples/count", "cpu/nanoseconds[dflt]"]
    assert sum(sample.count for sample in profile.samples) == report["cpu"]["samples"]

    self_ns = Counter()
    for row in report["functions"]:
        self_ns[row["function"]] += row["self_ns"]
    assert profile.by(lambda sample: sample.lines[0].function) == +self_ns
    [serve] = (row for row in report["functions"] if row["function"] == "serve")
    under_serve = profile.by(lambda sample: "serve" in (line.function for line in sample.lines))
    assert under_serve[True] == serve["total_ns"]
    threads = Counter()
    for row in report["threads"]:  # an exec gives a tid a second row
        threads[str(row["tid"])] += row["sampled_ns"]
    assert profile.by_label("tid") == +threads


def test_inlined_lines_share_a_location_in_the_program(pprof, scene):
    profile = pprof(scene, "--thread", "server")
    source = (SOURCE_DIR / "tests/hosts/export_scene.c").read_text().splitlines()
    places = [[(line.function, line.line) for line in place] for place in profile.places.values()]
    hot_line = 1 + next(i for i, text in enumerate(source) if "the hot line" in text)
    call_line = 1 + source.index("        inlined_spin(20);")
    assert [("inlined_spin", hot_line), ("search_index", call_line)] in places
    assert re.match(r"1: \S+ \S+/export_scene [0-9a-f]{40} ", profile.mappings)
    assert set(profile.by_label("thread")) == {"server"}


def test_zones_and_contexts_are_labels(tacho, host, pprof, scene):
    sql = "select {0} as key, sum(weight_ns) as ns from samples where state = 'cpu' group by 1"
    markers = tacho.record(host("export_markers"))
    for recording, label, expected in [
        (scene, "zone", "search"),
        (markers, "context", "77"),
    ]:
        rows = tacho.query(recording, sql.format(label))
        amounts = pprof(recording).by_label(label)
        assert amounts == {str(row["key"]) if row["key"] else None: row["ns"] for row in rows}
        assert expected in amounts
    assert pprof(scene).by_label("zones")["request;search"] > 100e6


def test_wall_agrees_with_the_report(tacho, pprof, scene):
    flags = ("--thread", "napper", "--from", "10ms")
    [napper] = tacho.json("report", scene, "--wall", *flags)["wall"]["threads"]
    states = pprof(scene, "--view", " Wall", *flags).by_label("state")
    assert states["wait: sleep"] == napper["sleep_ns"] > 250e6
    assert states[None] == napper["running_ns"]
    assert sum(states.values()) == napper["total_ns"]

    stacks = export_folded(tacho, scene, "--view", "wall", *flags)
    assert sum(count for _, count in stacks) == pytest.approx(napper["total_ns"] / 1e6, abs=0.5)
    asleep = [(names, count) for names, count in stacks if names[-1] == "[wait: sleep]"]
    assert count_under(asleep, "nap") == pytest.approx(napper["sleep_ns"] / 1e6, abs=len(asleep))


def test_locks_agree_with_the_report(tacho, pprof, locks):
    groups = tacho.json("report", locks, "--locks")["locks"]
    total_ns = sum(group["total_ns"] for group in groups)
    profile = pprof(locks, "--view", "lock")
    assert profile.types.split() == ["contentions/count", "delay/nanoseconds[dflt]"]
    assert sum(sample.count for sample in profile.samples) == sum(row["calls"] for row in groups)
    assert profile.by(lambda sample: sample.lines[0].function) == {"want_locks": total_ns}

    [(names, count)] = export_folded(tacho, locks, "--view", "lock")
    assert (names[-1], count) == ("want_locks", pytest.approx(total_ns / 1000, abs=0.5))


@pytest.mark.parametrize("view, side", [("heap", "live"), ("alloc", "allocated")])
def test_the_heap_agrees_with_the_report(tacho, host, pprof, view, side):
    recording = tacho.record(host("heap_cases"), "scene", settings="heap=on")
    [malloc] = tacho.json("report", recording, "--heap")["allocators"]
    profile = pprof(recording, "--view", view)
    assert profile.types.endswith("_space/bytes[dflt]")
    assert profile.by_label("allocator") == {"malloc": malloc[f"{side}_bytes"]}
    stacks = export_folded(tacho, recording, "--view", view)
    assert sum(count for _, count in stacks) == malloc[f"{side}_bytes"]
    assert count_under(stacks, "keep_large") == (3 if view == "heap" else 10) << 20


def test_loss_and_an_empty_view_are_told(tacho, pprof, scene):
    assert "Comment: Lost 1 record (zone not ended)" in pprof(scene).header
    result = tacho("export", scene, "-o", "out.folded", "--view", "lock", "--thread", "napper")
    assert "The lock view is empty" in result.stderr


@pytest.mark.parametrize("name", ["out.pprof", "out.pb.gz"])
def test_profile_is_compressed_once(tacho, tmp_path, scene, name):
    tacho("export", scene, "-o", name)
    assert b"search_index" in gzip.decompress((tmp_path / name).read_bytes())
