// Which rows the timeline has, in which order, and where each of their lanes lies.
import { count, duration } from "../base/format.js";
import { stateGet } from "../base/state.js";
import { counterRange } from "./counters.js";
import { TONE_COUNT, TONE_CPU } from "./palette.js";
import { firstAtLeast, firstWhere, loadOfLanes, sharesSum } from "./shares.js";

export const ROW_KEYS = ["spot", "track", "order", "fold", "unfold"];
export const ROW_ORDERS = { busy: "Busiest first", start: "By start", name: "By name" };

const LANE_HEIGHTS = { state: 16, zone: 17, marker: 15, counter: 30, folded: 5 };
const ROW_PADDING = 4;
const ROW_TITLE_HEIGHT = 24;
/** Threads start unfolded, from the top, until they have this many lanes. */
const FIRST_VIEW_LANES = 24;
/** With more processes or threads than these, processes or counters start folded. */
const FEW_PROCESSES = 6;
const FEW_THREADS = 16;
const FEW_MARKER_LANES = 6;
/** Among many processes, those with this share of all CPU time still start unfolded. */
const MAJOR_PROCESS_SHARE = 0.2;
const PROCESS_LOAD_BINS = 1024;

/**
 * @typedef {object} RowPlan
 * @property {TimelineView} view
 * @property {TimelineRow[]} rows
 * @property {(key: string, byDefault: boolean) => boolean} isOpen
 * @property {number} spareLanes
 */
/** @typedef {{ name: string, start_ns: number, busy_ns: number }} Sortable */

/** @type {WeakMap<ProcessTrack, CounterTrack>} */
const processLoads = new WeakMap();

/** @type {(key: string) => string[]} */
export const listOfState = (key) => (stateGet(key) ?? "").split("_").filter(Boolean);

/** @type {(rows: TimelineRow[]) => number} */
export const rowsHeight = (rows) => (rows.at(-1)?.top ?? 0) + (rows.at(-1)?.height ?? 0);

/** @type {(view: TimelineView, y: number) => number} */
export const rowIndexAt = (view, y) => firstWhere(view.rows, (row) => row.top + row.height > y);

/** @type {(view: TimelineView) => TimelineRow[]} */
export const rowsInSight = (view) =>
  view.rows.slice(rowIndexAt(view, view.scroll), rowIndexAt(view, view.scroll + view.height) + 1);

/** @type {WeakMap<TimelineRow[], Map<number, TimelineRow>>} */
const rowsByThread = new WeakMap();

/**
 * Its own row, or that of its folded process.
 * @type {(view: TimelineView, id: number) => TimelineRow | undefined}
 */
export function rowOfThread({ rows }, id) {
  if (!rowsByThread.has(rows)) {
    const shown = rows.filter((row) => row.kind === "thread" || !row.open);
    const pairs = shown.flatMap((row) =>
      row.threads.map((it) => /** @type {const} */ ([it.id, row])),
    );
    rowsByThread.set(rows, new Map(pairs));
  }
  return rowsByThread.get(rows)?.get(id);
}

/** @type {(plan: RowPlan, row: Pick<TimelineRow, "key" | "kind" | "title"> & Partial<TimelineRow>) => TimelineRow} */
function rowAdd({ rows }, row) {
  const blank = { subtitle: "", note: "", busy: 0, threads: [], open: null, lanes: [] };
  rows.push({ ...blank, top: rowsHeight(rows), height: ROW_TITLE_HEIGHT, ...row });
  return rows[rows.length - 1];
}

/** @type {(plan: RowPlan, row: TimelineRow, height: number) => { top: number, height: number }} */
function laneRoom({ view }, row, height) {
  const last = row.lanes.at(-1);
  const first = row.top + (view.narrow ? ROW_TITLE_HEIGHT : ROW_PADDING);
  const top = last ? last.top + last.height + 1 : first;
  row.height = Math.max(row.height, top + height + ROW_PADDING - row.top);
  return { top, height };
}

/**
 * Whether the lane is empty in the middle of the spotlight, and so can give its room to others.
 * @type {(spot: Spotlight | null, slices: Slices) => boolean}
 */
function isAsideOf(spot, { start_ns, end_ns }) {
  if (!spot) return false;
  const middle_ns = (spot.from_ns + spot.to_ns) / 2;
  return !(start_ns[firstAtLeast(end_ns, middle_ns)] <= middle_ns);
}

