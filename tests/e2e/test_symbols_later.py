"""A recording of a stripped program gets its names afterwards, where the program is absent."""

import contextlib
import fcntl
import http.server
import json
import os
import pty
import re
import shutil
import signal
import socket
import struct
import threading
from types import SimpleNamespace

import pytest
from flight import wait_until
from servers import await_port, fetch, free_port
from support import PREFIX, SOURCE_DIR, TIMEOUT_S, run
from test_damage import chunk

SOURCE = SOURCE_DIR / "tests" / "programs" / "stripped.c"
FORMAT_1 = SOURCE_DIR / "tests" / "fixtures" / "format-1"
CHAIN = "main;exported_loop;hidden_work;inlined_mix"
SYMBOL_TAGS = (11, 12, 17, 19)  # those of section_is_of_symbols()


def build(folder, *flags):
    """Leaves `full`, the stripped `app` and `app.debug`, and returns the build id."""
    folder.mkdir()
    options = ("-O2", "-g", "-fplt", "-rdynamic", "-Wl,--build-id,-z,now", *flags)
    run("gcc", *options, SOURCE, "-o", "full", cwd=folder)
    run("objcopy", "--only-keep-debug", "full", "app.debug", cwd=folder)
    run("objcopy", "--strip-all", "full", "app", cwd=folder)
    return "".join(re.findall(r"Build ID: (\w+)", run("readelf", "-n", folder / "app").stdout))


def place(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, target)


@pytest.fixture(scope="module")
def scene(module_tacho):
    """One crash, saved with its symbols (`at_once`), without (`bare`) and without its binary."""
    tacho, home = module_tacho, module_tacho.work_dir
    build_id = build(home / "build")
    build(home / "other", "-DSEED=37")
    app = place(home / "build" / "app", home / "server" / "app")
    debug = place(home / "build" / "app.debug", home / "debug" / "app.debug")
    tacho("exec", "--set", "heap=on", "--", app, "crash", status=-signal.SIGSEGV)
    [region] = tacho.json("ps")
    tacho("dump", region["id"], "-o", "at_once.tacho", env={"TACHO_DEBUG_PATH": debug.parent})
    tacho("dump", region["id"], "-o", "bare.tacho")
    app.unlink()
    tacho("dump", region["id"], "-o", "gone.tacho")
    files = {name: home / f"{name}.tacho" for name in ("at_once", "bare", "gone")}
    folders = {name: home / name for name in ("build", "other")}
    return SimpleNamespace(id=build_id, app=app, debug=debug, **files, **folders)


def words(result):
    return " ".join(result.stdout.split())


def folded(tacho, recording, *flags, **options):
    return tacho("export", recording, "--format", "folded", "-o", "-", *flags, **options)


def timeless(value):
    """Each dump measures the clock anew, so two of one region differ in their last digits."""
    if isinstance(value, dict):
        return {key: timeless(item) for key, item in value.items() if not key.endswith("_ns")}
    if isinstance(value, list):
        return [timeless(item) for item in value]
    return None if isinstance(value, float) else value


def everything(tacho, recording, *flags, **options):
    """The stacks of samples, the crash and the heap, and each frame's address, file and line."""
    report = tacho.json("report", recording, "--heap", "--tree", *flags, **options)
    export = ("export", recording, "--format", "firefox", "-o", "-", *flags)
    shared = json.loads(tacho(*export, **options).stdout)["shared"]
    return (
        timeless(report),
        folded(tacho, recording, *flags, **options).stdout,
        tacho.query(recording, "select stack from crashes", *flags, **options),
        shared,
    )


def sections(data):
    """Each chunk's sections but those of symbols, as they are stored."""
    found, at = [], 0
    while at < len(data):
        end = at + 24 + struct.unpack_from("<I", data, at + 12)[0]
        at += 24
        while at < end:
            tag, _, size = struct.unpack_from("<HHI", data, at)
            found += [] if tag in SYMBOL_TAGS else [data[at : at + 12 + size]]
            at += 12 + size
    return found


def test_the_note_says_how_to_add_names_and_for_which_module(tacho, scene):
    for recording in (scene.bare, scene.gone):
        text = words(tacho("report", recording))
        assert re.search(r"app'.*tacho symbolize FILE --symbols DIR", text)
        assert "record again" not in text and "hidden_work" not in text


def test_reading_gives_what_recording_would_have(tacho, scene):
    expected = everything(tacho, scene.at_once)
    for name in ("inlined_mix", "hidden_leak", "hidden_fault", "stripped.c"):
        assert name in str(expected)
    assert everything(tacho, scene.bare) != expected
    assert everything(tacho, scene.bare, "--symbols", scene.debug.parent) == expected
    assert everything(tacho, scene.gone, env={"TACHO_DEBUG_PATH": scene.build}) == expected


