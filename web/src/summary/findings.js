// The findings of `tacho why`. Each cause leads to its chain on the timeline.
import { disclosure } from "../base/disclosure.js";
import { h, hint } from "../base/dom.js";
import { spotlightLink } from "../timeline/selection.js";

/** @type {(id: string, cause: Cause, beginsOpen: boolean) => HTMLElement} */
function causeRow(id, { kind, text, details, spot }, beginsOpen) {
  const facts = details.flatMap(([label, words]) => [h("dt", {}, label), h("dd", {}, words)]);
  return h(
    "div",
    { class: "cause" },
    disclosure(id, beginsOpen, [h("i", { class: kind }), text], h("dl", {}, ...facts)),
    spot !== null && spotlightLink(spot, "Show on the timeline"),
  );
}

/** @type {(finding: Finding, index: number) => HTMLElement} */
function findingCard(finding, index) {
  const bars = finding.causes.map(({ kind, share, text }) =>
    h("div", { class: kind, style: `width: ${100 * share}%`, title: text }),
  );
  return h(
    "div",
    { class: "card finding" },
    h("h3", {}, finding.population),
    h("p", {}, finding.comparison),
    bars.length > 0 && h("div", { class: "shares", "aria-hidden": "true" }, ...bars),
    ...finding.causes.map((cause, place) => causeRow(`cause${index}.${place}`, cause, place === 0)),
    ...[finding.rest, ...finding.clues].map((text) => text && h("p", {}, text)),
    ...finding.caveats.map(({ text }) => hint(text)),
  );
}

/**
 * Below a crash or a hang all are folded away, where they would read as its cause.
 * @type {(data: ReportData) => (HTMLElement | false)[]}
 */
export function findingCards({ findings, ending }) {
  const cards = findings.map(findingCard);
  const folded = cards.splice(ending.alarm ? 0 : 1);
  const title = ending.alarm
    ? `Latency during the run, which does not explain how it ended (${folded.length})`
    : `More findings (${folded.length})`;
  return [...cards, folded.length > 0 && disclosure("findings", false, [title], ...folded)];
}
