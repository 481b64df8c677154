"""`tacho merge`, `tacho cut` and `tacho scrub`."""

import ctypes
import json
import os
import random
import shutil
import signal
import socket
import struct

import pytest
from support import BUILD_DIR, PREFIX, SOURCE_DIR

EVENT_TABLES = ["zones", "markers", "samples", "counters"]
EVENTS = "select (select count(*) from zones) + (select count(*) from markers)"
FIRST_NOTE = 1
ZSTD = ctypes.CDLL("libzstd.so.1")


def plain_bytes(recording):
    """Every section of every chunk, decompressed without Tacho's reader."""
    data, sections, at = recording.read_bytes(), [], 0
    while at < len(data):
        end = at + 24 + struct.unpack_from("<I", data, at + 12)[0]
        at += 24
        while at < end:
            _, codec, stored, plain = struct.unpack_from("<HHII", data, at)
            section = data[at + 12 : at + 12 + stored]
            if codec:
                out = ctypes.create_string_buffer(plain)
                sizes = ctypes.c_size_t(plain), ctypes.c_size_t(stored)
                assert ZSTD.ZSTD_decompress(out, sizes[0], section, sizes[1]) == plain
                section = out.raw
            sections.append(section)
            at += 12 + stored
    return b"".join(sections)


def has(content, text):
    return text.encode() in content or text.encode("utf-16-le") in content


def rows(tacho, recording, table, *flags):
    return sorted(map(json.dumps, tacho.query(recording, f"select * from {table}", *flags)))


def value(tacho, recording, sql):
    [row] = tacho.query(recording, sql)
    return next(iter(row.values()))


def write(tacho, command, *arguments, name="out.tacho"):
    tacho(command, *arguments, "-o", name)
    return tacho.work_dir / name


@pytest.fixture(scope="module")
def scene(module_tacho, host):
    settings = "secret-setting.threshold=1ms"
    return module_tacho.record(host("sharing_scene"), "secret-argument", settings=settings)


class Rounds:
    """A live process that makes numbered markers on request."""

    def __init__(self, tacho, host, settings):
        self.tacho = tacho
        self.process = tacho.start_program(host("sharing_scene"), "rounds", env={"TACHO": settings})

    def make(self, count):
        print(count, file=self.process.stdin, flush=True)
        self.process.stdout.readline()

    def dump(self, name, *flags):
        return write(self.tacho, "dump", self.process.pid, *flags, name=name)


def numbers(tacho, recording):
    sql = "select data ->> 'n' as n from markers where name = 'number'"
    return [row["n"] for row in tacho.query(recording, sql)]


def overwritten(tacho, recording):
    return value(tacho, recording, "select overwritten_events from processes")


def test_merging_overlapping_dumps_doubles_nothing(tacho, host):
    rounds, dumps = Rounds(tacho, host, "on"), []
    for count in 1000, 7, 3000:
        rounds.make(count)
        dumps.append(rounds.dump(f"{count}.tacho"))
    joined = tacho.work_dir / "joined.tacho"
    joined.write_bytes(b"".join(dump.read_bytes() for dump in dumps[::-1]))
    merged = write(tacho, "merge", dumps[1], dumps[2], dumps[0], dumps[1])
    for recording in joined, merged, write(tacho, "merge", merged, dumps[0], name="again.tacho"):
        assert numbers(tacho, recording) == list(range(4007))
        for table in *EVENT_TABLES, "totals", "threads", "loss":
            assert rows(tacho, recording, table) == rows(tacho, dumps[2], table)
    assert len(plain_bytes(merged)) < len(plain_bytes(joined)) * 0.8


def test_merging_dumps_of_a_wrapping_ring_keeps_all_and_counts_the_rest(tacho, host):
    rounds, dumps = Rounds(tacho, host, "size=1M,rate=off"), []
    for count in 50_000, 5_000, 60_000:
        rounds.make(count)
        dumps.append(rounds.dump(f"{count}.tacho"))
    merged = write(tacho, "merge", *dumps[::-1])
    expected = sorted({n for dump in dumps for n in numbers(tacho, dump)})
    assert numbers(tacho, merged) == expected and len(expected) < 115_000
    assert value(tacho, merged, EVENTS) + overwritten(tacho, merged) == 2 * 115_000 + FIRST_NOTE
    assert value(tacho, merged, "select calls from totals where name = 'step'") == 115_000