def test_diff_names_both_sides(tacho, scene):
    recording = place(scene.at_once, tacho.work_dir / "side.tacho")
    diff = ("diff", recording, recording)
    expected = timeless(tacho.json(*diff))
    place(scene.bare, recording)
    assert timeless(tacho.json(*diff)) != expected
    assert timeless(tacho.json(*diff, "--symbols", scene.build)) == expected


@pytest.mark.parametrize(
    "source, layout",
    [
        ("app.debug", ".build-id/{id:.2}/{rest}.debug"),
        ("app.debug", "package/usr/lib/debug/.build-id/{id:.2}/{rest}.debug"),
        ("app.debug", "{id}/debuginfo"),
        ("app.debug", "a b/ünï:code/any name"),
        ("full", "release/server-1.2"),
    ],
)
def test_any_folder_will_do(tacho, scene, source, layout):
    folder = tacho.work_dir / "found"
    file = place(scene.build / source, folder / layout.format(id=scene.id, rest=scene.id[2:]))
    place(scene.build / "app", folder / "app")
    place(scene.other / "app.debug", folder / "app.debug")
    os.mkfifo(folder / "fifo.debug")
    for name, target in {"loop": ".", "self": "self", "proc": "/proc", "zero": "/dev/zero"}.items():
        (folder / name).symlink_to(target)
    (folder / "cut.debug").write_bytes(scene.debug.read_bytes()[:1000])
    (folder / "junk").write_bytes(b"\x7fELF" + bytes(range(256)) * 8)
    expected = folded(tacho, scene.at_once)
    assert CHAIN in expected.stdout
    for flags in (["--symbols", scene.other, "--symbols", "found/"], ["--symbols", file]):
        result = folded(tacho, scene.bare, *flags)
        assert (result.stdout, result.stderr) == (expected.stdout, expected.stderr)


def test_another_build_lends_no_names_and_is_named(tacho, scene):
    tree = tacho.work_dir / "tree"
    in_tree = tree / ".build-id" / scene.id[:2] / f"{scene.id[2:]}.debug"
    place(scene.other / "app.debug", in_tree)
    cases = {scene.other: scene.other / "app", tree: in_tree}
    cases[scene.other / "full"] = scene.other / "full"
    for given, named in cases.items():
        result = folded(tacho, scene.bare, "--symbols", given)
        assert result.stdout == folded(tacho, scene.bare).stdout
        assert re.match(rf"tacho: {named}\S* is of another build", result.stderr)
        assert result.stderr.count("another build") == 1
    assert "not an ELF file" in folded(tacho, scene.bare, "--symbols", SOURCE).stderr
    assert "'absent'" in folded(tacho, scene.bare, "--symbols", "absent", status=2).stderr


def test_stubs_keep_their_names(tacho, scene):
    """A debug file has no PLT."""
    app = place(scene.build / "app", tacho.work_dir / "app")
    recording = tacho.record(app, "stub", status=None)
    app.unlink()
    [crash] = tacho.query(recording, "select stack from crashes", "--symbols", scene.debug)
    assert crash["stack"].endswith("main;hidden_stub_fault;getpid@plt")


def test_symbolize_stores_names_and_changes_nothing_else(tacho, scene):
    recording = place(scene.bare, tacho.work_dir / "own.tacho")
    recording.chmod(0o640)
    said = words(tacho("symbolize", recording))
    assert f"{scene.app}, build id {scene.id}" in said
    assert "still missing: names and lines" in said and "is unchanged" in said
    assert recording.read_bytes() == scene.bare.read_bytes()

    flags = ("symbolize", recording, "--symbols", scene.debug)
    piped = tacho(*flags, "-o", "-", text=False).stdout
    assert recording.read_bytes() == scene.bare.read_bytes()
    assert f"added from {scene.debug}" in words(tacho(*flags))
    assert recording.read_bytes() == piped and recording.stat().st_mode & 0o777 == 0o640
    assert sections(piped) == sections(scene.bare.read_bytes())
    assert everything(tacho, recording) == everything(tacho, scene.at_once)
    assert "is unchanged" in words(tacho(*flags))


def test_symbolize_keeps_damage_and_unknown_sections(tacho, scene):
    data = scene.bare.read_bytes()
    size = struct.unpack_from("<I", data, 12)[0]
    unknown = struct.pack("<HHII", 999, 0, 6, 6) + b"future"
    first = chunk(data[24 : 24 + size] + unknown)
    recording = tacho.work_dir / "odd.tacho"
    recording.write_bytes(b"junk" + first + data[24 + size :] + data[:100])
    tacho("symbolize", recording, "--symbols", scene.debug)
    after = recording.read_bytes()
    assert after.startswith(b"junk") and unknown in after and after.endswith(data[:100])
    assert CHAIN in folded(tacho, recording).stdout


