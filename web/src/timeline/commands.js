// What buttons and keys do.
import { h } from "../base/dom.js";
import {
  foldChanges,
  pickChoose,
  pickMoment,
  pickRange,
  pickStepEvent,
  pickStepLane,
  pickThread,
  pickWake,
} from "./picks.js";
import { listOfState } from "./rows.js";
import { rangeText } from "./selection.js";
import {
  gestureWrite,
  viewportJump,
  viewportPan,
  viewportZoom,
  withMargins,
  xOfTime,
} from "./viewport.js";

/** @type {(view: TimelineView, factor: number) => void} */
export const zoomAroundChosen = (view, factor) =>
  viewportZoom(view, factor, xOfTime(view, pickMoment(view)));

/** @type {(view: TimelineView) => void} */
export const zoomToRun = (view) => viewportJump(view, view.model.from_ns, view.model.to_ns);

/** @type {(view: TimelineView) => void} */
export function zoomToChosen(view) {
  const range = pickRange(view.chosen);
  if (range) viewportJump(view, ...withMargins(...range));
}

/** @type {(view: TimelineView) => void} */
export const selectInView = (view) =>
  gestureWrite(view, { range: rangeText(view.from_ns, view.to_ns) });

/** @type {(view: TimelineView) => void} */
export function selectChosen(view) {
  const range = pickRange(view.chosen);
  if (!range) return;
  const threads = view.chosen?.row.threads.map((thread) => thread.id).join("_") || null;
  gestureWrite(view, { range: rangeText(range[0], Math.max(range[1], range[0] + 1)), threads });
}

/** @type {(view: TimelineView) => void} */
export const selectNothing = (view) => gestureWrite(view, { range: null, threads: null });

/** @type {(view: TimelineView, row: TimelineRow) => void} */
export function rowSelectToggle(view, row) {
  const selected = new Set(listOfState("threads"));
  const ids = row.threads.map((thread) => String(thread.id));
  const wasSelected = ids.every((id) => selected.has(id));
  for (const id of ids) selected[wasSelected ? "delete" : "add"](id);
  gestureWrite(view, { threads: [...selected].join("_") || null });
}

/** @type {(view: TimelineView, row: TimelineRow) => void} */
export function rowFoldToggle(view, row) {
  if (row.open !== null) gestureWrite(view, foldChanges([row.key], !row.open));
}

/** @type {(view: TimelineView) => void} */
export function goToWaker(view) {
  const wake = pickWake(view.chosen);
  if (wake) pickThread(view, wake.by_thread, wake.at_ns);
}

/** @type {[keys: string[], shown: string, words: string, run: (view: TimelineView, which: number) => void][]} */
const TIMELINE_KEYS = [
  [["w", "+", "="], "W or +", "Zoom in", (view) => zoomAroundChosen(view, 1.5)],
  [["s", "-", "_"], "S or −", "Zoom out", (view) => zoomAroundChosen(view, 1 / 1.5)],
  [
    ["a", "d", "shift arrowleft", "shift arrowright"],
    "A, D or Shift ←, →",
    "Pan",
    (view, which) => viewportPan(view, (view.width / 8) * (which % 2 ? 1 : -1)),
  ],
  [["0", "home"], "0", "Show the whole run", zoomToRun],
  [
    ["arrowleft", "arrowright"],
    "←, →",
    "Previous or next event",
    (view, which) => pickStepEvent(view, which ? 1 : -1),
  ],
  [
    ["arrowup", "arrowdown"],
    "↑, ↓",
    "The lane above or below",
    (view, which) => pickStepLane(view, which ? 1 : -1),
  ],
  [["enter"], "Enter", "Zoom to the event", zoomToChosen],
  [["j"], "J", "Jump to whoever ended the wait", goToWaker],
  [["f"], "F", "Fold or unfold", (view) => view.chosen && rowFoldToggle(view, view.chosen.row)],
  [["e"], "E", "Select the event", selectChosen],
  [["v"], "V", "Select the time in view", selectInView],
  [
    ["t"],
    "T",
    "Select the thread",
    (view) => view.chosen && rowSelectToggle(view, view.chosen.row),
  ],
  [
    ["escape"],
    "Esc",
    "Clear the selection, and then the event",
    (view) => (view.selection ? selectNothing(view) : pickChoose(view, null)),
  ],
];

/** @type {(view: TimelineView, event: KeyboardEvent) => void} */
export function timelineKeyPress(view, event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const shift = event.shiftKey && event.key.startsWith("Arrow") ? "shift " : "";
  const key = shift + event.key.toLowerCase();
  const command = TIMELINE_KEYS.find(([keys]) => keys.includes(key));
  if (!command) return;
  event.preventDefault();
  command[3](view, command[0].indexOf(key));
}

/** @type {() => HTMLElement} */
export function timelineHelp() {
  const keys = TIMELINE_KEYS.map(([, shown, words]) =>
    h("div", {}, h("dt", {}, shown), h("dd", {}, words)),
  );
  return h(
    "details",
    { class: "timeline-help" },
    h(
      "summary",
      {},
      "Drag to pan. Pinch or Ctrl + wheel to zoom. Drag along the axis, or with Shift, to select. Keys…",
    ),
    h("dl", {}, ...keys),
  );
}
