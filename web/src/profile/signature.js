// The parts of a C++ or Rust function's name, as src/tool/recording/pattern.c reads them.

export const FOLDED_ARGUMENTS = "<…>";

/** @type {(letter: string) => boolean} */
export const isWordLetter = (letter) => /[\w\u0080-\uffff]/.test(letter);

/**
 * Without its space, `operator< <T>` differs from `operator<<` only in what comes next.
 * @type {(name: string, at: number) => boolean}
 */
const opensAfterOperator = (name, at) =>
  /operator[<>]+ ?$/.test(name.slice(Math.max(0, at - "operator<< ".length), at)) &&
  (isWordLetter(name.charAt(at + 1)) || name[at + 1] === ".");

/**
 * Neither `operator<` nor Rust's `<Type as Trait>::name` opens any, but `operator< <T>` does.
 * @type {(name: string, at: number) => boolean}
 */
export const opensArguments = (name, at) =>
  name[at] === "<" &&
  at > 0 &&
  (isWordLetter(name[at - 1]) ||
    ")]*?=+:".includes(name[at - 1]) ||
    opensAfterOperator(name, at)) &&
  !name.endsWith("operator", at);

/**
 * The closing bracket, or the last letter of a name that was cut.
 * @type {(name: string, at: number) => number}
 */
function argumentsEnd(name, at) {
  for (let depth = 0; at < name.length - 1; at++) {
    depth += Number(name[at] === "<") - Number(name[at] === ">" && name[at - 1] !== "-");
    if (depth === 0) break;
  }
  return at;
}

/**
 * Replaces each list of template arguments that is longer than `kept`, with its brackets.
 * @type {(name: string, replacement: string, kept?: number) => string}
 */
export function argumentsReplace(name, replacement, kept = 0) {
  let text = "";
  for (let at = 0; at < name.length; at++) {
    const end = opensArguments(name, at) ? argumentsEnd(name, at) : -1;
    if (end < 0) {
      text += name[at];
      continue;
    }
    // Rust writes "parse::<u8>".
    if (replacement === "" && text.endsWith("::")) text = text.slice(0, -2);
    text += end - at < kept ? name.slice(at, end + 1) : replacement;
    at = end;
  }
  return text;
}

/**
 * Where the list at the name's end opens, or its length. Qualifiers may follow the list.
 * @type {(name: string) => number}
 */
export function parametersStart(name) {
  let at = name.lastIndexOf(")");
  if (!/^[constvolatile& ]*$/.test(name.slice(at + 1))) return name.length;
  for (let depth = 0; at > 0; at--) {
    depth += Number(name[at] === ")") - Number(name[at] === "(");
    if (depth === 0) return name.endsWith("operator", at) ? name.length : at;
  }
  return name.length;
}

/**
 * The name, and the same without each further outer scope.
 * @type {(name: string) => string[]}
 */
export function scopeTails(name) {
  const tails = [name];
  for (let at = 0, depth = 0; at < name.length; at++) {
    depth += Number("<(".includes(name[at])) - Number(">)".includes(name[at]));
    if (depth === 0 && name.startsWith("::", at)) tails.push(name.slice(at + 2));
  }
  return tails;
}
