// What the two charts of latency share: one way to point and sweep, by mouse or by touch.
import { chartNew } from "../base/chart.js";

/** A pointer that moved less than this was a click. */
const SWEEP_LEAST_PIXELS = 6;

/**
 * Places are in pixels from the plot's top left corner.
 * @typedef {object} PlotGestures
 * @property {(x: number, y: number) => void} point
 * @property {(x: number, y: number) => void} click
 * @property {(left: number, right: number) => void} sweep
 */

/** @type {(holder: HTMLElement, options: Omit<import("uplot").Options, "width" | "height">, data: import("uplot").AlignedData, gestures: PlotGestures) => import("uplot")} */
export function sweepChartNew(holder, options, data, gestures) {
  const plain = { height: 190, legend: { show: false }, cursor: { show: false } };
  const chart = chartNew(holder, { ...plain, ...options }, data);
  const { over } = chart;
  /** @type {number | null} */
  let anchor = null;
  /** @type {(event: PointerEvent) => [x: number, y: number]} */
  const placeOf = (event) => {
    const { left, top, width } = over.getBoundingClientRect();
    return [Math.max(0, Math.min(width, event.clientX - left)), event.clientY - top];
  };
  /** @type {(left: number, width: number) => void} */
  const shade = (left, width) =>
    chart.setSelect({ left, width, top: 0, height: over.clientHeight }, false);
  const drop = () => {
    anchor = null;
    shade(0, 0);
  };
  over.onpointerdown = (event) => {
    if (event.button !== 0) return;
    [anchor] = placeOf(event);
    over.setPointerCapture(event.pointerId);
  };
  over.onpointermove = (event) => {
    const [x, y] = placeOf(event);
    if (anchor !== null) shade(Math.min(anchor, x), Math.abs(x - anchor));
    gestures.point(x, y);
  };
  over.onpointercancel = drop;
  over.onpointerup = (event) => {
    const [from, [x, y]] = [anchor, placeOf(event)];
    drop();
    if (from === null) return;
    if (Math.abs(x - from) < SWEEP_LEAST_PIXELS) gestures.click(x, y);
    else gestures.sweep(Math.min(from, x), Math.max(from, x));
  };
  return chart;
}

/**
 * The powers of ten on a logarithmic axis.
 * @type {(chart: import("uplot"), axis: number, low: number, high: number) => number[]}
 */
export function decadeTicks(_chart, _axis, low, high) {
  const ticks = [];
  for (let power = Math.max(0, Math.ceil(Math.log10(low))); 10 ** power <= high; power++)
    ticks.push(10 ** power);
  return ticks;
}
