// Unpacks the timeline, in the order in which src/tool/report/html/timeline/timeline.c packs it.
import { columnsOpen } from "./columns.js";
import { SelectionFigures } from "./figures.js";
import { sliceIsMerged, slicesInRows, slicesRead } from "./slices.js";

const MAX_ZONE_ROWS = 64;
const MAX_MARKER_ROWS = 16;
const CROWDED_NOTE =
  `Zones more than ${MAX_ZONE_ROWS} deep, and markers where more than ${MAX_MARKER_ROWS} ` +
  "overlap, are merged into the last row.";

/** @type {(columns: Columns) => SliceLabel[]} */
function labelsRead({ shape, texts }) {
  let [text, kind] = [0, 0];
  return Array.from({ length: shape.uint() }, () => ({
    text: texts[(text += shape.int())],
    kind: texts[(kind += shape.int())],
  }));
}

/** @type {(columns: Columns) => Wake[]} */
function wakesRead({ shape, starts, lengths, labels, nodes, texts }) {
  let start_ns = 0;
  return Array.from({ length: shape.uint() }, () => {
    start_ns += starts.int();
    const end_ns = start_ns + lengths.uint();
    const [by_thread, text] = [nodes.uint() - 1, texts[labels.uint()]];
    return { start_ns, end_ns, by_thread, at_ns: end_ns, text };
  });
}

/** @type {(columns: Columns) => CounterTrack} */
function counterRead({ shape, starts, counts, levels, texts }) {
  const name = texts[shape.uint()];
  const unit = /** @type {CounterTrack["unit"]} */ (texts[shape.uint()]);
  const length = shape.uint();
  const time_ns = new Float64Array(length + 1);
  const [level, low, high] = [0, 1, 2].map(() => new Float64Array(length));
  time_ns[0] = starts.int();
  for (let i = 0; i < length; i++) {
    time_ns[i + 1] = time_ns[i] + starts.int();
    level[i] = low[i] = high[i] = levels.double();
    if (counts.uint()) [low[i], high[i]] = [levels.double(), levels.double()];
  }
  return { name, unit, time_ns, level, low, high };
}

/** @type {(columns: Columns) => ProcessTrack} */
function processRead(columns) {
  const [pid, name] = [columns.shape.uint(), columns.texts[columns.shape.uint()]];
  const counters = Array.from({ length: columns.shape.uint() }, () => counterRead(columns));
  return { pid, name, threads: [], counters };
}

/**
 * @type {(columns: Columns, wakes: Wake[]) =>
 *   { thread: ThreadTrack, id: number, zones: PackedSlices, isCrowded: boolean }}
 */
function laneRead(columns, wakes) {
  const { shape, texts } = columns;
  const [id, name, tid, start_ns] = [shape.uint(), texts[shape.uint()], shape.uint(), shape.uint()];
  const [end_ns, cpu_ns] = [start_ns + shape.uint(), shape.uint()];
  const states = slicesRead(columns, true);
  const [zones, markers] = [slicesRead(columns, false), slicesRead(columns, false)];
  const zoneRows = slicesInRows(zones, texts, MAX_ZONE_ROWS, () => false);
  const markerRows = slicesInRows(markers, texts, MAX_MARKER_ROWS, (i) =>
    sliceIsMerged(markers, i),
  );
  const rows = { states, zones: zoneRows.rows, markers: markerRows.rows };
  const thread = { id, name, tid, start_ns, end_ns, cpu_ns, wakes, ...rows };
  return { thread, id, zones, isCrowded: zoneRows.isCrowded || markerRows.isCrowded };
}

/**
 * A fleet's sums have no times.
 * @type {(report: Summary) => TimelineModel}
 */
function timelineOfSums({ from_ns, to_ns }) {
  const nothing = { labels: [], processes: [], detailed: [], notes: [] };
  return { from_ns, to_ns, ...nothing, snap: (it) => it, layerOf: () => null, zonesOf: () => [] };
}

/** @type {(data: ReportData) => Promise<TimelineModel>} */
export async function timelineUnpack(data) {
  const { timeline } = data;
  if (!timeline) return timelineOfSums(data.report);
  const columns = await columnsOpen(timeline);
  const labels = labelsRead(columns);
  /** @type {ProcessTrack[]} */
  const processes = [];
  const allWakes = Array.from({ length: columns.shape.uint() }, () => wakesRead(columns));
  const lanes = allWakes.map((wakes) => {
    if (columns.shape.uint()) processes.push(processRead(columns));
    const lane = laneRead(columns, wakes);
    processes[processes.length - 1].threads.push(lane.thread);
    return lane;
  });
  const undrawn = { id: -1, zones: slicesRead(columns, false) };
  const figures = new SelectionFigures(columns, data, timeline, labels, [...lanes, undrawn]);
  return {
    from_ns: timeline.from_ns,
    to_ns: timeline.to_ns,
    labels,
    processes,
    detailed: timeline.detailed,
    notes: [...timeline.notes, ...(lanes.some((lane) => lane.isCrowded) ? [CROWDED_NOTE] : [])],
    snap: (selection) => figures.snap(selection),
    layerOf: (view, selection) => figures.layerOf(view, selection),
    zonesOf: (selection) => figures.zonesOf(selection),
  };
}
