// Focus and hide. The keys `focus` and `hide` of the address have a pattern on each line, or "#"
// and the id of one function.
import { button, h, refill } from "../base/dom.js";
import { percent } from "../base/format.js";
import { stateGet, stateSet } from "../base/state.js";
import { nameFit, namesOf } from "./names.js";
import { gapsWeight, pathsOf, pathsWeight } from "./paths.js";
import { patternMatches } from "./patterns.js";

/** @typedef {"focus" | "hide"} LensKey */

/** @type {LensKey[]} */
export const LENS_KEYS = ["focus", "hide"];

/** @type {(key: LensKey) => string[]} */
const lensPatterns = (key) => (stateGet(key) ?? "").split("\n").filter((it) => it.trim() !== "");

/** @type {(key: LensKey, patterns: string[]) => void} */
const lensSet = (key, patterns) => stateSet({ [key]: [...new Set(patterns)].join("\n") || null });

/** @type {(key: LensKey, pattern: string) => void} */
const lensAdd = (key, pattern) =>
  lensSet(key, [...lensPatterns(key), pattern.replaceAll("\n", " ").trim()]);

/**
 * Its name as a pattern would also match its namesakes in other scopes and modules.
 * @type {(key: LensKey, name: FrameName) => HTMLElement}
 */
const lensButton = (key, name) =>
  button(key === "focus" ? "Focus" : "Hide", () => lensAdd(key, `#${name.id}`), {
    class: "link",
    "data-key": `${key} ${name.id}`,
  });

/** @type {(name: FrameName) => HTMLElement[]} */
export const lensButtons = (name) => LENS_KEYS.map((key) => lensButton(key, name));

/** @type {(stacks: Stacks, pattern: string) => FrameName[]} */
const lensMatches = (stacks, pattern) =>
  /^#\d+$/.test(pattern)
    ? namesOf(stacks).filter((name) => name.isFunction && `#${name.id}` === pattern)
    : patternMatches(pattern, namesOf(stacks));

/** @type {(stacks: Stacks) => Lens} */
export function lensGet(stacks) {
  const [focused, hidden] = LENS_KEYS.map(lensPatterns).map((patterns) =>
    patterns.length > 0
      ? new Set(patterns.flatMap((pattern) => lensMatches(stacks, pattern)))
      : undefined,
  );
  return { focused, hidden };
}

/** @type {(stacks: Stacks, key: LensKey, pattern: string) => HTMLElement} */
function lensChip(stacks, key, pattern) {
  const title = (pattern.startsWith("#") && lensMatches(stacks, pattern)[0]?.text) || pattern;
  const text = `${key === "focus" ? "Focused on" : "Hiding"} ${nameFit(title)}`;
  const remove = () =>
    lensSet(
      key,
      lensPatterns(key).filter((it) => it !== pattern),
    );
  return button(text, remove, { class: "chip", title, "aria-label": `${text}: remove` });
}

/** @type {(stacks: Stacks, content: FlameContent) => string} */
function focusText(stacks, { layers, lens, amount }) {
  const [whole, focused] = [undefined, lens].map((it) => pathsWeight(pathsOf(stacks, layers, it)));
  const [gaps, focusedGaps] = [undefined, lens].map((it) =>
    gapsWeight(pathsOf(stacks, layers, it)),
  );
  const share = `${percent(focused, whole)} of ${amount(whole)} is in focus; percentages are of that part.`;
  return gaps === focusedGaps
    ? share
    : `At least ${share} Up to ${amount(gaps - focusedGaps)} more may be, in paths that lack frames; for exact figures use --focus.`;
}

export class LensBar {
  field = h("input", {
    type: "search",
    "aria-label": "Pattern to focus on or hide",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
  });
  complaint = h("output", { class: "worse" });
  applied = h("div", { class: "applied" });

  /**
   * @param {Stacks} stacks
   * @param {string} [remark]
   */
  constructor(stacks, remark) {
    this.stacks = stacks;
    // The sides of a comparison have only names in common.
    this.hasPlaces = stacks.paths.some(Boolean);
    this.field.placeholder = this.hasPlaces ? "Function, module, file" : "Function";
    const focus = button("Focus", () => this.apply("focus"));
    const hide = button("Hide", () => this.apply("hide"));
    this.field.onkeydown = (event) => {
      if (event.key === "Enter") this.apply("focus");
    };
    this.field.oninput = () => this.complaint.replaceChildren();
    this.element = h(
      "div",
      { class: "lens" },
      h("div", { class: "pattern" }, this.field, focus, hide),
      this.complaint,
      this.applied,
      remark ? h("p", { class: "hint given" }, remark) : null,
    );
  }

  /** @param {LensKey} key */
  apply(key) {
    const typed = this.field.value.trim();
    if (patternMatches(typed, namesOf(this.stacks)).length === 0) {
      const sought = this.hasPlaces ? "function, module or source file" : "function";
      this.complaint.textContent = typed
        ? `“${typed}” matches no ${sought} on this page. Use * for the rest of a name.`
        : `Type the name of a ${sought}, such as parse or std::*.`;
      return;
    }
    this.field.value = "";
    lensAdd(key, typed);
  }

  /** @param {FlameContent} content */
  show(content) {
    const chips = LENS_KEYS.flatMap((key) =>
      lensPatterns(key).map((it) => lensChip(this.stacks, key, it)),
    );
    const texts = [
      content.lens?.focused && focusText(this.stacks, content),
      content.lens?.hidden && "The share of what is hidden goes to its callers.",
    ].filter(Boolean);
    this.complaint.replaceChildren();
    refill(this.applied, ...chips, texts.length > 0 && h("output", {}, texts.join(" ")));
  }
}
