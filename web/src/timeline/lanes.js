// Paints lanes into pixels. A pixel shows the share of its time that each tone takes, and no tone
// that is there gets less than a dot. The work is bounded by the pixels, whatever is in them.
import { count } from "../base/format.js";
import { counterAmount, counterOutline, counterSpan } from "./counters.js";
import { lossesOf } from "./losses.js";
import { TONE_COUNT, TONE_COUNTER, TONE_CPU, TONE_LOST } from "./palette.js";
import { rowsInSight } from "./rows.js";
import { firstAtLeast, firstWhere, sharesSum } from "./shares.js";
import { timeOfX, xOfTime } from "./viewport.js";

const CAPTION_LEAST_WIDTH = 24;
const INSTANT_LEAST_ROOM = 10;
const CAPTION_LEAST_HEIGHT = 12;
/** A narrower box has no room for an edge or for stripes. */
const BOX_LEAST_WIDTH = 4;
const PATTERN_PERIOD = 6;
const LOSS_BAR_HEIGHT = 3;

/**
 * @typedef {object} Bitmap
 * @property {TimelineView} view
 * @property {Uint32Array} pixels
 * @property {TimelineCaption[]} captions
 */
/** @typedef {TimelineLane & { slices: Slices }} SliceLane */

/** @type {(bitmap: Bitmap, left: number, right: number, top: number, bottom: number, colour: number) => void} */
function bitmapFill({ view, pixels }, left, right, top, bottom, colour) {
  const { width, height, scroll } = view;
  const end = Math.min(height, bottom - scroll) * width;
  for (let line = Math.max(0, top - scroll) * width; line < end; line += width) {
    if (right - left > 16) pixels.fill(colour, line + left, line + right);
    else for (let x = left; x < right; x++) pixels[line + x] = colour;
  }
}

/**
 * Slanted stripes, or with a stride of 3, dots.
 * @type {(bitmap: Bitmap, left: number, right: number, strip: { top: number, height: number }, colour: number, stride: number) => void}
 */
function bitmapPattern({ view, pixels }, left, right, { top, height }, colour, stride) {
  for (let line = stride >> 1; line < height; line += stride) {
    const y = top + line - view.scroll;
    if (y < 0 || y >= view.height) continue;
    const first = left + PATTERN_PERIOD - 1 - ((left + line) % PATTERN_PERIOD);
    for (let x = first; x < right; x += PATTERN_PERIOD) pixels[y * view.width + x] = colour;
  }
}

/** @type {(bitmap: Bitmap, lane: { top: number, height: number }, x: number, room: number, text: () => string, instant?: boolean) => void} */
function captionAdd({ view, captions }, lane, x, room, text, instant = false) {
  if (lane.height < CAPTION_LEAST_HEIGHT || (!instant && room < CAPTION_LEAST_WIDTH)) return;
  captions.push({ text: text(), x, y: lane.top + lane.height / 2 - view.scroll, room, instant });
}

/** @type {(bitmap: Bitmap, lane: SliceLane, index: number, left: number, right: number) => void} */
function boxPaint(bitmap, lane, index, left, right) {
  const { palette, model } = bitmap.view;
  const { slices } = lane;
  const tone = palette.toneOfLabel[slices.label[index]];
  const bottom = lane.top + lane.height;
  const level = bottom - Math.max(1, Math.round(Math.min(1, slices.fill[index]) * lane.height));
  bitmapFill(bitmap, left, right, lane.top, level, palette.pale[tone]);
  bitmapFill(bitmap, left, right, level, bottom, palette.solid[tone]);
  if (right - left < BOX_LEAST_WIDTH) return;
  const isMerged = slices.count[index] > 1;
  if (isMerged) bitmapPattern(bitmap, left, right, lane, palette.card, 1);
  const { text } = model.labels[slices.label[index]];
  const words = () => (isMerged ? `${count(slices.count[index])} merged: ${text}` : text);
  captionAdd(bitmap, lane, left, right - left, words);
}

