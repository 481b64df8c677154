"""The Firefox export, as Mozilla's own reader shows it, against `tacho report`."""

import json
from collections import Counter

import pytest
from export_readers import firefox_reader
from support import OWN_MARKERS, SOURCE_DIR

SCENE_SOURCE = "tests/hosts/export_scene.c"
ODD_NAME = '</script>"quoted";\n\033[31m'


def ms(duration_ns, within_ms=1e-4):
    return pytest.approx(duration_ns / 1e6, abs=within_ms)


def line_of(text):
    lines = (SOURCE_DIR / SCENE_SOURCE).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def by(key, rows):
    return {row[key]: row for row in rows}


def export(tacho, recording, *filters):
    path = recording.with_suffix(f".{len(filters)}.json")
    tacho("export", recording, "-o", path, *filters)
    return path


@pytest.fixture(scope="module")
def recording(module_tacho, host):
    return module_tacho.record(host("export_scene"), settings=f"{OWN_MARKERS}, wall=off, usage=off")


@pytest.fixture(scope="module")
def report(module_tacho, recording):
    return lambda *filters: module_tacho.json("report", recording, *filters)


@pytest.fixture(scope="module")
def exported(module_tacho, recording):
    return export(module_tacho, recording)


@pytest.fixture(scope="module")
def profile(exported):
    return json.loads(exported.read_text())


@pytest.fixture(scope="module")
def threads(reader):
    """By name. Of the threads that have the program's name, the first is the main one."""
    return by("name", sorted(reader.threads(), key=lambda thread: -thread["threadIndex"]))


def test_functions_have_the_weights_of_the_report(reader, threads, report):
    shown = by("name", reader.of_thread(threads["server"], "functions")["functions"])
    expected = by("function", report("--thread", "server")["functions"])
    for name in ("serve", "search_index", "inlined_spin", "read_zeros"):
        assert shown[name]["library"] == "export_scene"
        assert shown[name]["totalSamples"] == ms(expected[name]["total_ns"])
    assert shown["inlined_spin"]["selfSamples"] == ms(expected["inlined_spin"]["self_ns"])
    for name, zone in [("search_index", "search"), ("read_zeros", "receive")]:
        own_ms = shown[name]["selfSamples"] + shown[zone]["selfSamples"]
        assert own_ms == ms(expected[name]["self_ns"])
    assert shown["search_index"]["totalSamples"] == pytest.approx(200, rel=0.25)


def test_zones_and_inlined_calls_are_frames(reader, threads):
    stack = reader.of_thread(threads["server"], "samples")["heaviestStack"]["frames"]
    names = [frame["name"].removeprefix("export_scene!") for frame in stack]
    wanted = ["serve", "request", "search_index", "search", "inlined_spin"]
    assert [name for name in names if name in wanted] == wanted
    assert stack[-1]["inlineStatus"] == "inlined"


def test_samples_take_the_category_of_their_zone(reader, threads):
    functions = by("name", reader.of_thread(threads["server"], "functions")["functions"])
    breakdown = reader.of_thread(threads["server"], "samples")["categoryBreakdown"]
    categories = by("name", breakdown["categories"])
    index = by("name", categories["Database"]["subcategories"])["Index"]
    assert index["samples"] == pytest.approx(functions["search"]["totalSamples"])
    assert categories["Network"]["samples"] == pytest.approx(functions["receive"]["totalSamples"])


def test_categories_have_colours_that_the_viewer_knows(profile):
    colors = {category["name"]: category["color"] for category in profile["meta"]["categories"]}
    expected = {"Other": "grey", "Database": "blue", "Network": "lightblue", "Tacho": "red"}
    assert colors.items() >= expected.items()


@pytest.mark.parametrize("name", ["server", "napper"])
def test_cpu_graph_holds_all_sampled_time(threads, report, name):
    sampled_ns = by("thread", report()["threads"])[name]["sampled_ns"]
    assert threads[name]["cpuMs"] == pytest.approx(sampled_ns / 1e6, rel=0.02)


def test_no_stack_is_drawn_across_a_sleep(profile):
    samples = by("name", profile["threads"])["napper"]["samples"]
    times = samples["time"]
    spans = zip(times, times[1:], samples["stack"])
    drawn_ms = [end - start for start, end, stack in spans if stack is not None]
    assert times == sorted(times) and times[-1] - times[0] > 300
    assert max(drawn_ms) < 100


