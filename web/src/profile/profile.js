// The flame graph and the tables of one view, over the timeline's selection and through the lens.
import { button, choices, choiceGet, h, refill, section } from "../base/dom.js";
import { bytes, duration } from "../base/format.js";
import { stateWatch } from "../base/state.js";
import { SELECTION_KEYS, selectionGet } from "../timeline/selection.js";
import { peakLines, selectedZones, selectionLine } from "./extent.js";
import { Flame } from "./flame.js";
import { FunctionTable, functionsOf } from "./functions.js";
import { LENS_KEYS, LensBar, lensButtons, lensGet } from "./lens.js";
import { hasSource, sourceCard, sourceOpen } from "./source.js";

/** @type {Record<string, string>} */
const VIEW_LABELS = {
  cpu: "CPU",
  wall: "Wall",
  lock: "Locks",
  heap: "Live heap",
  alloc: "Allocated",
  peak: "Peak heap",
};

/** @type {(data: ReportData, name: FrameName) => HTMLElement} */
function functionActions(data, name) {
  return h(
    "span",
    { class: "actions" },
    hasSource(data, name) && button("Source", () => sourceOpen(name), { class: "link" }),
    ...lensButtons(name),
  );
}

/**
 * `part` is the view's layer in the selection, if there is one.
 * @type {(data: ReportData, view: StackView, part?: Layer) => [FlameContent, Map<number, FunctionRow>]}
 */
function viewContent(data, view, part) {
  const lens = lensGet(data);
  /** @type {FlameContent} */
  const content = {
    layers: [part ?? view.layer],
    idle: part ? undefined : view.idle,
    lens,
    amount: view.bytes ? bytes : duration,
    actions: (name) => functionActions(data, name),
    totalOf: (name) => (rows.get(name.id)?.isExact ? rows.get(name.id)?.total : undefined),
  };
  const rows = functionsOf(
    data,
    content,
    part || lens.focused || lens.hidden ? [] : view.functions,
  );
  return [content, rows];
}

/** @type {(data: ReportData, model: TimelineModel) => HTMLElement | false} */
export function profileSection(data, model) {
  const views = data.views.filter((view) => view.layer.length > 0);
  if (views.length === 0) return false;
  const names = views.map((view) => view.name);
  const flame = new Flame(data, "", choices("View", "view", names, VIEW_LABELS));
  const given = data.report.stack_filters;
  const lensBar = new LensBar(data, given && `When the page was made: ${given.text}.`);
  const functions = new FunctionTable(flame);
  const [extent, zones] = [h("div"), h("div")];
  flame.toolbar.after(lensBar.element);

  stateWatch(["view", ...LENS_KEYS, ...SELECTION_KEYS], () => {
    const view = views[names.indexOf(choiceGet("view", names))];
    const selection = selectionGet(model);
    const part = selection && model.layerOf(view.name, selection);
    const [content, rows] = viewContent(data, view, part?.layer);
    refill(
      extent,
      selection && selectionLine(model, selection, part !== null),
      ...peakLines(data.report, view),
    );
    lensBar.show(content);
    flame.show(content);
    functions.show(rows);
    refill(zones, selection && selectedZones(model, selection));
  });
  return section("Flame graph", extent, flame.element, functions.element, zones, sourceCard(data));
}
