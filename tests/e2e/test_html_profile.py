"""The flame graph and the tables of the HTML report, against the text report."""

import functools
import re
from decimal import ROUND_HALF_UP, Decimal

import pytest
from browser import PHONE
from export_readers import export_folded

FRAMES = "#flame-graph .frame"
INVERTED = "#flame-graph [type=checkbox]"
SEARCH = "#flame-graph [aria-label='Search functions']"
PATTERN = "#flame-graph .pattern input"
ENTER = "\ue007"
VIEWS = {
    "cpu": "CPU",
    "wall": "Wall",
    "lock": "Locks",
    "heap": "Live heap",
    "alloc": "Allocated",
    "peak": "Peak heap",
}
ROWS = """return [...document.querySelectorAll(".functions tbody tr")].map((row) => [
    row.querySelector(".function").title,
    ...[...row.querySelectorAll(".figure > *")].map((it) => it.textContent)])"""
BOXES = """return [...document.querySelectorAll("#flame-graph .frame")].map((it) => [
    it.title, parseFloat(it.style.width)])"""
CONTROLS = """return [...document.querySelectorAll("#flame-graph input")].map(
    (it) => it.type === "search" ? it.value : it.checked)"""
BY_TOTAL = "#sort=total"
LAPTOP = (1100, 700)


@pytest.fixture
def page_of(browser, page_of):
    """A small window draws sooner. pytest finds the parameters of `browser` only if it is named."""
    return functools.partial(page_of, size=LAPTOP)


@pytest.fixture(scope="module")
def scene(module_tacho, host):
    return module_tacho.record(host("profile_scene"), 200, settings="heap=on")


@pytest.fixture(scope="module")
def made(module_tacho, scene):
    module_tacho("report", scene, "--html", "scene.html")
    return module_tacho.work_dir / "scene.html"


@pytest.fixture(scope="module")
def compared(module_tacho, host, scene):
    before = module_tacho.record(host("profile_scene"), 0, settings="heap=on")
    module_tacho("diff", before, scene, "--html", "diff.html", status=None)
    return module_tacho.work_dir / "diff.html"


@pytest.fixture(scope="module")
def many(module_tacho, host):
    settings = "rate=100, size=256M, wall=off"
    return module_tacho.record(host("large_scene"), 1000, 60000, settings=settings)


@pytest.fixture(scope="module")
def abridged(module_tacho, many):
    module_tacho("report", many, "--html", "many.html")
    return module_tacho.work_dir / "many.html"


def percent(part, whole):
    """Rounds a half up, as the page does."""
    return f"{Decimal(100 * part / whole).quantize(Decimal('0.1'), ROUND_HALF_UP)}%"


def rows_of(page):
    """The name, and the share and the amount both of itself and with its callees."""
    return page.driver.execute_script(ROWS)


def shares_shown(page):
    return sorted((name, own, total) for name, own, _, total, _ in rows_of(page))


def shares_reported(tacho, recording, *flags):
    """Of the functions that have time of their own."""
    report = tacho.json("report", recording, "--functions", "--limit=all", *flags)
    whole_ns = report["cpu"]["sampled_ns"]
    return sorted(
        (row["function"], percent(row["own_ns"], whole_ns), percent(row["total_ns"], whole_ns))
        for row in report["functions"]
        if row["own_ns"]
    )


def stacks_of(tacho, recording, view):
    """A folded export would count samples, and not their time."""
    if view not in ("cpu", "wall"):
        return export_folded(tacho, recording, "--view", view)
    sql = "select stack, weight_ns from samples" + " where state = 'cpu'" * (view == "cpu")
    return [((it["stack"] or "").split(";"), it["weight_ns"]) for it in tacho.query(recording, sql)]


def boxes_of(page):
    return [tuple(box) for box in page.driver.execute_script(BOXES)]


def view_of(page):
    texts = page.texts("#flame-graph :is(.chip, .matched, .selected)")
    return page.driver.execute_script(CONTROLS), boxes_of(page), rows_of(page), texts


def press(page, element):
    """The header stays on top of what the driver would scroll to."""
    page.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    element.click()


def frame(page, name):
    return page.one(f"{FRAMES}[title='{name}']")


def row_button(page, name, key):
    return page.one(f".functions tr:has([title='{name}']) [data-key^={key}]")


def choose(page, label):
    press(page, page.named("#flame-graph .choices label", label))


def lens(page, action, pattern):
    page.one(PATTERN).send_keys(pattern)
    press(page, page.named("#flame-graph .pattern button", action))


