"""How smoothly the timeline of the HTML report pans, beside an animation that draws nothing."""

from pathlib import Path
from typing import Any

from browser import Page, chromium
from measuring import Bench, in_turn, require
from reading import record_large
from support import BUILD_DIR

SCREEN = (1440, 1080)
# A display of 60 Hz, less one dropped frame in a run.
LEAST_FRAMES_A_SECOND = 59
FRAMES = 120
# Each frame turns the wheel, which makes the page ask for a frame of its own. Both are timed.
ANIMATE = """
    const [frames, across, down, done] = arguments;
    const stage = document.querySelector(".timeline-stage");
    stage.scrollIntoView({block: "center"});
    const ask = requestAnimationFrame;
    const places = new Set();
    const ruler = document.querySelector(".timeline-ruler").getContext("2d");
    let ticks = "";
    ruler.fillText = (text, x, y) => {
        ticks += text + x;
        CanvasRenderingContext2D.prototype.fillText.call(ruler, text, x, y);
    };
    let [script_ms, frame, start_ms] = [0, 0, 0];
    window.requestAnimationFrame = (draw) => ask((now_ms) => {
        const before_ms = performance.now();
        draw(now_ms);
        script_ms += performance.now() - before_ms;
    });
    requestAnimationFrame(function step(now_ms) {
        start_ms ||= now_ms;
        if (frame++ === frames) {
            window.requestAnimationFrame = ask;
            return done([1000 * frames / (now_ms - start_ms), script_ms / frames, places.size]);
        }
        places.add(ticks);
        ticks = "";
        const sign = frame <= frames / 2 ? 1 : -1;
        const turn = {deltaX: sign * across, bubbles: true, cancelable: true};
        if (across) stage.dispatchEvent(new WheelEvent("wheel", turn));
        if (down) stage.scrollTop += sign * down;
        requestAnimationFrame(step);
    })"""


def animate(page: Page, across: int, down: int) -> tuple[float, float]:
    """Frames a second, and milliseconds of script in a frame."""
    rate, script_ms, places = page.driver.execute_async_script(ANIMATE, FRAMES, across, down)
    # It goes there and back, so it comes by each place twice.
    assert places >= FRAMES / 2 - 1 or not across, "the timeline did not move in every frame"
    return rate, script_ms


def compare(bench: Bench, page: Page, title: str, down: int = 0) -> None:
    page.settle()
    empty, panned = in_turn(5, lambda: animate(page, 0, 0), lambda: animate(page, 2, down))
    print(title)
    bench.show("  an empty animation", [it[0] for it in empty], "frames a second")
    rates = [it[0] for it in panned]
    bench.show("  panning", rates, "frames a second", least=LEAST_FRAMES_A_SECOND)
    bench.show("  script", [it[1] for it in panned], "ms a frame")


def page_open(bench: Bench, driver: Any, recording: Path) -> Page:
    path = bench.work_dir / "report.html"
    bench.tacho("report", recording, "--html", path, timeout=600)
    return Page(driver, path, size=SCREEN)


def timeline(bench: Bench) -> None:
    paths = require("chromium"), require("chromedriver")
    large = record_large(bench, 10_000_000, 1_000_000)
    many = (BUILD_DIR / "tests" / "many_things", "threads", 10_000)
    crowded = bench.tacho.record(*many, settings="size=1G", timeout=600)
    with chromium(*paths) as driver:
        page = page_open(bench, driver, large)
        page.one("#timeline [aria-label='Zoom in']").click()
        compare(bench, page, "10 million zones and 1 million samples: half of the run")
        driver.execute_script("location.hash = 'spot=0'")
        compare(bench, page, "The same, in full detail around a slow request")
        page = page_open(bench, driver, crowded)
        page.one("#timeline [aria-label='Zoom in']").click()
        compare(bench, page, "10,000 threads, scrolling too", down=40)
