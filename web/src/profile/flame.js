// A flame graph with zoom, search and inversion, for the mouse and the keyboard.
import { h, hint } from "../base/dom.js";
import { percent } from "../base/format.js";
import { framesBelow, framesBuild, framesMatching } from "./frames.js";

const ROW_PIXELS = 20;
const NARROWEST_SHARE = 0.0015;

/**
 * @typedef {object} FlameContent
 * @property {Layer[]} layers
 * @property {(weight: number) => string} amount
 * @property {boolean} thinned
 * @property {Layer} [other]
 * @property {Layer} [idle]
 * @property {(frame: Frame) => {colour: string, text: string}} [compare]
 */

export class Flame {
  /** @type {FlameContent} */
  content = { layers: [], amount: String, thinned: false };
  /** @type {Map<Frame, HTMLElement>} */
  boxes = new Map();

  /**
   * @param {Stacks} stacks
   * @param {string} prefix Of its keys in the address.
   * @param {Node[]} controls
   */
  constructor(stacks, prefix, ...controls) {
    this.prefix = prefix;
    this.stacks = stacks;
    this.root = this.zoomed = this.current = framesBuild(stacks, [], [], [], false);
    this.inverted = h("input", { type: "checkbox" });
    this.search = h("input", {
      type: "search",
      placeholder: "Search functions",
      "aria-label": "Search functions",
    });
    this.reset = h("button", {}, "Reset zoom");
    this.matched = h("output", { class: "matched" });
    this.status = h("p", { class: "status", "aria-live": "polite" });
    this.note = hint("");
    this.graph = h("div", {
      class: "graph",
      tabindex: "0",
      role: "application",
      "aria-label": "Flame graph. Arrow keys move, Enter zooms, Escape resets.",
    });
    const inversion = h("label", {}, this.inverted, "Inverted");
    const toolbar = h(
      "div",
      { class: "toolbar" },
      ...controls,
      inversion,
      this.search,
      this.matched,
      this.reset,
    );
    this.element = h("div", { class: "card flame" }, toolbar, this.status, this.graph, this.note);

    this.inverted.onchange = () => this.show(this.content);
    this.search.oninput = () => this.highlight();
    this.reset.onclick = () => this.zoom(this.root);
    this.graph.onkeydown = (event) => this.press(event);
    this.graph.onmouseleave = () => this.describe(this.current);
  }

  /** @param {FlameContent} content */
  show(content) {
    this.content = content;
    this.root = framesBuild(
      this.stacks,
      content.layers,
      content.other ?? [],
      content.idle ?? [],
      this.inverted.checked,
    );
    this.note.textContent =
      "Click a frame to zoom, or use the arrow keys, Enter and Escape." +
      (content.thinned
        ? " […] stands for light paths that were merged to keep this page small."
        : "");
    this.zoom(this.root);
  }

  /** @param {Frame} frame */
  zoom(frame) {
    this.zoomed = frame;
    this.boxes.clear();
    const callers = [];
    for (let above = frame.parent; above; above = above.parent) callers.unshift(above);
    callers.forEach((caller, depth) => this.box(caller, depth, 0, 1).classList.add("above"));
    const rows = frame.total > 0 ? this.place(frame, callers.length, 0) : 0;
    const canvas = h("div", { style: `height: ${rows * ROW_PIXELS}px` }, ...this.boxes.values());
    this.graph.replaceChildren(canvas);
    this.reset.disabled = frame === this.root;
    this.highlight();
    this.select(frame);
  }

  /**
   * Returns the number of rows that the frame and its callees reach down to.
   * @type {(frame: Frame, depth: number, left: number) => number}
   */
  place(frame, depth, left) {
    this.box(frame, depth, left, frame.total / this.zoomed.total);
    let rows = depth + 1;
    for (const child of framesBelow(frame)) {
      const share = child.total / this.zoomed.total;
      if (share < NARROWEST_SHARE) break;
      rows = Math.max(rows, this.place(child, depth + 1, left));
      left += share;
    }
    return rows;
  }

  /** @type {(frame: Frame, depth: number, left: number, width: number) => HTMLElement} */
  box(frame, depth, left, width) {
    const shade = [...frame.name].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % 12;
    const style = `top: ${depth * ROW_PIXELS}px; left: ${100 * left}%; width: ${100 * width}%; --shade: ${shade}`;
    const box = h("div", { class: `frame kind${frame.kind}`, style }, width > 0.015 && frame.name);
    box.style.backgroundColor = this.content.compare?.(frame).colour ?? "";
    box.onmouseenter = () => this.describe(frame);
    box.onclick = () => this.zoom(frame);
    this.boxes.set(frame, box);
    return box;
  }

  highlight() {
    const wanted = this.search.value.trim().toLowerCase();
    /** @type {(frame: Frame) => boolean} */
    const matches = (frame) =>
      wanted !== "" && frame !== this.root && frame.name.toLowerCase().includes(wanted);
    for (const [frame, box] of this.boxes) box.classList.toggle("match", matches(frame));
    const weight = wanted ? framesMatching(this.root, matches) : 0;
    this.matched.textContent = wanted && `${percent(weight, this.root.total)} matches`;
  }

  /** @param {Frame} frame */
  describe(frame) {
    const { amount, compare } = this.content;
    const own = this.inverted.checked || compare ? "" : `, ${amount(frame.self)} in itself`;
    const idle = frame.idle > 0 ? `, ${amount(frame.idle)} idle` : "";
    const figures = `${amount(frame.total)} (${percent(frame.total, this.root.total)})${own}${idle}${compare?.(frame).text ?? ""}`;
    if (this.root.total === 0) this.status.replaceChildren("No samples.");
    else this.status.replaceChildren(h("b", {}, frame.name), h("span", {}, figures));
  }

  /** @param {Frame} frame */
  select(frame) {
    this.boxes.get(this.current)?.classList.remove("current");
    this.current = frame;
    this.boxes.get(frame)?.classList.add("current");
    this.describe(frame);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { current } = this;
    const siblings = current.parent ? framesBelow(current.parent) : [];
    /** @type {Record<string, Frame | null | undefined>} */
    const targets = {
      ArrowUp: current.parent,
      ArrowDown: framesBelow(current).find((child) => this.boxes.has(child)),
      ArrowLeft: siblings[siblings.indexOf(current) - 1],
      ArrowRight: siblings[siblings.indexOf(current) + 1],
      Enter: current,
      Escape: this.root,
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    const target = targets[event.key];
    if (target && !event.key.startsWith("Arrow")) this.zoom(target);
    else if (target && this.boxes.has(target)) this.select(target);
    this.boxes.get(this.current)?.scrollIntoView({ block: "nearest" });
  }
}
