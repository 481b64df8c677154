// The table of zones, and for the one that the key `zone` of the address names: latency over time,
// the slowest instances, the histogram and the flame graph of a range of it.
import { button, choiceGet, h, menu, section, table } from "../base/dom.js";
import { count, duration } from "../base/format.js";
import { stateSet, stateWatch } from "../base/state.js";
import { Flame } from "../profile/flame.js";
import { momentText } from "../timeline/axis.js";
import { spotlightLink } from "../timeline/selection.js";
import { estimateContent, estimateWords } from "./estimate.js";
import { barsChosen, histogramCard } from "./histogram.js";
import { spikesCard } from "./spikes.js";

/** @type {(zone: string) => void} */
const zoneChoose = (zone) =>
  stateSet({ zone, durations: null, latency_frame: null, latency_callers: null });

/** @type {(instance: SlowInstance) => HTMLElement} */
function slowInstanceRow({ spot, start_ns, duration_ns, context, steps }) {
  const when = `at ${momentText(start_ns, 100 * duration_ns)}${context ? `, context ${context}` : ""}`;
  const chain = steps.map(({ who, text }) => h("li", {}, h("b", {}, who), ` ${text}`));
  return h(
    "div",
    { class: "instance" },
    h("div", {}, spotlightLink(spot, duration(duration_ns)), h("small", {}, when)),
    h("ol", { class: "chain" }, ...chain),
  );
}

/** @type {(latency: Latency) => HTMLElement} */
function slowestCard({ slowest }) {
  const title = h("h3", {}, "The slowest", h("small", {}, "Each opens on the timeline"));
  return h("div", { class: "card" }, title, ...slowest.map(slowInstanceRow));
}

/** @type {(data: ReportData, names: string[]) => HTMLElement} */
function latencyPanel(data, names) {
  const { zones, name_count } = data.latency;
  const named = [...data.findings, ...data.report.zones].map(({ name }) => name);
  const byInterest = [...named.filter((name) => names.includes(name)), ...names];
  const picker = menu("Zone", names);
  picker.onchange = () => zoneChoose(names[picker.selectedIndex]);
  const more = name_count > names.length && `The ${names.length} longest of ${count(name_count)}`;
  const cards = h("div");
  const flame = new Flame(data, "latency_", h("h3", {}, "Where those spent their time"));
  const estimate = h("p", { class: "estimate" });
  flame.toolbar.after(estimate);

  /** @type {import("uplot")[]} */
  let charts = [];
  let drawRange = () => {};
  stateWatch(["zone"], () => {
    picker.selectedIndex = names.indexOf(choiceGet("zone", byInterest));
    const latency = zones[picker.selectedIndex];
    const [spikes, histogram] = [spikesCard(data.latency, latency), histogramCard(latency)];
    for (const chart of charts) chart.destroy();
    charts = [spikes.chart, histogram.chart];
    cards.replaceChildren(spikes.element, slowestCard(latency), histogram.element);
    drawRange = () => {
      histogram.draw();
      flame.show(estimateContent(data.latency, latency, barsChosen(latency)));
      estimate.textContent = estimateWords(latency, barsChosen(latency));
    };
  });
  stateWatch(["zone", "durations"], () => drawRange());
  const toolbar = h("label", { class: "toolbar" }, "Instances of", picker, more);
  return h("div", {}, toolbar, cards, flame.element);
}

/** @type {(data: ReportData) => HTMLElement | false} */
export function latencySection(data) {
  const names = data.latency.zones.map((latency) => latency.name);
  const rows = data.report.zones.map((zone) => [
    names.includes(zone.name)
      ? button(zone.name, () => zoneChoose(zone.name), { class: "link" })
      : zone.name,
    count(zone.calls),
    ...[zone.total_ns, zone.p50_ns, zone.p99_ns, zone.max_ns].map(duration),
    count(zone.open_calls),
  ]);
  return (
    rows.length + names.length > 0 &&
    section(
      "Latency",
      rows.length > 0 && table(["Zone", "Calls", "Total", "p50", "p99", "Max", "Not ended"], rows),
      names.length > 0 && latencyPanel(data, names),
    )
  );
}
