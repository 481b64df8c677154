// The timeline section: puts its parts together, and keeps them in step with the address.
import { h, hint, section } from "../base/dom.js";
import { stateGet, stateWatch } from "../base/state.js";
import { axisNew, axisTicks, textUpdate } from "./axis.js";
import { timelineHelp, timelineKeyPress } from "./commands.js";
import {
  detailWords,
  eventButtons,
  eventWords,
  isDetailed,
  panelFill,
  selectionWords,
  spotlightWords,
} from "./details.js";
import { lanesPaint } from "./lanes.js";
import { lossesOf } from "./losses.js";
import { namesNew } from "./names.js";
import { overlayDraw } from "./overlay.js";
import { overviewNew } from "./overview.js";
import { paletteKey, paletteRead } from "./palette.js";
import { pickRead, pickText } from "./picks.js";
import { pointersListen } from "./pointers.js";
import { ROW_KEYS, rowIndexAt, rowsHeight, rowsLayOut } from "./rows.js";
import { SELECTION_KEYS, selectionGet } from "./selection.js";
import { timelineToolbar } from "./toolbar.js";
import { gestureContinue, gestureDrop, gestureWrite, viewportRead } from "./viewport.js";

/** In a narrower plot, names stand above their rows. */
const NARROW_PLOT_WIDTH = 700;
const TOOLTIP_GAP = 14;

/** @type {(model: TimelineModel) => TimelineView} */
function timelineViewNew(model) {
  const threads = model.processes.flatMap((process) =>
    process.threads.map((thread) => /** @type {const} */ ([thread.id, { thread, process }])),
  );
  const label = "Timeline. Arrow keys go from event to event, and W, A, S and D zoom and pan.";
  const stage = {
    class: "timeline-stage",
    tabindex: "0",
    role: "application",
    "aria-label": label,
  };
  return {
    model,
    threads: new Map(threads),
    palette: paletteRead(model.labels),
    losses: lossesOf(
      model,
      model.processes.flatMap((process) => process.threads),
    ),
    stage: h("div", stage),
    from_ns: model.from_ns,
    to_ns: model.to_ns,
    width: 0,
    height: 0,
    scroll: 0,
    narrow: false,
    rows: [],
    spot: null,
    selection: null,
    sweep: null,
    chosen: null,
    hovered: null,
    unwritten: {},
    writeTimer: 0,
    isHeld: false,
    redraw() {},
    describe() {},
  };
}

/** @type {(view: TimelineView, tooltip: HTMLElement, pick: TimelinePick | null, at: MouseEvent) => void} */
function tooltipShow(view, tooltip, pick, at) {
  if (pickText(pick) !== pickText(view.hovered)) {
    tooltip.replaceChildren(...(pick ? eventWords(view, pick) : []));
    view.hovered = pick;
    view.redraw();
  }
  if (!pick) return;
  const { clientWidth, clientHeight } = document.documentElement;
  const { offsetWidth, offsetHeight } = tooltip;
  const fitsBelow = at.clientY + TOOLTIP_GAP + offsetHeight < clientHeight;
  const left = Math.min(at.clientX + TOOLTIP_GAP, clientWidth - offsetWidth - 4);
  const top = at.clientY + (fitsBelow ? TOOLTIP_GAP : -TOOLTIP_GAP - offsetHeight);
  tooltip.style.translate = `${Math.max(0, left)}px ${Math.max(0, top)}px`;
}

/**
 * Two canvases as large as the stage stay put in it, while a tall, empty element scrolls by.
 * @type {(view: TimelineView, merges: boolean, detail: HTMLElement) => { plot: HTMLElement, fit: () => void }}
 */
function plotNew(view, merges, detail) {
  const [overview, axis, names] = [overviewNew(view, merges), axisNew(view), namesNew(view)];
  const [canvas, overlay] = [h("canvas", { class: "timeline-lanes" }), h("canvas")];
  const pane = h("div", { class: "timeline-pane" }, canvas, overlay, names.element);
  const extent = view.stage.appendChild(h("div", {}, pane));
  const tooltip = h("div", { class: "timeline-tooltip", "aria-hidden": "true" });
  const plot = h("div", { class: "timeline-plot" }, overview.element, axis.element, view.stage);
  plot.append(tooltip);
  let image = new ImageData(1, 1);
  let isDue = false;

  const draw = () => {
    isDue = false;
    if (view.width <= 0 || view.height <= 0) return;
    if (image.width !== view.width || image.height !== view.height) {
      image = new ImageData(view.width, view.height);
      Object.assign(canvas, { width: view.width, height: view.height });
    }
    const ticks = axisTicks(view);
    const captions = lanesPaint(view, image, ticks.ticks_ns);
    canvas.getContext("2d")?.putImageData(image, 0, 0);
    overlayDraw(view, overlay, captions);
    axis.draw(ticks);
    overview.draw();
    names.draw();
    if (merges) textUpdate(detail, detailWords(view));
  };
  view.redraw = () => {
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  };
  const fit = () => {
    plot.classList.toggle("narrow", view.narrow);
    extent.style.height = `${rowsHeight(view.rows)}px`;
    view.height = view.stage.clientHeight;
    view.width = view.stage.clientWidth - canvas.offsetLeft;
    plot.style.setProperty("--width", `${view.width}px`);
    plot.style.setProperty("--height", `${view.height}px`);
    view.scroll = Math.round(view.stage.scrollTop);
    view.redraw();
  };
  const parts = { plot, pane, ruler: axis.ruler, canvas };
  pointersListen(view, parts, (pick, at) => tooltipShow(view, tooltip, pick, at));
  return { plot, fit };
}

