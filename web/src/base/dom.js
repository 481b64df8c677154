// Builds elements. Text only ever becomes text nodes and attribute values.
import { stateGet, stateSet, stateWatch } from "./state.js";

/** @typedef {Node | string | false | null} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * Replaces the children. If one had the keyboard's focus, that goes to the new element with the
 * same `data-key`, or else to the holder.
 * @type {(holder: HTMLElement, ...children: Child[]) => void}
 */
export function refill(holder, ...children) {
  const focused = holder.contains(document.activeElement) ? document.activeElement : null;
  const key = focused?.getAttribute("data-key");
  holder.replaceChildren(...children.filter((child) => child !== false && child !== null));
  if (!focused) return;
  const heir = key ? holder.querySelector(`[data-key="${CSS.escape(key)}"]`) : null;
  holder.tabIndex = -1;
  (heir instanceof HTMLElement ? heir : holder).focus({ preventScroll: true });
}

/** @type {(text: string, press: () => void, attributes?: Record<string, string>) => HTMLElement} */
export function button(text, press, attributes = {}) {
  const element = h("button", attributes, text);
  element.onclick = press;
  return element;
}

/**
 * A message as the terminal has it, where backticks enclose what to type.
 * @type {(kind: string, text: string) => HTMLElement}
 */
export function message(kind, text) {
  const parts = text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));
  return h("p", { class: kind }, ...parts);
}

/** @type {(text: string) => HTMLElement} */
export const hint = (text) => message("hint", text);

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export function section(title, ...children) {
  const id = title.toLowerCase().replaceAll(" ", "-");
  return h("section", { id }, h("h2", {}, title), ...children);
}

/** @type {(facts: [label: string, value: string][]) => HTMLElement} */
export function tiles(facts) {
  const all = facts.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value)));
  return h("dl", { class: "tiles" }, ...all);
}

/**
 * The first column is a name, and the others are numbers.
 * @type {(titles: Child[], rows: Child[][]) => HTMLElement}
 */
export function table(titles, rows) {
  const head = h("tr", {}, ...titles.map((title) => h("th", { scope: "col" }, title)));
  const body = rows.map((cells) => h("tr", {}, ...cells.map((cell) => h("td", {}, cell))));
  return h(
    "div",
    { class: "table", tabindex: "0" },
    h("table", {}, h("thead", {}, head), h("tbody", {}, ...body)),
  );
}

/**
 * The value of a key in the address, or else the first of those that it may have.
 * @type {(key: string, values: string[]) => string}
 */
export const choiceGet = (key, values) => values.find((it) => it === stateGet(key)) ?? values[0];

/**
 * Radio buttons for such a key.
 * @type {(title: string, key: string, values: string[], labels: Record<string, string>) => HTMLElement}
 */
export function choices(title, key, values, labels) {
  const buttons = values.map((value, index) => {
    const input = h("input", { type: "radio", name: key, autocomplete: "off" });
    input.onchange = () => stateSet({ [key]: index === 0 ? null : value });
    stateWatch([key], () => (input.checked = choiceGet(key, values) === value));
    return h("label", {}, input, labels[value]);
  });
  return h("div", { class: "choices", role: "radiogroup", "aria-label": title }, ...buttons);
}

/** @type {(label: string, options: string[]) => HTMLSelectElement} */
export function menu(label, options) {
  return h(
    "select",
    { "aria-label": label, autocomplete: "off" },
    ...options.map((option) => h("option", {}, option)),
  );
}
