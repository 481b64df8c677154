// The figures of a counter: its words, its scale and its extremes over a stretch.
import { bytes, duration } from "../base/format.js";

const POINTS_PER_BLOCK = 64;

/** @typedef {{ low: number, high: number, area: number, known_ns: number }} CounterSpan */

/** @type {WeakMap<CounterTrack, { blocks: CounterSpan[], low: number, high: number }>} */
const counterOutlines = new WeakMap();

/** @type {(counter: CounterTrack, value: number) => string} */
export function counterAmount({ unit }, value) {
  if (!Number.isFinite(value)) return "not known";
  if (unit === "bytes") return bytes(value);
  if (unit === "ns") return duration(value);
  if (unit === "cores") return `${value.toFixed(2)} cores`;
  const digits = Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : {};
  return value.toLocaleString("en-US", { maximumFractionDigits: 0, ...digits });
}

/** @type {(span: CounterSpan, part: CounterSpan) => void} */
function counterSpanAdd(span, part) {
  span.low = Math.min(span.low, part.low);
  span.high = Math.max(span.high, part.high);
  span.area += part.area;
  span.known_ns += part.known_ns;
}

/**
 * From the point `index`, which holds at `from_ns`, up to `to_ns`.
 * @type {(counter: CounterTrack, index: number, from_ns: number, to_ns: number, blocks: CounterSpan[]) => CounterSpan}
 */
export function counterSpan({ time_ns, level, low, high }, index, from_ns, to_ns, blocks) {
  const span = { low: Infinity, high: -Infinity, area: 0, known_ns: 0 };
  for (; index < level.length && time_ns[index] < to_ns; index++) {
    const block = index % POINTS_PER_BLOCK === 0 && blocks[index / POINTS_PER_BLOCK];
    if (block && time_ns[index] >= from_ns && time_ns[index + POINTS_PER_BLOCK] <= to_ns) {
      counterSpanAdd(span, block);
      index += POINTS_PER_BLOCK - 1;
    } else if (Number.isFinite(level[index])) {
      const known_ns = Math.min(to_ns, time_ns[index + 1]) - Math.max(from_ns, time_ns[index]);
      const area = level[index] * known_ns;
      counterSpanAdd(span, { low: low[index], high: high[index], area, known_ns });
    }
  }
  return span;
}

/** @type {(counter: CounterTrack) => { blocks: CounterSpan[], low: number, high: number }} */
export function counterOutline(counter) {
  let outline = counterOutlines.get(counter);
  if (outline) return outline;
  const { time_ns } = counter;
  const blocks = [];
  for (let index = 0; index + POINTS_PER_BLOCK < time_ns.length; index += POINTS_PER_BLOCK)
    blocks.push(counterSpan(counter, index, time_ns[index], time_ns[index + POINTS_PER_BLOCK], []));
  const { low, high } = counterSpan(counter, 0, -Infinity, Infinity, []);
  counterOutlines.set(counter, (outline = { blocks, low, high }));
  return outline;
}

/** @type {(counter: CounterTrack) => string} */
export function counterRange(counter) {
  const { low, high } = counterOutline(counter);
  const [least, most] = [low, high].map((value) => counterAmount(counter, value));
  return least === most ? most : `${least.replace(" cores", "")} to ${most}`;
}
