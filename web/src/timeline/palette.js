// The timeline's colours, taken from the style sheet, and the key that explains them.
import { h } from "../base/dom.js";

/**
 * A class, its words, and how strong its colour is: work and contention stand out, and waiting
 * for work recedes. A pixel stacks its tones in this order, from the bottom.
 * @type {[kind: string, words: string, strength: number][]}
 */
const TONES = [
  ["cpu", "On CPU", 0.85],
  ["runnable", "Waiting for a CPU", 0.75],
  ["lock", "Lock", 0.7],
  ["io", "I/O", 0.65],
  ["sleep", "Sleep", 0.35],
  ["event", "Waiting for an event", 0.25],
  ["other", "Other wait", 0.45],
  ["parked", "Parked", 0.25],
  ["lost", "Records lost", 0.8],
  ["tone-marker", "Marker", 0.45],
  ["tone-zone0", "Zones, by name", 0.6],
  ["tone-zone1", "", 0.6],
  ["tone-zone2", "", 0.6],
  ["tone-zone3", "", 0.6],
  ["tone-zone4", "", 0.6],
  ["tone-counter", "", 0.55],
];
export const TONE_COUNT = TONES.length;
export const TONE_CPU = 0;
export const TONE_LOST = TONES.findIndex(([kind]) => kind === "lost");
export const TONE_COUNTER = TONE_COUNT - 1;

/** @type {(kind: string) => number} */
const toneOfKind = (kind) => TONES.findIndex((tone) => tone[0] === kind);

/** @type {(kind: string) => string} */
export const kindWords = (kind) =>
  ({ zone: "Zone", marker: "Marker" })[kind] ?? TONES[toneOfKind(kind)]?.[1] ?? "Other wait";

/** @type {(labels: SliceLabel[]) => Uint8Array} */
function tonesOfLabels(labels) {
  const [firstZone, marker, other] = ["tone-zone0", "tone-marker", "other"].map(toneOfKind);
  /** @type {Map<string, number>} */
  const zones = new Map();
  return Uint8Array.from(labels, ({ kind, text }) => {
    if (kind === "marker") return marker;
    if (kind !== "zone") return toneOfKind(kind) < 0 ? other : toneOfKind(kind);
    if (!zones.has(text)) zones.set(text, zones.size % (TONE_COUNTER - firstZone));
    return firstZone + (zones.get(text) ?? 0);
  });
}

/**
 * @param {string} colour As #rgb or #rrggbb.
 * @param {string} ground
 * @param {number} strength
 */
function pixelMixed(colour, ground, strength) {
  /** @type {(hex: string) => number[]} */
  const channels = (hex) =>
    (hex.match(hex.length > 4 ? /\w\w/g : /\w/g) ?? []).map((it) => parseInt(it.padEnd(2, it), 16));
  const below = channels(ground);
  const mixed = channels(colour).map((value, at) => value * strength + below[at] * (1 - strength));
  return new Uint32Array(Uint8ClampedArray.of(...mixed, 255).buffer)[0];
}

/** @type {(labels: SliceLabel[]) => TimelinePalette} */
export function paletteRead(labels) {
  const probe = document.body.appendChild(h("i"));
  /** @type {(name: string) => string} */
  const colour = (name) => getComputedStyle(probe).getPropertyValue(`--${name}`).trim();
  const [text, faint, accent, card] = ["text", "faint", "accent", "card"].map(colour);
  const [wash, line] = ["wash", "line"].map(colour);
  const colours = TONES.map(([kind]) => {
    probe.className = kind;
    return colour("kind");
  });
  probe.remove();
  return {
    toneOfLabel: tonesOfLabels(labels),
    solid: colours.map((it, tone) => pixelMixed(it, card, TONES[tone][2])),
    pale: colours.map((it, tone) => pixelMixed(it, card, TONES[tone][2] * 0.35)),
    card: pixelMixed(card, card, 1),
    band: pixelMixed(faint, card, 0.07),
    grid: pixelMixed(faint, card, 0.12),
    unknown: pixelMixed(faint, card, 0.4),
    css: {
      text,
      faint,
      accent,
      card,
      wash,
      line,
      marker: colours[toneOfKind("tone-marker")],
      lost: colours[TONE_LOST],
    },
  };
}

/** @type {(view: TimelineView, merges: boolean) => HTMLElement} */
export function paletteKey(view, merges) {
  /** @type {(kind: string, words: string, strength?: number) => HTMLElement} */
  const entry = (kind, words, strength = 1) =>
    h("li", {}, h("i", { class: kind, style: `--strength: ${100 * strength}%` }), words);
  const used = new Set(view.palette.toneOfLabel);
  const wakes = [...view.threads.values()].some(({ thread }) => thread.wakes.length > 0);
  return h(
    "ul",
    { class: "timeline-key", "aria-label": "Key" },
    ...TONES.map((tone, index) => used.has(index) && tone[1] !== "" && entry(...tone)),
    entry("tone-unknown", "Not known"),
    merges && entry("tone-merged", "Merged events"),
    merges && view.model.detailed.length > 0 && entry("tone-detailed", "Full detail"),
    wakes && h("li", {}, h("b", {}, "→"), "Ended a wait"),
  );
}
