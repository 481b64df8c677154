// The table of a view's functions. The key `sort` of the address is "total" to rank them by that.
import { button, h, hint, refill, table } from "../base/dom.js";
import { count, percent } from "../base/format.js";
import { stateGet, stateSet, stateWatch } from "../base/state.js";
import { moduleName, nameFit, namesOf } from "./names.js";
import { OWNER_USER, gapsWeight, pathsOf } from "./paths.js";

const FUNCTION_ROWS = 100;

/**
 * As in the text report, inlined library code has no row, and recursion counts once.
 * @type {(paths: Iterable<CallPath>, isExact: boolean) => Map<number, FunctionRow>}
 */
function functionsSum(paths, isExact) {
  /** @type {Map<number, FunctionRow & { seenIn?: CallPath, stands?: boolean }>} */
  const rows = new Map();
  for (const path of paths) {
    for (const name of path.names) {
      if (name.isGap) continue;
      const row = rows.get(name.id) ?? { name, self: 0, total: 0, isExact };
      rows.set(name.id, row);
      row.stands ||=
        name === path.host || (name.isFunction && (!name.isInlined || name.owner === OWNER_USER));
      if (row.seenIn === path) continue;
      row.seenIn = path;
      row.total += path.weight;
      if (name.id === path.host.id) row.self += path.weight;
    }
  }
  return new Map([...rows].filter(([, row]) => row.stands));
}

/**
 * By function. `known` has the command's own sums, for layers that lack frames.
 * @type {(stacks: Stacks, content: FlameContent, known: StackView["functions"]) => Map<number, FunctionRow>}
 */
export function functionsOf(stacks, { layers, lens }, known = []) {
  // Even out of focus, a path that lacks frames may belong in it.
  const rows = functionsSum(
    pathsOf(stacks, layers, lens),
    gapsWeight(pathsOf(stacks, layers)) === 0,
  );
  // The command too has only abridged stacks for locks and the heap.
  const names = namesOf(stacks);
  const isExact = !known.some(([id]) => names[id].isGap);
  for (const [id, self, total] of known)
    if (!names[id].isGap) rows.set(id, { name: names[id], self, total, isExact });
  return rows;
}

/**
 * A button that marks exactly that function in the graph.
 * @type {(flame: import("./flame.js").Flame, name: FrameName) => HTMLElement}
 */
export const functionLink = (flame, name) =>
  button(nameFit(name.text), () => flame.pick(name), {
    class: "link function",
    title: name.text,
    "data-key": String(name.id),
    "aria-pressed": String(flame.picked()?.id === name.id),
  });

export class FunctionTable {
  /** @type {FunctionRow[]} */
  rows = [];
  element = h("div", { class: "functions" });

  /** @param {import("./flame.js").Flame} flame */
  constructor(flame) {
    this.flame = flame;
    stateWatch(["sort", "search", "function"], () => this.draw());
  }

  /** @param {Map<number, FunctionRow>} rows */
  show(rows) {
    this.rows = [...rows.values()];
    this.draw();
  }

  /** @type {(title: string, order: "self" | "total", chosen: string) => HTMLElement} */
  heading(title, order, chosen) {
    return button(title, () => stateSet({ sort: order === "self" ? null : order }), {
      class: "link order",
      "data-key": order,
      "aria-pressed": String(order === chosen),
    });
  }

  /** @type {(row: FunctionRow) => HTMLElement[]} */
  cells({ name, self, total, isExact }) {
    const { content, root } = this.flame;
    // A focus makes the whole a lower bound too.
    const [shareMark, amountMark] = isExact
      ? ["", ""]
      : [content.lens?.focused ? "≈ " : "≥ ", "≥ "];
    /** @type {(weight: number) => HTMLElement} */
    const figure = (weight) =>
      h(
        "div",
        { class: "figure" },
        h("span", {}, shareMark + percent(weight, root.total)),
        h("small", {}, amountMark + content.amount(weight)),
      );
    const actions = name.isFunction && (content.actions?.(name) ?? null);
    const about = [functionLink(this.flame, name), h("small", {}, moduleName(name)), actions];
    return [h("div", { class: "about" }, ...about), figure(self), figure(total)];
  }

  draw() {
    const order = stateGet("sort") === "total" ? "total" : "self";
    const isSought = this.flame.searched();
    const hasSearch = this.flame.get("search").trim() !== "";
    const picked = this.flame.picked()?.id;
    const ranked = this.rows
      .filter(
        (row) => isSought(row.name) && (row[order] > 0 || hasSearch || row.name.id === picked),
      )
      .sort((a, b) => b[order] - a[order] || b.total - a.total || b.self - a.self);
    const shown = ranked.filter((row, rank) => rank < FUNCTION_ROWS || row.name.id === picked);
    const titles = [
      "Function",
      this.heading("Self", "self", order),
      this.heading("With callees", "total", order),
    ];
    const scrolled = this.element.firstElementChild?.scrollTop ?? 0;
    refill(
      this.element,
      shown.length > 0 &&
        table(
          titles,
          shown.map((row) => this.cells(row)),
        ),
      shown.length < ranked.length &&
        hint(`The first ${FUNCTION_ROWS} of ${count(ranked.length)}. A search finds the others.`),
    );
    if (picked !== undefined) this.element.firstElementChild?.scrollTo(0, scrolled);
  }
}
