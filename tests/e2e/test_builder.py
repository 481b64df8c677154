"""The commands read a recording that the builder made, with no region behind it."""

from support import BUILD_DIR, run


def test_a_built_recording_is_an_ordinary_one(tacho):
    built = tacho.work_dir / "built.tacho"
    run(BUILD_DIR / "tests" / "unit_builder", built)
    merged = tacho.work_dir / "merged.tacho"
    tacho("merge", built, built, "-o", merged)
    for recording in built, merged:
        report = tacho("report", recording).stdout
        assert "A deadlock in" in report and "[kernel]" in report
        rows = tacho.query(recording, "select stack from samples where stack like '%[kernel]'")
        assert len(rows) == 2
