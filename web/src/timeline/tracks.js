// Gauges and counters over time.
import { chartAxis, chartNew, themeColour } from "../base/chart.js";
import { h, hint, section } from "../base/dom.js";
import { bytes, count, duration } from "../base/format.js";

/** @type {(track: Track, report: Summary) => HTMLElement} */
function trackCard(track, report) {
  const amount = track.bytes ? bytes : count;
  /** @type {(index: number) => number[]} */
  const column = (index) => track.points.map((point) => point[index]);
  const range = `${amount(Math.min(...column(2)))} to ${amount(Math.max(...column(3)))}`;
  const title = report.process_count > 1 ? `${track.name} (pid ${track.pid})` : track.name;
  const holder = h("div", { role: "img", "aria-label": `${title}: ${range}` });
  const paths = uPlot.paths.stepped?.({ align: 1 });
  /** @type {(label: string, width: number) => import("uplot").Series} */
  const series = (label, width) => ({
    label,
    width,
    paths,
    stroke: themeColour("--accent"),
    points: { show: width > 0 && track.points.length < 40 },
    value: (_, value) => (value === null ? "–" : amount(value)),
  });
  chartNew(
    holder,
    {
      height: 170,
      scales: { x: { time: false, range: [report.from_ns, report.to_ns] } },
      cursor: { drag: { x: false } },
      series: [
        { label: "Time", value: (_, ns) => duration(ns) },
        series("Last", 1.5),
        series("Low", 0),
        series("High", 0),
      ],
      bands: [{ series: [3, 2], fill: themeColour("--wash") }],
      axes: [
        chartAxis({ values: (_, ticks) => ticks.map(duration), space: 80, size: 30 }),
        chartAxis({ values: (_, ticks) => ticks.map((tick) => amount(tick)), size: 76 }),
      ],
    },
    [column(0), column(1), column(2), column(3)],
  );
  return h("div", { class: "card" }, h("h3", {}, title, h("small", {}, range)), holder);
}

/** @type {(data: ReportData) => HTMLElement | false} */
export function tracksSection(data) {
  const cards = data.tracks.map((track) => trackCard(track, data.report));
  const more = data.more_tracks && hint("There are more. Choose a process with --process.");
  return cards.length > 0 && section("Counters", h("div", { class: "columns" }, ...cards), more);
}
