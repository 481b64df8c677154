"""Picks figures out of what `tacho report --json` prints."""

from collections import Counter


def cpu_by_function(report):
    """Nanoseconds in and under each function."""
    totals_ns = Counter()
    for row in report["functions"]:
        totals_ns[row["function"]] += row["total_ns"]
    return totals_ns


def zones_by_name(report):
    return {zone["name"]: zone for zone in report["zones"]}


def calls_by_zone(report):
    return {zone["name"]: zone["calls"] for zone in report["zones"] if zone["calls"]}


def loss_by_cause(report):
    records = Counter()
    for loss in report["loss"]:
        records[loss["cause"]] += loss["records"]
    return records


def time_not_sampled_ns(report, rate_hz):
    return loss_by_cause(report)["not sampled"] * 1e9 / rate_hz


def caveat_kinds(report):
    return {caveat["kind"] for caveat in report["caveats"]}