def test_a_click_marks_that_function_and_no_other(tacho, page_of, scene, made):
    page = page_of(made)
    assert shares_shown(page) == shares_reported(tacho, scene)
    press(page, page.one(".functions [data-key=total]"))
    (total,) = (total for name, _, total in shares_shown(page) if name == "start")
    press(page, page.one(".functions [title=start]"))
    assert page.texts("#flame-graph .matched") == [f"start: {total} matches"]
    assert [it.get_attribute("title") for it in page.all("#flame-graph .match")] == ["start"]

    page.one(SEARCH).send_keys("start")
    marked = {it.get_attribute("title") for it in page.all("#flame-graph .match")}
    assert marked >= {"start", "restart", "storage::start"}
    page.back()
    press(page, row_button(page, "start", "focus"))
    assert page.texts("#flame-graph .chip") == ["Focused on start"]
    assert page.texts(".applied output")[0].startswith(f"{total} of ")
    assert "storage::start" not in dict(boxes_of(page))


def test_each_view_has_its_own_table(tacho, page_of, scene, made):
    page = page_of(made, address=BY_TOTAL)
    telling = {"wall": "lookup", "lock": "lookup", "heap": "hoard", "alloc": "churn"}
    for view, name in (telling | {"peak": "spike", "cpu": "restart"}).items():
        choose(page, VIEWS[view])
        stacks = stacks_of(tacho, scene, view)
        share = 100 * sum(w for names, w in stacks if name in names) / sum(w for _, w in stacks)
        totals = {row[0]: float(row[3].rstrip("%")) for row in rows_of(page)}
        assert totals[name] == pytest.approx(share, abs=0.051), view
        assert dict(boxes_of(page))[name] == pytest.approx(totals[name], abs=0.051), view


def test_the_peak_is_the_reports_and_opens_on_the_timeline(tacho, page_of, scene, made):
    page = page_of(made, address="#view=peak")
    (peak,) = tacho.json("report", scene, "--heap")["heap_peaks"]
    assert page.texts(".peak b") == [f"{peak['bytes'] / 2**20:.1f} MiB"]
    assert [(row[0], row[2]) for row in rows_of(page)[:2]] == [
        ("spike", "64.0 MiB"),
        ("hoard", "16.0 MiB"),
    ]
    press(page, page.one(".peak button"))
    start, end = map(int, re.search(r"zoom=(\d+)_(\d+)", page.address()).groups())
    assert start <= peak["time_ns"] <= end


@pytest.mark.parametrize(
    "steps",
    [
        [("focus", " START "), ("focus", "Index<…>::rebalance"), ("hide", "std::*")],
        [("hide", "file:work.h"), ("hide", "libc"), ("focus", "ma?n"), ("hide", "*")],
    ],
    ids=["functions", "places"],
)
def test_focus_and_hide_give_the_reports_figures(tacho, page_of, scene, made, steps):
    page, flags, seen = page_of(made), [], []
    for key, pattern in steps:
        seen.append(shares_shown(page))
        lens(page, key.title(), pattern)
        flags += [f"--{key}", pattern]
        assert shares_shown(page) == shares_reported(tacho, scene, *flags), flags
    assert shares_shown(page) != seen[0]
    press(page, page.all("#flame-graph .chip")[-1])
    assert shares_shown(page) == seen[-1]

    address = page.address()
    lens(page, "Focus", "<b>absent")
    assert page.texts(".lens .worse")[0].startswith("“<b>absent” matches no function")
    assert page.address() == address


def test_back_undoes_each_step_and_an_address_gives_the_same_view(page_of, made):
    page = page_of(made)
    steps = [
        lambda: press(page, frame(page, "main")),
        lambda: choose(page, "Wall"),
        lambda: press(page, page.one(".functions [data-key=total]")),
        lambda: press(page, row_button(page, "restart", "hide")),
        lambda: page.one(SEARCH).send_keys("look"),
        lambda: choose(page, "Locks"),
        lambda: press(page, page.one(INVERTED)),
    ]
    views = [view_of(page)]
    for step in steps:
        step()
        views.append(view_of(page))
        assert views[-1] != views[-2]
    address, last = page.address(), views.pop()
    page.named("nav a", "Summary").click()
    assert page.address() == address

    page.driver.get("about:blank")
    page.driver.back()
    page.until(lambda: page.all(FRAMES))
    assert view_of(page) == last
    while views:
        page.back()
        assert view_of(page) == views.pop()
    assert view_of(page_of(made, address=address)) == last