def test_what_one_follower_missed_and_another_has_is_no_loss(tacho, host):
    settings = "size=1M,rate=off,I/O.enabled=off"  # its waits for input would count as lost too
    run = tacho.start(
        "run", "-o", "run.tacho", "--set", settings, "--", host("sharing_scene"), "rounds"
    )

    def make(count):
        print(count, file=run.stdin, flush=True)
        return int(run.stdout.readline())

    pid = make(10)
    os.kill(run.pid, signal.SIGSTOP)
    for i in range(12):
        make(5000)
        write(tacho, "dump", pid, name=f"{i}.tacho")
    os.kill(run.pid, signal.SIGCONT)
    run.communicate("", 30)
    lost = "select total(records) from loss"
    assert value(tacho, "run.tacho", lost) > 0
    merged = write(tacho, "merge", ".")
    assert numbers(tacho, merged) == list(range(60_010))
    assert value(tacho, merged, lost) == 0

    partly = write(tacho, "merge", "run.tacho", "run.tacho", "1.tacho", name="partly")
    assert 0 < value(tacho, partly, lost) == 2 * 60_010 + FIRST_NOTE - value(tacho, partly, EVENTS)


def test_a_short_dump_and_a_later_long_one_read_in_order(tacho, host):
    rounds = Rounds(tacho, host, "on")
    rounds.make(1000)
    first = rounds.dump("first.tacho")
    middle_ns = value(tacho, first, "select start_ns from markers where data ->> 'n' = 500")
    short = write(tacho, "cut", first, "--from", f"{middle_ns}ns", name="short.tacho")
    rounds.make(1000)
    assert numbers(tacho, write(tacho, "merge", short, rounds.dump("long"))) == list(range(2000))


def test_merging_different_processes_adds_their_totals(tacho, host):
    recordings = [tacho.record(host("zone_count"), count) for count in (10, 32)]
    merged = write(tacho, "merge", *recordings)
    assert value(tacho, merged, "select calls from totals where name = 'step'") == 42
    assert value(tacho, merged, "select count(distinct pid) from zones") == 2


def test_merging_one_file_changes_nothing(tacho, scene):
    merged = write(tacho, "merge", scene)
    for table in *EVENT_TABLES, "site_totals", "threads", "processes", "modules", "notices":
        assert rows(tacho, merged, table) == rows(tacho, scene, table)


def test_damage_stays_known(tacho, scene):
    (tacho.work_dir / "short.tacho").write_bytes(scene.read_bytes() + scene.read_bytes()[:100])
    for command in "merge", "scrub":
        notices = rows(tacho, write(tacho, command, "short.tacho"), "notices")
        assert "cut off" in str(notices)


@pytest.mark.parametrize("seed", range(4))
def test_a_cut_holds_what_the_filter_shows(tacho, scene, seed):
    end_ns = value(tacho, scene, "select end_ns from processes")
    from_ns, to_ns = sorted(random.Random(seed).sample(range(end_ns), 2))
    flags = ["--from", f"{from_ns}ns", "--to", f"{to_ns}ns"]
    flags += ["--thread", "sharing*"] * (seed % 2)
    cut = write(tacho, "cut", scene, *flags)
    for table in "zones", "markers", "counters", "samples where state = 'cpu'":
        assert rows(tacho, cut, table) == rows(tacho, scene, table, *flags)
    assert rows(tacho, cut, "samples", *flags) == rows(tacho, scene, "samples", *flags)
    # A recording starts before the exec, so on a busy machine a window can end before main().
    [whole] = tacho.query(scene, "select start_ns, duration_ns from markers where name = 'whole'")
    is_in_window = whole["start_ns"] < to_ns and from_ns < whole["start_ns"] + whole["duration_ns"]
    phases = tacho.query(cut, "select phase from markers where name = 'whole'")
    assert phases == ([{"phase": "interval"}] if is_in_window else [])


def test_cuts_merge_back_into_the_whole(tacho, scene):
    end_ns = value(tacho, scene, "select end_ns from processes")
    late = write(tacho, "cut", scene, "--from", f"{end_ns // 3}ns", name="late.tacho")
    early = write(tacho, "cut", scene, "--to", f"{end_ns // 2}ns", name="early.tacho")
    merged = write(tacho, "merge", late, early)
    for table in *EVENT_TABLES, "totals":
        assert rows(tacho, merged, table) == rows(tacho, scene, table)


