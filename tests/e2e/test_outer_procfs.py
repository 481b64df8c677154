"""In a PID namespace that still has the outer /proc, where every id names another task."""

import pytest

NAMESPACE = ("unshare", "--map-root-user", "--pid", "--fork", "--kill-child")
WAITERS = {"blocked": "read", "sleeper": "nanosleep", "locker": "flock"}

# Shell scripts, in which $0 is the program.
WAYS = {
    "run": 'tacho run -o r -- "$0"',
    "run_from_inside_alone": 'plain_deny both -- tacho run -o r -- "$0"',
    "record": '"$0" & tacho record -o r $!',
    "record_by_ptrace": '"$0" & plain_deny perf -- tacho record -o r $!',
}


@pytest.fixture
def shell(tacho, host):
    """Runs a script, and returns the id that the program gave for each name."""
    if tacho.run_program(*NAMESPACE, "true", status=None).returncode != 0:
        pytest.skip("this system does not let users make namespaces")
    program = host("plain_outer_procfs")
    env = {"PATH": f"{tacho.path.parent}:{program.parent}:{tacho.env['PATH']}"}

    def run(script, around=NAMESPACE):
        output = tacho.run_program(*around, "sh", "-c", script, program, env=env).stdout
        return {name: int(tid) for tid, name in map(str.split, output.splitlines())}

    return run


def assert_each_thread_is_itself(tacho, ids):
    sql = """select thread, tid from threads where not main
        and process_id in (select process_id from threads where thread = 'main')"""
    threads = {(row["thread"], row["tid"]) for row in tacho.query("r", sql)}
    assert threads == {(name, ids[name]) for name in WAITERS}
    sql = "select total(weight_ns) ns from samples where state = 'cpu' and stack like '%crunch%'"
    [work] = tacho.query("r", sql)
    assert work["ns"] > 250e6
    for name, call in WAITERS.items():
        sql = f"""select state, call, total(weight_ns) ns from samples
            where thread = '{name}' group by state, call order by ns desc limit 1"""
        [most] = tacho.query("r", sql)
        assert (most["state"], most["call"]) == ("wait", call) and most["ns"] > 0.8 * work["ns"]


@pytest.mark.parametrize("script", WAYS.values(), ids=WAYS)
def test_tacho_and_the_program_are_both_in_it(tacho, shell, script):
    assert_each_thread_is_itself(tacho, shell(script))


@pytest.mark.parametrize("prefix", ["", "plain_deny both --"], ids=["both_halves", "inside_alone"])
def test_the_program_alone_is_in_it(tacho, shell, prefix):
    script = f'{prefix} tacho run -o r -s service=on -- {" ".join(NAMESPACE)} "$0"'
    assert_each_thread_is_itself(tacho, shell(script, around=()))


@pytest.mark.parametrize("prefix", ["tacho exec --", ""], ids=["always_on", "unprepared"])
def test_a_dump_names_what_each_thread_waits_for(tacho, shell, prefix):
    ids = shell(
        f"""{prefix} "$0" hang &
        until tacho dump -o r $! && tacho report r --json | grep -q '"holder_pid": *[0-9]'; do
            sleep 0.1
        done >&2"""
    )
    blocked = {wait["tid"]: wait for wait in tacho.json("report", "r")["blocked"]}
    assert blocked[ids["locker"]]["holder_pid"] == ids["holder"]
    assert blocked[ids["locker"]]["object"] == str(tacho.work_dir / "lock")
    assert blocked[ids["blocked"]]["object"].startswith("pipe:")
