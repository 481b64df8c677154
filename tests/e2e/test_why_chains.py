"""`tacho why` follows a wait to its planted cause, and invents none. chains.py has the cases."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import chains
import pytest
from flight import ask
from servers import Postgres
from support import PREFIX, Tacho

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
PROGRAMS = sorted({case.program for case in chains.CASES.values()} - {"chain.rs"})
WITHOUT_PERF = """pool event_fd barrier own_sleep uniform_pool two_mutexes short_holds holder_in_io
    raw_futex std_future backend_by_unix file_fcntl child thread_per_connection""".split()
ALWAYS_ON = """queued condition_then_lock semaphore own_computing timed_out four_mutexes
    changes_hands writer_behind_readers rust_mutex backend_by_pipe three_tiers backend_outside
    file_flock epoll_backend""".split()
RUNS = [
    *(("run", name) for name in chains.CASES),
    *(("noperf", name) for name in WITHOUT_PERF),
    *(("exec", name) for name in ALWAYS_ON),
]


class User(Tacho):
    """Runs everything without privilege, from copies that such a user can reach."""

    def __init__(self, copies, folder):
        super().__init__(folder, folder / "regions")
        self.path = copies / "bin" / "tacho"
        self.env |= {"HOME": str(folder), "LD_LIBRARY_PATH": str(copies / "lib")}

    def _options(self, **options):
        return super()._options(**{**NOBODY, **options})


@pytest.fixture(scope="module")
def copies(host):
    with tempfile.TemporaryDirectory(prefix="tacho-test-") as name:
        os.chmod(name, 0o755)
        for part in ("bin", "lib"):
            shutil.copytree(PREFIX / part, Path(name, part), symlinks=True)
        for program in (*PROGRAMS, "plain_deny", "lib_chain_harness"):
            shutil.copy(host(program), name)
        yield Path(name)


@pytest.fixture
def user(copies):
    with tempfile.TemporaryDirectory(prefix="tacho-test-") as name:
        os.chmod(name, 0o777)
        with contextlib.closing(User(copies, Path(name))) as command:
            yield command


@pytest.fixture(scope="module")
def rust_program(module_tacho, require, copies):
    output = copies / "chain_rust"
    chains.rust_build(module_tacho, require("rustc"), copies / "lib_chain_harness.so", output)
    return output


def test_every_scenario_has_a_case(tacho, host):
    for program in PROGRAMS:
        listed = set(tacho.run_program(host(program)).stdout.split()) - {"lone_backend"}
        assert listed == {name for name, case in chains.CASES.items() if case.program == program}


@pytest.mark.parametrize("mode, name", RUNS)
def test_the_first_cause_is_the_planted_one(request, copies, mode, name):
    # Every other one runs as an ordinary user.
    tacho = request.getfixturevalue("user" if RUNS.index((mode, name)) % 2 else "tacho")
    program = copies / chains.CASES[name].program
    if program.suffix == ".rs":
        program = request.getfixturevalue("rust_program")
    own = chains.record(tacho, program, name, mode, "r.tacho", copies / "plain_deny")
    chains.check_delay_happened(name, own)
    why = chains.why_arguments(name, "r.tacho")
    try:
        chains.check(name, tacho.json(*why), own)
    except AssertionError as error:
        pytest.fail(f"{error}\n{tacho(*why).stdout}")


UPDATE = "update account set balance = balance + 1 returning balance;"
AWAIT_WAITERS = """do $$ begin while (select count(*) from pg_locks where not granted) < 3 loop
    end loop; end $$;"""
COMPUTE = """do $$ declare finish timestamptz := clock_timestamp() + '40 ms'; begin
    while clock_timestamp() < finish loop end loop; end $$;"""


@pytest.mark.parametrize(
    "work, kinds",
    [
        (COMPUTE, chains.COMPUTING),
        ("do $$ begin perform pg_sleep(0.04); end $$;", ("sleep", "other")),
    ],
    ids=["computes", "sleeps"],
)
def test_a_postgresql_row_lock_leads_to_its_holder(user, require, work, kinds):
    server = Postgres(user, require, user.path, "run", "-o", "r.tacho", "--")
    holder, *waiters = (server.connect() for _ in range(4))
    pid = int(ask(holder, "create table account as select 0 balance; select pg_backend_pid();"))
    for _ in range(12):
        for waiter in waiters * 8:
            assert ask(waiter, UPDATE)
        assert ask(holder, f"begin; {UPDATE}")
        for waiter in waiters:
            print(UPDATE, file=waiter.stdin, flush=True)
        assert ask(holder, f"{AWAIT_WAITERS} {work} commit; select 1;")
        assert all(waiter.stdout.readline() for waiter in waiters)
    server.stop()

    # The holder's own statement is slow too, but three wait for each.
    cause, text = user.json("why", "r.tacho")["causes"][0], user("why", "r.tacho").stdout
    assert cause["kind"] in ("lock", "other") and "LockAcquire" in cause["stack"], text
    root = cause["root"]
    assert root and root["pid"] == pid and root["kind"] in kinds, text
    assert root["link"] == "traced" and user.json("report", "r.tacho", "--locks")["locks"], text
    assert ("pg_sleep" if "pg_sleep" in work else "plpgsql_inline_handler") in root["stack"], text
