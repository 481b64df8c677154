"""A report with filters has the figures of that part, and a cut with them reads the same."""

import signal

import pytest

VIEWS = ["--zones", "--threads", "--processes", "--wall", "--functions", "--markers", "--locks"]


@pytest.fixture(scope="module")
def life(module_tacho, host):
    return module_tacho.record(host("advice_cases"), "life", status=128 + signal.SIGSEGV)


@pytest.fixture(scope="module")
def window(module_tacho, life):
    """From the middle thread's third step to just before its eighth."""
    sql = "select start_ns from zones where thread = 'middle' order by 1"
    starts = [row["start_ns"] for row in module_tacho.query(life, sql)]
    return starts[2], starts[7] - 1


def flags_of(window):
    return ["--from", f"{window[0]}ns", "--to", f"{window[1]}ns"]


def figures_of(tacho, recording, *flags):
    report = tacho.json("report", recording, *VIEWS, *flags)
    del report["notices"]
    for process in report["processes"]:
        del process["events_from_ns"], process["samples_from_ns"]
    for thread in report["threads"]:
        del thread["parent_thread_id"]  # which a cut can leave out
    for loss in report["loss"]:
        del loss["latest_ns"], loss["latest_records"]  # when a reader found it
    return report


def test_a_window_has_its_own_figures(tacho, life, window):
    report = figures_of(tacho, life, *flags_of(window))
    assert report["duration_ns"] == window[1] - window[0]
    [process] = report["processes"]
    assert (process["start_ns"], process["end_ns"]) == window
    assert (process["fate"], process["signal"], process["kernel_ns"]) == ("running", None, None)
    assert {thread["thread"] for thread in report["threads"]} == {"advice_cases", "middle"}
    assert [(zone["name"], zone["calls"]) for zone in report["zones"]] == [("step", 5)]
    unbegun = [loss for loss in report["loss"] if loss["cause"] == "zone not begun"]
    assert [(loss["thread"], loss["records"]) for loss in unbegun] == [("middle", 6)]
    kinds = {caveat["kind"] for caveat in report["caveats"]}
    assert "loss_of_whole_run" in kinds and "fault_not_recorded" not in kinds
    assert "SIGSEGV" not in tacho("report", life, *flags_of(window)).stdout
    assert "SIGSEGV" in tacho("report", life, *flags_of(window)[:2]).stdout


@pytest.mark.parametrize("parts", ["from to", "from", "to", "thread", "from to thread"])
def test_a_cut_reads_as_the_original_with_its_filters(tacho, life, window, parts):
    values = {"from": f"{window[0]}ns", "to": f"{window[1]}ns", "thread": "middle"}
    flags = [f"--{part}={values[part]}" for part in parts.split()]
    tacho("cut", life, *flags, "-o", "cut.tacho")
    tacho("scrub", "cut.tacho", "--keep", "paths,commands,host", "-o", "scrubbed.tacho")
    expected = figures_of(tacho, life, *flags)
    for recording in "cut.tacho", "scrubbed.tacho":
        assert figures_of(tacho, recording) == expected
        assert tacho.query(recording, "select * from totals") == []
        for sql in "select * from processes", "select thread, cause, records from loss":
            assert tacho.query(recording, sql) == tacho.query(life, sql, *flags)


def test_a_cut_of_a_cut_keeps_what_both_do(tacho, life, window):
    flags = flags_of(window)
    tacho("cut", life, *flags[:2], "-o", "late.tacho")
    tacho("cut", "late.tacho", *flags[2:], "-o", "both.tacho")
    assert figures_of(tacho, "both.tacho") == figures_of(tacho, life, *flags)
    assert "was cut to the time" in tacho("report", "late.tacho", "--to", "1us", status=1).stderr


def test_a_cut_leaves_out_threads_that_only_aimed_markers_at_it(tacho, life):
    tacho("cut", life, "--thread", "advice_cases", "-o", "main.tacho")
    assert figures_of(tacho, "main.tacho") == figures_of(tacho, life, "--thread", "advice_cases")
