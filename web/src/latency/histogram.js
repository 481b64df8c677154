// A zone's histogram. The key `durations` of the address has the range of bars that is chosen.
import { chartAxis, themeColour } from "../base/chart.js";
import { button, h, hint, menu } from "../base/dom.js";
import { count, duration, percent } from "../base/format.js";
import { stateSet } from "../base/state.js";
import { rangeOfState, rangeText } from "../timeline/selection.js";
import { decadeTicks, sweepChartNew } from "./plot.js";

const HISTOGRAM_HINT = "Drag across the bars to choose a range. Both axes are logarithmic.";

/** @type {(bars: DurationBar[], key: "count" | "total_ns" | "brief_ns" | "unsampled_ns" | "samples") => number} */
export const barsSum = (bars, key) => bars.reduce((sum, bar) => sum + bar[key], 0);

/**
 * Those that the address's range touches, or else all.
 * @type {(latency: Latency) => DurationBar[]}
 */
export function barsChosen({ bars }) {
  const [from_ns, to_ns] = rangeOfState("durations") ?? [0, Infinity];
  const chosen = bars.filter((bar) => bar.to_ns > from_ns && bar.from_ns < to_ns);
  return chosen.length > 0 ? chosen : bars;
}

/** @type {(bars: DurationBar[], first: number, last: number) => void} */
function barsChoose(bars, first, last) {
  const isAll = first === 0 && last === bars.length - 1;
  stateSet({ durations: isAll ? null : rangeText(bars[first].from_ns, bars[last].to_ns) });
}

/**
 * Bar i stands between i and i + 1.
 * @type {(latency: Latency) => Parameters<typeof sweepChartNew>[1]}
 */
function histogramOptions(latency) {
  const { bars } = latency;
  const edges = [...bars.map((bar) => bar.from_ns), bars[bars.length - 1].to_ns];
  const colours = () => {
    const chosen = barsChosen(latency);
    return bars.map((bar) => themeColour(chosen.includes(bar) ? "--accent" : "--line")());
  };
  const paths = uPlot.paths.bars?.({
    size: [0.88, Infinity],
    disp: { fill: { unit: 3, values: colours } },
  });
  return {
    scales: {
      x: { time: false, range: [0, bars.length] },
      y: { distr: 3, range: [0.5, 2 * Math.max(...bars.map((bar) => bar.count))] },
    },
    series: [{}, { width: 0, fill: themeColour("--accent"), points: { show: false }, paths }],
    axes: [
      chartAxis({
        incrs: [1, 2, 4, 8, 16, 32, 64, 128],
        space: 64,
        size: 30,
        grid: { show: false },
        values: (_, ticks) => ticks.map((tick) => duration(edges[tick])),
      }),
      chartAxis({
        size: 76,
        splits: decadeTicks,
        filter: (_, ticks) => ticks,
        values: (_, ticks) => ticks.map(count),
      }),
    ],
  };
}

/** @type {(holder: HTMLElement, latency: Latency, status: HTMLElement) => import("uplot")} */
function histogramPlot(holder, latency, status) {
  const { bars } = latency;
  /** @type {(x: number) => number} */
  const barAt = (x) => Math.max(0, Math.min(bars.length - 1, Math.floor(chart.posToVal(x, "x"))));
  const heights = bars.map((bar) => bar.count || null);
  const chart = sweepChartNew(
    holder,
    histogramOptions(latency),
    [bars.map((_, i) => i + 0.5), heights],
    {
      point(x) {
        const bar = bars[barAt(x)];
        status.textContent = `${duration(bar.from_ns)} to ${duration(bar.to_ns)}: ${count(bar.count)}, ${duration(bar.total_ns)} in all`;
      },
      click: (x) => barsChoose(bars, barAt(x), barAt(x)),
      sweep: (left, right) => barsChoose(bars, barAt(left), barAt(right)),
    },
  );
  holder.onpointerleave = () => (status.textContent = HISTOGRAM_HINT);
  return chart;
}

/**
 * Call `draw` whenever the chosen range changes.
 * @type {(latency: Latency) => { element: HTMLElement, chart: import("uplot"), draw: () => void }}
 */
export function histogramCard(latency) {
  const { bars } = latency;
  const from = menu(
    "Shortest duration",
    bars.map((bar) => duration(bar.from_ns)),
  );
  const to = menu(
    "Longest duration",
    bars.map((bar) => duration(bar.to_ns)),
  );
  const ends = () => [from.selectedIndex, to.selectedIndex];
  from.onchange = () => barsChoose(bars, from.selectedIndex, Math.max(...ends()));
  to.onchange = () => barsChoose(bars, Math.min(...ends()), to.selectedIndex);
  const all = button("All", () => stateSet({ durations: null }));
  const words = h("output", { class: "chosen" });
  const [holder, status] = [h("div", { class: "plot histogram" }), hint(HISTOGRAM_HINT)];
  const chart = histogramPlot(holder, latency, status);
  const draw = () => {
    const chosen = barsChosen(latency);
    const instances = barsSum(chosen, "count");
    from.selectedIndex = bars.indexOf(chosen[0]);
    to.selectedIndex = from.selectedIndex + chosen.length - 1;
    words.textContent = `${count(instances)} of ${count(latency.count)} recorded (${percent(instances, latency.count)}), ${duration(barsSum(chosen, "total_ns"))} in all`;
    // The first drawing is still to come, and redraw() would take its scales away.
    if (chart.status === 1) chart.redraw();
  };
  const title = h("h3", {}, "Instances by duration");
  const toolbar = h("div", { class: "toolbar" }, title, from, "to", to, words, all);
  return { element: h("div", { class: "card" }, toolbar, holder, status), chart, draw };
}
