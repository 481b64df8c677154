// A function's source with the CPU time of each line. The key `source` of the address says whose.
import { h, hint, menu, refill, table } from "../base/dom.js";
import { count, duration, percent } from "../base/format.js";
import { stateGet, stateSet, stateWatch } from "../base/state.js";
import { moduleName, nameFit, namesOf } from "./names.js";

/** Of its function, for a callee to be named under a line. */
const CALLEE_SHARE = 0.02;

/** @type {(data: ReportData, sheet: SourceSheet, line: SourceLine) => (HTMLElement | string)[]} */
function sourceCells(data, sheet, line) {
  const { total_ns = 0, self_ns = 0, inlined_ns = 0, callees = [] } = line;
  /** @type {(ns: number) => string} */
  const share = (ns) => (ns > 0 ? percent(ns, data.report.cpu.sampled_ns) : "");
  const calls = callees
    .filter(([, ns]) => ns >= CALLEE_SHARE * sheet.total_ns)
    .map(([id, ns, isInlined]) => {
      const callee = nameFit(namesOf(data)[id].text);
      return h("small", {}, `└ ${share(ns)} in ${isInlined ? "inlined " : ""}${callee}`);
    });
  return [
    h(
      "div",
      { class: "heat", style: `--heat: ${(100 * total_ns) / sheet.total_ns}%` },
      share(total_ns),
    ),
    total_ns > 0 ? duration(total_ns) : "",
    share(self_ns),
    share(inlined_ns),
    line.line ? String(line.line) : "",
    h("div", {}, h("code", {}, line.text ?? ""), ...calls),
  ];
}

/** @type {(data: ReportData, sheet: SourceSheet, file: SourceFile, isFirst: boolean) => (HTMLElement | false)[]} */
function sourceFile(data, sheet, { file, obstacle, caveat, lines }, isFirst) {
  const listed = lines.flatMap((line, index) =>
    !obstacle && index > 0 && line.line > lines[index - 1].line + 1
      ? [{ line: 0, text: "⋮" }, line]
      : [line],
  );
  if (isFirst && sheet.no_line.total_ns)
    listed.push({ ...sheet.no_line, line: 0, text: "(no line)" });
  const doubt = obstacle
    ? `No source: ${obstacle}. Times are by line number; --source-dir DIR says where the source is.`
    : caveat;
  const rows = listed.map((line) => sourceCells(data, sheet, line));
  return [
    hint(file),
    doubt !== null && h("p", { class: "note" }, doubt),
    table(["Total", "Time", "Self", "Inlined", "Line", "Source"], rows),
  ];
}

/** @type {(data: ReportData, sheet: SourceSheet) => (HTMLElement | false)[]} */
function sourceListing(data, sheet) {
  const share = percent(sheet.total_ns, data.report.cpu.sampled_ns);
  const text = `${duration(sheet.total_ns)} with what it calls, ${share} of the page's CPU time. A selection, focus or hiding above does not change these figures.`;
  return [
    h("p", {}, text),
    sheet.files.length === 0 && hint("It has no line information."),
    ...sheet.files.flatMap((file, index) => sourceFile(data, sheet, file, index === 0)),
  ];
}

/** @type {(data: ReportData, name: FrameName) => boolean} */
export const hasSource = (data, name) =>
  data.source?.functions.some((sheet) => sheet.function === name.id) ?? false;

/** @param {FrameName} name */
export function sourceOpen(name) {
  stateSet({ source: name.id });
  document.querySelector("#source select")?.closest("select")?.focus({ preventScroll: true });
  document.getElementById("source")?.scrollIntoView();
}

/** @type {(data: ReportData) => HTMLElement | false} */
export function sourceCard(data) {
  const isOfSums = data.report.thread_count === null;
  if (isOfSums || data.report.cpu.sampled_ns === 0) return false;
  if (!data.source)
    return hint("This page holds no source. For time by line, make it with --html FILE --source.");
  const { functions: sheets, left_out } = data.source;
  const lack =
    left_out > 0 && hint(`The page had no room for the source of ${count(left_out)} functions.`);
  if (sheets.length === 0)
    return (
      lack || hint("No hot function has line information, so there is no source. Build with -g.")
    );

  const names = sheets.map((sheet) => namesOf(data)[sheet.function]);
  const chooser = menu(
    "Function whose source is shown",
    names.map((name) => `${nameFit(name.text)} (${moduleName(name)})`),
  );
  chooser.onchange = () => stateSet({ source: names[chooser.selectedIndex].id });
  const listing = h("div", { class: "listing" });
  const firstFound = sheets.findIndex((sheet) => sheet.files.some((file) => !file.obstacle));
  stateWatch(["source"], () => {
    const asked = names.findIndex((name) => String(name.id) === stateGet("source"));
    chooser.selectedIndex = asked < 0 ? Math.max(firstFound, 0) : asked;
    refill(listing, ...sourceListing(data, sheets[chooser.selectedIndex]));
  });
  const toolbar = h("div", { class: "toolbar" }, h("h3", {}, "Source of"), chooser);
  return h("div", { class: "card", id: "source" }, toolbar, listing, lack);
}
