"""The library cross-compiled for arm64 with pointer authentication, under qemu-user.

The emulator does not reorder memory as the hardware does, and ignores MADV_WIPEONFORK.
"""

import pytest
from report_data import calls_by_zone, cpu_by_function
from support import BUILD_DIR, SOURCE_DIR, run

CROSS_DIR = BUILD_DIR / "arm64"
PROTECTION = "-mbranch-protection=standard"


@pytest.fixture(scope="module")
def compiler(require):
    gcc = require("aarch64-linux-gnu-gcc")
    options = ["CMAKE_SYSTEM_NAME=Linux", "CMAKE_SYSTEM_PROCESSOR=aarch64", "TACHO_COMMAND=OFF"]
    options += [f"CMAKE_C_COMPILER={gcc}", f"CMAKE_C_FLAGS=-Werror {PROTECTION}"]
    run("cmake", "-S", SOURCE_DIR, "-B", CROSS_DIR, "-GNinja", *(f"-D{o}" for o in options))
    run("cmake", "--build", CROSS_DIR, timeout=500)
    return gcc


@pytest.fixture
def emulate(tacho, host, require, compiler):
    def record(name, scenario, *flags, is_killed=False):
        source = SOURCE_DIR / "tests" / "hosts" / f"{name}.c"
        paths = (f"-I{SOURCE_DIR}/include", f"-L{CROSS_DIR}/lib", f"-Wl,-rpath,{CROSS_DIR}/lib")
        options = ("-g", "-O2", "-D_GNU_SOURCE", PROTECTION, *flags, *paths)
        tacho.run_program(compiler, *options, source, "-ltacho", "-lm", "-o", name)
        emulator = (
            require("qemu-aarch64"),
            "-cpu",
            "max,pauth-impdef=on",
            "-L",
            "/usr/aarch64-linux-gnu",
        )
        recorder = (tacho.path, "run", "-o", "emulated.tacho", "--set", "rate=250", "--")
        command = ("env", "-u", "LD_PRELOAD", "PLANTED_MS=1000" if is_killed else "PLANTED_MS=10")
        command += (*emulator, name, scenario)
        if is_killed:
            tacho.run_program(*recorder, "prlimit", "--cpu=1", *command, status=128 + 9)
        else:
            # Samples from outside would be of the emulator, and not the arm64 library's work.
            tacho.run_program(host("plain_deny"), "both", "--", *recorder, *command)
        return "emulated.tacho"

    return record


@pytest.mark.parametrize("flags", [["-O0"], [], ["-fomit-frame-pointer"]], ids=["O0", "O2", "omit"])
def test_samples_unwind_through_signed_returns_and_the_clock_is_right(tacho, emulate, flags):
    recording = emulate("why_cases", "cpu", *flags)
    report = tacho.json("report", recording, "--process", "why_cases")
    assert report["cpu"]["unwound_samples"] >= 0.95 * report["cpu"]["samples"] > 50
    assert cpu_by_function(report)["planted_compute"] == pytest.approx(200e6, rel=0.4)
    sql = "select min(duration_ns) ns from zones where name = 'decoy'"
    assert 199e3 <= tacho.query(recording, sql)[0]["ns"] < 250e3
    sql = "select distinct stack from samples where stack like '%planted_compute;burn_ms;spin'"
    assert all(";main;" in row["stack"] for row in tacho.query(recording, sql))


def test_the_supervisor_does_not_lend_its_counter_to_an_emulated_process(tacho, emulate):
    recording = emulate("why_cases", "cpu", is_killed=True)
    sql = "select min(duration_ns) ns from zones where name = 'decoy'"
    assert 199e3 <= tacho.query(recording, sql)[0]["ns"] < 250e3


def test_faults_jumps_and_handlers(tacho, emulate):
    report = tacho.json("report", emulate("awkward_signals", "recovers_from_faults"))
    assert calls_by_zone(report) == {"attempt": 20000, "handler": 20000}


@pytest.mark.parametrize("scenario", ["undeclared_context", "frame_in_a_guard", "deep"])
def test_awkward_stacks(tacho, emulate, scenario):
    assert calls_by_zone(tacho.json("report", emulate("awkward_stacks", scenario))) == {"work": 1}


def test_every_zone_of_several_threads_arrives(tacho, emulate):
    report = tacho.json("report", emulate("zone_cases", "four_threads"))
    assert report["zones"] and report["loss"] == []
    assert all(zone["recorded_calls"] in (0, zone["calls"]) for zone in report["zones"])
