// One instance from its start to its end.
import { h, hint } from "../base/dom.js";
import { count, duration } from "../base/format.js";

/**
 * Puts each event in the first lane that is free, outer ones first.
 * @type {(events: TimelineEvent[]) => TimelineEvent[][]}
 */
function lanesOf(events) {
  /** @type {TimelineEvent[][]} */
  const lanes = [];
  for (const event of events.sort((a, b) => a[1] - b[1] || b[2] - a[2])) {
    const free = lanes.find(
      (lane) => lane[lane.length - 1][1] + lane[lane.length - 1][2] <= event[1],
    );
    if (free) free.push(event);
    else lanes.push([event]);
  }
  return lanes;
}

/** @type {(instance: Instance, longest_ns: number) => HTMLElement} */
export function timelineOf(instance, longest_ns) {
  const status = h("p", { class: "status", "aria-live": "polite" });
  /** @type {(event: TimelineEvent) => HTMLElement} */
  const box = ([kind, start_ns, duration_ns, text]) => {
    const style = `left: ${(100 * start_ns) / longest_ns}%; width: ${(100 * duration_ns) / longest_ns}%`;
    const element = h(
      "div",
      { class: `box ${kind}`, style },
      duration_ns > longest_ns / 60 && text,
    );
    const when = `${duration_ns > 0 ? duration(duration_ns) : kind === "cpu" ? "CPU sample" : "instant"}, at ${duration(start_ns)}`;
    element.onmouseenter = element.onfocus = () =>
      status.replaceChildren(h("b", {}, text), h("span", {}, when));
    if (duration_ns > longest_ns / 20) element.tabIndex = 0;
    return element;
  };
  /** @type {(event: TimelineEvent) => string} */
  const rowOf = ([kind]) => ({ zone: "Zones", marker: "Markers" })[kind] ?? "State";
  const rows = ["Zones", "State", "Markers"].flatMap((title) =>
    lanesOf(instance.events.filter((event) => rowOf(event) === title)).map((lane, index) =>
      h(
        "div",
        { class: "lane" },
        h("span", {}, index === 0 && title),
        h("div", {}, ...lane.map(box)),
      ),
    ),
  );
  const context = instance.context ? `, context ${instance.context}` : "";
  const where = `${instance.thread}, at ${(instance.start_ns / 1e9).toFixed(6)} s${context}`;
  const more =
    instance.left_out > 0 && hint(`${count(instance.left_out)} shorter events are left out.`);
  return h(
    "div",
    { class: "instance" },
    h("h4", {}, duration(instance.duration_ns), h("small", {}, where)),
    ...rows,
    status,
    more,
  );
}