/** @type {(plan: RowPlan, row: TimelineRow, thread: ThreadTrack, open: boolean) => void} */
function threadLanesAdd(plan, row, thread, open) {
  /** @type {(kind: "state" | "zone" | "marker", height: number) => (slices: Slices, depth: number) => void} */
  const adder = (kind, height) => (slices, depth) =>
    row.lanes.push({ id: kind[0] + depth, kind, slices, ...laneRoom(plan, row, height) });
  adder("state", LANE_HEIGHTS.state)(thread.states, 0);
  if (open) {
    thread.zones.forEach(adder("zone", LANE_HEIGHTS.zone));
    for (const [depth, slices] of thread.markers.entries()) {
      const isAside = depth >= FEW_MARKER_LANES / 2 && isAsideOf(plan.view.spot, slices);
      adder("marker", isAside ? LANE_HEIGHTS.folded : LANE_HEIGHTS.marker)(slices, depth);
    }
  } else thread.zones.slice(0, 1).forEach(adder("zone", LANE_HEIGHTS.folded));
}

/** @type {(model: TimelineModel, threads: ThreadTrack[]) => Partial<TimelineRow>} */
function rowBusyness(model, threads) {
  const cpu_ns = threads.reduce((sum, thread) => sum + thread.cpu_ns, 0);
  const busy = Math.min(1, cpu_ns / (model.to_ns - model.from_ns));
  return { threads, busy, note: cpu_ns > 0 ? `${duration(cpu_ns)} CPU` : "" };
}

/** @type {(plan: RowPlan, thread: ThreadTrack, isWanted: boolean) => void} */
function threadRowAdd(plan, thread, isWanted) {
  const key = `t${thread.id}`;
  const lanes = thread.zones.length + thread.markers.length;
  // Overlapping requests can make many lanes of markers, which would hide all other threads.
  const byDefault = isWanted || (plan.spareLanes > 0 && thread.markers.length <= FEW_MARKER_LANES);
  plan.spareLanes -= byDefault ? 1 + lanes : 1;
  const open = lanes > 0 ? plan.isOpen(key, byDefault) : null;
  const subtitle = thread.tid ? String(thread.tid) : "fiber";
  const busyness = rowBusyness(plan.view.model, [thread]);
  const row = rowAdd(plan, {
    key,
    kind: "thread",
    title: thread.name,
    subtitle,
    open,
    ...busyness,
  });
  threadLanesAdd(plan, row, thread, open === true);
}

/** @type {(process: ProcessTrack) => { from_ns: number, to_ns: number }} */
const processLife = ({ threads }) => ({
  from_ns: threads.reduce((least, it) => Math.min(least, it.start_ns), Infinity),
  to_ns: threads.reduce((most, it) => Math.max(most, it.end_ns), -Infinity),
});

/** @type {(plan: RowPlan, process: ProcessTrack, number: number, byDefault: boolean) => void} */
function counterRowsAdd(plan, process, number, byDefault) {
  const { counters } = process;
  if (counters.length === 0) return;
  const open = plan.isOpen(`c${number}`, byDefault);
  const note = count(counters.length);
  rowAdd(plan, { key: `c${number}`, kind: "counters", title: "Counters", note, open });
  const life = processLife(process);
  for (const [index, counter] of open ? counters.entries() : []) {
    const [key, title] = [`c${number}.${index}`, counter.name];
    const row = rowAdd(plan, { key, kind: "counter", title, note: counterRange(counter) });
    const room = laneRoom(plan, row, LANE_HEIGHTS.counter);
    row.lanes.push({ id: "c", kind: "counter", counter, life, ...room });
  }
}

/** @type {(view: TimelineView, process: ProcessTrack) => CounterTrack} */
function processLoad({ palette }, process) {
  let load = processLoads.get(process);
  if (load) return load;
  const { threads } = process;
  const states = threads.filter((it) => it.tid !== 0).map((it) => it.states);
  const isCpu = (/** @type {number} */ label) => palette.toneOfLabel[label] === TONE_CPU;
  const levels = loadOfLanes(states, isCpu, processLife(process), PROCESS_LOAD_BINS);
  processLoads.set(process, (load = { name: "CPU of its threads", unit: "cores", ...levels }));
  return load;
}

/** @type {(plan: RowPlan, row: TimelineRow, process: ProcessTrack) => void} */
function foldedProcessLaneAdd(plan, row, process) {
  if (row.threads.length === 0) return;
  if (process.threads.length === 1) return threadLanesAdd(plan, row, process.threads[0], false);
  row.lanes.push({
    id: "c",
    kind: "counter",
    ...laneRoom(plan, row, LANE_HEIGHTS.state),
    // Summed only if it comes into sight.
    get counter() {
      return processLoad(plan.view, process);
    },
  });
}

