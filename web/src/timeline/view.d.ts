// What the timeline shows of its model, and where.

/** One line of boxes, or the graph of a counter. Its top is from the top of all rows. */
type TimelineLane = { id: string; top: number; height: number } & (
  | { kind: "state" | "zone" | "marker"; slices: Slices }
  | { kind: "counter"; counter: CounterTrack; life?: { from_ns: number; to_ns: number } }
);

interface TimelineRow {
  /** Its name in the address. */
  key: string;
  kind: "process" | "thread" | "counters" | "counter";
  title: string;
  /** A thread's or process's id. */
  subtitle: string;
  /** A figure beside the title. */
  note: string;
  /** The share of the run that it spent on a CPU. */
  busy: number;
  /** Those whose state it shows, or that its checkbox selects. */
  threads: ThreadTrack[];
  /** Null if there is nothing to unfold. */
  open: boolean | null;
  top: number;
  height: number;
  lanes: TimelineLane[];
}

/** An event, or with an index of -1 only the place where the keyboard is. */
interface TimelinePick {
  row: TimelineRow;
  lane: TimelineLane | null;
  index: number;
}

/** Colours are pixels of an ImageData. A tone is an index into `solid` and `pale`. */
interface TimelinePalette {
  toneOfLabel: Uint8Array;
  solid: number[];
  pale: number[];
  card: number;
  band: number;
  grid: number;
  unknown: number;
  css: Record<"text" | "faint" | "accent" | "card" | "wash" | "line" | "marker" | "lost", string>;
}

/** Text to write over a box, or beside an instant. */
interface TimelineCaption {
  text: string;
  x: number;
  y: number;
  room: number;
  instant: boolean;
}

interface TimelineView {
  model: TimelineModel;
  threads: Map<number, { thread: ThreadTrack; process: ProcessTrack }>;
  palette: TimelinePalette;
  /** Of all threads. */
  losses: [from_ns: number, to_ns: number][];
  /** Takes the keyboard and scrolls the rows. */
  stage: HTMLElement;

  from_ns: number;
  to_ns: number;
  /** Of the canvas, in CSS pixels. */
  width: number;
  height: number;
  scroll: number;
  /** Names stand above their rows. */
  narrow: boolean;
  rows: TimelineRow[];

  spot: Spotlight | null;
  selection: TimeSelection | null;
  /** The range being dragged out. */
  sweep: [number, number] | null;
  chosen: TimelinePick | null;
  hovered: TimelinePick | null;

  /** What a gesture under way has yet to write to the address. */
  unwritten: import("../base/state.js").StateChanges;
  writeTimer: number;
  isHeld: boolean;

  /** Draws in the next frame. */
  redraw(): void;
  /** Shows the details of `chosen`. */
  describe(): void;
}
