// The page of `tacho diff --html`.
import { choices, h, hint, section, table, tiles } from "../base/dom.js";
import { Flame } from "../profile/flame.js";
import { bytes, count, duration, percent } from "../base/format.js";
import { gapNotes } from "../summary/summary.js";

/** As in src/tool/analysis/diff_noise.c. */
const STANDARD_ERRORS = 3.5;

/** @typedef {(amount: number) => string} Unit */

/** @type {(change: Change, unit?: Unit) => HTMLElement} */
function growthCell({ before, after, changed, may_be_load }, unit = duration) {
  if (!changed) return h("span", {}, "–");
  const text = `${after > before ? "+" : "−"}${unit(Math.abs(after - before))}`;
  return may_be_load
    ? h("span", {}, `${text}, may be a busy machine`)
    : h("span", { class: after > before ? "worse" : "better" }, text);
}

/** @type {(change: Change, unit?: Unit) => (HTMLElement | string)[]} */
const changeCells = (change, unit = duration) => [
  growthCell(change, unit),
  ...[change.margin, change.before, change.after].map((amount) => (amount ? unit(amount) : "–")),
];

/** @type {(text: string) => HTMLElement} */
const alarm = (text) => h("p", { class: "note loss" }, text);

/** @type {(diff: DiffData["diff"]) => string[]} */
const newFailures = (diff) =>
  diff.endings.filter((end) => end.new_failure).map((end) => `${end.program} ${end.ending}`);

/** @type {(data: DiffData) => HTMLElement} */
function differentialFlame(data) {
  const { diff } = data;
  const hasFailed = newFailures(diff).length > 0;
  /** @type {(index: number) => void} */
  const show = (index) => {
    const [shown, other] =
      index === 0 ? [diff.after_layer, diff.before_layer] : [diff.before_layer, diff.after_layer];
    /** @type {(frame: Frame) => {colour: string, text: string}} */
    const compare = (frame) => {
      const [before, after] = (
        index === 0 ? [frame.other, frame.total] : [frame.total, frame.other]
      ).map((weight) => weight * diff.unit_ns);
      const variance = [before, after].reduce(
        (sum, ns, side) => sum + (ns + diff.sample_ns[side]) * diff.sample_ns[side],
        0,
      );
      const isReal = Math.abs(after - before) > STANDARD_ERRORS * Math.sqrt(variance);
      const strength = 25 + (50 * Math.abs(after - before)) / Math.max(before, after);
      return {
        colour:
          isReal && !(hasFailed && after < before)
            ? `color-mix(in srgb, var(${after > before ? "--worse" : "--better"}) ${strength}%, var(--card))`
            : "var(--line)",
        text: `: from ${duration(before)} to ${duration(after)}${isReal ? "" : ", within noise"}`,
      };
    };
    flame.show({
      layers: [shown],
      other,
      compare,
      amount: (weight) => duration(weight * diff.unit_ns),
      thinned: diff.thinned,
    });
  };
  const flame = new Flame(data, "", choices("Widths", ["After", "Before"], show));
  show(0);
  return flame.element;
}

/** @type {(diff: DiffData["diff"]) => HTMLElement} */
function totalsTable(diff) {
  /** @type {[title: string, change: Change | null, unit: Unit][]} */
  const totals = [
    ["CPU time", diff.cpu_ns, duration],
    ["Elapsed time", diff.elapsed_ns, duration],
    ["Waiting during work", diff.waiting_ns, duration],
    ["Waiting for a CPU", diff.runnable_ns, duration],
    ["Peak memory", diff.peak_resident_bytes, bytes],
    ["Heap live at the end", diff.heap_live_bytes, bytes],
    ["Heap allocated", diff.heap_allocated_bytes, bytes],
    ["Heap at its peak", diff.heap_peak_bytes, bytes],
  ];
  const rows = totals.flatMap(([title, change, unit]) =>
    change && change.before + change.after > 0 ? [[title, ...changeCells(change, unit)]] : [],
  );
  return table(["Total", "Change", "±", "Before", "After"], rows);
}

