// The names of the rows in sight. The keyboard reaches their controls through the stage.
import { h } from "../base/dom.js";
import { stateGet } from "../base/state.js";
import { rowFoldToggle, rowSelectToggle } from "./commands.js";
import { listOfState, rowsInSight } from "./rows.js";

/** @type {(view: TimelineView, row: TimelineRow, selected: Set<string>) => HTMLElement} */
function rowCheckbox(view, row, selected) {
  const label = `Select ${row.title} ${row.subtitle}`;
  const box = h("input", { type: "checkbox", tabindex: "-1", autocomplete: "off" });
  const ticked = row.threads.filter((thread) => selected.has(String(thread.id))).length;
  box.checked = ticked === row.threads.length;
  box.indeterminate = ticked > 0 && !box.checked;
  box.setAttribute("aria-label", label);
  box.onchange = () => rowSelectToggle(view, row);
  return h("label", { title: label }, box);
}

/** @type {(view: TimelineView, row: TimelineRow, selected: Set<string>) => HTMLElement} */
function rowName(view, row, selected) {
  const words = [h("b", {}, row.title), row.subtitle !== "" && h("small", {}, row.subtitle)];
  const title = [row.title, row.subtitle, row.note].filter(Boolean).join(" · ");
  const name =
    row.open === null
      ? h("span", { title }, ...words)
      : h("button", { title, tabindex: "-1", "aria-expanded": String(row.open) }, ...words);
  name.onclick = () => rowFoldToggle(view, row);
  const line = h(
    "div",
    { class: "timeline-name" },
    name,
    h("output", { "aria-live": "off", style: `--busy: ${100 * row.busy}%` }, row.note),
    row.threads.length > 0 && rowCheckbox(view, row, selected),
  );
  const style = `height: ${row.height}px`;
  return h("div", { class: `timeline-row of-${row.kind}`, "data-row": row.key, style }, line);
}

/** @type {(view: TimelineView) => { element: HTMLElement, draw: () => void }} */
export function namesNew(view) {
  const element = h("div", { class: "timeline-names" });
  // A row may leave the page at any moment, and must not take the focus with it.
  element.addEventListener("focusin", () => view.stage.focus({ preventScroll: true }));
  /** @type {Map<TimelineRow, HTMLElement>} */
  let shown = new Map();
  let drawn = { rows: view.rows, scroll: NaN, height: 0, threads: stateGet("threads") };
  const draw = () => {
    const { rows, scroll, height } = view;
    const now = { rows, scroll, height, threads: stateGet("threads") };
    if (Object.values(now).every((value, at) => value === Object.values(drawn)[at])) return;
    if (now.threads !== drawn.threads) shown.clear();
    drawn = now;
    const selected = new Set(listOfState("threads"));
    const inSight = rowsInSight(view);
    shown = new Map(inSight.map((row) => [row, shown.get(row) ?? rowName(view, row, selected)]));
    const kept = new Set(shown.values());
    for (const child of [...element.children])
      if (!kept.has(/** @type {HTMLElement} */ (child))) child.remove();
    for (const [index, child] of [...kept].entries())
      if (element.children[index] !== child) element.insertBefore(child, element.children[index]);
    element.style.top = `${(inSight[0]?.top ?? 0) - scroll}px`;
  };
  return { element, draw };
}
