// Numbers in the words that the command uses.

/** @type {(value: number, step: number, units: string[]) => string} */
function scaled(value, step, units) {
  let unit = 0;
  for (; unit < units.length - 1 && Math.abs(value) >= 999.5; unit++) value /= step;
  const size = Math.abs(value);
  const digits = unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return `${value.toFixed(digits)} ${units[unit]}`;
}

/** @type {(ns: number | null) => string} */
export const duration = (ns) => (ns === null ? "–" : scaled(ns, 1000, ["ns", "us", "ms", "s"]));

/** @type {(value: number) => string} */
export const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

/** @type {(value: number) => string} */
export const count = (value) => value.toLocaleString("en-US");

/** @type {(part: number, whole: number) => string} */
export const percent = (part, whole) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
