"""The timeline of the HTML report: what mouse, keys and fingers make it draw and say."""

from urllib.parse import parse_qsl

import pytest
from browser import PHONE
from test_html_timeline_data import flooded  # noqa: F401

LEFT, UP, RIGHT, DOWN = "\ue012", "\ue013", "\ue014", "\ue015"
ENTER, ESCAPE, SHIFT, CONTROL = "\ue007", "\ue00c", "\ue008", "\ue009"
LAPTOP = (1300, 900)
UNITS_NS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
BLINKER = "the <b>linker"
# The top and height of a thread's first lanes, from the top of its row.
STATE, ZONES = (4, 16), (21, 17)
# From a copy, as Chromium warns of a canvas that is read often.
COLUMNS = """
    const [selector, row, top, height] = arguments;
    const canvas = document.querySelector(selector);
    const y = row.getBoundingClientRect().top - canvas.getBoundingClientRect().top + top;
    const copy = new OffscreenCanvas(canvas.width, height).getContext("2d");
    copy.drawImage(canvas, 0, -Math.round(y));
    const pixels = new Uint32Array(copy.getImageData(0, 0, canvas.width, height).data.buffer);
    return Array.from({length: canvas.width}, (_, x) =>
        Array.from({length: height}, (_, line) => pixels[line * canvas.width + x]))"""
TICKS = """
    const pen = document.querySelector(".timeline-ruler").getContext("2d");
    pen.clearRect = () => (window.ticks = []);
    pen.fillText = (text, x) => window.ticks.push([text, x - 5])"""


def ns_of(text):
    number, unit = text.split()[:2]
    return float(number) * UNITS_NS[unit]


class Timeline:
    def __init__(self, page):
        self.page, self.driver = page, page.driver
        page.until(lambda: page.all(".timeline-row"))
        self.stage, self.canvas = page.one(".timeline-stage"), page.one(".timeline-lanes")
        self.driver.execute_script("document.getElementById('timeline').scrollIntoView()")
        page.settle()
        self.width = self.canvas.get_property("width")

    def state(self):
        return dict(parse_qsl(self.page.address()[1:]))

    def range(self, key, unlike=None):
        """Waits for the gesture to reach the address."""

        def read():
            found = tuple(int(it) for it in self.state().get(key, "").split("_") if it)
            return found != unlike and found

        return self.page.until(read)

    def go(self, address):
        script = "onhashchange = () => arguments[1](); location.hash = arguments[0]"
        self.driver.execute_async_script(script, address)
        self.page.settle()

    def names(self):
        self.page.settle()
        return self.page.texts(".of-thread b")

    def row(self, name):
        return self.page.all(".of-thread")[self.names().index(name)]

    def columns(self, row, lane, canvas=".timeline-lanes"):
        row = self.row(row) if isinstance(row, str) else row
        return self.driver.execute_script(COLUMNS, canvas, row, *lane)

    def find(self, text):
        """Returns what the search says of its result."""
        field = self.page.one(".timeline-search input")
        field.clear()
        field.send_keys(text, ENTER)
        self.page.settle()
        return self.page.texts(".timeline-search output")[0]

    def keys(self, *keys):
        self.stage.send_keys(*keys)
        self.page.settle()

    def click(self, text):
        self.page.named("#timeline button", text).click()
        self.page.settle()

    def facts(self, panel=".timeline-event"):
        title = "return document.querySelector(arguments[0])?.firstChild.textContent"
        facts = zip(self.page.texts(f"{panel} dt"), self.page.texts(f"{panel} dd"))
        return dict(facts, title=self.driver.execute_script(title, f"{panel} h3"))

    def has_focus(self):
        return self.driver.switch_to.active_element == self.stage

    def point(self, share, name=None, lane=STATE):
        """In the window: at a share of the width, in a thread's lane or near the top."""
        box = "return arguments[0].getBoundingClientRect()"
        top = self.driver.execute_script(box, self.row(name) if name else self.canvas)["top"]
        x = self.driver.execute_script(box, self.canvas)["left"] + share * self.width
        return round(x), round(top + (lane[0] + 8 if name else 56))

    def perform(self, *sources):
        self.driver.execute("actions", {"actions": list(sources)})
        self.page.settle()


