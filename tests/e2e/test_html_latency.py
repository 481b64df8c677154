"""The page's histogram, its flame graph, latency over time and the slowest instances."""

import json
import re

import pytest
from browser import PHONE, WIDE
from support import BUILD_DIR

ENTER, END, DOWN = "\ue007", "\ue010", "\ue015"
UNITS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
FRAMES = "#latency .frame"


class Made:
    """A recording, its page, and the page's data on the zone `request`."""

    def __init__(self, tacho, *command):
        self.tacho, self.recording = tacho, tacho.record(*command)
        self.path = self.recording.with_suffix(".html")
        tacho("report", self.recording, "--html", self.path)
        self.data = json.loads(re.search(r'id="data"[^>]*>([^<]*)', self.path.read_text())[1])
        [self.request] = [it for it in self.data["latency"]["zones"] if it["name"] == "request"]

    def select(self, columns, rest=""):
        sql = f"select {columns} from zones where name = 'request' {rest}"
        return self.tacho.query(self.recording, sql)

    def between(self, from_ns, to_ns):
        where = f"and duration_ns >= {from_ns} and duration_ns < {to_ns}"
        [row] = self.select("count(*) n, coalesce(sum(duration_ns), 0) ns", where)
        return row["n"], row["ns"]

    def slowest(self):
        return self.select("start_ns, duration_ns", "order by duration_ns desc limit 5")


@pytest.fixture(scope="module")
def server(module_tacho):
    return Made(module_tacho, BUILD_DIR / "examples" / "server")


@pytest.fixture(scope="module")
def planted(module_tacho, host):
    return Made(module_tacho, host("why_cases"), "cpu")


def printed(ns):
    """To the three digits that the page shows."""
    return pytest.approx(ns, rel=0.006)


def duration_in(text):
    number, unit = re.search(r"([\d.]+) (ns|us|ms|s)\b", text).groups()
    return float(number) * UNITS[unit]


def range_in(page, key):
    return [int(ns) for ns in re.search(rf"{key}=(\d+)_(\d+)", page.address()).groups()]


def assert_shows(page, instances, total_ns):
    [chosen] = page.texts(".chosen")
    assert chosen.startswith(f"{instances:,} of ") and duration_in(chosen) == printed(total_ns)
    assert duration_in(page.texts("#latency .status span")[0]) == printed(total_ns)


def test_every_bar_weighs_what_its_instances_took(server):
    for zone in server.data["latency"]["zones"]:
        for bar in zone["bars"]:
            parts_ns = sum(bar["layer"][1::2]) + bar["unsampled_ns"] + bar["brief_ns"]
            assert parts_ns == bar["total_ns"]
    [row] = server.select("count(*) n, sum(duration_ns) ns")
    assert sum(bar["total_ns"] for bar in server.request["bars"]) == row["ns"]
    assert sum(column[1] for column in server.request["columns"]) == row["n"]


def test_sampling_moves_no_time_between_ranges(page_of, server):
    """Samples lengthen brief requests, which then pile up at tens of microseconds."""
    tallest = max(server.request["bars"], key=lambda bar: bar["count"])
    for from_ns, to_ns in (20480, 65536), (tallest["from_ns"], tallest["to_ns"]), (0, 4096):
        page = page_of(server.path, address=f"#zone=request&durations={from_ns}_{to_ns}")
        assert_shows(page, *server.between(from_ns, to_ns))
    assert "request_handle" in page.texts(FRAMES)
    assert "is divided as in all instances that ran for under" in page.texts(".estimate")[0]


@pytest.mark.parametrize("pointer, size", [("mouse", WIDE), ("touch", PHONE)])
def test_a_drag_chooses_instances_and_back_undoes_it(page_of, planted, pointer, size):
    page = page_of(planted.path, address="#zone=request", size=size)
    page.drag(page.one(".histogram .u-over"), 0.3, 0.99, pointer)
    page.until(lambda: "durations" in page.address())
    instances, total_ns = planted.between(*range_in(page, "durations"))
    assert 0 < instances < 2000
    assert_shows(page, instances, total_ns)
    assert page.driver.execute_script("return document.documentElement.scrollWidth") <= size[0]
    page.back()
    assert_shows(page, *planted.between(0, 1 << 60))


def test_slow_and_typical_instances_have_their_own_stacks(page_of, planted):
    def planted_percent(from_ns, to_ns):
        address = f"#zone=request&durations={from_ns}_{to_ns}&latency_search=planted_compute"
        [matched] = page_of(planted.path, address=address).texts("#latency .matched")
        return float(re.search(r"([\d.]+)%", matched)[1])

    assert planted_percent(1 << 23, 1 << 40) > 5 > planted_percent(0, 1 << 20)


def test_the_keyboard_chooses_a_zone_and_a_range(page_of, planted):
    page = page_of(planted.path, address="#zone=lookup&durations=nonsense")
    assert page.texts(".chosen")[0].startswith("2,000 of 2,000")
    page.named("#latency td button", "request").send_keys(ENTER)
    page.one("[aria-label='Shortest duration']").send_keys(END)
    last = planted.request["bars"][-1]
    assert_shows(page, *planted.between(last["from_ns"], last["to_ns"]))
    page.back()
    page.back()
    assert page.one("#latency [aria-label=Zone]").get_property("value") == "lookup"


def test_the_slowest_open_on_the_timeline(page_of, server):
    page, slowest = page_of(server.path, address="#zone=request"), server.slowest()
    shown = [duration_in(text) for text in page.texts(".instance .link")]
    assert shown == [printed(it["duration_ns"]) for it in slowest]
    page.one(".instance .link").click()
    spot = server.data["spotlights"][int(re.search(r"spot=(\d+)", page.address())[1])]
    assert spot["from_ns"] == slowest[0]["start_ns"]
    assert page.texts(".timeline-spot h3")[0].startswith("request, ")
    [names] = page.texts(".timeline-pane")
    assert all(thread in names for thread in ("worker-0", "worker-1", "client-0", "client-1"))


def test_latency_over_time_says_when_and_leads_there(page_of, planted):
    page, [worst, *_] = page_of(planted.path, address="#zone=request"), planted.slowest()
    length, moment = page.texts(".spike")[0].split(" at ")
    assert duration_in(length) == printed(worst["duration_ns"])
    assert duration_in(moment) == pytest.approx(worst["start_ns"], abs=1e6)
    page.one(".spikes").send_keys(ENTER)
    assert duration_in(page.texts(".timeline-spot h3")[0]) == printed(worst["duration_ns"])

    page.one(".spikes").send_keys(DOWN * 7, ENTER)
    *_, duration_ns, start_ns, _ = sorted(planted.request["columns"], key=lambda it: it[3])[-8]
    from_ns, to_ns = range_in(page, "zoom")
    assert from_ns <= start_ns and start_ns + duration_ns <= to_ns < from_ns + 2 * duration_ns


def test_a_touch_drag_over_time_opens_that_stretch(page_of, planted):
    page, axis = page_of(planted.path, size=PHONE), planted.data["latency"]
    page.drag(page.one(".spikes .u-over"), 0.25, 0.75, "touch")
    page.until(lambda: "zoom" in page.address())
    span_ns = axis["column_ns"] * axis["column_count"]
    shares = [(ns - axis["from_ns"]) / span_ns for ns in range_in(page, "zoom")]
    assert shares == pytest.approx([0.25, 0.75], abs=0.03)
