"""What PostgreSQL pays for the flight recorder, under pgbench."""

import os
import re
import shutil
import signal
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from measuring import Bench, Unavailable, in_turn, percent_more
from servers import free_port
from support import PREFIX, TIMEOUT_S, Tacho

# PostgreSQL refuses root.
AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] * (os.geteuid() == 0)


def tool(name: str) -> Path:
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if not found:
        raise Unavailable("PostgreSQL is not installed")
    return found[-1]


class Server:
    """Serves the data in a folder of tacho's, and is started by way of `prefix`."""

    def __init__(self, tacho: Tacho, data: str, *prefix: object) -> None:
        self.tacho, port = tacho, free_port()
        self.place = ("-h", tacho.work_dir, "-p", port, "-U", "test")
        options = ("-D", data, "-p", port, "-h", "", "-k", tacho.work_dir, "-F")
        self.process = tacho.start_program(*AS_USER, *prefix, tool("postgres"), *options)
        while tacho.run_program(tool("pg_isready"), *self.place, status=None).returncode != 0:
            assert self.process.poll() is None, self.process.communicate()
            time.sleep(0.02)

    def pgbench(self, *options: object) -> str:
        return str(
            self.tacho.run_program(tool("pgbench"), *self.place, *options, "postgres").stdout
        )

    def transaction_s(self, *options: object) -> float:
        return 1 / float(re.findall(r"tps = ([\d.]+)", self.pgbench("-nS", *options))[0])

    def stop(self) -> None:
        self.process.send_signal(signal.SIGINT)
        self.process.communicate(timeout=TIMEOUT_S)


def backend_dump(server: Server) -> None:
    """Saves a backend that has run a long query."""
    tacho = server.tacho
    client = tacho.start_program(tool("psql"), *server.place, "-XAt", "postgres")
    print("select pg_backend_pid(), count(*) from generate_series(1, 1e6);", file=client.stdin)
    client.stdin.flush()
    pid = client.stdout.readline().split("|")[0]
    tacho.run_program(*AS_USER, "bin/tacho", "dump", pid, "-o", "backend.tacho")
    client.communicate()


def pair_compare(tacho: Tacho, options: tuple[str, ...]) -> float:
    """Two servers differ by their memory layout alone, so each figure comes from a new pair."""
    pair = [Server(tacho, "plain"), Server(tacho, "recorded", "bin/tacho", "exec", "--")]
    bare, recorded = in_turn(8, *(partial(it.transaction_s, *options) for it in pair))
    backend_dump(pair[1])
    for server in pair:
        server.stop()
    return statistics.median(percent_more(recorded, bare))


def pgbench(bench: Bench, name: str, target: float, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(
        dir="/dev/shm"
    ) as shm:
        for path in (folder, shm):
            os.chmod(path, 0o777)
        for part in ("bin", "lib", "libexec"):
            others = shutil.ignore_patterns("bench_*")
            shutil.copytree(PREFIX / part, Path(folder, part), symlinks=True, ignore=others)
        tacho = Tacho(Path(folder), Path(shm))
        try:
            tacho.run_program(*AS_USER, tool("initdb"), "--no-sync", "-U", "test", "plain")
            server = Server(tacho, "plain")
            server.pgbench("-i")
            server.stop()
            tacho.run_program("cp", "-a", "plain", "recorded")
            (percents,) = in_turn(5, partial(pair_compare, tacho, options))
            bench.show(name, percents, "% slower", target)
            assert tacho.json("report", "backend.tacho")["cpu"]["samples"] > 0
        finally:
            tacho.close()


def selects(bench: Bench) -> None:
    pgbench(bench, "pgbench -S", 1, "-c2", "-t2000")


def connections(bench: Bench) -> None:
    pgbench(bench, "pgbench -S -C", 5, "-C", "-c2", "-t40")
