// Unpacks a track's boxes, and puts them in rows.

const BOX_IS_OPEN = 1;
const BOX_IS_MERGED = 2;

/** @type {(length: number, texts: string[]) => PackedSlices} */
export function slicesNew(length, texts) {
  return {
    start_ns: new Float64Array(length),
    end_ns: new Float64Array(length),
    label: new Uint32Array(length),
    count: new Uint32Array(length),
    fill: new Float32Array(length),
    text: new Uint32Array(length),
    flags: new Uint8Array(length),
    details(index) {
      const lines = texts[this.text[index]].split("\n").filter(Boolean);
      return lines.map((line) => /** @type {[string, string]} */ (line.split("\t")));
    },
  };
}

/**
 * Each start is packed as the time since the end before, if `adjoin`, or else since the start.
 * @type {(columns: Columns, adjoin: boolean) => PackedSlices}
 */
export function slicesRead(columns, adjoin) {
  const boxes = slicesNew(columns.shape.uint(), columns.texts);
  for (let i = 0, before_ns = 0, newest = 0; i < boxes.label.length; i++) {
    boxes.start_ns[i] = before_ns + columns.starts.int();
    boxes.end_ns[i] = boxes.start_ns[i] + columns.lengths.uint();
    boxes.label[i] = columns.labels.uint();
    const text = columns.details.uint();
    boxes.text[i] = text % 2 ? newest - 64 + (text - 1) / 2 : text / 2;
    const count = columns.counts.uint();
    boxes.flags[i] = Math.min(count, BOX_IS_MERGED);
    boxes.count[i] = Math.max(count - 1, 1);
    boxes.fill[i] = count > BOX_IS_OPEN ? columns.fills.uint() / 255 : 1;
    newest = Math.max(newest, boxes.text[i]);
    before_ns = adjoin ? boxes.end_ns[i] : boxes.start_ns[i];
  }
  return boxes;
}

/** @type {(boxes: PackedSlices, index: number) => boolean} */
export const sliceIsMerged = (boxes, index) => boxes.flags[index] === BOX_IS_MERGED;

/** @type {(boxes: PackedSlices, index: number) => boolean} */
export const sliceHasEnded = (boxes, index) => boxes.flags[index] === 0;

/**
 * Boxes that overlap become one.
 * @type {(boxes: PackedSlices, members: number[], texts: string[]) => PackedSlices}
 */
function rowGather(boxes, members, texts) {
  let length = 0;
  let end_ns = -Infinity;
  for (const i of members) {
    if (boxes.start_ns[i] >= end_ns) length++;
    end_ns = Math.max(end_ns, boxes.end_ns[i]);
  }
  const row = slicesNew(length, texts);
  let at = -1;
  for (const i of members) {
    if (at >= 0 && boxes.start_ns[i] < row.end_ns[at]) {
      row.end_ns[at] = Math.max(row.end_ns[at], boxes.end_ns[i]);
      row.count[at] += boxes.count[i];
      row.text[at] = 0;
      continue;
    }
    row.start_ns[++at] = boxes.start_ns[i];
    row.end_ns[at] = boxes.end_ns[i];
    row.label[at] = boxes.label[i];
    row.count[at] = boxes.count[i];
    row.fill[at] = boxes.fill[i];
    row.text[at] = boxes.text[i];
  }
  return row;
}

/**
 * Each box goes to the first row that is free, which for boxes that nest is their depth. The last
 * row takes all that overlap further. `apart` says which go to a row of their own, after these.
 * @type {(boxes: PackedSlices, texts: string[], maxRows: number,
 *   apart: (index: number) => boolean) => { rows: Slices[], isCrowded: boolean }}
 */
export function slicesInRows(boxes, texts, maxRows, apart) {
  /** @type {number[][]} */
  const members = [];
  /** @type {number[]} */
  const ends_ns = [];
  const others = [];
  let isCrowded = false;
  for (let i = 0; i < boxes.label.length; i++) {
    if (apart(i)) {
      others.push(i);
      continue;
    }
    let row = 0;
    while (row < maxRows - 1 && ends_ns[row] > boxes.start_ns[i]) row++;
    isCrowded ||= ends_ns[row] > boxes.start_ns[i];
    ends_ns[row] = Math.max(ends_ns[row] ?? -Infinity, boxes.end_ns[i]);
    (members[row] ??= []).push(i);
  }
  if (others.length > 0) members.push(others);
  return { rows: members.map((row) => rowGather(boxes, row, texts)), isCrowded };
}
