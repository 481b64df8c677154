// How processes ended: faults, deadlocks, and each thread's last stack and open zones.
import { disclosure } from "../base/disclosure.js";
import { h, hint, section } from "../base/dom.js";
import { count } from "../base/format.js";
import { spotlightLink } from "../timeline/selection.js";

const BACKTRACE_FIRST_LINES = 12;
const GROUP_FIRST_THREADS = 3;

/** @type {(number: number, what: string) => HTMLElement | false} */
const leftOutHint = (number, what) =>
  number > 0 &&
  hint(`Left out: ${count(number)} more ${what}. See tacho report --last-moments --limit all.`);

/** @type {(id: string, trace: Backtrace) => HTMLElement | false} */
function backtraceList(id, { stack, more_lines }) {
  const lines = stack.map(([text, isOwn]) => h("li", isOwn ? { class: "own" } : {}, text));
  const shown = Math.max(BACKTRACE_FIRST_LINES, stack.findIndex(([, isOwn]) => isOwn) + 3);
  const outer = lines.length > shown + 2 ? lines.splice(shown) : [];
  return (
    lines.length > 0 &&
    h(
      "div",
      { class: "backtrace" },
      h("ol", {}, ...lines),
      outer.length > 0 &&
        disclosure(id, false, [`${outer.length} more frames`], h("ol", {}, ...outer)),
      leftOutHint(more_lines, "frames"),
    )
  );
}

/** @type {(kind: string, card: { title: string, spot: number }, ...children: import("../base/dom.js").Child[]) => HTMLElement} */
function endingCard(kind, { title, spot }, ...children) {
  const link = spotlightLink(spot, "Show on the timeline");
  return h(
    "div",
    { class: `card ending ${kind}` },
    h("div", { class: "ending-title" }, h("h3", {}, title), link),
    ...children,
  );
}

/** @type {(crash: CrashCard, index: number) => HTMLElement} */
function crashCard(crash, index) {
  const registers = Object.entries(crash.registers).map(([name, value]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, value)),
  );
  const list = h("dl", { class: "registers" }, ...registers);
  return endingCard(
    "crash",
    crash,
    crash.handler && h("p", {}, crash.handler),
    h("p", {}, crash.thread),
    backtraceList(`fault${index}`, crash),
    ...crash.inside.map((text) => h("p", { class: "inside" }, text)),
    registers.length > 0 && disclosure(`registers${index}`, false, ["Registers"], list),
  );
}

/** @type {(deadlock: DeadlockCard, index: number) => HTMLElement} */
function deadlockCard(deadlock, index) {
  const threads = deadlock.threads.map((thread, place) =>
    h(
      "div",
      { class: "last-thread" },
      h("p", { class: "waits" }, thread.waits),
      thread.inside && h("p", { class: "inside" }, thread.inside),
      backtraceList(`deadlock${index}.${place}`, thread),
    ),
  );
  const more = leftOutHint(deadlock.more_threads, "threads");
  return endingCard("deadlock", deadlock, ...threads, more);
}

/** @type {(thread: ThreadGroup["threads"][number]) => HTMLElement} */
function lastThreadLine({ inside, waits, behind_deadlock, age }) {
  const behind = behind_deadlock ? ", behind the deadlock" : "";
  return h(
    "p",
    {},
    h("span", { class: "inside" }, inside),
    waits && `. It ${waits}${behind}. `,
    age && h("small", {}, `Stack ${age}`),
  );
}

/** @type {(id: string, group: ThreadGroup) => HTMLElement} */
function threadGroupBlock(id, group) {
  const lines = group.threads.map(lastThreadLine);
  const others = lines.splice(GROUP_FIRST_THREADS);
  const more = group.count - lines.length;
  return h(
    "div",
    { class: "last-thread" },
    ...lines,
    more > 0 &&
      disclosure(
        `like${id}`,
        false,
        [`${count(more)} more with this stack and these zones`],
        ...others,
        leftOutHint(more - others.length, "threads"),
      ),
    backtraceList(`stack${id}`, group),
  );
}

/** @type {(process: LastMomentsCard, index: number) => HTMLElement} */
function lastMomentsCard(process, index) {
  return endingCard(
    "moments",
    process,
    hint(process.history),
    ...process.groups.map((group, place) => threadGroupBlock(`${index}.${place}`, group)),
    leftOutHint(process.more_threads, "threads"),
  );
}

/** @type {(data: ReportData) => HTMLElement | false} */
export function endingSection({ ending: { alarm, crashes, deadlocks, processes } }) {
  return (
    (alarm !== null || processes.cards.length > 0) &&
    section(
      alarm ?? "Last moments",
      ...crashes.cards.map(crashCard),
      leftOutHint(crashes.more, "crashes"),
      ...deadlocks.cards.map(deadlockCard),
      leftOutHint(deadlocks.more, "deadlocks"),
      ...processes.cards.map(lastMomentsCard),
      leftOutHint(processes.more, "processes"),
    )
  );
}
