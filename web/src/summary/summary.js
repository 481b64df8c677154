// The top of a report: the facts, what is missing, and the findings of `tacho why`.
import { h, hint, section, tiles } from "../base/dom.js";
import { count, duration } from "../base/format.js";

/** @typedef {{ process: string, pid: number, thread: string, at_least: boolean }} Waiter */
/** @typedef {{ kind: string, start_ns: number, threads: Waiter[] }} Deadlock */

/** @type {(report: { crashes: unknown, deadlocks?: Deadlock[] }) => HTMLElement[]} */
function deadlockNotes({ deadlocks = [] }) {
  return deadlocks.map(({ kind, start_ns, threads }) => {
    const [{ process, pid, thread }] = threads;
    const cause =
      kind !== "cycle"
        ? `${thread} waits for a lock whose holder is gone`
        : threads.length === 1
          ? `${thread} waits for itself`
          : `${threads.length} threads wait for each other`;
    const bound = threads.every(({ at_least }) => at_least) ? " or before" : "";
    const when = `${duration(start_ns)} into the recording${bound}`;
    return h("p", { class: "note loss" }, `${process} (pid ${pid}) deadlocked ${when}: ${cause}.`);
  });
}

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
    ...filters.map((text) => h("p", { class: "note" }, prefix + text)),
    ...[...losses, ...gaps.notices].map((text) => h("p", { class: "note loss" }, prefix + text)),
    ...gaps.caveats.map(({ text }) => h("p", { class: "note" }, prefix + text)),
  ];
}

/** @type {(finding: Finding) => HTMLElement} */
function findingCard(finding) {
  const bars = finding.causes.map(({ kind, share, text }) =>
    h("div", { class: kind, style: `width: ${100 * share}%`, title: text }),
  );
  const causes = finding.causes.map((cause, index) => {
    const details = Object.entries(cause.details).flatMap(([label, text]) => [
      h("dt", {}, label),
      h("dd", {}, text),
    ]);
    const summary = h("summary", {}, h("i", { class: cause.kind }), cause.text);
    return h("details", index === 0 ? { open: "" } : {}, summary, h("dl", {}, ...details));
  });
  return h(
    "div",
    { class: "card finding" },
    h("h3", {}, finding.population),
    h("p", {}, finding.comparison),
    bars.length > 0 && h("div", { class: "shares", "aria-hidden": "true" }, ...bars),
    ...causes,
    ...[finding.rest, ...finding.clues].map((text) => h("p", {}, text)),
    ...finding.caveats.map(({ text }) => hint(text)),
  );
}

/** @type {(data: ReportData) => HTMLElement} */
export function summarySection({ report, findings }) {
  const lost = report.loss.reduce((sum, loss) => sum + loss.records, 0);
  const killed = report.processes.filter(
    (process) =>
      process.fate === "killed" && !report.crashes.some(({ pid }) => pid === process.pid),
  );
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
    ...report.crashes.map(({ process, pid, summary }) =>
      h("p", { class: "note loss" }, `${process} (pid ${pid}) crashed: ${summary}`),
    ),
    ...deadlockNotes(report),
    ...killed.map(({ command, signal }) =>
      h(
        "p",
        { class: "note loss" },
        `${command} ${signal ? `died of signal ${signal}` : "crashed or was killed"}.`,
      ),
    ),
    ...gapNotes(report),
    ...findings.slice(0, 1).map(findingCard),
    findings.length > 1 &&
      h(
        "details",
        {},
        h("summary", {}, `More findings (${findings.length - 1})`),
        ...findings.slice(1).map(findingCard),
      ),
  );
}
