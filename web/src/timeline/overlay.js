// What lies over the lanes: captions, the selection, outlines and arrows.
import { pickRange, pickWake } from "./picks.js";
import { rowOfThread, rowsInSight } from "./rows.js";
import { firstWhere } from "./shares.js";
import { xOfTime } from "./viewport.js";

/** More arrows than this would hide what they point at. */
const FEW_WAKES = 24;
/** A wait is long if no more than so many of it fit in the view. */
const LONG_WAITS_PER_VIEW = 20;
/** A name cut shorter than this says nothing. */
const CAPTION_LEAST_LETTERS = 8;

/** @typedef {CanvasRenderingContext2D} Pen */

/**
 * A canvas loses precision far from its edges.
 * @type {(view: TimelineView, ns: number) => number}
 */
export const xNearCanvas = (view, ns) =>
  Math.max(-4000, Math.min(view.width + 4000, xOfTime(view, ns)));

/** @type {(pen: Pen, view: TimelineView, captions: TimelineCaption[]) => void} */
function captionsDraw(pen, view, captions) {
  pen.font = "11px ui-monospace, monospace";
  pen.textBaseline = "middle";
  pen.fillStyle = view.palette.css.marker;
  for (const { x, y, instant } of captions)
    if (instant) pen.fill(new Path2D(`M${x + 0.5} ${y - 5}l5 5l-5 5l-5 -5z`));
  pen.fillStyle = view.palette.css.text;
  const letterWidth = pen.measureText("m").width;
  for (const { text, x, y, room, instant } of captions) {
    const indent = instant ? 8 : 4;
    const width = Math.min(room, view.width - x) - indent - (instant ? 6 : 2);
    const letters = Math.floor(width / letterWidth);
    if (letters < Math.min(text.length, CAPTION_LEAST_LETTERS)) continue;
    // Half a number could be read as another.
    const cut = () => `${text.slice(0, letters - 1).replace(/ [\d,.]+$/, " ")}…`;
    const shown = text.length > letters ? cut() : text;
    pen.fillText(shown, x + indent, y + 0.5, width);
  }
}

/**
 * Veils what is not selected.
 * @type {(pen: Pen, view: TimelineView) => void}
 */
function selectionDraw(pen, view) {
  const { selection, sweep, width, height } = view;
  const range = sweep ?? (selection && [selection.from_ns, selection.to_ns]);
  if (!range) return;
  const [left, right] = range.map((ns) => Math.round(xNearCanvas(view, ns)));
  const chosen = selection?.threads && new Set(selection.threads);
  pen.fillStyle = view.palette.css.card;
  pen.globalAlpha = 0.6;
  pen.fillRect(0, 0, Math.max(0, left), height);
  pen.fillRect(right, 0, Math.max(0, width - right), height);
  for (const row of chosen ? rowsInSight(view) : [])
    if (row.threads.length > 0 && !row.threads.some((thread) => chosen?.has(thread.id)))
      pen.fillRect(left, row.top - view.scroll, right - left, row.height);
  pen.globalAlpha = 1;
  pen.fillStyle = view.palette.css.accent;
  for (const x of [left - 1, right]) pen.fillRect(x, 0, 1, height);
}

/** @type {(pen: Pen, view: TimelineView, range: number[], top: number, height: number) => void} */
function outlineDraw(pen, view, range, top, height) {
  const [left, right] = range.map((ns) => Math.round(xNearCanvas(view, ns)));
  pen.strokeRect(left - 1, top - view.scroll, right - left + 2, height);
}

/**
 * The middle of the thread's first lane, or just beyond the edge behind which it lies.
 * @type {(view: TimelineView, id: number) => number | undefined}
 */
function yOfThread(view, id) {
  const row = rowOfThread(view, id);
  if (!row) return undefined;
  const { top, height } = row.lanes[0] ?? row;
  return Math.max(-20, Math.min(view.height + 20, top + height / 2 - view.scroll));
}

/** @type {(pen: Pen, view: TimelineView, from: [id: number, ns: number], to: [id: number, ns: number]) => void} */
function arrowDraw(pen, view, from, to) {
  const [fromY, toY] = [yOfThread(view, from[0]), yOfThread(view, to[0])];
  if (fromY === undefined || toY === undefined || fromY === toY) return;
  const [fromX, toX] = [xNearCanvas(view, from[1]), xNearCanvas(view, to[1])];
  const length = Math.hypot(toX - fromX, toY - fromY);
  pen.save();
  pen.translate(toX, toY);
  pen.rotate(Math.atan2(toY - fromY, toX - fromX));
  pen.stroke(new Path2D(`M${-length} 0H-6`));
  pen.fill(new Path2D(`M0 0l-8 -4v8zM${-length - 2.5} 0a2.5 2.5 0 1 0 0 -0.01z`));
  pen.restore();
}

/** @type {(pen: Pen, view: TimelineView, id: number, wake: Wake) => void} */
const wakeDraw = (pen, view, id, wake) =>
  arrowDraw(pen, view, [wake.by_thread, wake.at_ns], [id, wake.end_ns]);

/** @type {(wake: Wake) => number} */
const wakeLength = (wake) => wake.end_ns - wake.start_ns;

