"""A program with split DWARF is recorded with its inlined calls, or else with a note."""

import pytest
from support import SOURCE_DIR, run

SUBJECT = SOURCE_DIR / "tests" / "symbols" / "forms_subject.c"
RUST = """
#[inline(always)]
fn weigh(total: &mut u64) {
    unsafe { std::ptr::write_volatile(total, std::ptr::read_volatile(total) * 3 % 1001 + 1) }
}

// Older compilers describe this method inside the enumeration.
#[derive(Clone, Copy)]
enum Rounds {
    Few = 1,
    Many = 100_000_000,
}

impl Rounds {
    #[inline(never)]
    fn spin(self) {
        let mut total = 1;
        for _ in 0..self as u64 {
            weigh(&mut total);
        }
    }
}

fn main() {
    std::env::args().nth(1).map_or(Rounds::Few, |_| Rounds::Many).spin();
}
"""


def profile(tacho):
    """The names of the functions, and the notes on debug information."""
    recording = tacho.record("./app", "spin")
    report = tacho.json("report", recording, "--functions", "--sort", "total")
    notes = [note["text"] for note in report["caveats"] if note["kind"] == "unread_debug_info"]
    return {row["function"] for row in report["functions"]}, notes


def test_package_beside_the_program(tacho, require):
    for part in ("one", "two"):
        flags = ["-O2", "-gdwarf-4", "-gsplit-dwarf", f"-DPART={part}"]
        run("gcc", *flags, "-c", SUBJECT, "-o", f"{part}.o", cwd=tacho.work_dir)
    run("gcc", "one.o", "two.o", "-o", "app", cwd=tacho.work_dir)
    run(require("llvm-dwp"), "-e", "app", "-o", "app.dwp", cwd=tacho.work_dir)
    for path in tacho.work_dir.glob("*.dwo"):
        path.unlink()
    names, notes = profile(tacho)
    assert {"two_work", "fill", "weigh"} <= names and notes == []

    (tacho.work_dir / "app.dwp").unlink()
    names, (note,) = profile(tacho)
    assert "two_work" in names and "weigh" not in names
    assert ".dwo" in note and str(tacho.work_dir / "app.dwp") in note


@pytest.mark.parametrize("kind", ["packed", "unpacked"])
def test_rust(tacho, require, kind):
    (tacho.work_dir / "app.rs").write_text(RUST)
    # The option is unstable before Rust 1.65.
    flags = ["-O", "-g", "-Zunstable-options", f"-Csplit-debuginfo={kind}"]
    tacho.run_program(require("rustc"), *flags, "app.rs", env={"RUSTC_BOOTSTRAP": 1})
    assert any(tacho.work_dir.glob("*.dwp" if kind == "packed" else "*.dwo"))
    names, notes = profile(tacho)
    assert "app::weigh" in names and notes == []
