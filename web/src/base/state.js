// What the page shows lives in its address, so that Back undoes a step and a link shares a view.
// A control writes the state and then draws from it, like everything else that watches it.

/** @typedef {Record<string, string | number | null>} StateChanges A null removes its key. */

/** @type {{ keys: string[], seen: string, draw: () => void }[]} */
const stateWatchers = [];

/** @type {() => URLSearchParams} */
const stateRead = () => new URLSearchParams(location.hash.slice(1));

/** @type {(key: string) => string | null} */
export const stateGet = (key) => stateRead().get(key);

/** @type {(keys: string[]) => string} */
const stateOf = (keys) => JSON.stringify(keys.map(stateGet));

function stateNotify() {
  for (const watcher of stateWatchers) {
    const now = stateOf(watcher.keys);
    if (now === watcher.seen) continue;
    watcher.seen = now;
    watcher.draw();
  }
}

/**
 * One step that Back undoes, unless it `amends` the last one. Browsers refuse more than a few
 * steps a second, so a gesture is written when it ends.
 * @type {(changes: StateChanges, amends?: boolean) => void}
 */
export function stateSet(changes, amends = false) {
  const state = stateRead();
  const before = state.toString();
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) state.delete(key);
    else state.set(key, String(value));
  }
  if (state.toString() === before) return;
  history[amends ? "replaceState" : "pushState"](null, "", `#${state}`);
  stateNotify();
}

/**
 * Draws now, and whenever one of the keys changes. An address may be edited, so any value can come.
 * @type {(keys: string[], draw: () => void) => void}
 */
export function stateWatch(keys, draw) {
  stateWatchers.push({ keys, seen: stateOf(keys), draw });
  draw();
}

addEventListener("popstate", stateNotify);