def test_symbolize_takes_parts_but_not_while_they_are_recorded(tacho, scene):
    parts = tacho.work_dir / "parts"
    place(scene.bare, parts / "part-00000001.tacho")
    (parts / "part-00000002.tacho").touch()
    flags = ("symbolize", parts, "--symbols", scene.debug)
    with contextlib.ExitStack() as cleanup:
        held = os.open(parts, os.O_RDONLY)
        cleanup.callback(os.close, held)
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "still being recorded" in tacho(*flags, status=1).stderr
        tacho(*flags, "-o", "copy.tacho")
    tacho(*flags)
    for recording in (parts, "copy.tacho"):
        assert folded(tacho, recording).stdout == folded(tacho, scene.at_once).stdout


def test_why_names_the_module_and_then_the_function(tacho):
    library = ("-I", SOURCE_DIR / "include", "-I", PREFIX / "include", "-L", PREFIX / "lib")
    linked = ("-Wl,--no-as-needed", "-ltacho", f"-Wl,-rpath,{PREFIX / 'lib'}")
    build(tacho.work_dir / "zones", "-DWITH_ZONES", *library, *linked)
    recording = tacho.record("zones/app", "quick")
    assert "in 'app' have no symbols. To add names" in words(tacho("why", recording, "request"))
    named = words(tacho("why", recording, "request", "--symbols", "zones"))
    assert "hidden_work" in named and "no symbols" not in named


def test_merged_cut_and_scrubbed_files(tacho, scene):
    for command in (["merge"], ["cut", "--from", "50ms"], ["scrub"]):
        tacho(*command, scene.at_once, "-o", "expected.tacho")
        tacho(*command, scene.bare, "-o", "edited.tacho")
        expected = folded(tacho, "expected.tacho").stdout
        assert CHAIN in expected
        assert folded(tacho, "edited.tacho", "--symbols", scene.debug).stdout == expected
    tacho("scrub", scene.bare, "-o", "private.tacho", env={"TACHO_DEBUG_PATH": scene.debug})
    assert "hidden_work" not in folded(tacho, "private.tacho").stdout


def test_a_snapshot(tacho, scene):
    app = place(scene.build / "app", tacho.work_dir / "app")
    tacho("exec", "--set", "snapshot_at_exit=on", "--", app)
    [snapshot] = tacho.region_dir.rglob("*.tacho")
    app.unlink()
    raw = snapshot.read_bytes()
    expected = folded(tacho, snapshot, "--symbols", scene.build).stdout
    assert CHAIN in expected
    tacho("symbolize", snapshot, "-o", "early.tacho")
    tacho("symbolize", snapshot, "--symbols", scene.build)
    assert folded(tacho, snapshot).stdout == expected
    assert sections(snapshot.read_bytes()) == sections(raw)
    # Where nothing was found, a later reader still looks for the binary.
    place(scene.build / "full", app)
    assert folded(tacho, "early.tacho").stdout == expected


@pytest.mark.parametrize("name", ["recording", "snapshot"])
def test_the_released_format_loses_nothing(tacho, scene, name):
    original = FORMAT_1 / f"{name}.tacho"
    tacho("symbolize", original, "--symbols", scene.build, "-o", "copy.tacho")
    assert sections((tacho.work_dir / "copy.tacho").read_bytes()) == sections(original.read_bytes())
    assert folded(tacho, "copy.tacho").stdout == folded(tacho, original).stdout


def use_server(tacho, port, timeout_s=TIMEOUT_S):
    return {
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
        "DEBUGINFOD_CACHE_PATH": tacho.work_dir / "cache",
        "DEBUGINFOD_TIMEOUT": timeout_s,
        "no_proxy": "*",
    }


@contextlib.contextmanager
def mock_server(tacho, scene, send):
    """Has app.debug alone, which `send(stream, data)` writes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if scene.id not in self.path:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", scene.debug.stat().st_size)
            self.end_headers()
            send(self.wfile, scene.debug.read_bytes())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield use_server(tacho, server.server_port)
        finally:
            server.shutdown()


@pytest.fixture
def silent(tacho):
    """A server that accepts and never answers. To wait for it is to fail by the test's limit."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield use_server(tacho, listener.getsockname()[1], 100 * TIMEOUT_S)


