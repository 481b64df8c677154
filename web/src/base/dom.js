// Builds elements. Text only ever becomes text nodes and attribute values.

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

/** @type {(text: string) => HTMLElement} */
export const hint = (text) => h("p", { class: "hint" }, text);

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
 * @type {(titles: string[], rows: Child[][]) => HTMLElement}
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

/** @type {(group: string, labels: string[], choose: (index: number) => void) => HTMLElement} */
export function choices(group, labels, choose) {
  const buttons = labels.map((label, index) => {
    const input = h("input", { type: "radio", name: group });
    input.checked = index === 0;
    input.onchange = () => choose(index);
    return h("label", {}, input, label);
  });
  return h("div", { class: "choices", role: "radiogroup", "aria-label": group }, ...buttons);
}

/** @type {(label: string, options: string[]) => HTMLSelectElement} */
export function menu(label, options) {
  return h("select", { "aria-label": label }, ...options.map((option) => h("option", {}, option)));
}