def test_an_edited_address_shows_the_whole_run(page_of, made):
    whole = view_of(page_of(made))
    address = "#view=x&invert=x&frame=999999.1e9&callers=-1&function=999999&sort=x&range=9_1"
    assert view_of(page_of(made, address=address)) == whole


def test_inverted_keeps_the_zoom_and_a_reset_keeps_the_keyboard(page_of, made):
    page = page_of(made, address=BY_TOTAL)
    press(page, frame(page, "restart"))
    zoomed = boxes_of(page)
    press(page, page.one(INVERTED))
    assert boxes_of(page)[:3] == [("all", 100), ("restart", 100), ("main", 100)]
    press(page, page.one(INVERTED))
    assert boxes_of(page) == zoomed

    reset = page.named("#flame-graph button", "Reset zoom")
    reset.send_keys(ENTER)
    assert dict(boxes_of(page))["restart"] < 90
    assert page.driver.switch_to.active_element == reset
    page.one(".functions [title=restart]").send_keys(ENTER)
    assert page.driver.switch_to.active_element.get_attribute("title") == "restart"


def test_the_selection_of_the_timeline_drives_the_graph_and_tables(tacho, page_of, scene, made):
    (zone,) = tacho.query(scene, "select start_ns, duration_ns from zones where name = 'restart'")
    start, end = zone["start_ns"], zone["start_ns"] + zone["duration_ns"]
    flags = (f"--from={start}ns", f"--to={end}ns")
    page = page_of(made, address=f"#range={start}_{end}")
    assert shares_shown(page) == shares_reported(tacho, scene, *flags)
    assert "restart" in dict(boxes_of(page)) and "compact" not in dict(boxes_of(page))
    assert page.texts(".selected-zones td")[:2] == ["restart", "1"]
    lens(page, "Hide", "spin")
    assert shares_shown(page) == shares_reported(tacho, scene, *flags, "--hide=spin")

    choose(page, "Live heap")
    assert "shows the whole run" in page.texts(".note.selected")[0]
    choose(page, "Locks")
    assert rows_of(page) == [] and page.texts("#flame-graph .status") == [
        "Nothing was recorded here."
    ]
    choose(page, "CPU")
    press(page, page.one(".note.selected button"))
    assert shares_shown(page) == shares_reported(tacho, scene, "--hide=spin")


def test_a_thread_of_the_timeline_drives_the_table(tacho, page_of, scene, made):
    page = page_of(made)
    press(page, page.until(lambda: page.all("#timeline input[aria-label*=compactor]"))[0])
    page.until(lambda: page.all(".note.selected"))
    assert "compactor" in page.texts(".note.selected")[0]
    assert shares_shown(page) == shares_reported(tacho, scene, "--thread=compactor")


def test_source_is_in_the_page_only_when_asked_for(tacho, page_of, scene, made):
    line = "number = (int)random();"
    assert line not in made.read_text()
    assert not page_of(made).all("#source")

    tacho("report", scene, "--html", "source.html", "--source")
    assert line in (tacho.work_dir / "source.html").read_text()
    page = page_of(tacho.work_dir / "source.html", address=BY_TOTAL)
    assert page.texts(FRAMES)[0] == "all"
    press(page, page.one(".functions tr:has([title=restart]) .actions button"))
    report = tacho.json("report", scene, "--source", "restart")
    whole_ns = report["cpu"]["sampled_ns"]
    expected = [
        (percent(it["total_ns"], whole_ns) if it["total_ns"] else "", str(it["line"]), it["text"])
        for it in report["source"][0]["files"][0]["lines"]
    ]
    columns = [page.texts(f".listing {it}") for it in (".heat", "td:nth-child(5)", "code")]
    assert [row for row in zip(*columns) if row[1]] == expected
    assert any(share and "burn_ms(duration_ms)" in text for share, _, text in expected)


def test_template_arguments_fold_as_on_a_terminal(tacho, page_of, scene, made):
    page = page_of(made, address=BY_TOTAL)
    (short,) = (it for it in page.texts(".functions .function") if "::rebalance" in it)
    text = tacho("report", scene, "--functions", "--sort=total", env={"COLUMNS": "120"}).stdout
    assert short == "storage::Index<…>::rebalance" and short in text
    press(page, page.one(f"{FRAMES}[title$='::rebalance']"))
    assert short in page.texts(FRAMES)
    assert "std::vector<" in page.texts("#flame-graph .details code")[0]


