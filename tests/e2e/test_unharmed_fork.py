"""What a start and a fork leave undone, and what they must still do."""

import re
import shutil


def test_exec_loads_no_library_but_libc(tacho):
    script = "echo $TACHO"
    result = tacho("exec", "-s", "rate=7", "--", "sh", "-c", script, env={"LD_DEBUG": "files"})
    loaded = re.findall(r"file=(\S+) .*generating link map", result.stderr)
    assert "rate=7" in result.stdout and any("libtacho" in name for name in loaded)
    assert [
        name for name in loaded if not re.search("libc.so|libtacho|tacho/(?!command)", name)
    ] == []


def test_the_command_names_the_part_that_it_lacks(tacho):
    (tacho.work_dir / "bin").mkdir()
    alone = shutil.copy(tacho.path, tacho.work_dir / "bin")
    assert "lib/tacho/command.so" in tacho.run_program(alone, "ps", status=1).stderr
