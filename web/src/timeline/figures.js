// The exact figures of a selection, from the events that the page kept and the sums of the rest.
// src/tool/report/html/timeline/ledger.h explains the grid.
import { sliceHasEnded } from "./slices.js";

const CPU_CHARGES = 0;
const ZONE_SUMS = 3;

/** The kinds of charge that make up each view. */
const CHARGES_OF_VIEW = new Map([
  ["cpu", [CPU_CHARGES]],
  ["wall", [CPU_CHARGES, 1]],
  ["lock", [2]],
]);

/** @type {(columns: Columns, areSums: boolean) => Charges} */
function chargesRead({ shape, starts, lengths, counts, nodes, weights }, areSums) {
  const total = shape.uint();
  const id = new Uint32Array(total);
  const weight = new Float64Array(total);
  const start_ns = new Float64Array(areSums ? 0 : total);
  const runs = [];
  for (let i = 0; i < total;) {
    const [lane, kind, begin, end] = [shape.uint(), shape.uint(), i, i + shape.uint()];
    const first = areSums ? shape.uint() : 0;
    const last = areSums ? first + shape.uint() : 0;
    /** @type {[calls: number, max_ns: number][]} */
    const zones = [];
    for (let before = 0; i < end; i++) {
      if (areSums) id[i] = before += nodes.uint();
      else [start_ns[i], id[i]] = [(before += starts.int()), nodes.uint()];
      weight[i] = weights.uint();
      if (kind === ZONE_SUMS) zones.push([counts.uint(), lengths.uint()]);
    }
    runs.push({ lane, kind, begin, end, first, last, zones });
  }
  return { id, weight, start_ns, runs };
}

export class SelectionFigures {
  /**
   * @param {Columns} columns
   * @param {ReportData} data
   * @param {PackedTimeline} timeline
   * @param {SliceLabel[]} labels
   * @param {{ id: number, zones: PackedSlices }[]} lanes
   */
  constructor(columns, data, timeline, labels, lanes) {
    this.data = data;
    this.timeline = timeline;
    this.labels = labels;
    this.lanes = lanes;
    this.origin_ns = columns.shape.uint();
    this.step_ns = columns.shape.uint();
    this.poolsThreads = columns.shape.uint() > 0;
    this.kept = chargesRead(columns, false);
    this.sums = chargesRead(columns, true);
  }

  /** @param {TimeSelection} selection */
  needsSums({ from_ns, to_ns }) {
    const isDetailed = this.timeline.detailed.some(([from, to]) => from <= from_ns && to_ns <= to);
    return this.sums.runs.length > 0 && !isDetailed;
  }

  /** @type {(selection: TimeSelection) => TimeSelection} */
  snap(selection) {
    const { origin_ns, step_ns, timeline } = this;
    /** @type {(ns: number) => number} */
    const within = (ns) => Math.min(Math.max(ns, timeline.from_ns), timeline.to_ns);
    const from_ns = within(Math.floor(selection.from_ns));
    const to_ns = within(Math.ceil(selection.to_ns));
    const whole = { from_ns, to_ns, threads: selection.threads };
    if (!this.needsSums(whole)) return whole;
    return {
      from_ns: within(from_ns - ((from_ns - origin_ns) % step_ns)),
      to_ns: within(to_ns + ((step_ns - ((to_ns - origin_ns) % step_ns)) % step_ns)),
      threads: this.poolsThreads ? null : selection.threads,
    };
  }

  /** @param {number} ns */
  positionOf(ns) {
    const rest_ns = (ns - this.origin_ns) % this.step_ns;
    return (2 * (ns - this.origin_ns - rest_ns)) / this.step_ns + (rest_ns > 0 ? 1 : 0);
  }

  /** @param {TimeSelection} selection */
  lanesOf({ threads }) {
    const chosen = new Set(threads);
    return this.lanes.map((lane) => !threads || chosen.has(lane.id));
  }

  /** @type {(selection: TimeSelection, kinds: number[]) => ChargeRun[]} */
  sumsIn(selection, kinds) {
    if (!this.needsSums(selection)) return [];
    const [from, to] = [this.positionOf(selection.from_ns), this.positionOf(selection.to_ns)];
    const isChosen = this.lanesOf(selection);
    return this.sums.runs.filter(
      (run) =>
        isChosen[run.lane] && kinds.includes(run.kind) && run.last >= from && run.first <= to,
    );
  }

  /** @type {(weights: Float64Array, selection: TimeSelection, kinds: number[]) => void} */
  addKept(weights, selection, kinds) {
    const { from_ns, to_ns } = selection;
    const { id, weight, start_ns, runs } = this.kept;
    const isChosen = this.lanesOf(selection);
    for (const { lane, kind, begin, end } of runs) {
      if (!isChosen[lane] || !kinds.includes(kind)) continue;
      for (let i = begin; i < end && start_ns[i] <= to_ns; i++) {
        const overlap_ns =
          Math.min(start_ns[i] + weight[i], to_ns) - Math.max(start_ns[i], from_ns);
        if (kind !== CPU_CHARGES) weights[id[i]] += Math.max(overlap_ns, 0);
        else if (start_ns[i] >= from_ns) weights[id[i]] += weight[i];
      }
    }
  }

  /** @type {TimelineModel["layerOf"]} */
  layerOf(view, selection) {
    const kinds = CHARGES_OF_VIEW.get(view);
    if (!kinds) return null;
    const { nodes, names } = this.data;
    const weights = new Float64Array(nodes.length / 2);
    this.addKept(weights, selection, kinds);
    for (const { begin, end } of this.sumsIn(selection, kinds))
      for (let i = begin; i < end; i++) weights[this.sums.id[i]] += this.sums.weight[i];

    /** @type {Layer} */
    const layer = [];
    const cut = names.indexOf("3[…]");
    let thinned = false;
    weights.forEach((weight, node) => {
      if (weight === 0) return;
      layer.push(node, weight);
      thinned ||= nodes[2 * node + 1] === cut || nodes[2 * (node - nodes[2 * node]) + 1] === cut;
    });
    return { layer, thinned };
  }

  /** @type {TimelineModel["zonesOf"]} */
  zonesOf(selection) {
    /** @type {Map<number, ZoneFigures>} */
    const rows = new Map();
    /** @type {(label: number, calls: number, total_ns: number, max_ns: number) => void} */
    const add = (label, calls, total_ns, max_ns) => {
      const row = rows.get(label);
      if (!row)
        return void rows.set(label, { name: this.labels[label].text, calls, total_ns, max_ns });
      row.calls += calls;
      row.total_ns += total_ns;
      row.max_ns = Math.max(row.max_ns, max_ns);
    };
    const isChosen = this.lanesOf(selection);
    for (const { zones } of this.lanes.filter((_, lane) => isChosen[lane])) {
      for (let i = 0; zones.start_ns[i] <= selection.to_ns; i++) {
        const length_ns = zones.end_ns[i] - zones.start_ns[i];
        if (zones.end_ns[i] >= selection.from_ns && sliceHasEnded(zones, i))
          add(zones.label[i], 1, length_ns, length_ns);
      }
    }
    const { id, weight } = this.sums;
    for (const { begin, zones } of this.sumsIn(selection, [ZONE_SUMS]))
      zones.forEach(([calls, max_ns], i) => add(id[begin + i], calls, weight[begin + i], max_ns));
    return [...rows.values()].sort((a, b) => b.total_ns - a.total_ns);
  }
}
