// A part that folds away. The key `flip` of the address lists those that are not as they began.
import { h } from "./dom.js";
import { stateGet, stateSet, stateWatch } from "./state.js";

/** @typedef {import("./dom.js").Child} DisclosureChild */

/** @type {() => Set<string>} */
const disclosuresFlipped = () => new Set(stateGet("flip")?.split("_"));

/** @type {(id: string, beginsOpen: boolean, title: DisclosureChild[], ...children: DisclosureChild[]) => HTMLElement} */
export function disclosure(id, beginsOpen, title, ...children) {
  const summary = h("summary", {}, ...title);
  const element = h("details", {}, summary, ...children);
  summary.onclick = (event) => {
    event.preventDefault();
    const flipped = disclosuresFlipped();
    // The browser's own search opens it without a word to the address.
    element.open = !element.open;
    if (element.open === beginsOpen) flipped.delete(id);
    else flipped.add(id);
    stateSet({ flip: [...flipped].join("_") || null });
  };
  stateWatch(["flip"], () => (element.open = beginsOpen !== disclosuresFlipped().has(id)));
  return element;
}
