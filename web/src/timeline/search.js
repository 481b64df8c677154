// Finds events by name, or else by a value of theirs, and visits them from the longest down.
import { h } from "../base/dom.js";
import { count } from "../base/format.js";
import { stateWatch } from "../base/state.js";
import { pickEvent } from "./picks.js";
import { searchable, searchWords } from "./rows.js";
import { viewportMove, withMargins } from "./viewport.js";

/** An instant is shown with this much time around it. */
const INSTANT_SURROUNDINGS_NS = 1e6;

/** @typedef {(slices: Slices, index: number) => boolean} EventTest */
/** @typedef {{ thread: number, slices: Slices, index: number, length_ns: number }} FoundEvent */

/**
 * A merged box is no event, and its length is that of none.
 * @type {(view: TimelineView, matches: EventTest) => FoundEvent[]}
 */
function eventsMatching(view, matches) {
  const found = [];
  for (const { thread } of view.threads.values()) {
    for (const slices of [thread.states, ...thread.zones, ...thread.markers]) {
      const { start_ns, end_ns, count } = slices;
      for (let index = 0; index < count.length; index++) {
        if (count[index] > 1 || !matches(slices, index)) continue;
        const length_ns = end_ns[index] - start_ns[index];
        found.push({ thread: thread.id, slices, index, length_ns });
      }
    }
  }
  return found.sort((a, b) => b.length_ns - a.length_ns);
}

/**
 * The whole name wins over a part, or "request" would find every "socket.request" first.
 * @type {(view: TimelineView, words: string[]) => FoundEvent[]}
 */
function eventsFound(view, words) {
  const names = view.model.labels.map(({ text }) => searchable(text));
  /** @type {(text: string) => boolean} */
  const hasWords = (text) => words.every((word) => text.includes(word));
  const whole = words.join(" ");
  const isNamed = names.map(names.includes(whole) ? (name) => name === whole : hasWords);
  const named = eventsMatching(view, (slices, index) => isNamed[slices.label[index]]);
  if (named.length > 0) return named;
  return eventsMatching(view, (slices, index) =>
    hasWords(`${names[slices.label[index]]} ${searchable(slices.details(index).join(" "))}`),
  );
}

/** @type {(view: TimelineView, event: FoundEvent) => void} */
function eventVisit(view, { thread, slices, index, length_ns }) {
  const around_ns = length_ns > 0 ? 0 : INSTANT_SURROUNDINGS_NS / 2;
  const [from_ns, to_ns] = [slices.start_ns[index] - around_ns, slices.end_ns[index] + around_ns];
  viewportMove(view, ...withMargins(from_ns, to_ns));
  pickEvent(view, thread, slices, index);
}

/** @type {(view: TimelineView) => HTMLElement} */
export function eventSearch(view) {
  const input = h("input", {
    type: "search",
    placeholder: "Find an event",
    "aria-label": "Find an event",
    title: "Enter goes to the longest, and then to the next",
    autocomplete: "off",
    enterkeyhint: "search",
  });
  const status = h("output");
  /** @type {FoundEvent[] | null} */
  let found = null;
  const rankOfChosen = () => {
    const { lane, index } = view.chosen ?? {};
    const slices = lane?.kind !== "counter" && lane?.slices;
    return found?.findIndex((it) => it.slices === slices && it.index === index) ?? -1;
  };
  const tell = () => {
    const rank = rankOfChosen();
    const total = found ? count(found.length) : "";
    status.value = rank >= 0 ? `${count(rank + 1)} of ${total}` : total && `${total} found`;
  };
  input.oninput = () => {
    found = null;
    tell();
  };
  input.onkeydown = ({ key, shiftKey, isComposing }) => {
    const words = searchWords(input.value);
    if (key !== "Enter" || isComposing || words.length === 0) return;
    const rank = rankOfChosen();
    found ??= eventsFound(view, words);
    const next = rank < 0 ? found[0] : found.at((rank + (shiftKey ? -1 : 1)) % found.length);
    if (next) eventVisit(view, next);
    tell();
  };
  stateWatch(["event"], tell);
  return h("label", { class: "timeline-search" }, input, status);
}
