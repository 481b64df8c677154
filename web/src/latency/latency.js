// A zone's histogram, the flame graph of a range of it, and its slowest instances.
import { chartAxis, chartNew, themeColour } from "../base/chart.js";
import { h, hint, menu, section, table } from "../base/dom.js";
import { Flame } from "../profile/flame.js";
import { count, duration, percent } from "../base/format.js";
import { spotlightLink } from "../timeline/selection.js";

/**
 * Bar i stands between i and i + 1.
 * @type {(holder: HTMLElement, latency: Latency, isChosen: (bar: number) => boolean, choose: (first: number, last: number) => void) => import("uplot")}
 */
function histogramNew(holder, { bars }, isChosen, choose) {
  const edges = [...bars.map((bar) => bar.from_ns), bars[bars.length - 1].to_ns];
  /** @type {(chart: import("uplot"), pixel: number) => number} */
  const barAt = (chart, pixel) =>
    Math.max(0, Math.min(bars.length - 1, Math.floor(chart.posToVal(pixel, "x"))));
  const colours = () => bars.map((_, bar) => themeColour(isChosen(bar) ? "--accent" : "--line")());
  const highest = Math.max(...bars.map((bar) => bar.count));
  const chart = chartNew(
    holder,
    {
      height: 200,
      scales: {
        x: { time: false, range: [0, bars.length] },
        y: { distr: 3, range: [0.5, 2 * highest] },
      },
      cursor: { drag: { x: true, setScale: false }, y: false, points: { show: false } },
      series: [
        {
          label: "Duration",
          value: (_, at) =>
            at === null ? "–" : `${duration(edges[at - 0.5])} to ${duration(edges[at + 0.5])}`,
        },
        {
          label: "Instances",
          value: (_, value) => count(value ?? 0),
          width: 0,
          fill: themeColour("--accent"),
          points: { show: false },
          paths: uPlot.paths.bars?.({
            size: [0.88, Infinity],
            disp: { fill: { unit: 3, values: colours } },
          }),
        },
      ],
      axes: [
        chartAxis({
          incrs: [1, 2, 4, 8, 16, 32],
          space: 70,
          size: 30,
          grid: { show: false },
          values: (_, ticks) => ticks.map((tick) => duration(edges[tick])),
        }),
        chartAxis({
          size: 76,
          splits: () => Array.from(String(highest), (_, power) => 10 ** power),
          filter: (_, ticks) => ticks,
          values: (_, ticks) => ticks.map(count),
        }),
      ],
    },
    [bars.map((_, bar) => bar + 0.5), bars.map((bar) => bar.count || null)],
  );
  chart.over.addEventListener("mousedown", (down) => {
    const { left } = chart.over.getBoundingClientRect();
    /** @type {(up: MouseEvent) => void} */
    const release = (up) => {
      const ends = [down, up].map((event) => barAt(chart, event.clientX - left));
      chart.setSelect({ left: 0, width: 0, top: 0, height: 0 }, false);
      choose(Math.min(...ends), Math.max(...ends));
    };
    window.addEventListener("mouseup", release, { once: true });
  });
  return chart;
}

/** @type {(data: ReportData, latency: Latency) => HTMLElement[]} */
function latencyPanel(data, latency) {
  const { bars } = latency;
  const from = menu(
    "Shortest duration",
    bars.map((bar) => duration(bar.from_ns)),
  );
  const to = menu(
    "Longest duration",
    bars.map((bar) => duration(bar.to_ns)),
  );
  const chosen = h("output", { class: "chosen" });
  const holder = h("div", { class: "histogram" });
  const flame = new Flame(data, "latency_", h("h3", {}, "Where those spent their time"));

  /** @type {(bar: number) => boolean} */
  const isChosen = (bar) => bar >= from.selectedIndex && bar <= to.selectedIndex;
  /** @type {(first: number, last: number) => void} */
  const choose = (first, last) => {
    from.selectedIndex = first;
    to.selectedIndex = last;
    const range = bars.slice(first, last + 1);
    const instances = range.reduce((sum, bar) => sum + bar.count, 0);
    chosen.textContent = `${count(instances)} of ${count(latency.count)} recorded (${percent(instances, latency.count)})`;
    flame.show({
      layers: range.map((bar) => bar.layer),
      amount: duration,
      thinned: range.some((bar) => bar.thinned),
    });
    chart.redraw();
  };
  const chart = histogramNew(holder, latency, isChosen, choose);
  from.onchange = () => choose(from.selectedIndex, Math.max(from.selectedIndex, to.selectedIndex));
  to.onchange = () => choose(Math.min(from.selectedIndex, to.selectedIndex), to.selectedIndex);
  choose(0, bars.length - 1);

  const toolbar = h("div", { class: "toolbar" }, h("h3", {}, latency.name), from, "to", to, chosen);
  const drawn =
    data.sample_stride > 1 ? ` The flame graph is from one sample in ${data.sample_stride}.` : "";
  const timelines = latency.slowest.map((instance) =>
    h("p", {}, spotlightLink(instance.spot, duration(instance.duration_ns))),
  );
  return [
    h(
      "div",
      { class: "card" },
      toolbar,
      holder,
      hint(`Drag across the bars to choose a range. Both axes are logarithmic.${drawn}`),
    ),
    flame.element,
    h("div", { class: "card" }, h("h3", {}, "The slowest"), ...timelines),
  ];
}

/** @type {(data: ReportData) => HTMLElement | false} */
export function latencySection(data) {
  const { latencies, report } = data;
  const names = latencies.map((latency) => latency.name);
  const picker = menu("Zone", names);
  const panel = h("div");
  /** @type {(index: number) => void} */
  const show = (index) => {
    picker.selectedIndex = index;
    panel.replaceChildren(...latencyPanel(data, latencies[index]));
  };
  picker.onchange = () => show(picker.selectedIndex);
  if (latencies.length > 0) show(0);

  const rows = report.zones.map((zone) => {
    const link = h("button", { class: "link" }, zone.name);
    link.onclick = () => show(names.indexOf(zone.name));
    return [
      names.includes(zone.name) ? link : zone.name,
      count(zone.calls),
      ...[zone.total_ns, zone.p50_ns, zone.p99_ns, zone.max_ns].map(duration),
      count(zone.open_calls),
    ];
  });
  const more =
    data.latency_names > names.length &&
    `The ${names.length} longest of ${count(data.latency_names)}`;
  return (
    rows.length + names.length > 0 &&
    section(
      "Latency",
      rows.length > 0 && table(["Zone", "Calls", "Total", "p50", "p99", "Max", "Not ended"], rows),
      names.length > 0 && h("label", { class: "toolbar" }, "Histogram of", picker, more),
      panel,
    )
  );
}
