// Makes the tree of a flame graph from layers of weights.
import { namesOf } from "./names.js";
import { pathsOf } from "./paths.js";

/** @type {(name: FrameName, parent: Frame | null) => Frame} */
const frameNew = (name, parent) => ({
  name,
  parent,
  children: new Map(),
  total: 0,
  self: 0,
  other: 0,
  idle: 0,
});

/** @type {(root: Frame, names: FrameName[], field: "total" | "other" | "idle", weight: number) => void} */
function framesAdd(root, names, field, weight) {
  let frame = root;
  frame[field] += weight;
  for (const name of names) {
    let child = frame.children.get(name.id);
    if (!child) frame.children.set(name.id, (child = frameNew(name, frame)));
    frame = child;
    frame[field] += weight;
  }
  if (field === "total") frame.self += weight;
}

/**
 * An inverted tree starts from the innermost frames, or from the outermost call of `callee`, as in
 * `tacho report --callers`.
 * @type {(stacks: Stacks, content: FlameContent, isInverted: boolean, callee?: number) => Frame}
 */
export function framesBuild(stacks, content, isInverted, callee) {
  const root = frameNew(namesOf(stacks)[0], null);
  const sides = { total: content.layers, other: [content.other ?? []], idle: [content.idle ?? []] };
  for (const field of /** @type {const} */ (["total", "other", "idle"])) {
    for (const { names, weight } of pathsOf(stacks, sides[field], content.lens)) {
      const start = callee === undefined ? 0 : names.map((name) => name.id).lastIndexOf(callee);
      const steps = start < 0 ? [] : names.slice(start);
      framesAdd(root, isInverted ? steps : steps.reverse(), field, weight);
    }
  }
  const lacksCallee = callee !== undefined && !root.children.get(callee)?.total;
  return lacksCallee ? framesBuild(stacks, content, isInverted) : root;
}

/**
 * The heaviest first, not counting idle time.
 * @type {(frame: Frame) => Frame[]}
 */
export function framesBelow(frame) {
  return [...frame.children.values()]
    .filter((child) => child.total > 0)
    .sort(
      (a, b) =>
        b.total - b.idle - (a.total - a.idle) ||
        b.total - a.total ||
        a.name.text.localeCompare(b.name.text),
    );
}

/**
 * From the root down to the frame.
 * @type {(frame: Frame) => Frame[]}
 */
export function framesDownTo(frame) {
  const frames = [frame];
  while (frames[0].parent) frames.unshift(frames[0].parent);
  return frames;
}

/**
 * The frame at a path of functions. Another view or a lens may lack the path, and then it is the
 * heaviest frame of the last function, or else the root.
 * @type {(root: Frame, ids: number[]) => Frame}
 */
export function frameFind(root, ids) {
  /** @type {Frame | undefined} */
  let found = root;
  for (const id of ids) found = found?.children.get(id);
  if (found?.total) return found;
  let heaviest = null;
  const queue = [root];
  for (const frame of queue) {
    if (frame.name.id === ids.at(-1) && frame.total > (heaviest?.total ?? 0)) heaviest = frame;
    for (const child of frame.children.values()) queue.push(child);
  }
  return heaviest ?? root;
}
