// Which stretch of time is in view, and how gestures reach the address.
import { stateSet } from "../base/state.js";
import { rangeOfState, rangeText } from "./selection.js";

const VIEWPORT_LEAST_NS = 20;
/** Wheels and keys have no end, so their gesture is over after this pause. */
const GESTURE_PAUSE_MS = 300;

/** @type {(view: TimelineView, ns: number) => number} */
export const xOfTime = (view, ns) =>
  ((ns - view.from_ns) * view.width) / (view.to_ns - view.from_ns);

/** @type {(view: TimelineView, x: number) => number} */
export const timeOfX = (view, x) => view.from_ns + (x * (view.to_ns - view.from_ns)) / view.width;

/** @type {(view: TimelineView) => void} */
export function gestureDrop(view) {
  clearTimeout(view.writeTimer);
  view.unwritten = {};
}

/**
 * Ends the gesture. Scrolling and choosing an event are no steps for Back.
 * @type {(view: TimelineView, changes?: import("../base/state.js").StateChanges) => void}
 */
export function gestureWrite(view, changes = {}) {
  const all = { ...view.unwritten, ...changes };
  gestureDrop(view);
  const amends = Object.keys(all).every((key) => key === "top" || key === "event");
  stateSet(all, amends);
}

/** @type {(view: TimelineView, changes: import("../base/state.js").StateChanges) => void} */
export function gestureContinue(view, changes) {
  Object.assign(view.unwritten, changes);
  clearTimeout(view.writeTimer);
  view.writeTimer = setTimeout(() => view.isHeld || gestureWrite(view), GESTURE_PAUSE_MS);
}

/** @type {(view: TimelineView, span_ns: number) => number} */
const spanAllowed = ({ model }, span_ns) =>
  Math.max(VIEWPORT_LEAST_NS, Math.min(span_ns, model.to_ns - model.from_ns));

/** @type {(view: TimelineView, from_ns: number, to_ns: number) => void} */
function viewportPlace(view, from_ns, to_ns) {
  const span_ns = spanAllowed(view, to_ns - from_ns);
  view.from_ns = Math.max(view.model.from_ns, Math.min(from_ns, view.model.to_ns - span_ns));
  view.to_ns = view.from_ns + span_ns;
  view.redraw();
}

/** @type {(from_ns: number, to_ns: number) => [number, number]} */
export function withMargins(from_ns, to_ns) {
  const margin_ns = Math.max((to_ns - from_ns) / 8, VIEWPORT_LEAST_NS);
  return [from_ns - margin_ns, to_ns + margin_ns];
}

/** @type {(view: TimelineView) => void} */
export function viewportRead(view) {
  const { spot, model } = view;
  const range = rangeOfState("zoom") ?? (spot && withMargins(spot.from_ns, spot.to_ns));
  const [from_ns, to_ns] = range ?? [model.from_ns, model.to_ns];
  viewportPlace(view, from_ns, to_ns);
}

/** @type {(view: TimelineView) => string} */
export function viewportText(view) {
  const from_ns = Math.round(view.from_ns);
  return rangeText(from_ns, from_ns + Math.round(view.to_ns - view.from_ns));
}

/** @type {(view: TimelineView, from_ns: number, to_ns: number) => void} */
export function viewportMove(view, from_ns, to_ns) {
  viewportPlace(view, from_ns, to_ns);
  const isWhole = view.from_ns <= view.model.from_ns && view.to_ns >= view.model.to_ns;
  gestureContinue(view, { zoom: isWhole && !view.spot ? null : viewportText(view) });
}

/**
 * A move that is a whole gesture.
 * @type {(view: TimelineView, from_ns: number, to_ns: number) => void}
 */
export function viewportJump(view, from_ns, to_ns) {
  viewportMove(view, from_ns, to_ns);
  gestureWrite(view);
}

/** @type {(view: TimelineView, middle_ns: number) => void} */
export function viewportCentre(view, middle_ns) {
  const half_ns = (view.to_ns - view.from_ns) / 2;
  viewportMove(view, middle_ns - half_ns, middle_ns + half_ns);
}

/**
 * Pans to the nearer end of a range that is out of view.
 * @type {(view: TimelineView, range: [number, number]) => void}
 */
export function viewportReveal(view, [from_ns, to_ns]) {
  if (from_ns > view.to_ns) viewportCentre(view, from_ns);
  else if (to_ns < view.from_ns) viewportCentre(view, to_ns);
}

/** @type {(view: TimelineView, pixels: number) => void} */
export function viewportPan(view, pixels) {
  viewportMove(view, timeOfX(view, pixels), timeOfX(view, view.width + pixels));
}

/**
 * The moment at x stays where it is.
 * @type {(view: TimelineView, factor: number, x?: number) => void}
 */
export function viewportZoom(view, factor, x = view.width / 2) {
  const span_ns = spanAllowed(view, (view.to_ns - view.from_ns) / factor);
  const from_ns = timeOfX(view, x) - (span_ns * x) / view.width;
  viewportMove(view, from_ns, from_ns + span_ns);
}
