// A flame graph with its controls. Its keys in the address, each after its prefix:
//
//   invert    1 to start from the innermost functions, or from the function of `frame`
//   frame     the zoom, as the functions on the way to a frame
//   callers   the same within the inverted graph
//   search    a part of the names to mark
//   function  the one function to mark
import { h, hint, refill } from "../base/dom.js";
import { percent } from "../base/format.js";
import { stateGet, stateSet, stateWatch } from "../base/state.js";
import { frameFind, framesBuild, framesDownTo } from "./frames.js";
import { FrameGraph } from "./graph.js";
import { moduleName, nameFit, namesOf } from "./names.js";
import { gapsWeight, pathsOf, pathsWeight } from "./paths.js";

export class Flame {
  /** @type {FlameContent} */
  content = { layers: [], amount: String };
  /** The direction and the callee that `root` was built for. */
  shape = "";
  gaps = 0;
  /** The address after the last key of a search. */
  typedAddress = "";

  inverted = h("input", { type: "checkbox", autocomplete: "off" });
  search = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search functions",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
  });
  reset = h("button", {}, "Reset zoom");
  matched = h("output", { class: "matched" });
  status = h("p", { class: "status", "aria-live": "polite" });
  details = h("div", { class: "details" });
  note = hint("");
  graph = new FrameGraph({
    zoom: (frame) => this.zoom(frame),
    point: (frame) => this.describe(frame),
    select: (frame) => this.detail(frame),
  });

  /**
   * @param {Stacks} stacks
   * @param {string} prefix Of its keys in the address.
   * @param {Node[]} controls
   */
  constructor(stacks, prefix, ...controls) {
    this.stacks = stacks;
    this.prefix = prefix;
    this.root = framesBuild(stacks, this.content, false);
    const inversion = h("label", {}, this.inverted, "Inverted");
    const tools = [...controls, inversion, this.search, this.matched, this.reset];
    this.toolbar = h("div", { class: "toolbar" }, ...tools);
    const parts = [this.toolbar, this.status, this.graph.element, this.details, this.note];
    this.element = h("div", { class: "card flame" }, ...parts);

    this.inverted.onchange = () => this.invert();
    this.search.oninput = () => this.type();
    this.reset.onclick = () => this.zoom(null);
    this.watch(["invert", "frame", "callers"], () => this.draw());
    this.watch(["search", "function"], () => this.highlight());
  }

  /** @type {(keys: string[], draw: () => void) => void} */
  watch(keys, draw) {
    stateWatch(
      keys.map((key) => this.prefix + key),
      draw,
    );
  }

  /** @type {(key: string) => string} */
  get(key) {
    return stateGet(this.prefix + key) ?? "";
  }

  /** @type {(changes: import("../base/state.js").StateChanges, amends?: boolean) => void} */
  set(changes, amends) {
    const own = Object.entries(changes).map(([key, value]) => [this.prefix + key, value]);
    stateSet(Object.fromEntries(own), amends);
  }

  /** @type {(key: string) => number[]} */
  ids(key) {
    return /^\d+(\.\d+)*$/.test(this.get(key)) ? this.get(key).split(".").map(Number) : [];
  }

  /** @returns {FrameName | undefined} */
  picked() {
    const names = namesOf(this.stacks);
    return names[names[this.ids("function")[0]]?.id];
  }

  /** @returns {(name: FrameName) => boolean} */
  searched() {
    const wanted = this.get("search").trim().toLowerCase();
    const found = namesOf(this.stacks).filter((name) => name.text.toLowerCase().includes(wanted));
    const ids = new Set(found.map((name) => name.id));
    return (name) => ids.has(name.id);
  }

  paths() {
    return pathsOf(this.stacks, this.content.layers, this.content.lens);
  }

  /** @param {FlameContent} content */
  show(content) {
    this.content = content;
    this.shape = "";
    this.gaps = gapsWeight(this.paths());
    this.note.textContent =
      "Choose a frame to zoom, or use the arrow keys, Enter and Escape. Inverted shows the callers of that frame's function.";
    this.draw();
    if (this.gaps > 0)
      this.note.append(
        ` Rare paths, ${percent(this.gaps, this.root.total)} of the whole, lack the frames under “[…]” or “[frames left out]” to keep this page small. So ≥ marks a lower bound.`,
      );
  }

  draw() {
    const isInverted = (this.inverted.checked = this.get("invert") === "1");
    const callee = isInverted ? this.ids("frame").at(-1) : undefined;
    const shape = `${isInverted} ${callee}`;
    if (shape !== this.shape)
      this.root = framesBuild(this.stacks, this.content, isInverted, callee);
    this.shape = shape;
    const path = this.ids(isInverted ? "callers" : "frame");
    const zoomed = frameFind(this.root, path.length > 0 || callee === undefined ? path : [callee]);
    // A disabled button would drop the keyboard's focus.
    this.reset.setAttribute("aria-disabled", String(zoomed === this.root));
    this.graph.draw(zoomed, (frame) => this.content.compare?.(frame).colour ?? "");
    this.highlight();
  }

  /** @param {Frame | null} frame */
  zoom(frame) {
    const ids =
      frame &&
      framesDownTo(frame)
        .slice(1)
        .map(({ name }) => name.id);
    if (!ids) this.set({ frame: null, callers: null });
    else this.set({ [this.inverted.checked ? "callers" : "frame"]: ids.join(".") });
    this.graph.select(frame ?? this.root);
  }

  /** Either way the graph stays on the function that it is zoomed to. */
  invert() {
    const last = this.ids("callers").at(-1);
    const moves = !this.inverted.checked && last !== undefined && last !== this.ids("frame").at(-1);
    this.set({
      invert: this.inverted.checked ? 1 : null,
      callers: null,
      ...(moves && { frame: last }),
    });
  }

  /** The keys of one search are one step. */
  type() {
    const amends = this.get("search") !== "" && location.hash === this.typedAddress;
    const text = this.search.value;
    this.set({ search: text || null, function: null }, amends && text !== "");
    this.typedAddress = location.hash;
  }

  /**
   * Marks one function, and no other whose name is like its own. A second time unmarks it.
   * @param {FrameName} name
   */
  pick(name) {
    const marks = this.picked()?.id !== name.id;
    this.set({ function: marks ? name.id : null, search: null });
    if (marks) this.element.scrollIntoView({ block: "nearest" });
  }

  highlight() {
    const picked = this.picked();
    if (this.search.value !== this.get("search")) this.search.value = this.get("search");
    const isSought = picked !== undefined || this.search.value.trim() !== "";
    /** @type {(name: FrameName) => boolean} */
    const matches = picked
      ? (name) => name.id === picked.id
      : isSought
        ? this.searched()
        : () => false;
    this.graph.mark(matches);
    const exact = picked && this.content.totalOf?.(picked);
    const weight = exact ?? (isSought ? pathsWeight(this.paths(), matches) : 0);
    const bound = exact === undefined && this.gaps > 0 ? "≥ " : "";
    const who = picked ? `${nameFit(picked.text, 40)}: ` : "";
    this.matched.textContent = isSought
      ? `${who}${bound}${percent(weight, this.root.total)} matches`
      : "";
    if (this.graph.current) this.detail(this.graph.current, picked);
  }

  /** @param {Frame} frame */
  describe(frame) {
    const { amount, compare } = this.content;
    const isInverted = this.inverted.checked;
    const bound = isInverted && this.gaps > 0 && frame.parent ? "≥ " : "";
    const own =
      isInverted || compare || frame.self === 0 ? "" : `, ${amount(frame.self)} in itself`;
    const idle = frame.idle > 0 ? `, ${amount(frame.idle)} idle` : "";
    const figures = `${bound}${amount(frame.total)} (${percent(frame.total, this.root.total)})${own}${idle}${compare?.(frame).text ?? ""}`;
    if (this.root.total === 0) this.status.replaceChildren("Nothing was recorded here.");
    else this.status.replaceChildren(h("b", {}, nameFit(frame.name.text)), h("span", {}, figures));
  }

  /**
   * The whole name of the current frame, or at the root that of the marked function.
   * @type {(frame: Frame, picked?: FrameName) => void}
   */
  detail(frame, picked) {
    this.describe(frame);
    const name = frame.parent ? frame.name : picked;
    if (!name?.isFunction) return refill(this.details);
    const place = [moduleName(name), name.file].filter(Boolean).join(" · ");
    const actions = this.content.actions?.(name) ?? null;
    refill(this.details, h("code", {}, name.text), h("small", {}, place), actions);
  }
}
