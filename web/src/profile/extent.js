// Says which part of the run a view covers, and lists the zones of the timeline's selection.
import { button, h, hint, table } from "../base/dom.js";
import { bytes, count, duration } from "../base/format.js";
import { stateSet } from "../base/state.js";
import { rangeText, timelineOpen } from "../timeline/selection.js";

const NAMED_THREADS = 3;
const SELECTED_ZONES = 100;
/** The heap's peak opens with this share of the run on each side. */
const PEAK_SURROUNDINGS = 0.1;

/**
 * With the digits that tell the ends of a range apart.
 * @type {(selection: TimeSelection) => string}
 */
function selectedTimeText({ from_ns, to_ns }) {
  const digits = Math.min(9, Math.max(0, 11 - Math.floor(Math.log10(to_ns - from_ns))));
  const [from, to] = [from_ns, to_ns].map((ns) => (ns / 1e9).toFixed(digits));
  return `${from} to ${to} s (${duration(to_ns - from_ns)})`;
}

/** @type {(model: TimelineModel, ids: number[] | null) => string} */
function selectedThreadsText(model, ids) {
  if (!ids) return "all threads";
  const names = model.processes
    .flatMap((process) => process.threads)
    .filter((thread) => ids.includes(thread.id))
    .map(({ name, tid }) => (tid ? `${name} (${tid})` : name));
  return names.length > 0 && names.length <= NAMED_THREADS
    ? names.join(", ")
    : `${count(names.length)} threads`;
}

/** @type {(model: TimelineModel, selection: TimeSelection, hasTimes: boolean) => HTMLElement} */
export function selectionLine(model, selection, hasTimes) {
  const text = `${selectedTimeText(selection)}, ${selectedThreadsText(model, selection.threads)}`;
  return h(
    "p",
    { class: "note selected" },
    h(
      "span",
      {},
      hasTimes
        ? `Selected on the timeline: ${text}.`
        : `This view has no times, so it shows the whole run and not the selection of ${text}.`,
    ),
    button("Clear selection", () => stateSet({ range: null, threads: null })),
  );
}

/** @type {(model: TimelineModel, selection: TimeSelection) => HTMLElement | false} */
export function selectedZones(model, selection) {
  const zones = model.zonesOf(selection).sort((a, b) => b.total_ns - a.total_ns);
  const rows = zones
    .slice(0, SELECTED_ZONES)
    .map((zone) => [zone.name, count(zone.calls), duration(zone.total_ns), duration(zone.max_ns)]);
  return (
    rows.length > 0 &&
    h(
      "div",
      { class: "selected-zones" },
      table(["Zone in the selection", "Calls", "Total", "Max"], rows),
      rows.length < zones.length && hint(`The first ${rows.length} of ${count(zones.length)}.`),
    )
  );
}

/** @type {(run: Summary, peak: HeapPeak) => HTMLElement} */
function peakLine(run, { pid, process, time_ns, spot, ...size }) {
  const reach_ns = PEAK_SURROUNDINGS * (run.to_ns - run.from_ns);
  const zoom = rangeText(
    Math.max(run.from_ns, time_ns - reach_ns),
    Math.min(run.to_ns, time_ns + reach_ns),
  );
  const margin = size.margin_bytes > 0 ? ` ± ${bytes(size.margin_bytes)}` : "";
  return h(
    "p",
    { class: "peak" },
    `The heap of ${process} (pid ${pid}) peaked at `,
    h("b", {}, bytes(size.bytes)),
    `${margin}, ${duration(time_ns)} into the run. `,
    button("Show on the timeline", () => timelineOpen({ spot, zoom }), { class: "link" }),
  );
}

/** @type {(run: Summary, view: StackView) => HTMLElement[]} */
export function peakLines(run, { peaks = [], peak_count = 0 }) {
  const lines = peaks.map((peak) => peakLine(run, peak));
  const sum = `The graph adds up the peaks of ${count(peak_count)} processes, each at its own time.`;
  return peak_count > 1 ? [...lines, hint(sum)] : lines;
}
