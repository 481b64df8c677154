"""What it takes to bring records to disk, and their size there."""

import struct
from pathlib import Path

from measuring import Bench, Cost, in_turn, program, require

FLOOD_ZONES = 45_000_000
CHUNK_HEADER = struct.Struct("<8sIIII")
SECTION_HEADER = struct.Struct("<HHII")
SECTION_SYMBOLS = 11
QUERY = """create table t as with recursive n(i) as (select 1 union all select i + 1 from n
    limit 2500000) select i, hex(randomblob(8)) name from n; create index by_name on t(name);
    select count(*) from (select substr(name, 1, 5), sum(i) from t group by 1 order by 2)"""


def flood(bench: Bench, *arguments: object) -> tuple[Cost, int]:
    """Also returns how many zones are in the file. It must account for the rest as lost."""
    run = (bench.tacho.path, "run", "-q", "-o", "flood.tacho", "--", program("flood"))
    cost = bench.cost(*run, *arguments)
    report = bench.tacho.json("report", "flood.tacho")
    kept = sum(zone["recorded_calls"] for zone in report["zones"])
    assert kept + sum(loss["records"] for loss in report["loss"]) == arguments[1]
    return cost, kept


def to_disk(bench: Bench) -> None:
    def cpu_ratio() -> float:
        cost, kept = flood(bench, "even", FLOOD_ZONES)
        return 1e9 * cost.cpu_s / kept / bench.clocks_ns()

    bench.show("zone, all CPU until on disk", in_turn(3, cpu_ratio)[0], "x two clock reads", 2)
    runs = [flood(bench, "even", FLOOD_ZONES, 15.01e6) for _ in range(3)]
    rates = [float(cost.output.split()[0]) / 1e6 for cost, _ in runs]
    bench.show("zones under tacho run, paced", rates, "million a second", least=15)
    bench.show("lost of those", [sum(FLOOD_ZONES - kept for _, kept in runs)], "zones", 0)


def symbol_bytes(recording: Path) -> int:
    data, at, total = recording.read_bytes(), 0, 0
    while at < len(data):
        body_bytes = CHUNK_HEADER.unpack_from(data, at)[2]
        at += CHUNK_HEADER.size
        end = at + body_bytes
        while at < end:
            tag, _, stored_bytes, _ = SECTION_HEADER.unpack_from(data, at)
            total += stored_bytes if tag == SECTION_SYMBOLS else 0
            at += SECTION_HEADER.size + stored_bytes
    return total


def sizes(bench: Bench) -> None:
    _, kept = flood(bench, "uneven", 5_000_000)
    size_bytes = (bench.work_dir / "flood.tacho").stat().st_size
    bench.show("zone of uneven length, on disk", [size_bytes / kept], "bytes", 3)
    recording = bench.tacho.record(require("sqlite3"), ":memory:", QUERY)
    samples = bench.tacho.json("report", recording)["cpu"]["samples"]
    size_bytes = recording.stat().st_size - symbol_bytes(recording)
    bench.show("sample of sqlite3, symbols aside", [size_bytes / samples], "bytes", 9)
