"""Following the advice of a note cures its cause, and a note names only what exists."""

import os
import re

import pytest
from support import SOURCE_DIR, run


@pytest.fixture
def record(tacho, host):
    def record_case(*words, settings=None, **options):
        return tacho.record(host("advice_cases"), *words, settings=settings, **options)

    return record_case


def advice_of(tacho, recording, cause):
    rows = tacho.query(recording, f"select distinct advice from loss where cause = '{cause}'")
    return " ".join(row["advice"] for row in rows)


def notes_of(tacho, recording):
    report = tacho.json("report", recording, "--limit", "1", "--zones")
    losses = [loss["advice"] for loss in report["loss"]]
    return "\n".join(losses + report["notices"] + [note["text"] for note in report["caveats"]])


@pytest.mark.parametrize(
    "kind, count, cause",
    [
        ("sites", 5000, "too many sites"),
        ("sites", 2000, "totals full"),
        ("threads", 100, "too many threads"),
        ("fibers", 3000, "too many fibers"),
    ],
)
def test_a_larger_size_helps_where_it_is_advised(tacho, record, kind, count, cause):
    assert "raise size=" in advice_of(tacho, record(kind, count, settings="size=1M"), cause)
    assert advice_of(tacho, record(kind, count, settings="size=64M"), cause) == ""


def test_the_limit_on_sites_is_named_and_is_true(tacho, record):
    recording = record("sites", 17000, settings="size=1G,usage=off,rate=off")
    advice = advice_of(tacho, recording, "too many sites")
    [kept] = tacho.query(recording, "select count(*) as sites from totals")
    assert f"{kept['sites']:,} places" in advice
    assert "raise size" not in notes_of(tacho, recording)
    assert f"{kept['sites']:,} places" in " ".join(tacho("report", recording).stdout.split())


def test_the_limit_on_heap_stacks_is_named(tacho, record):
    settings = "size=1G,heap=on,heap.alloc.enabled=off,heap.free.enabled=off,heap_interval="
    crowded = tacho.query(
        record("stacks", 135000, settings=settings + "16"), "select * from notices"
    )
    assert "raise heap_interval=" in str(crowded) and "raise size" not in str(crowded)
    cured = tacho.query(record("stacks", 135000, settings=settings + "1M"), "select * from notices")
    assert "heap samples" not in str(cured)


@pytest.mark.parametrize("kind, count", [("sites", 5000), ("zones", 5000), ("fibers", 3000)])
def test_a_filter_that_stops_the_region_growing_is_named(tacho, record, kind, count):
    confined = record("confined", kind, count)
    notes = notes_of(tacho, confined)
    assert "allow madvise or futex" in notes
    assert "raise size" not in notes and "TACHO_DIR" not in notes
    assert "allow madvise" not in notes_of(tacho, record("half-confined", kind, count))


def test_a_limit_on_file_size_is_named(tacho, host):
    def notes_under(limit):
        command = f"ulimit -f {limit}; exec {host('advice_cases')} threads 100"
        return notes_of(tacho, tacho.record("sh", "-c", command))

    notes = notes_under(2048)
    assert "for the thread; raise ulimit -f" in notes and "raise size" not in notes
    assert "for the thread" not in notes_under("unlimited")


def test_a_limit_on_address_space_names_the_size_that_does_not_override_it(tacho, host):
    def notes_with(size):
        command = ("sh", "-c", f"ulimit -v 1000000; exec {host('advice_cases')}")
        return notes_of(tacho, tacho.record(*command, settings=f"size={size}"))

    [default] = re.findall(r"any size= but the default, (\w+),", notes_with("64M"))
    assert default == "64M" and "smaller than usual" not in notes_with("65M")


def test_a_snapshot_that_cannot_fit_names_its_limit(tacho, record):
    def notes_with(disk):
        settings = f"snapshot_at_exit=on,snapshot_disk={disk}"
        return notes_of(tacho, record("sites", 5000, settings=settings))

    assert "(File too large); raise snapshot_disk=" in notes_with("64K")
    assert "snapshot" not in notes_with("64M")


