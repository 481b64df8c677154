// A zone's latency over time. Each spike leads to the timeline.
import { chartAxis, themeColour } from "../base/chart.js";
import { h, hint } from "../base/dom.js";
import { count, duration } from "../base/format.js";
import { momentText } from "../timeline/axis.js";
import { rangeText, timelineOpen } from "../timeline/selection.js";
import { withMargins } from "../timeline/viewport.js";
import { decadeTicks, sweepChartNew } from "./plot.js";

/** @type {(latency: Latency, column: LatencyColumn) => void} */
function spikeOpen({ slowest }, [, , , duration_ns, start_ns, thread]) {
  const known = slowest.find((it) => it.start_ns === start_ns && it.duration_ns === duration_ns);
  const zoom = rangeText(...withMargins(start_ns, start_ns + Math.max(duration_ns, 1)));
  timelineOpen(known ? { spot: known.spot } : { zoom, top: `t${thread}` });
}

/** @type {(all: Latencies, column: LatencyColumn) => string} */
function spikeWords({ column_ns }, [, instances, median_ns, duration_ns, start_ns]) {
  const slowest = `${duration(duration_ns)} at ${momentText(start_ns, 100 * column_ns)}`;
  if (instances === 1) return slowest;
  return `${slowest}: the slowest of ${count(instances)} in ${duration(column_ns)}, with a median of about ${duration(median_ns)}`;
}

/**
 * Ticks of a time axis, with the digits that tell them apart.
 * @type {(chart: import("uplot"), ticks_ns: number[], axis: number, space: number, step_ns: number) => string[]}
 */
function spikeTimeLabels(_chart, ticks_ns, _axis, _space, step_ns) {
  const digits = Math.max(0, 9 - Math.floor(Math.log10(step_ns)));
  return ticks_ns.map((ns) => `${(ns / 1e9).toFixed(digits)} s`);
}

/** @type {(all: Latencies, latency: Latency) => Parameters<typeof sweepChartNew>[1]} */
function spikesOptions({ from_ns, column_ns, column_count }, { columns, slowest }) {
  const least_ns = Math.max(1, Math.min(...columns.map(([, , median_ns]) => median_ns)));
  const low = 10 ** Math.floor(Math.log10(least_ns));
  /** @type {(colour: string, size: number) => import("uplot").Series} */
  const dots = (colour, size) => ({
    paths: () => null,
    points: { show: true, size, width: 0, fill: themeColour(colour) },
  });
  return {
    scales: {
      x: { time: false, range: [from_ns, from_ns + column_ns * column_count] },
      y: { distr: 3, range: [low, Math.max(10 * low, 2 * slowest[0].duration_ns)] },
    },
    series: [{}, dots("--faint", 3), dots("--accent", 5)],
    axes: [
      chartAxis({ space: 56, size: 30, values: spikeTimeLabels }),
      chartAxis({
        size: 60,
        splits: decadeTicks,
        filter: (_, ticks) => ticks,
        values: (_, ticks) => ticks.map((ns) => duration(ns).replace(/\.0+/, "")),
      }),
    ],
  };
}

/**
 * The column that a key leads to. Up and down go by duration.
 * @type {(columns: LatencyColumn[], at: number, key: string) => number | undefined}
 */
function spikeAfterKey(columns, at, key) {
  const ranked = [...columns.keys()].sort((a, b) => columns[a][3] - columns[b][3]);
  const rank = ranked.indexOf(at);
  return {
    ArrowLeft: Math.max(0, at - 1),
    ArrowRight: Math.min(columns.length - 1, at + 1),
    ArrowUp: ranked[rank + 1] ?? at,
    ArrowDown: ranked[rank - 1] ?? at,
    Home: 0,
    End: columns.length - 1,
  }[key];
}

/** @type {(all: Latencies, latency: Latency) => { element: HTMLElement, chart: import("uplot") }} */
export function spikesCard(all, latency) {
  const { columns } = latency;
  const times = columns.map(([, , , , start_ns]) => start_ns);
  const medians = columns.map(([, , median_ns]) => Math.max(1, median_ns));
  const highs = columns.map(([, , , duration_ns]) => Math.max(1, duration_ns));
  const status = h("output", { class: "spike" });
  const ring = h("i", { class: "spike-ring" });
  const label = `Latency of ${latency.name} over time`;
  const attributes = { tabindex: "0", role: "application", "aria-label": label };
  const holder = h("div", { class: "plot spikes", ...attributes });

  let current = highs.indexOf(Math.max(...highs));
  /** @type {(at: number) => [x: number, y: number]} */
  const placeOf = (at) => [chart.valToPos(times[at], "x"), chart.valToPos(highs[at], "y")];
  const mark = () => {
    const [x, y] = placeOf(current);
    Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
    status.textContent = spikeWords(all, columns[current]);
  };
  /** @type {(x: number, y: number) => void} */
  const point = (x, y) => {
    const gaps = times.map((_, at) => placeOf(at)).map((it) => Math.hypot(it[0] - x, it[1] - y));
    current = gaps.indexOf(Math.min(...gaps));
    mark();
  };
  const options = { ...spikesOptions(all, latency), hooks: { draw: [mark] } };
  const chart = sweepChartNew(holder, options, [times, medians, highs], {
    point,
    click(x, y) {
      point(x, y);
      spikeOpen(latency, columns[current]);
    },
    sweep: (left, right) =>
      timelineOpen({ zoom: rangeText(chart.posToVal(left, "x"), chart.posToVal(right, "x")) }),
  });
  chart.over.append(ring);
  holder.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") return spikeOpen(latency, columns[current]);
    const next = spikeAfterKey(columns, current, event.key);
    if (next === undefined) return;
    event.preventDefault();
    current = next;
    mark();
  };
  const key = hint(
    `Blue is the slowest instance that began in each ${duration(all.column_ns)}, and grey the median. Choose one or drag across a stretch to open the timeline, or use the arrow keys and Enter.`,
  );
  const title = h("h3", {}, "Latency over time");
  return { element: h("div", { class: "card" }, title, holder, status, key), chart };
}
