// The whole run in one strip: how busy it was, where it has full detail or loss, and what is in view.
import { h } from "../base/dom.js";
import { dragsWatch } from "./pointers.js";
import { penCleared } from "./overlay.js";
import { TONE_CPU } from "./palette.js";
import { loadOfLanes } from "./shares.js";
import { viewportCentre, viewportMove } from "./viewport.js";

const OVERVIEW_HEIGHT = 36;
const OVERVIEW_GRIP = 8;

/**
 * CPU, or in a recording without samples the time in zones.
 * @type {(view: TimelineView) => { title: string, level: Float64Array }}
 */
function overviewLoad({ model, palette, width }) {
  const threads = model.processes.flatMap((process) => process.threads);
  const states = threads.filter((it) => it.tid !== 0).map((it) => it.states);
  const cpu = loadOfLanes(states, (label) => palette.toneOfLabel[label] === TONE_CPU, model, width);
  if (cpu.level.some(Boolean)) return { title: "Whole run: CPU", level: cpu.level };
  const zones = threads.flatMap((it) => it.zones.slice(0, 1));
  const { level } = loadOfLanes(zones, () => true, model, width);
  return { title: level.some(Boolean) ? "Whole run: zones" : "Whole run", level };
}

/** @type {(view: TimelineView, ns: number) => number} */
const overviewX = ({ model, width }, ns) =>
  ((ns - model.from_ns) * width) / (model.to_ns - model.from_ns);

/** @type {(view: TimelineView, canvas: HTMLCanvasElement, level: Float64Array, merges: boolean) => void} */
function overviewPaint(view, canvas, level, merges) {
  const pen = penCleared(canvas, view.width, OVERVIEW_HEIGHT);
  const scale = (OVERVIEW_HEIGHT - 6) / Math.max(1, ...level);
  pen.fillStyle = getComputedStyle(canvas).getPropertyValue("--kind");
  pen.globalAlpha = 0.75;
  for (const [x, load] of level.entries())
    if (load > 0) pen.fillRect(x, OVERVIEW_HEIGHT, 1, -Math.max(1, load * scale));
  /** @type {(ranges: number[][], top: number, colour: string) => void} */
  const mark = (ranges, top, colour) => {
    pen.fillStyle = colour;
    for (const [left, right] of ranges.map((range) => range.map((ns) => overviewX(view, ns))))
      pen.fillRect(left, top, Math.max(2, right - left), 4);
  };
  pen.globalAlpha = 1;
  mark(merges ? view.model.detailed : [], 0, view.palette.css.text);
  mark(view.losses, OVERVIEW_HEIGHT - 5, view.palette.css.lost);
}

/**
 * A drag moves the window if it starts on it, and otherwise draws a new one.
 * @type {(view: TimelineView, strip: HTMLElement) => void}
 */
function overviewListen(view, strip) {
  const { model } = view;
  /** @type {(x: number) => number} */
  const timeAt = (x) =>
    model.from_ns + Math.max(0, Math.min(1, x / view.width)) * (model.to_ns - model.from_ns);
  dragsWatch(view, strip, strip, {
    tap: ({ x }) => viewportCentre(view, timeAt(x)),
    drag(start) {
      const [left, right] = [overviewX(view, view.from_ns), overviewX(view, view.to_ns)];
      const isOn = start.x > left - OVERVIEW_GRIP && start.x < right + OVERVIEW_GRIP;
      if (isOn && right - left < view.width - 1)
        return ({ x }) => viewportCentre(view, timeAt((left + right) / 2 + x - start.x));
      return ({ x }) =>
        viewportMove(view, timeAt(Math.min(x, start.x)), timeAt(Math.max(x, start.x)));
    },
  });
}

/** @type {(view: TimelineView, canvas: HTMLCanvasElement) => void} */
function overviewFramePaint(view, canvas) {
  const pen = penCleared(canvas, view.width, OVERVIEW_HEIGHT);
  const { card, wash, accent } = view.palette.css;
  /** @type {(range: { from_ns: number, to_ns: number }) => number[]} */
  const edges = ({ from_ns, to_ns }) =>
    [from_ns, to_ns].map((ns) => Math.round(overviewX(view, ns)));
  const [left, right] = edges(view);
  pen.fillStyle = card;
  pen.globalAlpha = 0.45;
  pen.fillRect(0, 0, left, OVERVIEW_HEIGHT);
  pen.fillRect(right, 0, view.width - right, OVERVIEW_HEIGHT);
  pen.globalAlpha = 1;
  if (view.selection) {
    const [first, last] = edges(view.selection);
    pen.fillStyle = wash;
    pen.fillRect(first, 0, Math.max(1, last - first), OVERVIEW_HEIGHT);
  }
  pen.strokeStyle = accent;
  pen.strokeRect(left + 0.5, 0.5, Math.max(1, right - left - 1), OVERVIEW_HEIGHT - 1);
}

/** @type {(view: TimelineView, merges: boolean) => { element: HTMLElement, draw: () => void }} */
export function overviewNew(view, merges) {
  const [title, canvas, frame] = [h("p"), h("canvas", { class: "cpu" }), h("canvas")];
  const strip = h("div", { title: "Drag to move or to zoom" }, canvas, frame);
  overviewListen(view, strip);
  let painted = { width: 0, palette: view.palette };
  const draw = () => {
    if (painted.width !== view.width || painted.palette !== view.palette) {
      const load = overviewLoad(view);
      title.textContent = load.title;
      overviewPaint(view, canvas, load.level, merges);
      painted = { width: view.width, palette: view.palette };
    }
    overviewFramePaint(view, frame);
  };
  return { element: h("div", { class: "timeline-overview" }, title, strip), draw };
}
