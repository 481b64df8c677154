// The page of `tacho diff --html`.
import { choices, h, hint, section, table, tiles } from "./dom.js";
import { Flame } from "./flame.js";
import { count, duration, percent } from "./format.js";
import { gapNotes } from "./summary.js";

/** As in src/analysis/diff.c. */
const STANDARD_ERRORS = 3.5;

/** @type {(ns: number) => string} */
const signed = (ns) => `${ns > 0 ? "+" : "−"}${duration(Math.abs(ns))}`;

/** @type {(change: Change) => HTMLElement} */
function growthCell({ before, after, changed }) {
  return changed
    ? h("span", { class: after > before ? "worse" : "better" }, signed(after - before))
    : h("span", {}, "same");
}

/** @type {(change: Change) => (HTMLElement | string)[]} */
const changeCells = (change) => [
  growthCell(change),
  ...[change.margin, change.before, change.after].map((ns) => duration(ns || null)),
];

/** @type {(data: DiffData) => HTMLElement} */
function differentialFlame(data) {
  const { diff } = data;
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
        colour: isReal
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
  const flame = new Flame(data, choices("Widths", ["After", "Before"], show));
  show(0);
  return flame.element;
}

/** @type {(data: DiffData) => HTMLElement[]} */
export function diffSections(data) {
  const { diff } = data;
  const cpu = diff.cpu_ns;
  const functions = diff.functions.map((row) => [
    row.function,
    ...changeCells(row.self_ns),
    growthCell(row.total_ns),
  ]);
  const zones = diff.zones.map((row) => [
    row.name,
    ...changeCells(row.mean_ns),
    count(row.calls.before),
    count(row.calls.after),
  ]);
  const growth = `${cpu.after > cpu.before ? "+" : ""}${percent(cpu.after - cpu.before, cpu.before)}`;
  return [
    section(
      "Summary",
      tiles([
        ["CPU time before", duration(cpu.before)],
        ["After", duration(cpu.after)],
        ["Change", cpu.changed ? growth : "within noise"],
        ["Per", diff.per],
      ]),
      ...diff.regressions.map((text) => h("p", { class: "note loss" }, `Over the limit: ${text}`)),
      ...diff.caveats.map(({ text }) => h("p", { class: "note" }, text)),
      ...gapNotes(diff.before, "Before: "),
      ...gapNotes(diff.after, "After: "),
    ),
    section(
      "Flame graph",
      differentialFlame(data),
      hint("Red grew and blue shrank. Grey is within sampling noise."),
    ),
    section(
      "Functions",
      functions.length > 0
        ? table(["Function", "Self", "±", "Before", "After", "With callees"], functions)
        : hint("None changed by more than sampling noise."),
    ),
    section(
      "Zones",
      zones.length > 0
        ? table(["Zone", "Mean", "±", "Before", "After", "Calls before", "Calls after"], zones)
        : hint("None changed."),
    ),
  ];
}
