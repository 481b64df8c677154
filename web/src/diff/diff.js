// The page of `tacho diff --html`.
import {
  choiceGet,
  choices,
  h,
  hint,
  message,
  refill,
  section,
  table,
  tiles,
} from "../base/dom.js";
import { stateWatch } from "../base/state.js";
import { functionLink } from "../profile/functions.js";
import { LENS_KEYS, LensBar, lensButtons, lensGet } from "../profile/lens.js";
import { nameFit, namesOf } from "../profile/names.js";
import { Flame } from "../profile/flame.js";
import { bytes, count, duration, percent } from "../base/format.js";
import { gapNotes } from "../summary/summary.js";

/** As in src/tool/analysis/diff_noise.c. */
const STANDARD_ERRORS = 3.5;

const CHANGE_COLUMNS = ["±", "Before", "After"];

/** @typedef {(amount: number) => string} Unit */

/** @type {(change: Change, unit?: Unit) => HTMLElement} */
function growthCell({ before, after, changed, may_be_load }, unit = duration) {
  if (!changed) return h("span", {}, "–");
  const text = `${after > before ? "+" : "−"}${unit(Math.abs(after - before))}`;
  return may_be_load
    ? h("span", {}, text, h("small", { class: "doubt" }, " may be a busy machine"))
    : h("span", { class: after > before ? "worse" : "better" }, text);
}

/** @type {(change: Change, unit?: Unit) => (HTMLElement | string)[]} */
const changeCells = (change, unit = duration) => [
  growthCell(change, unit),
  ...[change.margin, change.before, change.after].map((amount) => (amount ? unit(amount) : "–")),
];

/** @type {(columns: string[], rows: (HTMLElement | string)[][]) => HTMLElement} */
const changesTable = (columns, rows) =>
  rows.length > 0 ? table(columns, rows) : hint("No change to show.");

/** @type {(text: string, remark?: string) => HTMLElement} */
const shortName = (text, remark) =>
  h("span", { title: text }, nameFit(text), remark ? ` (${remark})` : null);

/** @type {(text: string) => HTMLElement} */
const alarm = (text) => message("note loss", text);

/** @type {(diff: DiffData["diff"]) => string[]} */
const newFailures = (diff) =>
  diff.endings.filter((end) => end.new_failure).map((end) => `${end.program} ${end.ending}`);

/**
 * `isWhole` is for all of the CPU time, which the summary judges by more than samples.
 * @type {(diff: DiffData["diff"], weights: number[], isWhole: boolean) => {colour: string, text: string}}
 */
function frameChange(diff, weights, isWhole) {
  const [before, after] = weights.map((weight) => weight * diff.unit_ns);
  const variance = [before, after].reduce(
    (sum, ns, side) => sum + (ns + diff.sample_ns[side]) * diff.sample_ns[side],
    0,
  );
  const isReal = isWhole
    ? diff.cpu_ns.changed
    : Math.abs(after - before) > STANDARD_ERRORS * Math.sqrt(variance);
  const strength = 25 + (50 * Math.abs(after - before)) / Math.max(before, after);
  return {
    colour:
      isReal && !(after < before && newFailures(diff).length > 0)
        ? `color-mix(in srgb, var(${after > before ? "--worse" : "--better"}) ${strength}%, var(--card))`
        : "var(--line)",
    text: `: from ${duration(before)} to ${duration(after)}${isReal ? "" : ", within noise"}`,
  };
}

/** @type {(data: DiffData) => Flame} */
function differentialFlame(data) {
  const { diff } = data;
  const labels = { after: "After", before: "Before" };
  const sides = Object.keys(labels);
  const flame = new Flame(data, "", choices("Widths", "side", sides, labels));
  const lensBar = new LensBar(data);
  flame.toolbar.after(lensBar.element);
  stateWatch(["side", ...LENS_KEYS], () => {
    const isAfter = choiceGet("side", sides) === "after";
    const lens = lensGet(data);
    flame.show({
      layers: [isAfter ? diff.after_layer : diff.before_layer],
      other: isAfter ? diff.before_layer : diff.after_layer,
      compare: ({ total, other, parent }) =>
        frameChange(
          diff,
          isAfter ? [other, total] : [total, other],
          !parent && !lens.focused && !(flame.inverted.checked && flame.get("frame")),
        ),
      amount: (weight) => duration(weight * diff.unit_ns),
      lens,
      actions: (name) => h("span", { class: "actions" }, ...lensButtons(name)),
    });
    lensBar.show(flame.content);
  });
  return flame;
}

/** @type {(data: DiffData, flame: Flame) => HTMLElement} */
function changedFunctions(data, flame) {
  const names = new Map(namesOf(data).map((name) => [name.text, name]));
  const holder = h("div", { class: "changed" });
  stateWatch(["function"], () => {
    const rows = data.diff.functions.map((row) => {
      const name = names.get(row.function);
      return [
        name ? functionLink(flame, name) : shortName(row.function),
        ...changeCells(row.self_ns),
        growthCell(row.total_ns),
      ];
    });
    const scrolled = holder.firstElementChild?.scrollTop ?? 0;
    refill(holder, changesTable(["Function", "Self", ...CHANGE_COLUMNS, "With callees"], rows));
    holder.firstElementChild?.scrollTo(0, scrolled);
  });
  return section("Functions", holder);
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
    ...diff.caveats.map(({ text }) => message("note", text)),
    ...gapNotes(diff.before, "Before: "),
    ...gapNotes(diff.after, "After: "),
  );
}

/** @type {(title: string, columns: string[], rows: (HTMLElement | string)[][]) => HTMLElement} */
const rowsSection = (title, columns, rows) => section(title, changesTable(columns, rows));

/** @type {(data: DiffData) => (HTMLElement | false)[]} */
export function diffSections(data) {
  const { diff } = data;
  const flame = differentialFlame(data);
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
      flame.element,
      hint(
        "Red grew and blue shrank. Grey is within sampling noise. Focus and hide change only this graph.",
      ),
      isMean &&
        hint(
          `It shows ${diff.before.recordings.at(-1)} and ${diff.after.recordings.at(-1)} alone.`,
        ),
    ),
    changedFunctions(data, flame),
    rowsSection(
      "Zones",
      ["Zone", "Mean", ...CHANGE_COLUMNS, "Calls before", "Calls after"],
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
        ["Place", "Change", ...CHANGE_COLUMNS],
        diff.waits.map((row) => [
          shortName(row.place, `${row.kind}${row.idle ? ", idle" : ""}`),
          ...changeCells(row.total_ns),
        ]),
      ),
    diff.heap_live_bytes !== null &&
      rowsSection(
        "Heap",
        ["Place", "Live", ...CHANGE_COLUMNS, "Allocated", ...CHANGE_COLUMNS],
        diff.heap.map((row) => [
          shortName(row.place, row.allocator),
          ...changeCells(row.live_bytes, bytes),
          ...changeCells(row.allocated_bytes, bytes),
        ]),
      ),
    diff.programs.length > 0 &&
      rowsSection(
        "Peak memory",
        ["Program", "Change", ...CHANGE_COLUMNS],
        diff.programs.map((row) => [row.program, ...changeCells(row.peak_resident_bytes, bytes)]),
      ),
  ];
}
