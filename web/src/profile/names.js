// The names of frames, and their shorter forms.
import { FOLDED_ARGUMENTS, argumentsReplace, parametersStart, scopeTails } from "./signature.js";

export const KIND_STATE = 2;
const KIND_GAP = 3;
const PLACE_FIELDS = 5;
const SHORT_ARGUMENTS = 22;
/** A name that is cut shorter than this tells nothing. */
const LEAST_COLUMNS = 11;
const TABLE_COLUMNS = 100;

/** @type {WeakMap<Stacks, FrameName[]>} */
const namesByStacks = new WeakMap();

/** @type {(stacks: Stacks, position: number) => FrameName} */
function nameRead({ names, places, paths }, position) {
  const first = PLACE_FIELDS * position;
  const [id, module, file, owner, inlined] = places.slice(first, first + PLACE_FIELDS);
  const [kind, text] = [Number(names[id][0]), names[id].slice(1)];
  return {
    id,
    text,
    kind,
    isFunction: kind < KIND_STATE,
    isGap: kind === KIND_GAP && (text === "[…]" || text === "[frames left out]"),
    module: paths[module],
    file: paths[file],
    owner,
    isInlined: inlined === 1,
  };
}

/**
 * By position. The last stands for a stack of which every function is hidden.
 * @type {(stacks: Stacks) => FrameName[]}
 */
export function namesOf(stacks) {
  let names = namesByStacks.get(stacks);
  if (!names) {
    names = stacks.names.map((_, position) => nameRead(stacks, position));
    const hidden = names.find((name) => name.kind === KIND_GAP && name.text === "[hidden]");
    names.push(hidden ?? { ...names[0], id: names.length, text: "[hidden]" });
    namesByStacks.set(stacks, names);
  }
  return names;
}

/** @type {(name: FrameName) => string} */
export const moduleName = (name) => name.module?.split("/").at(-1) ?? "";

/**
 * Ever shorter forms of a name, each of which keeps the function's own.
 * @type {(text: string) => Generator<string>}
 */
function* shorterNames(text) {
  yield argumentsReplace(text, FOLDED_ARGUMENTS, SHORT_ARGUMENTS);
  const folded = argumentsReplace(text, FOLDED_ARGUMENTS);
  const start = parametersStart(folded);
  const head = folded.slice(0, start);
  const parameters = start < folded.length ? "(…)" : "";
  yield head + parameters;
  // Rust's `<a::Type as b::Trait>::method` keeps the type's own name.
  yield head.replace(/^<(?:\w+::)+(\w+(?:<…>)?) as [^>]*>+/, "<…::$1 as …>") + parameters;
  // A closure or a call operator means nothing without the scope before it.
  const tails = scopeTails(head).filter((tail) => !/^([{$<]|operator\(\))/.test(tail));
  for (const tail of tails.filter((it) => it !== head)) yield `…::${tail}${parameters}`;
  yield argumentsReplace(tails.at(-1) ?? head, "");
}

/**
 * The most of a name that fits, which may be nothing.
 * @type {(text: string, columns?: number) => string}
 */
export function nameFit(text, columns = TABLE_COLUMNS) {
  let shortest = text;
  for (shortest of shorterNames(text)) if (shortest.length <= columns) return shortest;
  return columns >= LEAST_COLUMNS ? `${shortest.slice(0, columns - 1)}…` : "";
}
