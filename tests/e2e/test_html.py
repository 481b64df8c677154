"""`tacho report --html`, `diff --html` and `--svg`, as a browser and an XML parser read them."""

import re
import xml.etree.ElementTree as xml

import pytest
from report_data import cpu_by_function

ODD_NAME = '</script>"quoted";\n\033[31m'
FRAMES = "#flame-graph .frame"
ENTER, ESCAPE, DOWN, END = "\ue007", "\ue00c", "\ue015", "\ue010"


@pytest.fixture(scope="module")
def slow(module_tacho, host):
    return module_tacho.record(host("why_cases"), "cpu")


def width_of(page, name, frames=FRAMES):
    return float(re.search(r"width: ([\d.]+)%", page.named(frames, name).get_attribute("style"))[1])


def test_the_flame_graph_agrees_with_the_report_and_zooms(tacho, page_of, slow):
    page, report = page_of("report", slow), tacho.json("report", slow)
    share = 100 * cpu_by_function(report)["planted_compute"] / report["cpu"]["sampled_ns"]
    assert width_of(page, "planted_compute") == pytest.approx(share, abs=0.01)

    page.one("#flame-graph [type=search]").send_keys(" PLANTED")
    assert page.texts("#flame-graph .match") == ["planted_compute"]
    assert page.texts("#flame-graph .matched") == [f"{share:.1f}% matches"]

    page.named(FRAMES, "planted_compute").click()
    assert width_of(page, "planted_compute") == 100 and "decoy" not in page.texts(FRAMES)
    page.named("#flame-graph button", "Reset zoom").click()
    assert "decoy" in page.texts(FRAMES)

    page.one("#flame-graph [type=checkbox]").click()
    assert page.texts(FRAMES)[:2] == ["all", report["functions"][0]["function"]]


def test_the_keyboard_zooms(page_of, slow):
    page = page_of("report", slow)
    callers = page.texts(FRAMES).index("decoy")
    page.one("#flame-graph .graph").send_keys(DOWN * callers, ENTER)
    assert page.texts("#flame-graph .status b") == ["decoy"] and width_of(page, "decoy") == 100
    page.one("#flame-graph .graph").send_keys(ESCAPE)
    assert width_of(page, "decoy") < 90


def test_findings_and_other_views(tacho, host, page_of):
    page = page_of("report", tacho.record(host("why_cases"), "lock", settings="heap=on"))
    assert any("a lock in planted_lock" in text for text in page.texts(".finding summary"))
    page.named("#flame-graph .choices label", "Locks").click()
    assert page.texts(FRAMES)[-1] == "planted_lock"


def test_the_heap(tacho, host, page_of):
    page = page_of("report", tacho.record(host("heap_cases"), "scene", settings="heap=on"))
    page.named("#flame-graph .choices label", "Live heap").click()
    assert "MiB" in page.texts("#flame-graph .status")[0] and "keep_small" in page.texts(FRAMES)


def test_the_peak_of_the_heap(tacho, host, page_of):
    recording = tacho.record(host("heap_peaks"), "scene", settings="heap=on")
    page = page_of("report", recording)
    page.named("#flame-graph .choices label", "Peak heap").click()
    [peak] = tacho.json("report", recording, "--heap")["heap_peaks"]
    assert width_of(page, "spike") == pytest.approx(100 * (48 << 20) / peak["bytes"], abs=0.01)
    assert "early" not in page.texts(FRAMES)


def test_names_stay_text_and_loss_is_shown(tacho, host, page_of):
    recording = tacho.record(host("export_scene"))
    page = page_of("report", recording.rename(recording.with_name("<img src=x>.tacho")))
    assert page.texts("h1") == ["<img src=x>.tacho"] and page.all("img") == []
    assert ODD_NAME in page.texts("#latency td")
    assert any("Lost 1 record (zone not ended)" in text for text in page.texts(".note.loss"))


def test_a_command_in_a_note_is_code(tacho, host, page_of):
    page = page_of("report", tacho.record(host("awkward_stacks"), "deep"))
    assert "tacho report --tree" in page.texts(".note code")
    assert "`" not in "".join(page.texts(".note"))


def test_a_recording_with_nothing_in_it(tacho, page_of):
    page = page_of("report", tacho.record("true", settings="rate=off, usage=off"))
    assert page.texts("h2") == ["Summary"]


def test_many_paths_are_merged_without_losing_time(tacho, host, page_of):
    settings = "rate=100, size=256M, wall=off"
    recording = tacho.record(host("large_scene"), 100000, 200000, settings=settings)
    page = page_of("report", recording)
    data = page.driver.execute_script("return JSON.parse(document.getElementById('data').text)")
    cpu = data["views"][0]
    assert sum(cpu["layer"][1::2]) == data["report"]["cpu"]["sampled_ns"]
    assert any(bar["thinned"] for latency in data["latency"]["zones"] for bar in latency["bars"])
    assert (tacho.work_dir / "out.html").stat().st_size < 10e6


def test_the_differential_flame_graph(tacho, host, page_of, slow):
    page = page_of("diff", tacho.record(host("why_cases"), "none"), slow)
    assert "--worse" in page.named(FRAMES, "planted_compute").get_attribute("style")
    assert "--worse" not in page.named(FRAMES, "decoy").get_attribute("style")
    page.named(".choices label", "Before").click()
    assert "planted_compute" not in page.texts(FRAMES)


def test_a_comparison_leads_with_a_new_failure_and_has_the_heap(tacho, host, page_of):
    scene = host("diff_scene")
    before = tacho.record(scene, 50, 1, settings="heap=on")
    script = f"{scene} 1 1 leak; exec {scene} 1 1 abort"
    page = page_of("diff", before, tacho.record("sh", "-c", script, settings="heap=on", status=134))
    assert page.texts(".note")[0] == "New failure: diff_scene died of SIGABRT."
    assert page.texts(".better") == [] and "Peak memory" in page.texts("#summary td")
    assert page.texts("#heap td")[0].startswith("hoard")


def test_svg_has_the_shares_of_the_report_and_any_name(tacho, host, slow):
    tacho("report", slow, "--svg", "out.svg")
    report = tacho.json("report", slow)
    boxes = {
        g[0].text.split()[0]: g[1] for g in xml.parse(tacho.work_dir / "out.svg").iterfind("{*}g")
    }
    share = float(boxes["planted_compute"].get("width")) / float(boxes["all"].get("width"))
    assert share == pytest.approx(
        cpu_by_function(report)["planted_compute"] / report["cpu"]["sampled_ns"], abs=1e-4
    )

    program = tacho.work_dir / f"{ODD_NAME[2:]}&<\uffff"
    tacho.run_program("strip", "-o", program, host("plain_sampling"))
    svg = tacho("report", tacho.record(program, "split"), "--svg", "-", "--view", "wall").stdout
    titles = [title.text for title in xml.fromstring(svg).iterfind(".//{*}title")]
    assert any(title.startswith('script>"quoted";\\n\\x1b[31m&<') for title in titles)


def test_the_recording_is_never_overwritten(tacho, slow):
    for flag in ("--html", "--svg"):
        assert "recording itself" in tacho("report", slow, flag, slow, status=1).stderr