def pointer(kind, *points, presses=True, number=0):
    first, *rest = ({"type": "pointerMove", "x": x, "y": y, "duration": 0} for x, y in points)
    down, up = ([{"type": it, "button": 0}] * presses for it in ("pointerDown", "pointerUp"))
    source = {"type": "pointer", "id": f"{kind}{number}", "parameters": {"pointerType": kind}}
    return source | {"actions": [first, *down, *rest, *up]}


def holding(key, source):
    """Both sources, with the key down for as long as the other acts."""
    pause = {"type": "pause"}
    down, up = ({"type": it, "value": key} for it in ("keyDown", "keyUp"))
    keys = {"type": "key", "id": "keys", "actions": [down, *[pause] * len(source["actions"]), up]}
    return keys, source | {"actions": [pause, *source["actions"]]}


def wheel(point, down):
    turn = {"type": "scroll", "x": point[0], "y": point[1], "deltaX": 0, "deltaY": down}
    return {"type": "wheel", "id": "wheel", "actions": [turn]}


class Scene:
    def __init__(self, tacho, recording):
        self.tacho, self.recording = tacho, recording
        self.path = self.recording.with_suffix(".html")
        tacho("report", self.recording, "--html", self.path)

    def zones(self, name, table="zones"):
        sql = f"select start_ns, duration_ns from {table} where name = '{name}' order by start_ns"
        rows = self.tacho.query(self.recording, sql)
        return [(it["start_ns"], it["start_ns"] + it["duration_ns"]) for it in rows]


@pytest.fixture(scope="module")
def scene(module_tacho, host):
    return Scene(module_tacho, module_tacho.record(host("timeline_rows")))


@pytest.fixture(scope="module")
def crowd(module_tacho, host):
    recording = module_tacho.record(host("many_things"), "threads", 2000, settings="size=256M")
    return Scene(module_tacho, recording)


@pytest.fixture
def timeline_of(page_of):
    def open_timeline(scene, size=LAPTOP, **state):
        text = {k: "%d_%d" % v if isinstance(v, tuple) else v for k, v in state.items()}
        address = "#" + "&".join(f"{key}={value}" for key, value in text.items())
        return Timeline(page_of(scene.path, address=address, size=size))

    return open_timeline


def zone_height(column):
    """Zones are darker than their pale ground, in red at least."""
    return sum(pixel & 0xFF < 205 or pixel >> 16 & 0xFF < 190 for pixel in column)


def test_a_pixel_shows_the_share_of_its_many_zones_and_a_lone_one_stays(scene, timeline_of):
    ticks, [blink] = scene.zones("tick"), scene.zones("blink")
    from_ns, to_ns = min(ticks[0][0], blink[0] - 10**6), max(ticks[-1][1], blink[1] + 10**6)
    timeline = timeline_of(scene, zoom=(from_ns, to_ns))
    pixel_ns = (to_ns - from_ns) / timeline.width
    shares, begun = [0.0] * (timeline.width + 1), [0] * (timeline.width + 1)
    for start, end in ([(ns - from_ns) / pixel_ns for ns in tick] for tick in ticks):
        begun[int(start)] += 1
        for x in range(int(start), int(end) + 1):
            shares[x] += min(end, x + 1) - max(start, x)
    heights = [zone_height(column) for column in timeline.columns("ticker", ZONES)]
    dense = [x for x in range(timeline.width) if begun[x] > 2]
    assert len(dense) > 5
    assert [heights[x] for x in dense] == pytest.approx(
        [max(2, ZONES[1] * shares[x]) for x in dense], abs=1
    )

    drawn = [x for x, it in enumerate(timeline.columns(BLINKER, ZONES)) if zone_height(it)]
    assert drawn and drawn[0] == pytest.approx((blink[0] - from_ns) / pixel_ns, abs=1)


