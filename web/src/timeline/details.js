// The timeline in words: an event, the selection, a spotlight, and where detail is missing.
import { h } from "../base/dom.js";
import { count, duration, percent } from "../base/format.js";
import { momentText } from "./axis.js";
import { goToWaker, selectChosen, selectNothing, zoomToChosen } from "./commands.js";
import { counterAmount } from "./counters.js";
import { kindWords } from "./palette.js";
import { pickRange, pickThread, pickWake } from "./picks.js";
import { listOfState } from "./rows.js";
import { rangeOfState } from "./selection.js";
import { firstWhere } from "./shares.js";
import { gestureWrite, viewportJump, viewportMove, viewportText, withMargins } from "./viewport.js";

/** @typedef {[key: string, value: string]} EventFact */

/** @type {(view: TimelineView, id: number) => string} */
function threadWords({ threads, model }, id) {
  const known = threads.get(id);
  if (!known) return "a thread that this page leaves out";
  const { thread, process } = known;
  const of =
    model.processes.length > 1 && !process.name.startsWith(thread.name)
      ? ` of ${process.name}`
      : "";
  return `${thread.name} (${thread.tid || "fiber"})${of}`;
}

/**
 * Such a button may vanish with what it did, so it first hands the focus to the stage.
 * @type {(view: TimelineView, text: string, run: (view: TimelineView) => void, style?: string) => HTMLElement}
 */
function passingButton(view, text, run, style = "") {
  const button = h("button", { class: style }, text);
  button.onclick = () => {
    view.stage.focus({ preventScroll: true });
    run(view);
  };
  return button;
}

/** @type {(view: TimelineView, holder: HTMLElement, children: (Node | string | false)[]) => void} */
export function panelFill(view, holder, children) {
  if (holder.contains(document.activeElement)) view.stage.focus({ preventScroll: true });
  holder.replaceChildren(...children.filter((child) => child !== false));
}

/** @type {(counter: CounterTrack, index: number) => { title: string, kind: string, facts: EventFact[] }} */
function levelFacts(counter, index) {
  const [level, low, high] = [counter.level, counter.low, counter.high].map((values) =>
    counterAmount(counter, values[index]),
  );
  /** @type {EventFact[]} */
  const facts = [["Value", level]];
  if (low !== high) facts.push(["Lowest", low], ["Highest", high]);
  return { title: counter.name, kind: "Counter", facts };
}

/**
 * The marker of a wait for a lock has only the holder's tid.
 * @type {(view: TimelineView, fact: EventFact) => EventFact}
 */
function holderNamed(view, [key, value]) {
  if (key !== "holder_tid") return [key, value];
  const holders = [...view.threads.values()].filter(({ thread }) => String(thread.tid) === value);
  const names = new Set(holders.map(({ thread }) => threadWords(view, thread.id)));
  return ["Held by", [...names].join(" or ") || `thread ${value}`];
}

/** @type {(view: TimelineView, slices: Slices, index: number) => { title: string, kind: string, facts: EventFact[] }} */
function sliceFacts(view, slices, index) {
  const { text, kind } = view.model.labels[slices.label[index]];
  const [events, fill] = [slices.count[index], slices.fill[index]];
  /** @type {EventFact[]} */
  const facts = [];
  if (events > 1) facts.push(["Merged", `${count(events)} events, named for most of their time`]);
  if (fill < 0.9995) facts.push([kind === "cpu" ? "Busy" : "Filled", percent(fill, 1)]);
  return {
    title: text,
    kind: kindWords(kind),
    facts: [...facts, ...slices.details(index).map((fact) => holderNamed(view, fact))],
  };
}

