// The top of a report: the facts, what is missing, and the findings of `tacho why`.
import { h, message, section, tiles } from "../base/dom.js";
import { count, duration } from "../base/format.js";
import { findingCards } from "./findings.js";

/** @type {(gaps: Gaps, prefix?: string) => HTMLElement[]} */
export function gapNotes(gaps, prefix = "") {
  /** @type {Map<string, number>} */
  const lost = new Map();
  for (const { cause, advice, records } of gaps.loss) {
    const text = `(${cause}): ${advice}.`;
    lost.set(text, (lost.get(text) ?? 0) + records);
  }
  const losses = [...lost].map(
    ([text, records]) => `Lost ${count(records)} record${records === 1 ? "" : "s"} ${text}`,
  );
  const filters = gaps.stack_filters ? [`${gaps.stack_filters.text}.`] : [];
  return [
    ...filters.map((text) => message("note", prefix + text)),
    ...[...losses, ...gaps.notices].map((text) => message("note loss", prefix + text)),
    ...gaps.caveats.map(({ text }) => message("note", prefix + text)),
  ];
}

/** @type {(data: ReportData) => HTMLElement} */
export function summarySection(data) {
  const { report, ending } = data;
  const lost = report.loss.reduce((sum, loss) => sum + loss.records, 0);
  const stopped = ending.alarm ? [] : report.processes.filter(({ fate }) => fate === "killed");
  return section(
    "Summary",
    tiles([
      ["Length", duration(report.to_ns - report.from_ns)],
      ["CPU time", duration(report.cpu.sampled_ns)],
      ["Samples", count(report.cpu.samples)],
      ["Processes", count(report.process_count)],
      ["Threads", report.thread_count === null ? "–" : count(report.thread_count)],
      ["Records lost", count(lost)],
    ]),
    report.filtered && h("p", { class: "note" }, "Filters chose this part of the recording."),
    ...stopped.map(({ command, signal }) =>
      h("p", { class: "note" }, `${command} died of signal ${signal}.`),
    ),
    ...gapNotes(report),
    ...findingCards(data),
  );
}