/** @type {(view: TimelineView) => string | null} */
function topRowKey(view) {
  const index = rowIndexAt(view, view.stage.scrollTop);
  return index > 0 ? (view.rows[index]?.key ?? null) : null;
}

/** @type {(view: TimelineView) => void} */
function topRowRead(view) {
  const key = stateGet("top");
  if (key !== topRowKey(view))
    view.stage.scrollTop = view.rows.find((row) => row.key === key)?.top ?? 0;
}

/** @type {(view: TimelineView) => HTMLElement} */
function eventPanel(view) {
  const [words, buttons] = [h("div", { "aria-live": "polite", "aria-atomic": "true" }), h("div")];
  let described = "";
  view.describe = () => {
    const nothing =
      view.rows.length > 0 ? "Choose an event to see its details." : "No thread matches.";
    const now = `${pickText(view.chosen) ?? nothing} ${view.chosen?.row.open}`;
    if (now === described) return;
    described = now;
    words.replaceChildren(...(view.chosen ? eventWords(view, view.chosen) : [hint(nothing)]));
    panelFill(view, buttons, eventButtons(view));
  };
  return h("div", { class: "timeline-event" }, words, buttons);
}

/**
 * Watchers run in this order, and each needs what those before it have read.
 * @type {(view: TimelineView, spotlights: Spotlight[], fit: () => void, panels: Record<"spot" | "selection", HTMLElement>) => void}
 */
function timelineFollowAddress(view, spotlights, fit, panels) {
  const chosenRead = () => {
    view.chosen = pickRead(view);
    view.describe();
    view.redraw();
  };
  const layOutRows = () => {
    view.rows = rowsLayOut(view);
    fit();
    topRowRead(view);
    chosenRead();
  };
  stateWatch(["spot"], () => {
    view.spot = spotlights.find((_, index) => String(index) === stateGet("spot")) ?? null;
    panelFill(view, panels.spot, spotlightWords(view));
  });
  stateWatch(["spot", "zoom"], () => {
    gestureDrop(view);
    viewportRead(view);
  });
  stateWatch(ROW_KEYS, layOutRows);
  stateWatch(["top"], () => topRowRead(view));
  stateWatch(["event"], chosenRead);
  stateWatch(SELECTION_KEYS, () => {
    view.selection = selectionGet(view.model);
    panelFill(view, panels.selection, selectionWords(view));
    view.redraw();
  });
  addEventListener("popstate", () => {
    gestureDrop(view);
    viewportRead(view);
  });
  const resize = () => {
    const wasNarrow = view.narrow;
    view.narrow = view.stage.offsetWidth < NARROW_PLOT_WIDTH;
    if (view.width <= 0 || view.narrow !== wasNarrow) layOutRows();
    else fit();
  };
  // Fitting may resize the stage, which an observer must not do.
  new ResizeObserver(() => requestAnimationFrame(resize)).observe(view.stage);
}

/** @type {(view: TimelineView) => void} */
function stageListen(view) {
  view.stage.onkeydown = (event) => timelineKeyPress(view, event);
  view.stage.onblur = () => view.isHeld || gestureWrite(view);
  view.stage.onscroll = () => {
    view.scroll = Math.max(0, Math.round(view.stage.scrollTop));
    gestureContinue(view, { top: topRowKey(view) });
    view.redraw();
  };
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    view.palette = paletteRead(view.model.labels);
    view.redraw();
  });
}

/** @type {(model: TimelineModel) => boolean} */
const hasTimedEvents = (model) =>
  model.to_ns > model.from_ns &&
  (model.labels.length > 0 || model.processes.some((process) => process.counters.length > 0));

/** @type {(data: ReportData, model: TimelineModel) => HTMLElement | false} */
export function timelineSection(data, model) {
  if (!hasTimedEvents(model)) return false;
  const view = timelineViewNew(model);
  const merges = !isDetailed(model, model.from_ns, model.to_ns);
  const spot = h("div", { class: "timeline-spot" });
  const selection = h("div", { class: "timeline-selection", role: "status" });
  const detail = h("p", { class: "hint timeline-detail" });
  const { plot, fit } = plotNew(view, merges, detail);
  const event = eventPanel(view);
  stageListen(view);
  timelineFollowAddress(view, data.spotlights, fit, { spot, selection });
  return section(
    "Timeline",
    timelineToolbar(view, data.spotlights),
    spot,
    h("div", { class: "card timeline-card" }, plot, event, selection, paletteKey(view, merges)),
    timelineHelp(),
    detail,
    ...model.notes.map(hint),
  );
}
