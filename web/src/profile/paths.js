// Reads layers as call paths, through a lens as src/tool/recording/read/shown_stacks.c does.
import { KIND_STATE, namesOf } from "./names.js";

/** Of enum ownership. */
const OWNER_RUNTIME = 1;
export const OWNER_USER = 4;

/**
 * The function whose self time a path is. That is its innermost one, except that inlined library
 * code counts for the function that it lies in, as in src/tool/analysis/attribution.c.
 * @type {(names: FrameName[], hidden?: Set<FrameName>) => FrameName | undefined}
 */
function pathHost(names, hidden) {
  let at = names.findIndex((name) => name.kind !== KIND_STATE && !hidden?.has(name));
  let host = names[at];
  while (host && host.owner !== OWNER_USER && names[at].isInlined && ++at < names.length) {
    const outer = names[at];
    if (outer.isGap) return outer;
    if (!hidden?.has(outer) && (outer.owner > host.owner || host.owner === OWNER_RUNTIME))
      host = outer;
  }
  return host;
}

/** @type {(stacks: Stacks, layers: Layer[], lens?: Lens) => Generator<CallPath>} */
export function* pathsOf(stacks, layers, lens) {
  const all = namesOf(stacks);
  const { focused, hidden } = lens ?? {};
  for (const layer of layers) {
    for (let i = 0; i < layer.length; i += 2) {
      const whole = [];
      for (let node = layer[i]; node > 0; node -= stacks.nodes[2 * node])
        whole.push(all[stacks.nodes[2 * node + 1]]);
      if (focused && !whole.some((name) => focused.has(name))) continue;
      const names = hidden ? whole.filter((name) => !hidden.has(name)) : whole;
      const host = pathHost(whole, hidden);
      if (!host && names.length < whole.length) names.push(all[all.length - 1]);
      yield { names, host: host ?? names.at(-1) ?? all[0], weight: layer[i + 1] };
    }
  }
}

/** @type {(paths: Iterable<CallPath>, counts?: (name: FrameName) => boolean) => number} */
export function pathsWeight(paths, counts) {
  let sum = 0;
  for (const { names, weight } of paths) if (!counts || names.some(counts)) sum += weight;
  return sum;
}

/**
 * The weight of the paths that lack frames, of which nothing more is known.
 * @type {(paths: Iterable<CallPath>) => number}
 */
export const gapsWeight = (paths) => pathsWeight(paths, (name) => name.isGap);