/** @type {(bitmap: Bitmap, lane: SliceLane, x: number, sums: Float64Array, pixel_ns: number) => void} */
function columnPaint(bitmap, lane, x, sums, pixel_ns) {
  const { solid, pale } = bitmap.view.palette;
  const least = lane.kind === "state" ? 1 : 2;
  let present = 0;
  let most = 0;
  for (let tone = 0; tone < TONE_COUNT; tone++) {
    if (sums[tone] > 0) present++;
    if (sums[tone] > sums[most]) most = tone;
  }
  if (present === 0) return;
  let y = lane.top + lane.height;
  let filled_ns = 0;
  for (let tone = 0; present > 0; tone++) {
    if (!(sums[tone] > 0)) continue;
    filled_ns += sums[tone];
    const exact = lane.top + Math.round(lane.height * (1 - filled_ns / pixel_ns));
    const top = Math.max(lane.top + --present, Math.min(exact, y - least));
    bitmapFill(bitmap, x, x + 1, top, y, solid[tone]);
    y = top;
  }
  if (lane.kind !== "state" || most === TONE_CPU)
    bitmapFill(bitmap, x, x + 1, lane.top, y, pale[most]);
}

/**
 * A pixel in which wide boxes only begin or end has no shares to show. It goes to the box at its
 * middle, or stays empty to part one zone or wait from the next.
 * @type {(bitmap: Bitmap, lane: SliceLane, x: number, first: number, last: number) => boolean}
 */
function edgePaint(bitmap, lane, x, first, last) {
  const { view } = bitmap;
  const { start_ns, end_ns, label } = lane.slices;
  const least_ns = (BOX_LEAST_WIDTH * (view.to_ns - view.from_ns)) / view.width;
  if (last > first + 1 || end_ns[first] - start_ns[first] < least_ns) return false;
  if (end_ns[last] - start_ns[last] < least_ns) return false;
  const tones = view.palette.toneOfLabel;
  const looksAlike = first < last && tones[label[first]] === tones[label[last]];
  const isParted = lane.kind !== "state" || (looksAlike && tones[label[last]] !== TONE_CPU);
  if (isParted && start_ns[last] > timeOfX(view, x)) return true;
  const middle_ns = timeOfX(view, x + 0.5);
  const index = end_ns[first] > middle_ns ? first : last;
  if (start_ns[index] <= middle_ns && middle_ns < end_ns[index])
    boxPaint(bitmap, lane, index, x, x + 1);
  return true;
}

/** @type {(bitmap: Bitmap, lane: SliceLane, x: number, index: number) => void} */
function instantCaptionAdd(bitmap, lane, x, index) {
  const { view } = bitmap;
  const { start_ns, end_ns, label } = lane.slices;
  if (start_ns[index] < end_ns[index]) return;
  const room = xOfTime(view, start_ns[index + 1] ?? Infinity) - x;
  const roomBefore = x - xOfTime(view, start_ns[index - 1] ?? -Infinity);
  const roomAfter = xOfTime(view, end_ns[index + 1] ?? Infinity) - x;
  const isAlone = Math.min(roomBefore, roomAfter) >= INSTANT_LEAST_ROOM;
  if (isAlone || room >= 4 * CAPTION_LEAST_WIDTH)
    captionAdd(bitmap, lane, x, room, () => view.model.labels[label[index]].text, true);
}

