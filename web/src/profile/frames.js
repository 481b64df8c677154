// Makes the tree of a flame graph from layers of weights.

/** @type {(stacks: Stacks, name: number, parent: Frame | null) => Frame} */
function frameNew(stacks, name, parent) {
  const marked = stacks.names[name];
  return {
    name: marked.slice(1),
    kind: Number(marked[0]),
    parent,
    children: new Map(),
    total: 0,
    self: 0,
    other: 0,
    idle: 0,
  };
}

/** @type {(stacks: Stacks, root: Frame, node: number, inverted: boolean) => Frame} */
function frameOfNode(stacks, root, node, inverted) {
  const names = [];
  for (; node > 0; node -= stacks.nodes[2 * node])
    names.push(stacks.places[5 * stacks.nodes[2 * node + 1]]);
  let frame = root;
  for (const name of inverted ? names : names.reverse()) {
    const child = frame.children.get(name) ?? frameNew(stacks, name, frame);
    frame.children.set(name, child);
    frame = child;
  }
  return frame;
}

/** @type {(stacks: Stacks, layers: Layer[], other: Layer, idle: Layer, inverted: boolean) => Frame} */
export function framesBuild(stacks, layers, other, idle, inverted) {
  const root = frameNew(stacks, 0, null);
  for (const layer of [...layers, other, idle]) {
    const field = layer === other ? "other" : layer === idle ? "idle" : "total";
    for (let i = 0; i < layer.length; i += 2) {
      const end = frameOfNode(stacks, root, layer[i], inverted);
      if (field === "total") end.self += layer[i + 1];
      for (let /** @type {Frame | null} */ frame = end; frame; frame = frame.parent)
        frame[field] += layer[i + 1];
    }
  }
  return root;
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
        b.total - b.idle - (a.total - a.idle) || b.total - a.total || a.name.localeCompare(b.name),
    );
}

/**
 * The weight under frames that match, with nested matches counted once.
 * @type {(frame: Frame, matches: (frame: Frame) => boolean) => number}
 */
export function framesMatching(frame, matches) {
  if (matches(frame)) return frame.total;
  let weight = 0;
  for (const child of frame.children.values()) weight += framesMatching(child, matches);
  return weight;
}
