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


def calls_of_forks(tacho, require, count):
    trace = (require("strace"), "-f", "-e", "trace=getdents64,%%stat", "-o", "calls")
    script = "(:);" * count + ":"
    tacho.run_program(*trace, tacho.path, "exec", "--", "sh", "-c", script)
    calls = (tacho.work_dir / "calls").read_text()
    assert calls.count("+++ exited with 0") > count
    return calls.count("getdents64("), calls.count("/proc/self/ns/pid")


def test_further_forks_search_neither_the_directory_nor_proc(tacho, require):
    assert calls_of_forks(tacho, require, 12) == calls_of_forks(tacho, require, 2)


def test_killed_children_are_kept_in_bounds_also_after_a_crowd_has_left(tacho):
    script = """if True:
        import os
        done, release = os.pipe()
        for _ in range(40):
            if os.fork() == 0:
                os.close(release)
                os._exit(len(os.read(done, 1)))
        os.close(release)
        for _ in range(40):
            os.wait()
        for _ in range(30):
            if os.fork() == 0:
                os.kill(os.getpid(), 9)
            print(os.wait()[0])"""
    pids = tacho("exec", "--", "/usr/bin/python3", "-c", script).stdout.split()
    kept = [str(row["pid"]) for row in tacho.json("ps")]
    assert kept == pids[-9:]
