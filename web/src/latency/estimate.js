// The stacks of a range of the histogram, which weigh exactly what its instances took.
// src/tool/analysis/duration_stacks.h says why brief instances have theirs in common.
import { count, duration, percent } from "../base/format.js";
import { barsSum } from "./histogram.js";

const NOTABLE_SHARE = 0.001;

/**
 * The same stacks with `total` among them, in whole numbers.
 * @type {(layer: Layer, total: number) => Layer}
 */
function layerScaled(layer, total) {
  const whole = layer.reduce((sum, value, index) => sum + (index % 2) * value, 0);
  const scaled = [];
  let [seen, given] = [0, 0];
  for (let at = 0; at < layer.length && whole > 0; at += 2) {
    seen += layer[at + 1];
    const due = Math.round(total * (seen / whole));
    if (due > given) scaled.push(layer[at], due - given);
    given = due;
  }
  return scaled;
}

/** @type {(all: Latencies, latency: Latency, chosen: DurationBar[]) => FlameContent} */
export function estimateContent({ unsampled_node }, { brief }, chosen) {
  const shared = [...brief.layer, unsampled_node, brief.unsampled_ns];
  const unsampled_ns = barsSum(chosen, "unsampled_ns");
  return {
    layers: [
      ...chosen.map((bar) => bar.layer),
      layerScaled(shared, barsSum(chosen, "brief_ns")),
      unsampled_ns > 0 ? [unsampled_node, unsampled_ns] : [],
    ],
    amount: duration,
  };
}

/** @type {(samples: number) => string} */
const cpuSamplesText = (samples) => `${count(samples)} CPU sample${samples === 1 ? "" : "s"}`;

/** @type {(latency: Latency, chosen: DurationBar[]) => string} */
export function estimateWords({ bars, brief }, chosen) {
  const [total_ns, brief_ns] = [barsSum(chosen, "total_ns"), barsSum(chosen, "brief_ns")];
  const isBorrowed =
    brief.samples > 0 &&
    brief_ns >= NOTABLE_SHARE * total_ns &&
    brief_ns < barsSum(bars, "brief_ns");
  const samples = barsSum(chosen, "samples") + (brief_ns > 0 ? brief.samples : 0);
  const measured = `The total of ${duration(total_ns)} is measured. Its division among stacks is estimated from waits and ${cpuSamplesText(samples)}.`;
  if (!isBorrowed) return measured;
  return `${measured} ${duration(brief_ns)} of it (${percent(brief_ns, total_ns)}) is divided as in all instances that ran for under ${duration(brief.under_ns)}, chosen or not: taking a sample moves one so brief to another bar.`;
}
