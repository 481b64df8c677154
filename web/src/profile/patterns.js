// The patterns of --focus and --hide. They match what those of src/tool/recording/pattern.c do.
import {
  FOLDED_ARGUMENTS,
  argumentsReplace,
  isWordLetter,
  opensArguments,
  parametersStart,
  scopeTails,
} from "./signature.js";

/** Stands for a * that is no wildcard. */
const POINTER_STAR = "\x01";

/** @type {(text: string) => string} */
const patternFold = (text) => text.toUpperCase().toLowerCase().replace(/\s/g, "");

/**
 * A regular expression would take exponential time over many stars.
 * @type {(glob: string, text: string) => boolean}
 */
function globMatches(glob, text) {
  let [next, at, star, resume] = [0, 0, -1, 0];
  while (at < text.length) {
    if (glob[next] === "*") [star, resume] = [next++, at];
    else if (glob[next] === "?" || glob[next] === text[at]) [next, at] = [next + 1, at + 1];
    else if (star >= 0) [next, at] = [star + 1, ++resume];
    else return false;
  }
  return /^\**$/.test(glob.slice(next));
}

/** @type {(name: string) => string[]} */
function signatureSpellings(name) {
  const start = parametersStart(name);
  const ends = start < name.length ? [start, name.lastIndexOf(")") + 1] : [];
  return [name.length, ...ends].flatMap((end) => scopeTails(name.slice(0, end)));
}

/** @type {(name: string) => string[]} */
function functionSpellings(name) {
  const whole = patternFold(name).replaceAll("*", POINTER_STAR);
  const others = whole.includes("<") ? [FOLDED_ARGUMENTS, ""] : [];
  return [whole, ...others.map((it) => argumentsReplace(whole, it))].flatMap(signatureSpellings);
}

/** @type {(path: string) => string[]} */
function fileSpellings(path) {
  const parts = patternFold(path).split("/");
  const plain = [];
  for (const part of parts) {
    if (part === "..") plain.pop();
    else if (part !== "." && part !== "") plain.push(part);
  }
  return [parts, plain].flatMap((all) => all.map((_, index) => all.slice(index).join("/")));
}

/**
 * libc.so.6 is also libc.so and libc, and [kernel] is also kernel.
 * @type {(path: string) => string[]}
 */
function moduleSpellings(path) {
  const spellings = fileSpellings(path);
  const name = spellings.at(-1) ?? "";
  for (let dot = name.indexOf(".so"); dot >= 0; dot = name.indexOf(".", dot + 1))
    spellings.push(name.slice(0, dot));
  return [...spellings, name.replace(/^\[(.*)\]$/, "$1")];
}

/**
 * Within brackets, a star after a type makes a pointer: `put(char*)` is not `put(char*, int)`.
 * @type {(text: string) => string}
 */
function pointersMark(text) {
  const lastBracket = Math.max(text.lastIndexOf(")"), text.lastIndexOf(">"));
  for (let at = 0, depth = 0; at < lastBracket; at++) {
    const opens = text[at] === "(" || opensArguments(text, at);
    depth += Number(opens) - Number(depth > 0 && ")>".includes(text[at]));
    const before = text[at - 1];
    if (
      text[at] === "*" &&
      depth > 0 &&
      (isWordLetter(before) || `>${POINTER_STAR}`.includes(before))
    )
      text = text.slice(0, at) + POINTER_STAR + text.slice(at + 1);
  }
  return text;
}

/**
 * What a shortened name left out, as in `…::fill(…)`, may be anything.
 * @type {(text: string) => string}
 */
const functionGlob = (text) =>
  pointersMark(/<(…|\.\.\.)?>/.test(text) ? argumentsReplace(text, FOLDED_ARGUMENTS) : text)
    .split(FOLDED_ARGUMENTS)
    .map((piece) => piece.replace(/\.\.\.|…/g, "*"))
    .join(FOLDED_ARGUMENTS);

/** @type {(text: string) => string} */
const pathGlob = (text) => text.replace(/^(\.{0,2}\/)+/, "").replace(/\/$/, "/*");

/** @type {Record<string, [(text: string) => string, (name: string) => string[], "text" | "module" | "file"]>} */
const PATTERN_OWNERS = {
  function: [functionGlob, functionSpellings, "text"],
  module: [pathGlob, moduleSpellings, "module"],
  file: [pathGlob, fileSpellings, "file"],
};

/**
 * The names that a pattern matches. States and gaps match none.
 * @type {(typed: string, names: FrameName[]) => FrameName[]}
 */
export function patternMatches(typed, names) {
  const [, only, text] = /^(?:(function|module|file):(?!:))?(.*)$/s.exec(patternFold(typed)) ?? [];
  const tests = (only ? [only] : Object.keys(PATTERN_OWNERS)).map((owner) => {
    const [globOf, spellingsOf, key] = PATTERN_OWNERS[owner];
    const glob = globOf(text);
    const subjects = [...new Set(names.map((name) => name[key]))];
    const matching = new Set(
      subjects.filter((it) => it && spellingsOf(it).some((each) => globMatches(glob, each))),
    );
    return (/** @type {FrameName} */ name) => matching.has(name[key]);
  });
  return names.filter((name) => text !== "" && name.isFunction && tests.some((test) => test(name)));
}