def test_a_wait_tells_who_ended_it_with_an_arrow_and_leads_there(scene, timeline_of):
    request, [burn] = scene.zones("request")[-1], scene.zones("burn")
    zoom = (burn[0], request[1] + 15_000_000)
    timeline = timeline_of(scene, zoom=zoom, order="name")
    end, resumed = ((it[1] - zoom[0]) / (zoom[1] - zoom[0]) for it in (burn, request))
    assert timeline.names()[0] == "holder" and timeline.names()[-1] == "waiter"
    above = timeline.columns("waiter", (1, 1), ".timeline-lanes + canvas")
    assert any(
        pixel for [pixel] in above[int(end * len(above)) - 2 : int(resumed * len(above)) + 3]
    )

    timeline.perform(pointer("mouse", timeline.point(end / 2, "waiter", ZONES), presses=False))
    zone = timeline.facts(".timeline-tooltip")
    assert zone["title"] == "request"
    assert ns_of(zone["Duration"]) == pytest.approx(request[1] - request[0], rel=0.01)

    timeline.perform(pointer("mouse", timeline.point(end / 2, "waiter")))
    holder = timeline.facts()["Ended by"]
    assert holder.startswith("holder (")
    timeline.click(f"Go to {holder}")
    assert timeline.facts()["Thread"] == holder and timeline.has_focus()


def test_keys_step_zoom_and_select_and_a_link_shows_the_same(scene, timeline_of):
    first, second = scene.zones("request")[:2]
    timeline = timeline_of(scene, track="+WAITER+", zoom=(first[0], second[1] + 20))
    assert timeline.names() == ["waiter"]
    timeline.keys(DOWN * 3, "0", LEFT * 12, RIGHT)
    facts = timeline.facts(".timeline-event [aria-live]")
    assert facts["title"] == "request"
    assert ns_of(facts["Start"]) == pytest.approx(second[0], abs=max(1, (second[1] - second[0])))
    timeline.keys(ENTER, "e")
    assert timeline.range("range") == second
    from_ns, to_ns = timeline.range("zoom")
    assert from_ns < second[0] and second[1] < to_ns < from_ns + 2 * (second[1] - second[0]) + 50
    [selected] = timeline.page.texts(".timeline-selection p")
    assert facts["Thread"] in selected

    pixels = timeline.columns("waiter", ZONES)
    shared = timeline_of(scene, **timeline.state())
    assert shared.facts() == facts and shared.columns("waiter", ZONES) == pixels
    assert shared.page.one("#timeline [type=search]").get_property("value") == " WAITER "
    shared.click("Clear selection")
    assert not {"range", "threads"} & set(shared.state()) and shared.has_focus()
    shared.keys("tf")
    assert shared.page.one(".of-thread input").is_selected()
    assert shared.page.one(".of-thread button").get_attribute("aria-expanded") == "false"


def test_the_mouse_pans_zooms_and_selects_and_back_undoes_each(scene, timeline_of):
    start = (40_000_000, 80_000_000)
    timeline = timeline_of(scene, zoom=start)
    drawn = timeline.columns("holder", STATE)
    timeline.perform(pointer("mouse", *(timeline.point(it) for it in (0.75, 0.6, 0.5))))
    panned = timeline.range("zoom", unlike=start)
    assert panned == pytest.approx((50e6, 90e6), abs=1e5)

    timeline.perform(*holding(CONTROL, wheel(timeline.point(0.25), -100)))
    from_ns, to_ns = zoomed = timeline.range("zoom", unlike=panned)
    assert to_ns - from_ns < 35e6 and (3 * from_ns + to_ns) / 4 == pytest.approx(60e6, abs=2e5)

    timeline.perform(*holding(SHIFT, pointer("mouse", timeline.point(0.25), timeline.point(0.5))))
    assert timeline.range("range") == pytest.approx((60e6, (from_ns + to_ns) / 2), abs=2e5)

    for expected in (zoomed, panned, start):
        timeline.page.back()
        assert timeline.state() == {"zoom": "%d_%d" % expected}
    assert timeline.columns("holder", STATE) == drawn

    scrolled = timeline.driver.execute_script("return scrollY")
    timeline.perform(wheel(timeline.point(0.5), -200))
    timeline.page.until(lambda: timeline.driver.execute_script("return scrollY") < scrolled)
    assert timeline.range("zoom") == start


