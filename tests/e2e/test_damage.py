"""Damaged, changing and oversized input, under caps on memory and time."""

import mmap
import os
import random
import signal
import struct

import pytest
from flight import launch, wait_until
from support import BUILD_DIR, TIMEOUT_S

CAPPED = ("prlimit", f"--as={1 << 30}", "--cpu=20")
if "TACHO_SANITIZE:STRING=address" in (BUILD_DIR / "CMakeCache.txt").read_text():
    # AddressSanitizer reserves terabytes of address space, so it has to enforce the cap itself.
    OPTIONS = os.environ.get("ASAN_OPTIONS", "exitcode=99") + ":hard_rss_limit_mb=1024"
    CAPPED = ("prlimit", "--cpu=40", "env", f"ASAN_OPTIONS={OPTIONS}")
MAGIC = b"\x89TACHO\r\n"


def checksum(data):
    state = 1
    padded = data + bytes(8 - len(data) % 8)
    for word in (len(data), *struct.unpack(f"<{len(padded) // 8}Q", padded), 0):
        state = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
        state ^= state >> 32
    return state % 2**32


def chunk(body, version=1, size=None):
    header = MAGIC + struct.pack("<3I", version, size or len(body), checksum(body))
    return header + struct.pack("<I", checksum(header)) + body


@pytest.fixture(scope="module")
def whole(module_tacho, host):
    return module_tacho.record(host("report_scene")).read_bytes()


def report_of(tacho, content, status):
    (tacho.work_dir / "in").write_bytes(content)
    return tacho.run_program(*CAPPED, tacho.path, "report", "in", status=status)


@pytest.mark.parametrize(
    "content",
    [
        chunk(b"x", size=2**32 - 1),
        chunk(struct.pack("<HHII", 0, 1, 4, 2**32 - 1) + b"zstd"),
        chunk(b"".join(struct.pack("<HHII", tag, 1, 0, 100 << 20) for tag in range(15))),
        MAGIC * 300000,
        chunk(b"x", size=1 << 20) * 100000,
    ],
    ids=["huge chunk", "huge section", "many large sections", "only magic", "only headers"],
)
def test_what_is_past_the_limits_is_left_out_and_the_rest_is_read(tacho, whole, content):
    assert "no part of it is whole" in report_of(tacho, content, 1).stderr
    printed = report_of(tacho, whole + content, 0).stdout
    assert "The file is " in printed and "step" in printed


def test_a_newer_format_is_refused_by_name(tacho):
    assert "has format 2" in report_of(tacho, chunk(b"x", version=2), 1).stderr


@pytest.mark.parametrize("command", ["record", "tail"])
def test_a_region_that_is_cut_short_under_its_reader(tacho, host, command):
    process = launch(tacho, host("flight_cases"), "tick", "size=1M")
    reader = tacho.start(command, process.pid, *["-o", "out"] * (command == "record"))
    wait_until(lambda: ".region" in open(f"/proc/{reader.pid}/maps").read())
    process.send_signal(signal.SIGSTOP)
    [region] = tacho.region_dir.glob("*.region")
    region.write_bytes(b"")
    process.kill()
    _, stderr = reader.communicate(timeout=TIMEOUT_S)
    assert reader.returncode in (0, 1) and "cut short" in stderr


def test_a_region_that_is_scribbled_on_under_its_reader(tacho, host):
    process = launch(tacho, host("flight_cases"), "tick", "size=1M, rate=1000, heap=on")
    reader = tacho.start_program(*CAPPED, tacho.path, "tail", process.pid, "--last", "1h")
    assert reader.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    [path] = tacho.region_dir.glob("*.region")
    generator = random.Random(1)
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as region:
        used = [at for at in range(16, len(region)) if region[at]]
        for _ in range(40):
            for at in generator.sample(used, 10):
                region[at] = generator.randrange(256)
            dump = tacho.run_program(*CAPPED, tacho.path, "dump", path, "-o", "out", status=None)
            assert dump.returncode in (0, 1) and dump.stderr
            if dump.returncode == 0:
                assert report_of(tacho, (tacho.work_dir / "out").read_bytes(), None).returncode in (
                    0,
                    1,
                )
    process.kill()
    reader.communicate(timeout=TIMEOUT_S)
    assert reader.returncode in (0, 1)
