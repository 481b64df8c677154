// The timeline, as its script sees it once the page's data is unpacked.

/** Boxes of one row, in order and never overlapping, as columns of equal length. */
interface Slices {
  start_ns: Float64Array;
  end_ns: Float64Array;
  /** In TimelineModel.labels. Of merged events, the one that took the most time. */
  label: Uint32Array;
  /** 1 for an event, and more for events that were merged to keep the page small. */
  count: Uint32Array;
  /** The share of the box that its events fill. For CPU, how busy the thread was. */
  fill: Float32Array;
  /** An event's fields and context, or the place of a wait. */
  details(index: number): [key: string, value: string][];
}

interface SliceLabel {
  text: string;
  /** "zone", "marker", "cpu", "runnable", "parked", a kind of wait, or "lost": a class in page.css. */
  kind: string;
}

/** A wait, and who ended it. */
interface Wake {
  start_ns: number;
  end_ns: number;
  /** -1 if the page does not have that thread; the text still names it. */
  by_thread: number;
  at_ns: number;
  text: string;
}

interface ThreadTrack {
  /** The same number as in spotlights, wakes and the address. */
  id: number;
  name: string;
  /** 0 for a fiber. */
  tid: number;
  start_ns: number;
  end_ns: number;
  cpu_ns: number;
  /** Where it has no box, the state is not known. */
  states: Slices;
  /** By depth. */
  zones: Slices[];
  /** Among them, of kind "lost", the stretches whose records are missing. */
  markers: Slices[];
  /** Of its own waits, in order. */
  wakes: Wake[];
}

/** Level i holds from time_ns[i] to time_ns[i + 1], which has one more element. */
interface CounterTrack {
  name: string;
  unit: "bytes" | "cores" | "ns" | "number";
  time_ns: Float64Array;
  level: Float64Array;
  low: Float64Array;
  high: Float64Array;
}

interface ProcessTrack {
  pid: number;
  name: string;
  threads: ThreadTrack[];
  counters: CounterTrack[];
}

/** Threads, or all of them if null, over a range of time. */
interface TimeSelection {
  from_ns: number;
  to_ns: number;
  threads: number[] | null;
}

interface TimelineModel {
  from_ns: number;
  to_ns: number;
  labels: SliceLabel[];
  processes: ProcessTrack[];
  /** The ranges in which nothing is merged or left out, in order. */
  detailed: [from_ns: number, to_ns: number][];
  /** Sentences on what was left out. */
  notes: string[];
  /** The nearest selection around this one for which the page has exact figures. */
  snap(selection: TimeSelection): TimeSelection;
  /** A view's stacks in a snapped selection, or null if the view has no times. */
  layerOf(view: string, selection: TimeSelection): { layer: Layer; thinned: boolean } | null;
  /** The zones in a snapped selection, as `tacho report --from --to` counts them. */
  zonesOf(selection: TimeSelection): ZoneFigures[];
}

interface ZoneFigures {
  name: string;
  calls: number;
  total_ns: number;
  max_ns: number;
}

/** A stretch of the timeline that another part of the page points at. */
interface Spotlight {
  title: string;
  from_ns: number;
  to_ns: number;
  /** From the symptom to the root. */
  steps: { thread: number; from_ns: number; to_ns: number; text: string }[];
}