def test_names_come_from_a_real_server(tacho, scene, require):
    port = free_port()
    shim = tacho.work_dir / "loopback.so"
    run("gcc", "-shared", "-fPIC", SOURCE.with_name("loopback.c"), "-o", shim)
    flags = ("-p", port, "-d", ":memory:", "-F", scene.debug.parent)
    server = tacho.start_program(require("debuginfod"), *flags, env={"LD_PRELOAD": shim})
    await_port(port, server)
    wait_until(lambda: fetch(f"http://127.0.0.1:{port}/buildid/{scene.id}/debuginfo").status == 200)
    env = use_server(tacho, port)
    assert everything(tacho, scene.bare, env=env) == everything(tacho, scene.at_once)
    assert CHAIN in folded(tacho, tacho.record(scene.build / "app", env=env)).stdout
    shutil.rmtree(env["DEBUGINFOD_CACHE_PATH"])
    tacho("symbolize", scene.bare, "-o", "named.tacho", env=env)
    assert folded(tacho, "named.tacho").stdout == folded(tacho, scene.at_once).stdout


def test_what_arrives_while_recording_is_added_to_earlier_chunks(tacho, scene):
    running = tacho.start("exec", "--", scene.build / "app", "wait")
    assert running.stdout.readline() == "ready\n"
    recording = tacho.work_dir / "live.tacho"

    def send_late(stream, data):
        wait_until(lambda: recording.stat().st_size > 0)
        stream.write(data)

    with mock_server(tacho, scene, send_late) as env:
        recorder = tacho.start("record", running.pid, "-o", recording, env=env)
        wait_until((env["DEBUGINFOD_CACHE_PATH"] / scene.id / "debuginfo").exists)
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(TIMEOUT_S) == 0
    stacks = folded(tacho, recording).stdout
    assert CHAIN in stacks and "app+0x" not in stacks


def test_top_shows_names_once_they_have_come(tacho, scene):
    running = tacho.start("exec", "--", scene.build / "app", "wait")
    assert running.stdout.readline() == "ready\n"
    is_shown = threading.Event()

    def send_late(stream, data):
        is_shown.wait(TIMEOUT_S)
        stream.write(data)

    with mock_server(tacho, scene, send_late) as env:
        top = tacho.start("top", running.pid, "--json", "-n", 600, "-d", "100ms", env=env)
        assert any("app+0x" in line for line in top.stdout)
        is_shown.set()
        assert any("inlined_mix" in line for line in top.stdout)


def test_a_silent_server_holds_up_no_saving(tacho, scene, silent):
    said = tacho("run", "-o", "run.tacho", "--", scene.build / "app", env=silent).stderr
    assert "add symbols later with `tacho symbolize run.tacho`" in said
    assert tacho.query("run.tacho", "select * from loss") == []
    assert CHAIN in folded(tacho, "run.tacho", "--symbols", scene.debug).stdout

    running = tacho.start("exec", "--", scene.build / "app", "wait")
    assert running.stdout.readline() == "ready\n"
    assert (
        "symbolize dump.tacho" in tacho("dump", running.pid, "-o", "dump.tacho", env=silent).stderr
    )
    recorder = tacho.start("record", running.pid, "-o", "record.tacho", env=silent)
    recording = tacho.work_dir / "record.tacho"
    wait_until(lambda: recording.exists() and recording.stat().st_size > 0)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(TIMEOUT_S) == 0
    assert not list(silent["DEBUGINFOD_CACHE_PATH"].glob("*/debuginfo*"))


def test_a_silent_server_costs_a_reader_one_wait(tacho, scene, silent):
    """A wait of 3 s for each of these modules would pass the test's limit."""
    folder = tacho.work_dir / "many"
    folder.mkdir()
    program = (scene.build / "app").read_bytes()
    for number in range(25):
        copy = place(scene.build / "app", folder / f"app{number}")
        copy.write_bytes(program.replace(bytes.fromhex(scene.id), bytes([number + 1]) * 20))
    recording = tacho.record("sh", "-c", "for app in many/*; do $app quick; done")
    assert len(tacho.query(recording, "select * from modules where module like 'app%'")) == 25
    result = folded(tacho, recording, env={**silent, "DEBUGINFOD_TIMEOUT": ""})
    assert result.stdout == folded(tacho, recording).stdout
    assert result.stderr.count("did not send all debug files in time") == 1


def test_a_long_download_shows_progress(tacho, scene):
    is_shown = threading.Event()

    def send_halves(stream, data):
        stream.write(data[: len(data) // 2 + 1])
        is_shown.wait(TIMEOUT_S)
        stream.write(data[len(data) // 2 + 1 :])

    ours, theirs = pty.openpty()
    with mock_server(tacho, scene, send_halves) as env, open(ours, "rb", 0) as terminal:
        flags = (tacho.path, "export", scene.bare, "--format", "folded", "-o", "-")
        env["TERM"] = "xterm"
        reader = tacho.start_program("setsid", "-wc", *flags, stdin=theirs, stderr=theirs, env=env)
        os.close(theirs)
        shown = b""
        while b"Downloading a debug file: 50%" not in shown:
            shown += terminal.read(100)
        is_shown.set()
        assert CHAIN in reader.communicate(timeout=TIMEOUT_S)[0]