def test_frames_have_files_lines_and_symbols(profile):
    shared = profile["shared"]
    frames, functions, text = shared["frameTable"], shared["funcTable"], shared["stringArray"]
    symbols = shared["nativeSymbols"]
    function = functions["name"].index(text.index("inlined_spin"))
    own = [frame for frame, index in enumerate(frames["func"]) if index == function]

    assert text[shared["sources"]["filename"][functions["source"][function]]].endswith(SCENE_SOURCE)
    assert line_of("the hot line") in {frames["line"][frame] for frame in own}
    callers = set()
    for frame in own:
        symbol = frames["nativeSymbol"][frame]
        callers.add(text[symbols["name"][symbol]])
        offset = frames["address"][frame] - symbols["address"][symbol]
        assert 0 <= offset < symbols["functionSize"][symbol]
    assert callers == {"search_index", "work_between_naps"}


def test_zones_and_marks_are_markers(reader, threads, report):
    markers = reader.markers(threads["server"])
    assert Counter((marker["name"], marker["category"]) for marker in markers) == {
        ("request", "Other"): 10,
        ("search", "Database"): 10,
        ("receive", "Network"): 10,
        ("replied", "Network"): 10,
    }
    for zone in report("--thread", "server")["zones"]:
        durations = [marker["duration"] for marker in markers if marker["name"] == zone["name"]]
        assert sum(durations) == ms(zone["total_ns"])
        assert max(durations) == ms(zone["max_ns"])

    mark, request = (by("name", markers)[name] for name in ("replied", "request"))
    assert "duration" not in mark
    assert request["start"] < mark["start"] <= request["start"] + request["duration"]
    assert mark["data"]["source"].endswith(f"{SCENE_SOURCE}:{line_of('replied')}")


def test_unended_zone_lasts_to_the_end_and_says_so(reader, threads, report):
    marker = by("name", reader.markers(threads["export_scene"]))["forever"]
    assert marker["label"] == "forever (not ended)"
    assert marker["duration"] == ms(by("name", report()["zones"])["forever"]["open_max_ns"])


def test_odd_names_stay_text(reader, threads):
    assert ODD_NAME in by("name", reader.markers(threads["export_scene"]))


def test_loss_is_shown(reader, threads):
    warning = "Lost 1 record (zone not ended)"
    markers = reader.markers(threads["export_scene"])
    labels = [marker["label"] for marker in markers if marker["name"] == "Incomplete recording"]
    assert any(label.startswith(warning) for label in labels)
    [section] = reader("profile", "meta")["extra"]
    assert any(entry["formatted"].startswith(warning) for entry in section["entries"])


def test_each_process_image_is_a_process_of_its_own(reader, report):
    listing = reader("thread", "list", "--limit", 0)
    assert listing["processCount"] == len(report()["processes"]) >= 2
    assert len({thread["tid"] for thread in listing["threads"]}) == len(listing["threads"])


def test_threads_have_their_times(reader, threads, report):
    expected = by("thread", report()["threads"])["napper"]
    shown = reader.of_thread(threads["napper"], "info")
    assert shown["tid"] == expected["tid"]
    assert shown["createdAt"] == ms(expected["start_ns"])
    assert shown["endedAt"] == ms(expected["end_ns"])


def test_filters_cut_the_profile(module_tacho, profiler_cli, recording, profile, report):
    times = by("name", profile["threads"])["server"]["samples"]["time"]
    start_ms, end_ms = int(times[len(times) // 3]), int(times[2 * len(times) // 3])
    filters = ("--thread", "server", "--from", f"{start_ms}ms", "--to", f"{end_ms}ms")
    with firefox_reader(profiler_cli, export(module_tacho, recording, *filters)) as cut:
        [thread] = cut.threads()
        samples = cut.of_thread(thread, "samples")
    assert samples["context"]["rootRange"] == {"start": start_ms, "end": end_ms}
    sampled_ns = report(*filters)["cpu"]["sampled_ns"]
    assert samples["categoryBreakdown"]["totalSamples"] == ms(sampled_ns)


def test_recording_without_events_loads(tacho, profiler_cli):
    with firefox_reader(profiler_cli, export(tacho, tacho.record("true"))) as loaded:
        assert [thread["processName"] for thread in loaded.threads()] == ["true"]
