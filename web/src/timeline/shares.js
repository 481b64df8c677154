// What fills a stretch of a lane, at a cost that does not grow with the events in it.
import { TONE_COUNT } from "./palette.js";

/** Running totals are kept at every so many slices. */
const SLICES_PER_TOTAL = 16;

/** @type {WeakMap<Slices, Float64Array>} */
const runningTotals = new WeakMap();

/**
 * The first index from `low` whose value is at least `least`. It looks nearby first.
 * @param {Float64Array} sorted
 * @param {number} least
 */
export function firstAtLeast(sorted, least, low = 0) {
  let high = low;
  for (let stride = 1; high < sorted.length && sorted[high] < least; stride *= 2) {
    low = high + 1;
    high += stride;
  }
  high = Math.min(high, sorted.length);
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < least) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The first index of which `holds` is true, if it is of all later ones too.
 * @type {<Item>(items: Item[], holds: (item: Item) => boolean) => number}
 */
export function firstWhere(items, holds) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (holds(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * An instant weighs a nanosecond, so that it leaves a trace.
 * @type {(slices: Slices, index: number) => number}
 */
const sliceWeight = (slices, index) =>
  Math.max(1, (slices.end_ns[index] - slices.start_ns[index]) * slices.fill[index]);

/** @type {(slices: Slices, tones: Uint8Array) => Float64Array} */
function runningTotalsOf(slices, tones) {
  let totals = runningTotals.get(slices);
  if (totals) return totals;
  const length = slices.label.length;
  totals = new Float64Array((Math.floor(length / SLICES_PER_TOTAL) + 1) * TONE_COUNT);
  const sums = new Float64Array(TONE_COUNT);
  for (let index = 0; index < length;) {
    sums[tones[slices.label[index]]] += sliceWeight(slices, index);
    if (++index % SLICES_PER_TOTAL === 0) totals.set(sums, (index / SLICES_PER_TOTAL) * TONE_COUNT);
  }
  runningTotals.set(slices, totals);
  return totals;
}

/** @type {(sums: Float64Array, slices: Slices, tones: Uint8Array, first: number, end: number) => void} */
function addWholeSlices(sums, slices, tones, first, end) {
  if (end - first >= 2 * SLICES_PER_TOTAL) {
    const totals = runningTotalsOf(slices, tones);
    const low = Math.ceil(first / SLICES_PER_TOTAL);
    const high = Math.floor(end / SLICES_PER_TOTAL);
    for (let tone = 0; tone < TONE_COUNT; tone++)
      sums[tone] += totals[high * TONE_COUNT + tone] - totals[low * TONE_COUNT + tone];
    addWholeSlices(sums, slices, tones, first, low * SLICES_PER_TOTAL);
    first = high * SLICES_PER_TOTAL;
  }
  for (let index = first; index < end; index++)
    sums[tones[slices.label[index]]] += sliceWeight(slices, index);
}

/**
 * Sets `sums` to each tone's time in a range, given the first slice that ends in or after it.
 * Returns the first slice that starts after it.
 * @param {Float64Array} sums
 * @param {Slices} slices
 * @param {Uint8Array} tones
 * @param {number} first
 * @param {number} from_ns
 * @param {number} to_ns
 */
export function sharesSum(sums, slices, tones, first, from_ns, to_ns) {
  const end = firstAtLeast(slices.start_ns, to_ns, first);
  for (let tone = 0; tone < TONE_COUNT; tone++) sums[tone] = 0;
  // Only the first and the last can reach out of the range.
  for (let index = first; index < end; index += Math.max(1, end - 1 - first)) {
    const start_ns = slices.start_ns[index];
    const end_ns = slices.end_ns[index];
    const inside_ns = Math.min(end_ns, to_ns) - Math.max(start_ns, from_ns);
    sums[tones[slices.label[index]]] +=
      start_ns === end_ns ? Math.min(1, to_ns - from_ns) : inside_ns * slices.fill[index];
  }
  addWholeSlices(sums, slices, tones, first + 1, end - 1);
  return end;
}

/**
 * How many of the lanes are filled at a time, on average over each of `bins` equal steps.
 * @param {Slices[]} lanes
 * @param {(label: number) => boolean} counts
 * @param {{ from_ns: number, to_ns: number }} range
 * @param {number} bins
 * @returns {Omit<CounterTrack, "name" | "unit">}
 */
export function loadOfLanes(lanes, counts, { from_ns, to_ns }, bins) {
  const step_ns = Math.max(1, to_ns - from_ns) / bins;
  const level = new Float64Array(bins);
  for (const { start_ns, end_ns, label, fill } of lanes) {
    for (let index = 0; index < label.length; index++) {
      if (!counts(label[index])) continue;
      const start = Math.max(0, (start_ns[index] - from_ns) / step_ns);
      const end = Math.min(bins, (end_ns[index] - from_ns) / step_ns);
      for (let bin = Math.floor(start); bin < end; bin++)
        level[bin] += (Math.min(end, bin + 1) - Math.max(start, bin)) * fill[index];
    }
  }
  const time_ns = Float64Array.from({ length: bins + 1 }, (_, bin) => from_ns + bin * step_ns);
  return { time_ns, level, low: level, high: level };
}
