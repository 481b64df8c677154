// The timeline's part of the address, which other sections read and write too.
import { h } from "../base/dom.js";
import { stateGet, stateSet } from "../base/state.js";

export const SELECTION_KEYS = ["range", "threads"];

/** @type {(key: string) => [number, number] | null} */
export function rangeOfState(key) {
  const [from_ns, to_ns] = (stateGet(key) ?? "").split("_").map(Number);
  return Number.isFinite(from_ns + to_ns) && from_ns < to_ns ? [from_ns, to_ns] : null;
}

/** @type {(from_ns: number, to_ns: number) => string} */
export const rangeText = (from_ns, to_ns) => `${Math.floor(from_ns)}_${Math.ceil(to_ns)}`;

/** @type {(model: TimelineModel) => TimeSelection | null} */
export function selectionGet(model) {
  const range = rangeOfState("range");
  const asked = new Set(stateGet("threads")?.split("_"));
  const ids = model.processes.flatMap((process) => process.threads.map((thread) => thread.id));
  const known = ids.filter((id) => asked.has(String(id)));
  const threads = known.length > 0 ? known : null;
  if (!range && !threads) return null;
  const [from_ns, to_ns] = range ?? [model.from_ns, model.to_ns];
  return model.snap({ from_ns, to_ns, threads });
}

/** @type {(changes: import("../base/state.js").StateChanges) => void} */
export function timelineOpen(changes) {
  const keys = [...SELECTION_KEYS, "spot", "zoom", "event", "top", "track", "fold"];
  stateSet({ ...Object.fromEntries(keys.map((key) => [key, null])), ...changes });
  document.getElementById("timeline")?.scrollIntoView();
  const stage = document.querySelector(".timeline-stage");
  if (stage instanceof HTMLElement) stage.focus({ preventScroll: true });
}

/** @type {(spot: number, text: string) => HTMLElement} */
export function spotlightLink(spot, text) {
  const link = h("button", { class: "link" }, text);
  link.onclick = () => timelineOpen({ spot });
  return link;
}
