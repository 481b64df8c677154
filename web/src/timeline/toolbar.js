// The controls above the timeline.
import { h } from "../base/dom.js";
import { stateGet, stateWatch } from "../base/state.js";
import { selectInView, zoomAroundChosen, zoomToRun } from "./commands.js";
import { ROW_ORDERS, rowOrder } from "./rows.js";
import { eventSearch } from "./search.js";
import { timelineOpen } from "./selection.js";
import { gestureContinue, gestureWrite } from "./viewport.js";

/** @type {(label: string, options: [value: string, text: string][]) => HTMLSelectElement} */
const valueMenu = (label, options) =>
  h(
    "select",
    { "aria-label": label, autocomplete: "off" },
    ...options.map(([value, text]) => h("option", { value }, text)),
  );

/** @type {(view: TimelineView) => HTMLElement} */
function threadFilter(view) {
  const words = "Find a thread";
  const input = h("input", { type: "search", placeholder: words, autocomplete: "off" });
  input.setAttribute("aria-label", words);
  input.oninput = () => gestureContinue(view, { track: input.value || null, top: null });
  input.onchange = () => gestureWrite(view);
  stateWatch(["track"], () => (input.value = stateGet("track") ?? ""));
  return input;
}

/** @type {(view: TimelineView) => HTMLElement} */
function orderMenu(view) {
  const menu = valueMenu("Order of threads", Object.entries(ROW_ORDERS));
  menu.onchange = () => gestureWrite(view, { order: menu.value, top: null });
  stateWatch(["order"], () => (menu.value = rowOrder()));
  return menu;
}

/** @type {(view: TimelineView, spotlights: Spotlight[]) => HTMLElement} */
function spotlightMenu(view, spotlights) {
  /** @type {[string, string][]} */
  const options = spotlights.map(({ title }, index) => [String(index), title]);
  const menu = valueMenu("Go to", [["", "Go to…"], ...options]);
  menu.onchange = () => timelineOpen({ spot: menu.value || null });
  stateWatch(
    ["spot"],
    () => (menu.selectedIndex = view.spot ? spotlights.indexOf(view.spot) + 1 : 0),
  );
  return menu;
}

/** @type {(view: TimelineView, spotlights: Spotlight[]) => HTMLElement} */
export function timelineToolbar(view, spotlights) {
  /** @type {(text: string, label: string, run: (view: TimelineView) => void) => HTMLElement} */
  const button = (text, label, run) => {
    const element = h("button", text === label ? {} : { "aria-label": label, title: label }, text);
    element.onclick = () => {
      run(view);
      gestureWrite(view);
    };
    return element;
  };
  return h(
    "div",
    { class: "timeline-toolbar" },
    threadFilter(view),
    orderMenu(view),
    eventSearch(view),
    spotlights.length > 0 && spotlightMenu(view, spotlights),
    h(
      "div",
      {},
      button("−", "Zoom out", () => zoomAroundChosen(view, 1 / 2)),
      button("+", "Zoom in", () => zoomAroundChosen(view, 2)),
      button("Whole run", "Whole run", zoomToRun),
      button("Select view", "Select view", selectInView),
    ),
  );
}
