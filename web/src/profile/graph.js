// Draws the frames of a flame graph, and follows the pointer and the keyboard over them.
import { h } from "../base/dom.js";
import { framesBelow, framesDownTo } from "./frames.js";
import { nameFit } from "./names.js";

const NARROWEST_SHARE = 0.0015;
const LETTER_PIXELS = 7.3;
const INDENT_PIXELS = 6;

/**
 * @typedef {object} GraphListener
 * @property {(frame: Frame | null) => void} zoom With null to reset it.
 * @property {(frame: Frame) => void} point
 * @property {(frame: Frame) => void} select
 */

export class FrameGraph {
  /** @type {Map<Frame, { box: HTMLElement, share: number }>} */
  boxes = new Map();
  /** @type {Frame | null} */
  current = null;
  element = h("div", {
    class: "graph",
    tabindex: "0",
    role: "application",
    "aria-label": "Flame graph. Arrow keys move, Enter zooms, Escape resets.",
  });

  /** @param {GraphListener} listener */
  constructor(listener) {
    this.listener = listener;
    this.element.onkeydown = (event) => this.press(event);
    this.element.onmouseleave = () => this.current && listener.point(this.current);
    new ResizeObserver(() => {
      this.label();
      this.reveal();
    }).observe(this.element);
  }

  /** @type {(zoomed: Frame, colourOf: (frame: Frame) => string) => void} */
  draw(zoomed, colourOf) {
    this.boxes.clear();
    const callers = framesDownTo(zoomed).slice(0, -1);
    callers.forEach((caller, depth) => this.box(caller, depth, 0, 1).classList.add("above"));
    const rows = zoomed.total > 0 ? this.place(zoomed, zoomed.total, callers.length, 0) : 0;
    const canvas = h("div", { style: `height: calc(${rows} * var(--row))` });
    for (const [frame, { box }] of this.boxes) {
      box.style.backgroundColor = colourOf(frame);
      canvas.append(box);
    }
    this.element.replaceChildren(canvas);
    this.label();
    this.select(zoomed);
  }

  /**
   * Returns the number of rows that the frame and its callees reach down to.
   * @type {(frame: Frame, whole: number, depth: number, left: number) => number}
   */
  place(frame, whole, depth, left) {
    this.box(frame, depth, left, frame.total / whole);
    let rows = depth + 1;
    for (const child of framesBelow(frame)) {
      const share = child.total / whole;
      if (share >= NARROWEST_SHARE)
        rows = Math.max(rows, this.place(child, whole, depth + 1, left));
      left += share;
    }
    return rows;
  }

  /** @type {(frame: Frame, depth: number, left: number, share: number) => HTMLElement} */
  box(frame, depth, left, share) {
    const { text, kind } = frame.name;
    const shade = [...text].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % 12;
    const style = `--depth: ${depth}; left: ${100 * left}%; width: ${100 * share}%; --shade: ${shade}`;
    const box = h("div", { class: `frame kind${kind}`, style, title: text });
    box.onmouseenter = () => this.listener.point(frame);
    box.onclick = () => this.listener.zoom(frame.parent && frame);
    this.boxes.set(frame, { box, share });
    return box;
  }

  label() {
    const pixels = this.element.clientWidth || innerWidth;
    for (const [frame, { box, share }] of this.boxes) {
      const columns = Math.floor((share * pixels - INDENT_PIXELS) / LETTER_PIXELS);
      box.textContent = columns > 1 ? nameFit(frame.name.text, columns) : "";
    }
  }

  /** @param {(name: FrameName) => boolean} matches */
  mark(matches) {
    for (const [frame, { box }] of this.boxes)
      box.classList.toggle("match", frame.parent !== null && matches(frame.name));
  }

  /** @param {Frame} frame */
  select(frame) {
    this.element.querySelector(".current")?.classList.remove("current");
    this.current = frame;
    this.boxes.get(frame)?.box.classList.add("current");
    this.listener.select(frame);
    this.reveal();
  }

  /** Scrolls the graph, but not the page, to the current frame if that is out of sight. */
  reveal() {
    const { element } = this;
    const box = this.current && this.boxes.get(this.current)?.box;
    if (!box) return;
    const top = box.offsetTop - element.scrollTop;
    if (top < 0 || top + box.offsetHeight > element.clientHeight)
      element.scrollTop = box.offsetTop - element.clientHeight / 3;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { current } = this;
    if (!current || event.altKey || event.ctrlKey || event.metaKey) return;
    /** @type {(frame: Frame | null) => Frame[]} */
    const drawnBelow = (frame) =>
      (frame ? framesBelow(frame) : []).filter((it) => this.boxes.has(it));
    const siblings = drawnBelow(current.parent);
    /** @type {Record<string, Frame | null | undefined>} */
    const moves = {
      ArrowUp: current.parent,
      ArrowDown: drawnBelow(current)[0],
      ArrowLeft: siblings[siblings.indexOf(current) - 1],
      ArrowRight: siblings[siblings.indexOf(current) + 1],
    };
    if (event.key === "Enter") this.listener.zoom(current.parent && current);
    else if (event.key === "Escape") this.listener.zoom(null);
    else if (event.key in moves) this.select(moves[event.key] ?? current);
    else return;
    event.preventDefault();
    this.element.querySelector(".current")?.scrollIntoView({ block: "nearest" });
  }
}