def test_a_phone_shows_whole_names_and_zooms_by_touch(page_of, made):
    page = page_of(made, size=PHONE)
    page.settle()
    assert not [text for text in page.texts(FRAMES) if re.fullmatch(r".{,9}…", text)]
    overflow = """return [...document.querySelectorAll("#flame-graph, .functions .table")].map(
        (it) => it.scrollWidth - it.clientWidth)"""
    assert page.driver.execute_script(overflow) == [0, 0]
    page.drag(frame(page, "storage::start"), 0.5, 0.5, "touch")
    page.until(lambda: "storage::start" in page.texts(FRAMES))
    assert dict(boxes_of(page))["storage::start"] == 100


def test_an_abridged_graph_has_exact_tables_and_marks_its_bounds(tacho, page_of, many, abridged):
    page = page_of(abridged)
    assert page.texts(FRAMES)[0] == "all" and "lower bound" in page.texts(".flame .hint")[0]
    shown = shares_shown(page)
    assert shown and set(shown) <= set(shares_reported(tacho, many))
    name, _, _, total, _ = rows_of(page)[0]
    press(page, page.one(".functions .function"))
    assert page.texts("#flame-graph .matched") == [f"{name}: {total} matches"]
    press(page, row_button(page, name, "hide"))
    assert all(figure.startswith("≥") for row in rows_of(page) for figure in row[1:])


def test_a_comparison_has_the_same_controls(page_of, compared):
    page = page_of(compared)
    choose(page, "Before")
    page.back()
    press(page, frame(page, "start"))
    press(page, page.one("#flame-graph .details [data-key^=focus]"))
    assert "start" in dict(boxes_of(page)) and "restart" not in dict(boxes_of(page))
    page.back()
    page.back()
    lens(page, "Hide", "spin")
    assert "spin" not in dict(boxes_of(page))
    assert "--worse" in frame(page, "restart").get_attribute("style")
    press(page, page.one(".changed [title=restart]"))
    assert [it.get_attribute("title") for it in page.all("#flame-graph .match")] == ["restart"]
    press(page, page.one(INVERTED))
    view = view_of(page)
    assert view_of(page_of(compared, address=page.address())) == view


def test_the_whole_of_a_comparison_has_the_verdict_of_its_summary(tacho, page_of, compared):
    """Samples are made so coarse that they alone would show no change."""
    coarse = re.sub(r'"sample_ns":\[.*?\]', '"sample_ns":[1e12,1e12]', compared.read_text())
    for verdict in ("true", "false"):
        path = tacho.work_dir / f"{verdict}.html"
        path.write_text(re.sub(r'("cpu_ns":\{[^}]*"changed":)\w+', rf"\g<1>{verdict}", coarse))
        (status,) = page_of(path).texts("#flame-graph .status")
        assert ("within noise" in status) == (verdict == "false")


def test_on_a_phone_a_link_shows_its_heading_and_a_table_its_changes(page_of, compared):
    page = page_of(compared, size=PHONE)
    edge = "return document.querySelector(arguments[0]).getBoundingClientRect()[arguments[1]]"
    edge_of = functools.partial(page.driver.execute_script, edge)
    assert edge_of("#summary td:nth-child(2)", "right") <= edge_of("#summary .table", "right")
    page.named("nav a", "Flame graph").click()
    assert edge_of("#flame-graph h2", "top") >= edge_of("header", "bottom")


def test_a_cut_stack_has_the_reports_row(tacho, page_of, host):
    cut = "[stack too deep]"
    recording = tacho.record(host("deep_stacks"), "all", settings="stack_depth=12")
    page = page_of("report", recording)
    assert cut in dict(boxes_of(page))
    assert shares_shown(page) == shares_reported(tacho, recording)
    for pattern in ("descend", "*"):
        page = page_of(tacho.work_dir / "out.html", address=f"#hide={pattern}")
        assert shares_shown(page) == shares_reported(tacho, recording, "--hide", pattern)


def test_operators_and_trait_methods_fold_as_on_a_terminal(tacho, page_of, made):
    long = "collections::" * 8
    forms = {
        "restart": (f"app::operator< <{long}Key>", "app::operator< <…>"),
        "compact": (f"<{long}Table as core::ops::Drop>::drop", "<…::Table as …>::drop"),
    }
    text = made.read_text()
    for name, (whole, _) in forms.items():
        text = text.replace(f'"0{name}"', f'"0{whole}"')
    (tacho.work_dir / "renamed.html").write_text(text)
    page = page_of(tacho.work_dir / "renamed.html", address=BY_TOTAL)
    assert {short for _, short in forms.values()} <= set(page.texts(".functions .function"))
    for whole, short in forms.values():
        lens(page, "Hide", short)
        assert whole not in dict(boxes_of(page))
