"""How quickly, and in how much memory, large recordings are read."""

import os
from pathlib import Path
from typing import Any

from browser import Page, chromium
from measuring import Bench, require
from support import BUILD_DIR

FORMATS = ("firefox", "perfetto", "chrome", "jfr", "pprof", "folded")


def record_large(bench: Bench, zones: int, samples: int, *shape: object) -> Path:
    """The scene needs its samples from the timer alone, as at no more than the tick rate."""
    scene = (BUILD_DIR / "tests" / "large_scene", zones, samples, *shape)
    return Path(bench.tacho.record(*scene, settings="rate=100,size=1G,wall=off", timeout=600))


def answers(bench: Bench) -> None:
    for millions, rounds in ((20, 3), (200, 1)):
        recording = record_large(bench, millions * 10**6, 10_000)
        zones = bench.tacho.json("report", recording, timeout=600)["zones"]
        count = sum(zone["recorded_calls"] for zone in zones)
        assert count > 0.95 * millions * 10**6
        for name, *rest in (("report",), ("why", "request")):
            costs = [bench.cost(bench.tacho.path, name, recording, *rest) for _ in range(rounds)]
            title = f"{name}, {millions} million zones"
            rates = [count / 1e6 / cost.wall_s for cost in costs]
            bench.show(title, rates, "million a second", least=30)
            bench.show(title, [max(cost.peak_mib for cost in costs)], "MiB", 256)


def exports(bench: Bench) -> None:
    small, large = (record_large(bench, 2_000_000 * it, 200_000 * it) for it in (1, 5))
    print("10 million zones and 1 million samples, against a fifth of each")
    for name in FORMATS:
        export = (bench.tacho.path, "export", "--format", name, "-o", os.devnull)
        fifth, whole = bench.cost(*export, small), bench.cost(*export, large)
        bench.show(f"{name}, {whole.wall_s:.1f} s", [whole.cpu_s / fifth.cpu_s], "x as long", 6.5)
        bench.show(name, [whole.peak_mib], "MiB", 512)


def draw_seconds(driver: Any, path: Path) -> float:
    """From asking for the file until the frame after the one that lays out every section."""
    driver.get("about:blank")
    page = Page(driver, path)
    assert page.all("#timeline canvas")
    page.settle()
    return float(driver.execute_script("return performance.now()")) / 1000


def pages(bench: Bench) -> None:
    paths = require("chromium"), require("chromedriver")
    path = bench.work_dir / "report.html"
    for title, *shape in (("4 threads", 4, 5), ("200 threads, most stacks distinct", 200, 20)):
        recording = record_large(bench, 10_000_000, 1_000_000, *shape)
        cost = bench.cost(bench.tacho.path, "report", recording, "--html", path)
        print(f"10 million zones and 1 million samples, {title}")
        bench.show(f"  made in {cost.wall_s:.1f} s", [cost.peak_mib], "MiB", 256)
        bench.show("  size", [path.stat().st_size / 1e6], "MB", 10)
        with chromium(*paths) as driver:
            bench.show(
                "  drawn in Chromium", [draw_seconds(driver, path) for _ in range(5)], "s", 2
            )