def test_a_full_directory_is_named(tacho, host, require):
    unshare = [require("unshare"), "-m" if os.getuid() == 0 else "-rm"]
    if run(*unshare, "true", status=None).returncode != 0:
        pytest.skip("mount namespaces are not allowed here")

    def notes_with(size):
        mount = f"mount -t tmpfs -o size={size},mode=700 none $TACHO_DIR"
        record = f"{tacho.path} run -o full.tacho {host('advice_cases')} threads 100"
        tacho.run_program(*unshare, "sh", "-c", f"{mount} && {record}")
        return notes_of(tacho, "full.tacho")

    notes = notes_with("512k")
    assert "for the thread; the region's directory ran out" in notes and "raise size" not in notes
    assert "for the thread" not in notes_with("16m")


def unmatched_of(tacho, recording):
    caveats = tacho.json("report", recording)["caveats"]
    return [caveat["text"] for caveat in caveats if caveat["kind"] == "unmatched_setting"]


def test_a_name_that_never_occurs_is_said_with_the_nearest(tacho, host):
    nearest = {
        "prase.threshold=1ms": "parse",
        "gett.stack=on": "get",
        "fetsh.enabled=off": "Fetch",
        "netwrk.enabled=off": "Network",
        "servd.enabled=off": "served",
        "queu.throttle=5/s": "queue",
        "hartbeat.period=1s": "heartbeat",
        "in chlid.enabled=off": "in child",
        "lock.mutx.threshold=1s": "lock.mutex",
        "sample_threads=main|wroker1": "worker1",
        "marker_threads=-mian": "main",
    }
    settings = ",".join([*nearest, "PRASE.budget=1s", "zzzzzzzz.enabled=off"])
    result = tacho("run", "-o", "r.tacho", "--set", settings, host("advice_cases"), "names")
    notes = unmatched_of(tacho, "r.tacho")
    assert sorted(re.findall(r"did you mean '(.*?)'", str(notes))) == sorted(nearest.values())
    assert len(notes) == len(nearest) + 1
    assert all(note in " ".join(result.stderr.split()) for note in notes)


@pytest.mark.parametrize(
    "settings",
    [
        "PARSE.enabled=off, get.enabled=off, served.enabled=off, queue.enabled=off",
        "network.threshold=1h, fetch.throttle=1/s, in child.enabled=off, *.stack=on",
        "*.enabled=off, parse.budget=1s, heartbeat.period=off, loaded.stack=on",
        "groups=1, get.stack=on, marker_threads=-*, loaded.stack=on",
        "sample_threads=load*, marker_threads=-LOADER|work?r1|main",
        "totals=only, get.enabled=off, parse.histogram=on, sample_threads=loader",
        "paused=on, parse.enabled=off",
        "waits.enabled=off, io.sync.threshold=1s, socket.request.budget=1s",
    ],
)
def test_a_name_that_occurs_is_never_said(tacho, record, settings):
    assert unmatched_of(tacho, record("names", settings=settings)) == []


def test_a_name_of_tachos_own_is_offered_only_if_close(tacho):
    recording = tacho.record("true", settings="prase.enabled=off,lock.enabled=off")
    far, close = unmatched_of(tacho, recording)
    assert "did you mean" not in far and "did you mean 'Locks'" in close
    tacho("report", recording, *re.findall(r"--[a-z]+", far))


@pytest.mark.parametrize("settings", ["rate=off", "totals=only", "paused"])
def test_time_with_sampling_off_is_put_down_to_that(tacho, host, settings):
    notes = notes_of(tacho, tacho.record(host("diff_scene"), 1, 50, settings=settings))
    assert "Sampling was off" in notes and "percentages" not in notes


