// The time axis, and moments in words.
import { h } from "../base/dom.js";
import { duration } from "../base/format.js";
import { penCleared, xNearCanvas } from "./overlay.js";
import { xOfTime } from "./viewport.js";

const RULER_HEIGHT = 26;
const TICK_LEAST_GAP = 84;
const TICK_INDENT = 5;
/** With more digits than this, a tick counts from a moment that the axis names once. */
const TICK_MOST_DIGITS = 5;

/** @type {(ns: number) => number} */
const decadeOf = (ns) => String(Math.floor(Math.abs(ns))).length - 1;

/**
 * In the unit that suits `size_ns`, with the digits that tell steps of `step_ns` apart.
 * @type {(ns: number, size_ns: number, step_ns: number) => string}
 */
function timeInUnit(ns, size_ns, step_ns) {
  const unit = Math.min(3, Math.floor(decadeOf(size_ns) / 3));
  const digits = Math.max(0, 3 * unit - decadeOf(step_ns));
  return `${(ns / 1000 ** unit).toFixed(digits)} ${["ns", "us", "ms", "s"][unit]}`;
}

/**
 * In seconds, as `--from` and `--to` take it, and to a hundredth of `span_ns` or better.
 * @type {(ns: number, span_ns: number) => string}
 */
export const momentText = (ns, span_ns) =>
  timeInUnit(ns, 1e9, 1000 ** Math.min(2, Math.floor(decadeOf(span_ns / 100) / 3)));

/** @type {(view: TimelineView) => { origin: string, ticks_ns: number[], labels: string[] }} */
export function axisTicks({ from_ns, to_ns, width }) {
  const least_ns = Math.max(1, ((to_ns - from_ns) * TICK_LEAST_GAP) / width);
  const decade_ns = 10 ** decadeOf(least_ns);
  const step_ns = decade_ns * ([1, 2, 5].find((it) => it * decade_ns >= least_ns) ?? 10);
  const ticks_ns = [];
  for (let tick = Math.ceil(from_ns / step_ns); tick * step_ns <= to_ns; tick++)
    ticks_ns.push(tick * step_ns);
  const size_ns = Math.max(Math.abs(from_ns), Math.abs(to_ns));
  if (decadeOf(size_ns) - decadeOf(step_ns) < TICK_MOST_DIGITS)
    return { origin: "", ticks_ns, labels: ticks_ns.map((ns) => timeInUnit(ns, size_ns, step_ns)) };
  const round_ns = 1000 ** Math.min(3, Math.ceil((decadeOf(step_ns) + 1) / 3));
  const origin_ns = Math.floor(from_ns / round_ns) * round_ns;
  const labels = ticks_ns.map((ns) => `+${timeInUnit(ns - origin_ns, to_ns - origin_ns, step_ns)}`);
  return { origin: timeInUnit(origin_ns, 1e9, round_ns), ticks_ns, labels };
}

/** @type {(element: Element, text: string) => void} */
export function textUpdate(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {(view: TimelineView, canvas: HTMLCanvasElement, ticks: ReturnType<typeof axisTicks>) => void} */
function rulerPaint(view, canvas, { ticks_ns, labels }) {
  const pen = penCleared(canvas, view.width, RULER_HEIGHT);
  const { wash, line, faint } = view.palette.css;
  const range = view.sweep ?? (view.selection && [view.selection.from_ns, view.selection.to_ns]);
  const [left, right] = (range ?? [0, 0]).map((ns) => xNearCanvas(view, ns));
  pen.fillStyle = wash;
  pen.fillRect(left, 0, right - left, RULER_HEIGHT);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  for (const [index, label] of labels.entries()) {
    const x = Math.floor(xOfTime(view, ticks_ns[index]));
    pen.fillStyle = line;
    pen.fillRect(x, 0, 1, RULER_HEIGHT);
    pen.fillStyle = faint;
    // Half a label could be read as another number.
    if (x + TICK_INDENT + pen.measureText(label).width <= view.width)
      pen.fillText(label, x + TICK_INDENT, RULER_HEIGHT / 2);
  }
}

/**
 * The ticks are on a canvas, as moving an element costs as much as painting all lanes.
 * @type {(view: TimelineView) => { element: HTMLElement, ruler: HTMLElement, draw: (ticks: ReturnType<typeof axisTicks>) => void }}
 */
export function axisNew(view) {
  const [origin, span] = [h("b"), h("span")];
  const ruler = h("canvas", { class: "timeline-ruler", title: "Drag to select" });
  const element = h("div", { class: "timeline-axis" }, h("p", {}, span, origin), ruler);
  /** @type {(ticks: ReturnType<typeof axisTicks>) => void} */
  const draw = (ticks) => {
    textUpdate(origin, ticks.origin && `${ticks.origin} +`);
    textUpdate(span, `${duration(view.to_ns - view.from_ns)} in view`);
    rulerPaint(view, ruler, ticks);
  };
  return { element, ruler, draw };
}