def test_fingers_pan_pinch_tap_and_select_on_a_phone(scene, timeline_of):
    start = (40_000_000, 80_000_000)
    timeline = timeline_of(scene, size=PHONE, zoom=start, order="name")
    cut = "return [...document.querySelectorAll(arguments[0])].filter((it) => %s).length"
    cut %= "it.scrollWidth > it.clientWidth"
    assert timeline.driver.execute_script(cut, "html, .timeline-name b") == 0

    timeline.perform(pointer("touch", *(timeline.point(it) for it in (0.75, 0.6, 0.5))))
    panned = timeline.range("zoom", unlike=start)
    assert panned == pytest.approx((50e6, 90e6), abs=5e5)

    left = pointer("touch", *(timeline.point(it) for it in (0.4, 0.3, 0.2)))
    right = pointer("touch", *(timeline.point(it) for it in (0.6, 0.7, 0.8)), number=1)
    timeline.perform(left, right)
    from_ns, to_ns = timeline.range("zoom", unlike=panned)
    assert (from_ns, to_ns) == pytest.approx((70e6 - 20e6 / 3, 70e6 + 20e6 / 3), abs=1e6)

    timeline.page.drag(timeline.page.one(".timeline-ruler"), 0.25, 0.75, "touch")
    span_ns = to_ns - from_ns
    middle = (from_ns + span_ns / 4, to_ns - span_ns / 4)
    assert timeline.range("range") == pytest.approx(middle, abs=2e5)

    [hold] = scene.zones("hold")
    timeline = timeline_of(scene, size=PHONE, zoom=hold, order="name")
    timeline.perform(pointer("touch", timeline.point(0.5, "holder", (ZONES[0] + 20, 0))))
    assert timeline.facts()["title"] == "hold"


def test_the_axis_names_each_tick_rightly_down_to_nanoseconds(scene, timeline_of):
    timeline = timeline_of(scene)
    timeline.driver.execute_script(TICKS)
    for span_ns in (30, 7_000, 900_000, 100_000_000):
        from_ns = 49_999_987
        timeline.go(f"zoom={from_ns}_{from_ns + span_ns}")
        assert ns_of(timeline.page.texts(".timeline-axis p span")[0]) == span_ns
        [origin] = timeline.page.texts(".timeline-axis b")
        marks = timeline.driver.execute_script("return window.ticks")
        named = {ns_of(origin or "0 s") + ns_of(text): x for text, x in marks}
        assert len(named) == len(marks) >= 3
        for ns, x in named.items():
            assert (ns - from_ns) / span_ns * timeline.width == pytest.approx(x, abs=1.5)