/** @type {(view: TimelineView, pick: TimelinePick) => HTMLElement[]} */
export function eventWords(view, pick) {
  const { row, lane, index } = pick;
  const range = pickRange(pick);
  if (!lane || !range) {
    const fold = row.open === null ? "" : row.open ? "unfolded" : "folded";
    const words = [row.subtitle, row.note, fold, lane && `no ${lane.kind} here`].filter(Boolean);
    return [h("h3", {}, row.title, h("small", {}, words.join(" · ")))];
  }
  const { title, kind, facts } =
    lane.kind === "counter"
      ? levelFacts(lane.counter, index)
      : sliceFacts(view, lane.slices, index);
  const span_ns = range[1] - range[0];
  /** @type {EventFact[]} */
  const all = [[span_ns > 0 ? "Start" : "At", momentText(range[0], span_ns)], ...facts];
  if (span_ns > 0) all.unshift(["Duration", duration(span_ns)]);
  if (lane.kind !== "counter") all.push(["Thread", threadWords(view, row.threads[0].id)]);
  const wake = pickWake(pick);
  if (wake && view.threads.has(wake.by_thread))
    all.push(["Ended by", threadWords(view, wake.by_thread)]);
  if (wake) all.push(["How", wake.text]);
  const list = all.map(([key, value]) => h("div", {}, h("dt", {}, key), h("dd", {}, value)));
  return [h("h3", {}, title, kind !== title && h("small", {}, kind)), h("dl", {}, ...list)];
}

/** @type {(view: TimelineView) => (HTMLElement | false)[]} */
export function eventButtons(view) {
  if (!pickRange(view.chosen)) return [];
  const waker = view.threads.get(pickWake(view.chosen)?.by_thread ?? -1);
  return [
    passingButton(view, "Zoom to it", zoomToChosen),
    passingButton(view, "Select it", selectChosen),
    !!waker && passingButton(view, `Go to ${threadWords(view, waker.thread.id)}`, goToWaker),
  ];
}

/** @type {(view: TimelineView) => (HTMLElement | false)[]} */
export function selectionWords(view) {
  if (!view.selection) return [];
  const { from_ns, to_ns, threads } = view.selection;
  const [from, to] = [from_ns, to_ns].map((ns) => momentText(ns, to_ns - from_ns));
  let who = "all threads";
  if (threads?.length === 1) who = threadWords(view, threads[0]);
  else if (threads) who = `${count(threads.length)} threads`;
  const asked = rangeOfState("range") ?? [from_ns, to_ns];
  const askedThreads = listOfState("threads").filter((id) => view.threads.has(Number(id))).length;
  const isWider =
    to_ns - from_ns > 1.02 * (asked[1] - asked[0]) ||
    (askedThreads > 0 && (threads?.length ?? view.threads.size) > askedThreads);
  return [
    h(
      "p",
      {},
      h("b", {}, `Selected: ${duration(to_ns - from_ns)}`),
      ` from ${from} to ${to}, ${who}.`,
      isWider && " It is widened to what the page has exact figures for.",
    ),
    passingButton(view, "Zoom to selection", () =>
      viewportJump(view, ...withMargins(from_ns, to_ns)),
    ),
    passingButton(view, "Clear selection", selectNothing),
  ];
}

/** @type {(view: TimelineView) => HTMLElement[]} */
export function spotlightWords(view) {
  if (!view.spot) return [];
  const steps = view.spot.steps.map(({ thread, from_ns, to_ns, text }) => {
    const show = () => {
      viewportMove(view, ...withMargins(from_ns, to_ns));
      pickThread(view, thread, (from_ns + to_ns) / 2);
    };
    const time = to_ns > from_ns && h("small", {}, duration(to_ns - from_ns));
    return h(
      "li",
      {},
      passingButton(view, threadWords(view, thread), show, "link"),
      ` ${text}`,
      time,
    );
  });
  const close = () => gestureWrite(view, { spot: null, zoom: viewportText(view), top: null });
  return [h("h3", {}, view.spot.title), passingButton(view, "Close", close), h("ol", {}, ...steps)];
}

/** @type {(model: TimelineModel, from_ns: number, to_ns: number) => boolean} */
export function isDetailed({ detailed }, from_ns, to_ns) {
  const range = detailed[firstWhere(detailed, (it) => it[1] >= to_ns)];
  return range !== undefined && range[0] <= from_ns;
}

/** @type {(view: TimelineView) => string} */
export function detailWords({ model, from_ns, to_ns }) {
  if (isDetailed(model, from_ns, to_ns)) return "Every event in this view is shown.";
  const marks =
    model.detailed.length > 0 ? " Bars at the top of the overview mark full detail." : "";
  return `Short events in this view may be merged, to keep the page small.${marks}`;
}