def test_an_interval_survives_a_cut_of_a_merge(tacho, scene):
    middle_ns = value(tacho, scene, "select end_ns / 2 from processes")
    early = write(tacho, "cut", scene, "--to", f"{middle_ns // 2}ns", name="early.tacho")
    late = write(tacho, "cut", scene, "--from", f"{middle_ns}ns", name="late.tacho")
    merged = write(tacho, "merge", early, late, name="merged.tacho")
    for recording in merged, write(tacho, "cut", merged, "--from", f"{middle_ns * 3 // 2}ns"):
        assert value(tacho, recording, "select count(*) from markers where phase = 'end'") == 0


def test_a_cut_says_that_its_totals_are_not_known(tacho, scene):
    cut = write(tacho, "cut", scene, "--thread", "public")
    assert rows(tacho, cut, "totals") == []
    assert len(plain_bytes(cut)) < len(plain_bytes(scene)) / 4
    for result in tacho("report", cut), tacho("query", cut, "select * from totals"):
        assert "not known for such a part" in " ".join((result.stdout + result.stderr).split())


def test_a_cut_to_one_process(tacho, host):
    recording = tacho.record("sh", "-c", f"{host('zone_count')} 5; {host('query_scene')}; true")
    cut = write(tacho, "cut", recording, "--process", "ZONE_count")
    assert tacho.query(cut, "select name, calls from totals") == [{"name": "step", "calls": 5}]


def test_scrub_removes_the_bytes_and_keeps_the_rest(tacho, scene):
    private = ["secret-url", "secret-file", "secret-wide", "secret-link", "secret-argument"]
    private += ["secret-setting", socket.gethostname(), str(BUILD_DIR), "tests/hosts", "/lib"]
    before, scrubbed = plain_bytes(scene), write(tacho, "scrub", scene)
    assert [text for text in private if not has(before, text)] == []
    if has(before.replace(socket.gethostname().encode(), b"", 1), socket.gethostname()):
        private.remove(socket.gethostname())  # it is part of other words
    after = plain_bytes(scrubbed)
    assert [text for text in [*private, str(SOURCE_DIR)] if has(after, text)] == []
    assert tacho.query(scrubbed, "select host, command, executable from processes") == [
        {"host": "", "command": "", "executable": "sharing_scene"}
    ]

    data = value(tacho, scrubbed, "select data from markers where name = 'get' limit 1")
    assert json.loads(data) == dict(url=None, status=200, file=None, wide=None, sql="secret-sql")
    for table in (
        "samples",
        "totals",
        "threads",
        "(select name, start_ns, duration_ns, context, data ->> 'status' from zones)",
        "(select name, thread, start_ns, duration_ns, context, stack from markers)",
    ):
        assert rows(tacho, scrubbed, table) == rows(tacho, scene, table)
    assert "Removed from this file: URLs" in tacho("report", scrubbed).stdout
    tacho("export", scrubbed, "-o", "profile.json")
    assert "serve" in (tacho.work_dir / "profile.json").read_text()


@pytest.mark.parametrize(
    "flags, gone",
    [
        (
            ["--drop-thread", "SECRET-*"],
            ["secret-thread", "secret-of-thread", "secret-aimed", "secret_function"],
        ),
        (["--drop-type", " secretlogin "], ["SecretLogin", "secret_key", "secret-password"]),
        (["--drop-type", "secret-zone"], ["secret-zone"]),
        (["--drop-field", "sql"], ["secret-sql", "secret-aimed"]),
    ],
)
def test_what_is_dropped_is_gone(tacho, scene, flags, gone):
    kept = plain_bytes(write(tacho, "scrub", scene, name="kept.tacho"))
    scrubbed = write(tacho, "scrub", scene, *flags)
    assert [text for text in gone if has(kept, text)] == gone
    assert [text for text in gone if has(plain_bytes(scrubbed), text)] == []
    for table in (
        "(select start_ns, duration_ns, context from zones where name = 'request')",
        "(select start_ns, duration_ns, phase from markers where name = 'serving')",
        "(select time_ns, weight_ns, function from samples where thread != 'secret-thread')",
    ):
        assert rows(tacho, scrubbed, table) == rows(tacho, scene, table)
    assert value(tacho, scrubbed, "select count(*) from notices") == 1


def test_a_repeated_record_is_written_once(tacho, host):
    rounds = Rounds(tacho, host, "on")
    rounds.make(3)
    dump = rounds.dump("dump.tacho")
    rounds.make(3)
    twice = tacho.work_dir / "twice.tacho"
    twice.write_bytes(dump.read_bytes() + rounds.dump("later.tacho").read_bytes())
    assert plain_bytes(twice).count(b"first note") == 2
    assert plain_bytes(write(tacho, "scrub", twice)).count(b"first note") == 1