def test_a_spotlight_brings_its_chain_to_the_top_and_keeps_the_others(scene, timeline_of):
    timeline = timeline_of(scene, order="name")
    data = "return JSON.parse(document.getElementById('data').text).spotlights"
    spots = timeline.driver.execute_script(data)
    start_ns, end_ns = scene.zones("request")[-1]
    number = next(n for n, it in enumerate(spots) if it["from_ns"] == start_ns)
    everyone = timeline.names()
    timeline.page.one(f"[aria-label='Go to'] [value='{number}']").click()
    assert timeline.names()[0] == "waiter" and sorted(timeline.names()) == sorted(everyone)
    steps = timeline.page.texts(".timeline-spot li")
    assert len(steps) == len(spots[number]["steps"]) > 0
    assert all(step["text"] in words for step, words in zip(spots[number]["steps"], steps))
    in_view_ns = ns_of(timeline.page.texts(".timeline-axis p span")[0])
    assert end_ns - start_ns < in_view_ns < 1.5 * (end_ns - start_ns)
    assert zone_height(timeline.columns("waiter", ZONES)[timeline.width // 2]) == ZONES[1]
    timeline.click("Close")
    assert timeline.names() == everyone and timeline.has_focus()


def test_markers_and_counters_have_their_values_and_text_stays_text(scene, timeline_of):
    timeline = timeline_of(scene, track="<b>")
    assert timeline.names() == [BLINKER]
    assert timeline.find("FRAGILE") == "1 of 1"
    facts = timeline.facts()
    assert facts["title"].startswith("sent") and "<i>fragile</i>" in facts.values()
    counters = dict(zip(*(timeline.page.texts(f".of-counter {it}") for it in ("b", "output"))))
    assert counters["depth"] == "4 to 9" and counters["cache"] == "3.00 MiB"


def test_a_search_visits_events_from_the_longest_down_through_folds(scene, timeline_of):
    ticks = sorted(scene.zones("tick"), key=lambda it: it[0] - it[1])
    timeline = timeline_of(scene, fold="p0")
    assert timeline.names() == [] and timeline.find("no such thing") == "0 found"
    assert timeline.find(" Tick ") == f"1 of {len(ticks):,}"
    from_ns, to_ns = timeline.range("zoom")
    assert from_ns < ticks[0][0] and ticks[0][1] < to_ns < from_ns + 2 * (ticks[0][1] - ticks[0][0])
    timeline.page.one(".timeline-search input").send_keys(ENTER)
    facts = timeline.facts()
    assert facts["title"] == "tick" and facts["Thread"].startswith("ticker")
    assert ns_of(facts["Duration"]) == pytest.approx(ticks[1][1] - ticks[1][0], rel=0.01)
    timeline.page.back()
    assert timeline.page.texts(".timeline-search output") == [f"1 of {len(ticks):,}"]
    timeline.page.back()
    assert timeline.state() == {"fold": "p0"}


def test_loss_shows_even_on_a_folded_process(tacho, flooded, timeline_of):  # noqa: F811
    scene = Scene(tacho, flooded)
    timeline = timeline_of(scene)
    assert "Records lost" in timeline.page.texts(".timeline-key li")
    timeline.find("reader behind")
    facts = timeline.facts()
    assert facts["title"].startswith("Lost ")
    middle_ns = ns_of(facts["Start"]) + ns_of(facts["Duration"]) / 2
    kept = scene.zones("drop")
    for at_ns, is_lost in ((middle_ns, True), (kept[len(kept) // 2][0], False)):
        timeline.go("fold=p0&zoom=%d_%d" % (at_ns, at_ns + 100))
        bar = timeline.columns(timeline.page.one(".of-process"), (2, 1))
        assert {pixel & 0xFF > 2 * (pixel >> 8 & 0xFF) for [pixel] in bar} == {is_lost}


def test_a_bad_address_shows_the_whole_run(scene, timeline_of):
    plain = timeline_of(scene)
    expected = plain.names(), plain.columns("holder", ZONES)
    bad = dict(zoom="9_x", range="5_1", spot="-1", event="t1_z0_1e9", top="?", order="toString")
    timeline = timeline_of(scene, fold="__", threads="x", **bad)
    assert (timeline.names(), timeline.columns("holder", ZONES)) == expected
    assert timeline.page.texts(".timeline-selection") == [""]


def test_thousands_of_threads_scroll_and_one_is_found(crowd, timeline_of):
    timeline = timeline_of(crowd, order="start")
    sql = "select tid from threads order by start_ns"
    tids = [str(it["tid"]) for it in crowd.tacho.query(crowd.recording, sql)]
    shown = timeline.page.texts(".of-thread small")
    assert len(tids) > 2000 and 5 < len(shown) < 40 and shown == tids[: len(shown)]
    timeline.driver.execute_script("arguments[0].scrollTop = 1e9", timeline.stage)
    timeline.page.until(lambda: timeline.page.texts(".of-thread small")[-1] == tids[-1])
    timeline.page.until(lambda: "top" in timeline.state())
    timeline = timeline_of(crowd, **timeline.state())
    assert set(tids[-4:]) & set(timeline.page.texts(".of-thread small"))

    timeline.page.one("#timeline [type=search]").send_keys(tids[1234], ENTER)
    timeline.page.until(lambda: tids[1234] in timeline.page.texts(".of-thread small"))
    assert all(tids[1234] in it for it in timeline.page.texts(".of-thread small"))


def test_a_counter_is_dotted_where_it_has_no_reading(scene, timeline_of):
    [(blink_ns, _)] = scene.zones("blink")
    timeline = timeline_of(scene, track="<b>", zoom=(blink_ns - 20 * 10**6, blink_ns))
    row = timeline.page.all(".of-counter")[timeline.page.texts(".of-counter b").index("depth")]
    dotted = [column for column in timeline.columns(row, STATE) if len(set(column)) > 1]
    assert len(dotted) > timeline.width / 4


def test_a_process_whose_threads_are_all_in_the_spotlight_says_so(tacho, host, timeline_of):
    alone = Scene(tacho, tacho.record(host("zone_count"), 1000))
    timeline = timeline_of(alone)
    assert timeline.page.texts(".of-process output") != ["shown above"]
    timeline.go("spot=0")
    assert timeline.page.texts(".of-process output") == ["shown above"]