/**
 * All if they are few. Else the long ones, which lie under one of a few evenly spread moments.
 * @type {(view: TimelineView, thread: ThreadTrack) => Wake[]}
 */
function wakesEndingInView({ from_ns, to_ns }, { wakes }) {
  const first = firstWhere(wakes, (wake) => wake.end_ns >= from_ns);
  const end = firstWhere(wakes, (wake) => wake.end_ns > to_ns);
  if (end - first <= FEW_WAKES) return wakes.slice(first, end);
  const found = new Set([first]);
  for (let probe = 1; probe < LONG_WAITS_PER_VIEW; probe++) {
    const at_ns = from_ns + ((to_ns - from_ns) * probe) / LONG_WAITS_PER_VIEW;
    found.add(firstWhere(wakes, (wake) => wake.end_ns >= at_ns));
  }
  const least_ns = (to_ns - from_ns) / LONG_WAITS_PER_VIEW;
  return [...found]
    .flatMap((index) => (index < end ? wakes[index] : []))
    .filter((wake) => wakeLength(wake) >= least_ns);
}

/** @type {(pen: Pen, view: TimelineView) => void} */
function wakesDraw(pen, view) {
  let shown = rowsInSight(view)
    .filter((row) => row.lanes[0]?.kind === "state")
    .flatMap(({ threads: [thread] }) =>
      wakesEndingInView(view, thread).map((wake) => ({ id: thread.id, wake })),
    );
  if (shown.length > FEW_WAKES) {
    const least_ns = (view.to_ns - view.from_ns) / LONG_WAITS_PER_VIEW;
    shown = shown
      .filter(({ wake }) => wakeLength(wake) >= least_ns)
      .sort((a, b) => wakeLength(b.wake) - wakeLength(a.wake))
      .slice(0, FEW_WAKES);
  }
  pen.strokeStyle = pen.fillStyle = view.palette.css.faint;
  pen.lineWidth = 1;
  for (const { id, wake } of shown) wakeDraw(pen, view, id, wake);
}

/**
 * Each step is numbered as in the list, and an arrow leads from it to the step that it held up.
 * @type {(pen: Pen, view: TimelineView, steps: Spotlight["steps"]) => void}
 */
function stepsDraw(pen, view, steps) {
  const { accent, card } = view.palette.css;
  pen.lineWidth = 2;
  pen.font = "bold 11px system-ui, sans-serif";
  pen.textAlign = "center";
  let badge = { x: NaN, y: NaN };
  for (const [index, { thread, from_ns, to_ns }] of steps.entries()) {
    const row = rowOfThread(view, thread);
    if (!row || to_ns < view.from_ns || from_ns > view.to_ns) continue;
    const top = row.lanes[0].top - 2;
    pen.strokeStyle = pen.fillStyle = accent;
    outlineDraw(pen, view, [from_ns, to_ns], top, row.top + row.height - 2 - top);
    const held = steps[index - 1];
    if (held) arrowDraw(pen, view, [thread, to_ns], [held.thread, Math.min(held.to_ns, to_ns)]);
    const [x, y] = [Math.max(9, xOfTime(view, from_ns) - 11), top + 10 - view.scroll];
    badge = { x: y === badge.y && Math.abs(x - badge.x) < 18 ? badge.x + 18 : x, y };
    pen.beginPath();
    pen.arc(badge.x, y, 8, 0, 2 * Math.PI);
    pen.fill();
    pen.fillStyle = card;
    pen.fillText(String(index + 1), badge.x, y + 0.5);
  }
}

/** @type {(pen: Pen, view: TimelineView, pick: TimelinePick | null, lineWidth: number) => void} */
function pickDraw(pen, view, pick, lineWidth) {
  if (!pick) return;
  const { top, height } = pick.lane ?? pick.row;
  const range = pickRange(pick);
  pen.strokeStyle = pen.fillStyle = view.palette.css[range ? "text" : "faint"];
  pen.lineWidth = lineWidth;
  outlineDraw(pen, view, range ?? [view.from_ns, view.to_ns], top, height);
  const wake = pickWake(pick);
  if (wake) wakeDraw(pen, view, pick.row.threads[0].id, wake);
}

/**
 * A cleared pen for a canvas of this size in CSS pixels, as sharp as the screen.
 * @type {(canvas: HTMLCanvasElement, width: number, height: number) => Pen}
 */
export function penCleared(canvas, width, height) {
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down)
    Object.assign(canvas, { width: across, height: down });
  const pen = /** @type {Pen} */ (canvas.getContext("2d"));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.textAlign = "left";
  return pen;
}

/** @type {(view: TimelineView, canvas: HTMLCanvasElement, captions: TimelineCaption[]) => void} */
export function overlayDraw(view, canvas, captions) {
  const pen = penCleared(canvas, view.width, view.height);
  captionsDraw(pen, view, captions);
  selectionDraw(pen, view);
  wakesDraw(pen, view);
  stepsDraw(pen, view, view.spot?.steps ?? []);
  pickDraw(pen, view, view.hovered, 1);
  pickDraw(pen, view, view.chosen, 2);
}