/** @type {(diff: DiffData["diff"]) => HTMLElement} */
function diffSummary(diff) {
  const cpu = diff.cpu_ns;
  const failures = newFailures(diff);
  const growth = `${cpu.after > cpu.before ? "+" : ""}${percent(cpu.after - cpu.before, cpu.before)}`;
  const unchanged = failures.length > 0 ? "not comparable" : "within noise";
  return section(
    "Summary",
    ...failures.map((text) => alarm(`New failure: ${text}.`)),
    failures.length > 0 && hint("It may have left work undone, so no decrease counts as a change."),
    ...diff.obstacles.map(({ text }) => alarm(`Cannot compare: ${text}`)),
    tiles([
      ["CPU time before", duration(cpu.before)],
      ["After", duration(cpu.after)],
      ["Change", cpu.changed ? growth : unchanged],
      ["Per", diff.per],
    ]),
    totalsTable(diff),
    ...diff.regressions
      .filter((text) => !failures.includes(text))
      .map((text) => alarm(`Over the limit: ${text}`)),
    ...diff.caveats.map(({ text }) => h("p", { class: "note" }, text)),
    ...gapNotes(diff.before, "Before: "),
    ...gapNotes(diff.after, "After: "),
  );
}

/** @type {(title: string, columns: string[], rows: (HTMLElement | string)[][]) => HTMLElement} */
const rowsSection = (title, columns, rows) =>
  section(title, rows.length > 0 ? table(columns, rows) : hint("No change to show."));

/** @type {(data: DiffData) => (HTMLElement | false)[]} */
export function diffSections(data) {
  const { diff } = data;
  const figure = ["±", "Before", "After"];
  const isMean = diff.before.recordings.length + diff.after.recordings.length > 2;
  return [
    diffSummary(diff),
    diff.endings.length > 0 &&
      rowsSection(
        "Ends",
        ["Process", "Before", "After"],
        diff.endings.map((end) => [
          `${end.program} ${end.ending}`,
          count(end.before),
          count(end.after),
        ]),
      ),
    section(
      "Flame graph",
      differentialFlame(data),
      hint("Red grew and blue shrank. Grey is within sampling noise."),
      isMean &&
        hint(
          `It shows ${diff.before.recordings.at(-1)} and ${diff.after.recordings.at(-1)} alone.`,
        ),
    ),
    rowsSection(
      "Functions",
      ["Function", "Self", ...figure, "With callees"],
      diff.functions.map((row) => [
        row.function,
        ...changeCells(row.self_ns),
        growthCell(row.total_ns),
      ]),
    ),
    rowsSection(
      "Zones",
      ["Zone", "Mean", ...figure, "Calls before", "Calls after"],
      diff.zones.map((row) => [
        row.name,
        ...changeCells(row.mean_ns),
        count(row.calls.before),
        count(row.calls.after),
      ]),
    ),
    diff.waiting_ns !== null &&
      rowsSection(
        "Waits",
        ["Place", "Change", ...figure],
        diff.waits.map((row) => [
          `${row.place} (${row.kind}${row.idle ? ", idle" : ""})`,
          ...changeCells(row.total_ns),
        ]),
      ),
    diff.heap_live_bytes !== null &&
      rowsSection(
        "Heap",
        ["Place", "Live", ...figure, "Allocated", ...figure],
        diff.heap.map((row) => [
          `${row.place} (${row.allocator})`,
          ...changeCells(row.live_bytes, bytes),
          ...changeCells(row.allocated_bytes, bytes),
        ]),
      ),
    diff.programs.length > 0 &&
      rowsSection(
        "Peak memory",
        ["Program", "Change", ...figure],
        diff.programs.map((row) => [row.program, ...changeCells(row.peak_resident_bytes, bytes)]),
      ),
  ];
}