/** @type {(plan: RowPlan, process: ProcessTrack, number: number, threads: ThreadTrack[], byDefault: boolean) => void} */
function processRowsAdd(plan, process, number, threads, byDefault) {
  const [key, title, subtitle] = [`p${number}`, process.name, `pid ${process.pid}`];
  const open = plan.isOpen(key, byDefault);
  const busyness = { ...rowBusyness(plan.view.model, process.threads), threads };
  const row = rowAdd(plan, { key, kind: "process", title, subtitle, open, ...busyness });
  // With all its threads in the spotlight, its empty row would read as an idle process.
  if (threads.length === 0 && process.threads.length > 0) row.note = "shown above";
  if (!open) return foldedProcessLaneAdd(plan, row, process);
  // Below many threads, nobody would find the counters.
  const isCrowded = threads.length > FEW_THREADS;
  if (isCrowded) counterRowsAdd(plan, process, number, false);
  for (const thread of threads) threadRowAdd(plan, thread, false);
  const isAlone = plan.view.model.processes.length === 1;
  if (!isCrowded) counterRowsAdd(plan, process, number, isAlone || threads.length === 0);
}

/**
 * Beside a spotlight it is the work done meanwhile that counts, and the dead come last.
 * @type {(view: TimelineView, thread: ThreadTrack) => number}
 */
function threadBusyTime({ spot, palette }, thread) {
  if (!spot) return thread.cpu_ns;
  if (thread.end_ns < spot.from_ns || thread.start_ns > spot.to_ns) return 0;
  const sums = new Float64Array(TONE_COUNT);
  const first = firstAtLeast(thread.states.end_ns, spot.from_ns);
  sharesSum(sums, thread.states, palette.toneOfLabel, first, spot.from_ns, spot.to_ns);
  return 1 + sums[TONE_CPU];
}

/** @type {() => keyof typeof ROW_ORDERS} */
export function rowOrder() {
  const order = stateGet("order");
  return order === "start" || order === "name" ? order : "busy";
}

/** @type {() => (a: Sortable, b: Sortable) => number} */
function rowComparison() {
  const order = rowOrder();
  const names = new Intl.Collator("en", { numeric: true });
  if (order === "name") return (a, b) => names.compare(a.name, b.name);
  return (a, b) => (order === "busy" && b.busy_ns - a.busy_ns) || a.start_ns - b.start_ns;
}

/** @type {(text: string) => string} */
export const searchable = (text) => text.normalize("NFKC").toLowerCase();

/** @type {(text: string) => string[]} */
export const searchWords = (text) => searchable(text).match(/\S+/g) ?? [];

/**
 * The processes in order, each with those of its threads that have all the words and no row yet.
 * @type {(view: TimelineView, words: string[], placed: Set<number>) => { process: ProcessTrack, number: number, threads: ThreadTrack[], busy_ns: number }[]}
 */
function processesListed(view, words, placed) {
  const compare = rowComparison();
  /** @type {(...texts: (string | number)[]) => boolean} */
  const matches = (...texts) => words.every((it) => searchable(texts.join(" ")).includes(it));
  const listed = view.model.processes.map((process, number) => {
    const { name, pid } = process;
    const all = process.threads.map((thread) => {
      const busy_ns = threadBusyTime(view, thread);
      return { thread, name: thread.name, start_ns: thread.start_ns, busy_ns };
    });
    const own = all.filter(({ thread }) => matches(thread.name, thread.tid));
    const found = own.length > 0 ? own : all.filter((it) => matches(name, pid, it.name));
    const threads = found
      .sort(compare)
      .flatMap((it) => (placed.has(it.thread.id) ? [] : it.thread));
    const busy_ns = all.reduce((sum, it) => sum + it.busy_ns, 0);
    const start_ns = all.reduce((least, it) => Math.min(least, it.start_ns), view.model.to_ns);
    return { process, number, threads, name, busy_ns, start_ns };
  });
  return listed.filter((it) => it.threads.length > 0 || words.length === 0).sort(compare);
}

/** @type {(view: TimelineView) => TimelineRow[]} */
export function rowsLayOut(view) {
  const [folded, unfolded] = ["fold", "unfold"].map((key) => new Set(listOfState(key)));
  /** @type {RowPlan} */
  const plan = {
    view,
    rows: [],
    isOpen: (key, byDefault) => !folded.has(key) && (byDefault || unfolded.has(key)),
    spareLanes: FIRST_VIEW_LANES,
  };
  const pinned = new Set(view.spot?.steps.map((step) => step.thread));
  for (const id of pinned) {
    const known = view.threads.get(id);
    if (known) threadRowAdd(plan, known.thread, true);
  }
  const words = searchWords(stateGet("track") ?? "");
  const listed = processesListed(view, words, pinned);
  const major_ns = MAJOR_PROCESS_SHARE * listed.reduce((sum, it) => sum + it.busy_ns, 0);
  for (const { process, number, threads, busy_ns } of listed) {
    const isNotable = words.length > 0 || (busy_ns > major_ns && threads.length <= FEW_THREADS);
    const byDefault = listed.length <= FEW_PROCESSES || (isNotable && process.threads.length > 1);
    processRowsAdd(plan, process, number, threads, byDefault);
  }
  return plan.rows;
}