@pytest.mark.parametrize(
    "settings, remedy, other",
    [
        ("service=off,signal=WINCH", "service=on", "signal="),
        ("signal=RTMIN+3", "signal=", "service="),
    ],
)
def test_the_tick_rate_is_put_down_to_its_cause(tacho, host, settings, remedy, other):
    recording = tacho.record(host("diff_scene"), 1, 20, settings=f"rate=2000,{settings}")
    [note] = [line for line in notes_of(tacho, recording).splitlines() if "tick rate" in line]
    assert remedy in note and other not in note


@pytest.mark.parametrize("key", ["sample_threads", "marker_threads"])
def test_record_says_which_threads_it_never_met(tacho, key):
    target = tacho.start_program("sh", "-c", "echo; read line")
    target.stdout.readline()
    flags = "--duration", "100ms", "-o", "r.tacho", "--set", f"{key}=main|sh|mian"
    notes = re.findall(
        r"'(.*)' matched no thread.*'(.*)'", tacho("record", target.pid, *flags).stderr
    )
    assert notes == [("mian", "main")]


def test_a_cut_does_not_miss_the_names_of_other_processes(tacho, host):
    command = f"{host('advice_cases')} names; {host('zone_count')} 1; true"
    recording = tacho.record("sh", "-c", command, settings="parse.enabled=off")
    tacho("cut", recording, "--process", "zone_count", "-o", "cut.tacho")
    assert unmatched_of(tacho, recording) == unmatched_of(tacho, "cut.tacho") == []


def strings_of(*folders):
    """Each string in the sources, with its adjacent parts joined."""
    literal = r'"(?:[^"\\\n]|\\.)*"'
    for path in (path for folder in folders for path in (SOURCE_DIR / folder).rglob("*.[ch]")):
        code = re.sub(r"/\*.*?\*/|'\\?.'|^#include.*?$", "", path.read_text(), flags=re.S | re.M)
        for parts in re.findall(rf"{literal}(?:[\s\\]*{literal})*", code):
            yield "".join(part[1:-1] for part in re.findall(literal, parts))


def test_settings_can_name_all_of_tachos_own_markers(tacho, record):
    strings = strings_of("src/lib/probes", "src/common/format", "src/tool/capture/outside")
    families = "lock|wait|wake|io|loop|heap|cpu|page|socket|tacho"
    names = {text for text in strings if re.fullmatch(rf"({families})\.[a-z_]+", text)}
    names -= {"cpu.stat", "cpu.max"}  # files of a cgroup
    assert len(names) > 40
    settings = ",".join(f"{name}.enabled=off" for name in names)
    assert unmatched_of(tacho, record(settings=settings)) == []


MESSAGES = [text for text in strings_of("src") if text.count(" ") > 3]


def test_every_setting_in_a_message_exists(tacho):
    prose = [text for text in MESSAGES if not re.search(r"<\w|SELECT|key=value|=\(", text)]
    keys = set(re.findall(r"(?:^|[ (]|NAME\.)([a-z_]+)=(?![{'\\])", "\n".join(prose)))
    assert {"size", "heap_interval", "histogram"} <= keys
    for key in keys - {"region", "version"}:  # labels of a fleet
        assert "no such key" not in tacho("exec", "-s", f"{key}=?", "true", status=None).stderr, key
    assert "no such key" in tacho("exec", "-s", "absent=?", "true", status=None).stderr


def test_every_command_and_option_in_a_message_exists(tacho):
    commands = re.findall(r"^  ([a-z]+)  ", tacho("--help").stdout, re.M)
    commands += [f"fleet {word}" for word in ("init", "report", "diff")]
    helps = {name: tacho(*name.split(), "--help", status=None).stdout for name in commands}
    text = "\n".join(MESSAGES)
    for command, rest in re.findall(r"`tacho ((?:fleet )?[a-z]+)([^`]*)`", text):
        assert command in helps
        assert all(option in helps[command] for option in re.findall(r"--[a-z-]+", rest)), rest
    everywhere = "".join(helps.values()) + tacho("--help").stdout
    options = set(re.findall(r"(?<![\w,-])--[a-z][a-z-]+", text))
    assert len(options) > 20
    assert options - set(re.findall(r"--[a-z-]+", everywhere)) == set()