@pytest.fixture(scope="module")
def fibers(module_tacho):
    return module_tacho.record(BUILD_DIR / "examples" / "fibers")


OWNED = [
    "(select name, thread, start_ns, duration_ns from zones)",
    "(select thread, time_ns, stack from samples where state = 'cpu')",
    "(select thread, state, start_ns, duration_ns from fiber_states)",
]


def test_events_stay_with_their_fibers(tacho, fibers):
    end_ns = value(tacho, fibers, "select end_ns from processes")
    window = ["--from", f"{end_ns // 2}ns", "--to", f"{end_ns * 3 // 4}ns"]
    for flags in window, ["--thread", "job 2"]:
        cut = write(tacho, "cut", fibers, *flags)
        merged = write(tacho, "merge", cut, fibers, name="merged.tacho")
        for table in OWNED:
            assert rows(tacho, cut, table, *flags) == rows(tacho, fibers, table, *flags)
            assert rows(tacho, merged, table) == rows(tacho, fibers, table)
    assert value(tacho, cut, "select group_concat(distinct thread) from zones") == "job 2"


def test_a_dropped_fiber_or_carrier_is_gone(tacho, fibers):
    scrubbed = write(tacho, "scrub", fibers, "--drop-thread", "job 2")
    assert has(plain_bytes(fibers), "job 2") and not has(plain_bytes(scrubbed), "job 2")
    for table in OWNED:
        assert rows(tacho, scrubbed, table) == rows(
            tacho, fibers, f"{table} where thread != 'job 2'"
        )
    scrubbed = write(tacho, "scrub", fibers, "--drop-thread", "scheduler 2")
    assert not has(plain_bytes(scrubbed), "scheduler 2")


def test_snapshots_are_merged_and_get_their_symbols(tacho, host):
    program = tacho.work_dir / "program"
    shutil.copy(host("sharing_scene"), program)
    env = {"TACHO": "rate=1000", "LD_LIBRARY_PATH": PREFIX / "lib"}
    tacho.run_program(program, "snapshots", env=env)
    merged = write(tacho, "merge", "second.tacho", "first.tacho")
    scrubbed = write(tacho, "scrub", "second.tacho", name="scrubbed.tacho")
    tables = (
        "zones",
        "markers",
        "totals",
        "(select time_ns, stack from samples where state = 'cpu')",
    )
    expected = [rows(tacho, "second.tacho", table) for table in tables]
    program.unlink()
    assert [rows(tacho, merged, table) for table in tables] == expected
    assert rows(tacho, scrubbed, tables[-1]) == expected[-1] and ";serve;" in str(expected[-1])
    assert not has(plain_bytes(scrubbed), str(tacho.work_dir))


def test_keep(tacho, scene):
    content = plain_bytes(write(tacho, "scrub", scene, "--keep", "URLs, commands"))
    texts = ["secret-url", "secret-link", "secret-argument", "secret-file"]
    assert [has(content, text) for text in texts] == [True, True, True, False]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("scrub in.tacho --drop-type Logn", "no type or name matches 'Logn'"),
        ("scrub in.tacho --drop-field sq", "no field matches 'sq'"),
        ("scrub in.tacho --drop-thread nobody", "no thread matches"),
        ("scrub in.tacho --keep all", "urls, paths, commands or host"),
        ("scrub out.tacho", "the recording itself"),
        ("cut in.tacho", "say what to keep"),
        ("cut in.tacho --from 1h", "past the end"),
        ("merge", "name the recordings"),
        ("merge in.tacho absent.tacho", "cannot open absent.tacho"),
        ("merge in.tacho out.tacho", "out.tacho is not a Tacho recording"),
        ("merge in.tacho start.tacho", "no part of start.tacho is whole"),
    ],
)
def test_refusals_leave_the_output_alone(tacho, scene, arguments, message):
    (tacho.work_dir / "in.tacho").symlink_to(scene)
    (tacho.work_dir / "start.tacho").write_bytes(scene.read_bytes()[:100])
    (tacho.work_dir / "out.tacho").write_text("earlier")
    result = tacho(*arguments.split(), "-o", "out.tacho", status=None)
    assert result.returncode != 0 and message in result.stderr
    assert (tacho.work_dir / "out.tacho").read_text() == "earlier"
