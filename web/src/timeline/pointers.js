// Mouse, touch and wheel. Vertical swipes and a plain wheel are left to the browser, which scrolls
// the rows and then the page.
import { pickAt, pickChoose, pickRange } from "./picks.js";
import { rangeText } from "./selection.js";
import {
  gestureWrite,
  timeOfX,
  viewportJump,
  viewportPan,
  viewportZoom,
  withMargins,
} from "./viewport.js";

/** How far a pointer may slip in a tap, or miss an event. */
const MOUSE_SLACK = 3;
const FINGER_SLACK = 10;
const WHEEL_LINE_PIXELS = 16;
/** A mouse's notch is far longer than a touchpad's step, and is cut down to this. */
const WHEEL_MOST_PIXELS = 40;

/**
 * The middle of all pointers that are down, and the distance between the first two.
 * @typedef {{ x: number, y: number, spread: number }} Grip
 */
/**
 * @typedef {object} DragHandlers
 * @property {(at: Grip, event: PointerEvent) => void} tap
 * @property {(start: Grip, event: PointerEvent) => (now: Grip, before: Grip) => void} drag
 */

/** @type {(event: PointerEvent) => number} */
const slackOf = (event) => (event.pointerType === "mouse" ? MOUSE_SLACK : FINGER_SLACK);

/** @type {(origin: Element, events: MouseEvent[]) => Grip} */
function gripOf(origin, [first, second = first]) {
  const { left, top } = origin.getBoundingClientRect();
  return {
    x: (first.clientX + second.clientX) / 2 - left,
    y: (first.clientY + second.clientY) / 2 - top,
    spread: Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY),
  };
}

/** @type {(view: TimelineView, isCancelled: boolean) => void} */
function dragEnd(view, isCancelled) {
  const { sweep } = view;
  view.isHeld = false;
  view.sweep = null;
  const isSwept = sweep && !isCancelled && sweep[0] < sweep[1];
  gestureWrite(view, isSwept ? { range: rangeText(...sweep) } : {});
  view.redraw();
}

/**
 * All that happens between the first pointer down and the last one up is one gesture.
 * @type {(view: TimelineView, element: HTMLElement, origin: HTMLElement, handlers: DragHandlers) => void}
 */
export function dragsWatch(view, element, origin, handlers) {
  /** @type {Map<number, PointerEvent>} */
  const down = new Map();
  const grip = () => gripOf(origin, [...down.values()]);
  let before = { x: 0, y: 0, spread: 0 };
  /** @type {((now: Grip, before: Grip) => void) | null} */
  let move = null;
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    if (event.isPrimary) down.clear();
    if (down.size === 0) move = null;
    down.set(event.pointerId, event);
    before = grip();
    view.isHeld = true;
  });
  addEventListener("pointermove", (event) => {
    if (!down.has(event.pointerId)) return;
    down.set(event.pointerId, event);
    const now = grip();
    const moved = Math.hypot(now.x - before.x, now.y - before.y);
    if (!move && down.size === 1 && moved <= slackOf(event)) return;
    element.setPointerCapture(event.pointerId);
    move ??= handlers.drag(before, event);
    move(now, before);
    before = now;
  });
  /** @type {(event: PointerEvent) => void} */
  const release = (event) => {
    if (!down.delete(event.pointerId)) return;
    if (down.size > 0) return void (before = grip());
    if (!move && event.type === "pointerup") handlers.tap(before, event);
    dragEnd(view, event.type === "pointercancel");
  };
  addEventListener("pointerup", release);
  addEventListener("pointercancel", release);
}

/** @type {(view: TimelineView, start: Grip) => (now: Grip) => void} */
const sweepFrom = (view, start) => (now) => {
  const ends = [Math.min(start.x, now.x), Math.max(start.x, now.x)];
  const [from_ns, to_ns] = ends.map((x) => timeOfX(view, Math.max(0, Math.min(view.width, x))));
  view.sweep = [from_ns, to_ns];
  view.redraw();
};

/** @type {(view: TimelineView, scrolls: boolean) => (now: Grip, before: Grip) => void} */
const panAndPinch = (view, scrolls) => (now, before) => {
  if (now.spread > 0 && before.spread > 0) viewportZoom(view, now.spread / before.spread, before.x);
  viewportPan(view, before.x - now.x);
  if (scrolls) view.stage.scrollTop += before.y - now.y;
};

/** @type {(view: TimelineView, origin: HTMLElement, event: WheelEvent) => void} */
function wheelTurn(view, origin, event) {
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_PIXELS;
  const [across, down] = [event.deltaX * unit, event.deltaY * unit];
  if (event.ctrlKey || event.metaKey) {
    const pixels = Math.max(-WHEEL_MOST_PIXELS, Math.min(WHEEL_MOST_PIXELS, down));
    viewportZoom(view, Math.exp(-pixels / 100), Math.max(0, gripOf(origin, [event]).x));
  } else if (event.shiftKey || Math.abs(across) > Math.abs(down)) viewportPan(view, across || down);
  else return;
  event.preventDefault();
}

/**
 * @param {TimelineView} view
 * @param {Record<"plot" | "pane" | "ruler" | "canvas", HTMLElement>} parts
 * @param {(pick: TimelinePick | null, event: MouseEvent) => void} hover
 */
export function pointersListen(view, { plot, pane, ruler, canvas }, hover) {
  /** @type {(event: Event) => boolean} */
  const isOnName = ({ target }) => target instanceof Element && !!target.closest(".timeline-name");
  dragsWatch(view, pane, canvas, {
    tap: ({ x, y }, event) =>
      isOnName(event) || pickChoose(view, pickAt(view, x, y, slackOf(event))),
    drag: (start, { shiftKey, pointerType }) =>
      shiftKey ? sweepFrom(view, start) : panAndPinch(view, pointerType === "mouse"),
  });
  dragsWatch(view, ruler, ruler, { tap() {}, drag: (start) => sweepFrom(view, start) });
  plot.addEventListener("wheel", (event) => wheelTurn(view, canvas, event), { passive: false });
  pane.ondblclick = (event) => {
    const range = !isOnName(event) && pickRange(view.chosen);
    if (range) viewportJump(view, ...withMargins(...range));
  };
  pane.onpointermove = (event) => {
    const { x, y } = gripOf(canvas, [event]);
    const hovers = event.pointerType !== "touch" && !view.isHeld && !isOnName(event);
    hover(hovers ? pickAt(view, x, y, MOUSE_SLACK) : null, event);
  };
  pane.onpointerleave = (event) => hover(null, event);
  for (const type of /** @type {const} */ (["wheel", "keydown"]))
    plot.addEventListener(type, () => view.hovered && hover(null, new MouseEvent(type)));
}
