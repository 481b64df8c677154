// Finds events: under a pointer, beside the chosen one, and from the address.
import { stateGet } from "../base/state.js";
import { listOfState, rowIndexAt, rowOfThread } from "./rows.js";
import { firstAtLeast, firstWhere } from "./shares.js";
import { gestureContinue, gestureWrite, timeOfX, viewportReveal } from "./viewport.js";

/** @type {(lane: TimelineLane) => { start_ns: Float64Array, end_ns: Float64Array }} */
function laneTimes(lane) {
  if (lane.kind !== "counter") return lane.slices;
  const { time_ns } = lane.counter;
  return { start_ns: time_ns.subarray(0, -1), end_ns: time_ns.subarray(1) };
}

/** @type {(pick: TimelinePick | null) => [number, number] | null} */
export function pickRange(pick) {
  if (!pick?.lane || pick.index < 0) return null;
  const { start_ns, end_ns } = laneTimes(pick.lane);
  return [start_ns[pick.index], end_ns[pick.index]];
}

/** @type {(lane: TimelineLane, at_ns: number, reach_ns: number) => number} */
function indexNearest(lane, at_ns, reach_ns) {
  const { start_ns, end_ns } = laneTimes(lane);
  const next = firstAtLeast(end_ns, at_ns);
  const before_ns = next > 0 ? at_ns - end_ns[next - 1] : Infinity;
  const after_ns = next < end_ns.length ? start_ns[next] - at_ns : Infinity;
  if (Math.min(before_ns, after_ns) > reach_ns) return -1;
  return before_ns < after_ns ? next - 1 : next;
}

/** @type {(view: TimelineView, x: number, y: number, reach: number) => TimelinePick | null} */
export function pickAt(view, x, y, reach) {
  y += view.scroll;
  const row = view.rows[rowIndexAt(view, y)];
  const lane = row?.lanes.find((it) => y <= it.top + it.height) ?? row?.lanes.at(-1);
  if (!lane || x < 0) return null;
  const index = indexNearest(lane, timeOfX(view, x), timeOfX(view, reach) - view.from_ns);
  return index < 0 ? null : { row, lane, index };
}

/** @type {(pick: TimelinePick | null) => string | null} */
export const pickText = (pick) => pick && `${pick.row.key}_${pick.lane?.id ?? "-"}_${pick.index}`;

/** @type {(view: TimelineView) => TimelinePick | null} */
export function pickRead(view) {
  const [key, id, number] = listOfState("event");
  const row = view.rows.find((it) => it.key === key);
  if (!row) return null;
  const lane = row.lanes.find((it) => it.id === id);
  if (!lane) return { row, lane: row.lanes[0] ?? null, index: -1 };
  const index = Number(number);
  return { row, lane, index: laneTimes(lane).start_ns[index] === undefined ? -1 : index };
}

/** @type {(view: TimelineView, pick: TimelinePick | null) => void} */
export function pickChoose(view, pick) {
  view.chosen = pick;
  gestureContinue(view, { event: pickText(pick) });
  view.describe();
  view.redraw();
}

/** @type {(view: TimelineView, pick: TimelinePick) => void} */
function pickReveal(view, pick) {
  pickChoose(view, pick);
  const { top, height } = pick.lane && pick.lane !== pick.row.lanes[0] ? pick.lane : pick.row;
  const bottom = pick.lane ? pick.lane.top + pick.lane.height + 4 : top + height;
  view.stage.scrollTop = Math.min(top, Math.max(view.stage.scrollTop, bottom - view.height));
  const range = pickRange(pick);
  if (range) viewportReveal(view, range);
}

/**
 * The middle of what is in view of the chosen event, or else of the view.
 * @type {(view: TimelineView) => number}
 */
export function pickMoment(view) {
  const [from_ns, to_ns] = pickRange(view.chosen) ?? [-Infinity, Infinity];
  if (to_ns < view.from_ns || from_ns > view.to_ns) return (view.from_ns + view.to_ns) / 2;
  return (Math.max(from_ns, view.from_ns) + Math.min(to_ns, view.to_ns)) / 2;
}

/**
 * To the lane above or below, without moving in time.
 * @type {(view: TimelineView, direction: number) => void}
 */