/** @type {(bitmap: Bitmap, lane: SliceLane) => void} */
function slicesPaint(bitmap, lane) {
  const { view } = bitmap;
  const { start_ns, end_ns } = lane.slices;
  const pixel_ns = (view.to_ns - view.from_ns) / view.width;
  const sums = new Float64Array(TONE_COUNT);
  for (let x = 0, index = 0; x < view.width;) {
    const from_ns = view.from_ns + x * pixel_ns;
    const to_ns = view.from_ns + (x + 1) * pixel_ns;
    index = firstAtLeast(end_ns, from_ns, index);
    if (index < end_ns.length && end_ns[index] === from_ns && start_ns[index] < from_ns) index++;
    if (index >= end_ns.length) return;
    if (start_ns[index] >= to_ns) {
      x = Math.max(x + 1, Math.floor(xOfTime(view, start_ns[index])));
    } else if (start_ns[index] <= from_ns && end_ns[index] >= to_ns) {
      const right = Math.min(view.width, Math.max(x + 1, Math.floor(xOfTime(view, end_ns[index]))));
      boxPaint(bitmap, lane, index, x, right);
      x = right;
    } else {
      const next = sharesSum(sums, lane.slices, view.palette.toneOfLabel, index, from_ns, to_ns);
      if (!edgePaint(bitmap, lane, x, index, next - 1))
        columnPaint(bitmap, lane, x, sums, pixel_ns);
      // The last may be a span that begins just after an instant.
      for (let at = Math.max(index, next - 2); lane.kind === "marker" && at < next; at++)
        instantCaptionAdd(bitmap, lane, x, at);
      x++;
    }
  }
}

/**
 * Above or below the level, wherever there is more room.
 * @type {(bitmap: Bitmap, lane: TimelineLane, left: number, right: number, y: number, text: string) => void}
 */
function levelCaptionAdd(bitmap, lane, left, right, y, text) {
  const isLow = y > lane.top + lane.height / 2;
  const top = isLow ? lane.top : lane.top + lane.height - CAPTION_LEAST_HEIGHT - 1;
  captionAdd(bitmap, { top, height: CAPTION_LEAST_HEIGHT + 1 }, left, right - left, () => text);
}

/**
 * The mean is solid, and the band up to the highest value is pale.
 * @type {(bitmap: Bitmap, lane: TimelineLane, counter: CounterTrack) => void}
 */
function counterPaint(bitmap, lane, counter) {
  const { view } = bitmap;
  const { time_ns, level } = counter;
  const { blocks, low, high } = counterOutline(counter);
  const isCpu = counter.unit === "cores";
  const tone = isCpu ? TONE_CPU : TONE_COUNTER;
  const [floor, ceiling] = [Math.min(0, low), Math.max(isCpu ? 1 : 0, high)];
  /** @type {(value: number) => number} */
  const yOf = (value) =>
    lane.top + Math.round(((lane.height - 1) * (ceiling - value)) / (ceiling - floor || 1));
  const zero = ceiling === floor ? lane.top + lane.height - 1 : yOf(0);
  /** @type {(left: number, right: number, least: number, most: number, colour: number) => void} */
  const band = (left, right, least, most, colour) => {
    const [top, bottom] = [most > 0 ? yOf(most) : zero, least < 0 ? yOf(least) : zero];
    bitmapFill(bitmap, left, right, top, bottom + 1, colour);
  };
  const pixel_ns = (view.to_ns - view.from_ns) / view.width;
  for (let x = 0, index = 0; x < view.width;) {
    const from_ns = view.from_ns + x * pixel_ns;
    index = Math.max(0, firstAtLeast(time_ns, from_ns, index) - 1);
    if (index >= level.length) return;
    const isWithin = time_ns[index] <= from_ns;
    const edge = Math.floor(xOfTime(view, time_ns[isWithin ? index + 1 : index]));
    const right = Math.min(view.width, Math.max(x + 1, edge));
    const span = counterSpan(counter, index, from_ns, from_ns + pixel_ns, blocks);
    if (span.low <= span.high) {
      const mean = span.known_ns > 0 ? span.area / span.known_ns : span.high;
      band(x, right, span.low, span.high, view.palette.pale[tone]);
      band(x, right, mean, mean, view.palette.solid[tone]);
      if (right - x > 3 * CAPTION_LEAST_WIDTH)
        levelCaptionAdd(bitmap, lane, x, right, yOf(mean), counterAmount(counter, mean));
    }
    x = right;
  }
}

