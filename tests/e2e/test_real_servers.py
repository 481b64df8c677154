"""Debian's servers and language runtimes give the same results with every feature on."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from flight import wait_until
from report_data import cpu_by_function
from servers import Redis, await_port, fetch, free_port
from support import SOURCE_DIR, TIMEOUT_S

EVERYTHING = "rate=2000, heap=on, usage=20ms, waits.threshold=50us, I/O.threshold=50us"
RUN = ("run", "-o", "out.tacho", "--set", EVERYTHING, "--")
PROGRAMS = SOURCE_DIR / "tests" / "programs"

NGINX_CONF = """daemon off; worker_processes 2; pid nginx.pid; error_log errors;
events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; return 200 "{text}"; }}
}}
"""


def sampled_pids(tacho, recording="out.tacho"):
    return tacho.query(recording, "select distinct pid from samples where state = 'cpu'")


def test_redis_under_load_with_a_background_save(tacho, require):
    digests = []
    for prefix in ((), (tacho.path, *RUN)):
        (tacho.work_dir / "dump.rdb").unlink(missing_ok=True)
        redis = Redis(tacho, require, *prefix)
        redis.ask("debug", "populate", 200000)
        load = redis.load("-t", "incr,lpush", "-n", 40000)
        redis.ask("bgsave")
        assert load.wait(TIMEOUT_S) == 0
        wait_until(lambda: "rdb_bgsave_in_progress:0" in redis.ask("info", "persistence"))
        assert "rdb_last_bgsave_status:ok" in redis.ask("info", "persistence")
        digests.append(redis.ask("debug", "digest"))
        redis.stop()
    assert digests[0] == digests[1]
    assert "RDB looks OK" in tacho.run_program(require("redis-check-rdb"), "dump.rdb").stdout
    assert cpu_by_function(tacho.json("report", "out.tacho"))["rdbSave"] > 0


def test_nginx_with_workers_and_a_reload_under_wrk(tacho, require):
    port, folder = free_port(), tacho.work_dir
    url, conf = f"http://127.0.0.1:{port}/", folder / "nginx.conf"
    user = "user root;" if os.geteuid() == 0 else ""
    conf.write_text(user + NGINX_CONF.format(port=port, text="first"))
    server = tacho.start(*RUN, require("nginx"), "-p", folder, "-e", "errors", "-c", conf)
    await_port(port, server)
    load = tacho.start_program(require("wrk"), "-t1", "-c8", "-d2s", url)
    assert fetch(url).body == b"first"
    wait_until(lambda: all(fetch(url).body == b"first" for _ in range(300)))

    conf.write_text(user + NGINX_CONF.format(port=port, text="second"))
    master = int((folder / "nginx.pid").read_text())
    os.kill(master, signal.SIGHUP)
    wait_until(lambda: fetch(url, headers={"Connection": "close"}).body == b"second")
    summary, _ = load.communicate(timeout=TIMEOUT_S)
    os.kill(master, signal.SIGQUIT)
    assert server.wait(TIMEOUT_S) == 0
    assert "Non-2xx" not in summary and int(re.search(r"(\d+) requests", summary)[1]) > 1000
    assert (folder / "errors").read_text() == "" and len(sampled_pids(tacho)) >= 3


@pytest.fixture
def as_user(tacho):
    """PostgreSQL refuses root. Gives a folder, and the start of a command that runs in it."""
    with tempfile.TemporaryDirectory(prefix="tacho-test-") as name:
        for part in ("bin", "lib"):
            shutil.copytree(tacho.path.parents[1] / part, Path(name, part), symlinks=True)
        os.chmod(name, 0o777)
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        yield Path(name), nobody * (os.geteuid() == 0) + ["env", "-C", name, f"TACHO_DIR={name}/r"]


def assert_backend_is_sampled_in_full(tacho, folder, user, psql):
    client = tacho.start_program(*psql, "-XAt", "postgres", stdin=subprocess.PIPE)
    client.stdin.write("select pg_backend_pid(), count(*) from generate_series(1, 4000000);\n")
    client.stdin.flush()
    pid = client.stdout.readline().split("|")[0]
    tacho.run_program(*user, "bin/tacho", "dump", pid, "-o", "backend.tacho")
    client.communicate(timeout=TIMEOUT_S)
    report = tacho.json("report", folder / "backend.tacho")
    assert not any("signal" in notice for notice in report["notices"])
    assert cpu_by_function(report)["PostgresMain"] > max(100e6, 0.85 * report["cpu"]["kernel_ns"])


@pytest.mark.parametrize("is_always_on", [False, True], ids=["run", "exec"])
def test_postgresql_under_pgbench(tacho, require, as_user, is_always_on):
    """It uses SIGURG itself."""
    folder, user = as_user
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    programs, port = Path(require(found[-1] if found else "postgres")).parent, free_port()
    tacho.run_program(*user, programs / "initdb", "--no-sync", "-U", "test", "data")
    options = ("-D", "data", "-p", port, "-h", "127.0.0.1", "-k", folder, "-F")
    record = ("bin/tacho", *(("exec", "--") if is_always_on else RUN))
    server = tacho.start_program(*user, *record, programs / "postgres", *options)
    place = ("-h", "127.0.0.1", "-p", port, "-U", "test")
    wait_until(
        lambda: not tacho.run_program(programs / "pg_isready", *place, status=None).returncode
    )

    tacho.run_program(programs / "pgbench", *place, "-i", "postgres")
    result = tacho.run_program(programs / "pgbench", *place, "-c4", "-t300", "postgres")
    sql = """select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts)
        from pgbench_history"""
    sums = tacho.run_program(programs / "psql", *place, "-XAtc", sql, "postgres").stdout
    if is_always_on:
        assert_backend_is_sampled_in_full(tacho, folder, user, (programs / "psql", *place))
    os.kill(int((folder / "data/postmaster.pid").read_text().split()[0]), signal.SIGINT)
    assert server.wait(TIMEOUT_S) == 0
    assert "1200/1200" in result.stdout and sums == "1200|t\n"
    if not is_always_on:
        report = tacho.json("report", folder / "out.tacho")
        assert not any("signal" in notice for notice in report["notices"])
        assert cpu_by_function(report)["PostgresMain"] > 100e6


def test_make_builds_the_same_files(tacho, require):
    includes = f"-I{SOURCE_DIR}/src -I{SOURCE_DIR}/include"
    objects = [
        path.with_suffix(".o").name for path in (SOURCE_DIR / "src/common/format").glob("*.c")
    ]
    variables = (f"VPATH={SOURCE_DIR}/src/common/format", f"CFLAGS=-O1 -D_GNU_SOURCE {includes}")
    built = []
    for prefix in ((), (tacho.path, *RUN)):
        tacho.run_program(*prefix, require("make"), "-j2", "-B", *variables, *objects)
        built.append([(tacho.work_dir / name).read_bytes() for name in objects])
    assert built[0] == built[1] and len(sampled_pids(tacho)) >= len(objects)


@pytest.mark.parametrize(
    "source, build, command, function",
    [
        ("work.py", None, ["/usr/bin/python3", PROGRAMS / "work.py"], "count_primes"),
        ("work.cpp", ["g++", "-O2", "-pthread", "-o", "work"], ["./work"], "count_primes"),
        ("work.rs", ["rustc", "-O", "-o", "work"], ["./work"], "work::count_primes"),
        ("work.go", ["go", "build", "-ldflags=-linkmode=external", "-o", "work"], ["./work"], None),
        ("Work.java", None, ["java", "-Xmx64m", PROGRAMS / "Work.java"], None),
    ],
    ids=["python", "c++", "rust", "go", "java"],
)
def test_a_language_runtime_runs_unharmed(tacho, require, source, build, command, function):
    if build:
        tacho.run_program(require(build[0]), *build[1:], PROGRAMS / source)
    else:
        require(command[0])
    plain = tacho.run_program(*command).stdout
    for settings in ("on", "signal=WINCH"):
        assert tacho(*RUN[:-1], "--set", settings, "--", *command).stdout == plain != ""
    report = tacho.json("report", "out.tacho")
    if function:
        assert any(function in name and ns > 0 for name, ns in cpu_by_function(report).items())
    else:
        assert report["cpu"]["samples"] > 0 or "sampler's signal" in " ".join(report["notices"])