export function pickStepLane(view, direction) {
  const { chosen, rows } = view;
  let row = chosen?.row ?? rows[rowIndexAt(view, view.scroll)];
  let lane = chosen?.lane ? row.lanes[row.lanes.indexOf(chosen.lane) + direction] : undefined;
  if (chosen && !lane) row = rows[rows.indexOf(row) + direction];
  if (!row) return;
  lane ??= row.lanes.at(chosen && direction < 0 ? -1 : 0);
  const at_ns = pickMoment(view);
  const reach_ns = Math.min(at_ns - view.from_ns, view.to_ns - at_ns);
  const index = lane ? indexNearest(lane, at_ns, reach_ns) : -1;
  pickReveal(view, { row, lane: lane ?? null, index });
}

/**
 * To the next or the previous event of the lane.
 * @type {(view: TimelineView, direction: number) => void}
 */
export function pickStepEvent(view, direction) {
  const first = rowIndexAt(view, view.scroll);
  const row = view.chosen?.lane
    ? view.chosen.row
    : view.rows.find((it, index) => index >= first && it.lanes.length > 0);
  if (!row) return;
  const lane = view.chosen?.lane ?? row.lanes[0];
  const { start_ns, end_ns } = laneTimes(lane);
  let index = view.chosen?.lane ? view.chosen.index : -1;
  if (index >= 0) index += direction;
  else if (direction > 0) index = firstAtLeast(end_ns, view.from_ns);
  else index = firstAtLeast(start_ns, view.to_ns) - 1;
  if (index >= 0 && index < end_ns.length) pickReveal(view, { row, lane, index });
}

/**
 * The wake of the wait that the event is, or that it marks.
 * @type {(pick: TimelinePick | null) => Wake | undefined}
 */
export function pickWake(pick) {
  const range = pickRange(pick);
  if (!range || (pick?.lane?.kind !== "state" && pick?.lane?.kind !== "marker")) return undefined;
  if (pick.lane.slices.count[pick.index] > 1) return undefined;
  const { wakes } = pick.row.threads[0];
  const middle_ns = (range[0] + range[1]) / 2;
  const wake = wakes[firstWhere(wakes, (it) => it.end_ns >= middle_ns)];
  if (!wake || wake.start_ns > middle_ns) return undefined;
  const shared_ns = Math.min(range[1], wake.end_ns) - Math.max(range[0], wake.start_ns);
  return 2 * shared_ns >= range[1] - range[0] ? wake : undefined;
}

/** @type {(keys: string[], open: boolean) => import("../base/state.js").StateChanges} */
export function foldChanges(keys, open) {
  /** @type {(list: string, holds: boolean) => string | null} */
  const edited = (list, holds) => {
    const others = listOfState(list).filter((it) => !keys.includes(it));
    return [...others, ...(holds ? keys : [])].join("_") || null;
  };
  return { fold: edited("fold", !open), unfold: edited("unfold", open) };
}

/**
 * Undoes the filter and the folds that hide a thread, in one step with the gesture under way.
 * @type {(view: TimelineView, id: number) => TimelineRow | undefined}
 */
function rowBringOut(view, id) {
  const known = view.threads.get(id);
  if (!known) return undefined;
  const row = rowOfThread(view, id);
  const keys = row?.kind === "thread" ? [] : [`p${view.model.processes.indexOf(known.process)}`];
  if (keys.length > 0 || row?.open === false) keys.push(`t${id}`);
  gestureWrite(view, { ...foldChanges(keys, true), track: row ? stateGet("track") : null });
  return rowOfThread(view, id);
}

/**
 * Chooses what a thread was doing at a moment.
 * @type {(view: TimelineView, id: number, at_ns: number) => void}
 */
export function pickThread(view, id, at_ns) {
  viewportReveal(view, [at_ns, at_ns]);
  const row = rowBringOut(view, id);
  if (!row) return;
  const found = row.lanes
    .filter((lane) => lane.kind !== "marker")
    .map((lane) => ({ row, lane, index: indexNearest(lane, at_ns, 0) }));
  const inner = found.filter((pick) => pick.index >= 0).at(-1);
  pickReveal(view, inner ?? found[0]);
  gestureWrite(view);
}

/** @type {(view: TimelineView, id: number, slices: Slices, index: number) => void} */
export function pickEvent(view, id, slices, index) {
  const row = rowBringOut(view, id);
  const lane = row?.lanes.find((it) => it.kind !== "counter" && it.slices === slices);
  if (row && lane) pickReveal(view, { row, lane, index });
  gestureWrite(view);
}