/**
 * A bar along the top of the row, and stripes behind its lanes.
 * @type {(bitmap: Bitmap, row: TimelineRow) => void}
 */
function lossesPaint(bitmap, row) {
  const { view } = bitmap;
  if (view.losses.length === 0 || row.lanes.length === 0) return;
  const losses = lossesOf(view.model, row.threads);
  const top = row.lanes[0].top - LOSS_BAR_HEIGHT;
  const strip = { top, height: row.top + row.height - top };
  const colour = view.palette.solid[TONE_LOST];
  for (let x = 0; x < view.width;) {
    const from_ns = timeOfX(view, x);
    const range = losses[firstWhere(losses, (it) => it[1] >= from_ns)];
    const left = range ? Math.max(x, Math.floor(xOfTime(view, range[0]))) : Infinity;
    if (left >= view.width) return;
    x = Math.min(view.width, Math.max(left + 2, Math.ceil(xOfTime(view, range[1]))));
    bitmapFill(bitmap, left, x, top, top + LOSS_BAR_HEIGHT, colour);
    bitmapPattern(bitmap, left, x, strip, colour, 1);
  }
}

/** @type {(bitmap: Bitmap, lane: TimelineLane, from_ns: number, to_ns: number) => void} */
function unknownPaint(bitmap, lane, from_ns, to_ns) {
  const { view } = bitmap;
  const left = Math.max(0, Math.floor(xOfTime(view, from_ns)));
  const right = Math.min(view.width, Math.ceil(xOfTime(view, to_ns)));
  if (from_ns < to_ns) bitmapPattern(bitmap, left, right, lane, view.palette.unknown, 3);
}

/** @type {(bitmap: Bitmap, row: TimelineRow, lane: TimelineLane) => void} */
function lanePaint(bitmap, row, lane) {
  const { view } = bitmap;
  if (lane.top + lane.height <= view.scroll || lane.top >= view.scroll + view.height) return;
  if (lane.kind === "counter") {
    const { life, counter } = lane;
    // Left blank, the time before the first reading and after the last would read as zero.
    if (life) unknownPaint(bitmap, lane, life.from_ns, counter.time_ns[0]);
    if (life) unknownPaint(bitmap, lane, counter.time_ns[counter.level.length], life.to_ns);
    return counterPaint(bitmap, lane, counter);
  }
  if (lane.kind === "state")
    unknownPaint(bitmap, lane, row.threads[0].start_ns, row.threads[0].end_ns);
  slicesPaint(bitmap, lane);
}

/**
 * Returns the text that belongs over the pixels.
 * @type {(view: TimelineView, image: ImageData, ticks_ns: number[]) => TimelineCaption[]}
 */
export function lanesPaint(view, image, ticks_ns) {
  const pixels = new Uint32Array(image.data.buffer).fill(view.palette.card);
  /** @type {Bitmap} */
  const bitmap = { view, pixels, captions: [] };
  const { band, grid } = view.palette;
  const rows = rowsInSight(view);
  for (const row of rows)
    if (row.kind === "process" && row.open)
      bitmapFill(bitmap, 0, view.width, row.top, row.top + row.height, band);
  for (const x of ticks_ns.map((tick_ns) => Math.floor(xOfTime(view, tick_ns))))
    if (x >= 0 && x < view.width) bitmapFill(bitmap, x, x + 1, 0, Infinity, grid);
  for (const row of rows) {
    bitmapFill(bitmap, 0, view.width, row.top + row.height - 1, row.top + row.height, grid);
    lossesPaint(bitmap, row);
    for (const lane of row.lanes) lanePaint(bitmap, row, lane);
  }
  return bitmap.captions;
}
