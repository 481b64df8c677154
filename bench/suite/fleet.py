"""What the agent costs a host, and how quickly a fleet's report comes."""

import re
import time
from pathlib import Path

from disk import QUERY
from fleet_support import Agent, Shard
from measuring import Bench, cpu_seconds, program, require
from servers import free_port

PROCESSES = 100
HOSTS = 1000
MINUTES = 60


def start_server(bench: Bench) -> tuple[Shard, tuple[str, str]]:
    port = free_port()
    shard = Shard(bench.tacho, require("clickhouse-server"), port, [port])
    flags = ("--clickhouse", shard.url)
    bench.tacho("fleet", "init", *flags)
    return shard, flags


def agent(bench: Bench) -> None:
    """Each process serves 100 requests of four zones a second. Metrics are fetched every 5 s."""
    shard, flags = start_server(bench)
    for _ in range(PROCESSES):
        bench.tacho.start_program(program("trickle"), env={"TACHO": "on"})
    follower = Agent(bench.tacho, *flags, "--interval", "10s")
    pid = follower.process.pid
    time.sleep(2)
    start_s, before_s = time.monotonic(), cpu_seconds(pid)
    for _ in range(4):
        time.sleep(5)
        assert follower.total("tacho_processes") == PROCESSES
    percent = 100 * (cpu_seconds(pid) - before_s) / (time.monotonic() - start_s)
    peak_kib = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    follower.stop()
    assert int(shard.ask("SELECT uniqExact(pid) FROM tacho.zones_v1")) == PROCESSES
    bench.show(f"the agent, with {PROCESSES} processes", [percent], "% of a core", 5)
    bench.show(f"the agent, with {PROCESSES} processes", [int(peak_kib) / 1024], "MiB", 200)


def rows_spread(shard: Shard, table: str) -> None:
    """Copies its rows to every host and minute. Figures vary, so they do not compress unduly."""
    copy = "toUInt64(number)"
    varied = {
        "id": f"cityHash64(id, {copy})",
        "host": f"concat('host', toString(number % {HOSTS}))",
        "time": f"time - 60 * intDiv(number, {HOSTS})",
        "date": f"toDate(time - 60 * intDiv(number, {HOSTS}))",
        "process": f"intHash64(number % {HOSTS})",
    }
    for name in ("total_ns", "max_ns", "duration_ns", "start_unix_ns", "cpu_ns"):
        varied[name] = f"{name} + rand() % 1000000"
    for name, step in (("stack_samples", 3), ("stack_ns", 3000000), ("bucket_calls", 16)):
        noise = f"cityHash64(i, number) % {step}"
        varied[name] = f"arrayMap(x, i -> x + {noise}, {name}, arrayEnumerate({name}))"
    for total, parts in (("samples", "stack_samples"), ("sampled_ns", "stack_ns")):
        varied[total] = f"arraySum({varied[parts]})"
    names = [line.split()[0] for line in shard.ask(f"DESCRIBE tacho.{table}").splitlines()]
    shard.ask(f"CREATE TABLE seed_{table} ENGINE = Memory AS SELECT * FROM tacho.{table}")
    shard.ask(
        f"INSERT INTO tacho.{table} SELECT {', '.join(varied.get(it, it) for it in names)} "
        f"FROM seed_{table} ARRAY JOIN range({HOSTS * MINUTES}) AS number"
    )
    shard.ask(f"OPTIMIZE TABLE tacho.{table} FINAL")


def report(bench: Bench) -> None:
    """Every host runs one sqlite3 and one program with zones, as recorded here."""
    tacho = bench.tacho
    shard, flags = start_server(bench)
    for command in ((require("sqlite3"), ":memory:", QUERY), (program("flood"), "uneven", 10**6)):
        tacho("push", tacho.record(*command), *flags)
    for table in ("zones_v1", "instances_v1", "intervals_v1"):
        rows_spread(shard, table)
    ask = (tacho.path, "fleet", "report", *flags, "--since", "2h")
    assert tacho.json(*ask[1:])["process_count"] >= HOSTS
    times_s = [bench.cost(*ask).wall_s for _ in range(5)]
    bench.show(f"a report on {HOSTS:,} hosts for an hour", times_s, "s", 2)
    sql = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'tacho'"
    bench.show("stored for a host and a day", [24 * int(shard.ask(sql)) / HOSTS / 1e6], "MB")
    stacks = shard.ask("SELECT max(length(stacks)) FROM tacho.intervals_v1")
    print(f"Its sqlite3 has {stacks} different stacks in each minute")
