// Flame graphs, their tables and source.

interface Stacks {
  /** A pair for each node: how far back its parent is, and its name. Node 0 is the root. */
  nodes: number[];
  /** Each starts with a digit for its kind: program, library, state or gap. The first is the root's. */
  names: string[];
  /** Five for each name: its plain variant, module, file, enum ownership, and 1 if it is inlined. */
  places: number[];
  /** Of modules and files. */
  paths: (string | null)[];
}

interface HeapPeak {
  pid: number;
  process: string;
  time_ns: number;
  bytes: number;
  margin_bytes: number;
  spot: number;
}

interface StackView {
  name: string;
  summary: string;
  bytes: boolean;
  thinned: boolean;
  layer: Layer;
  /** The heaviest functions, if the layer lacks frames. */
  functions?: [name: number, self: number, total: number][];
  /** The part of the wall view in which threads had nothing to do. */
  idle?: Layer;
  /** The highest of the `peak_count` that the peak view adds up. */
  peaks?: HeapPeak[];
  peak_count?: number;
}

interface SourceTime {
  total_ns: number;
  self_ns: number;
  inlined_ns: number;
  callees: [name: number, total_ns: number, isInlined: boolean][];
}

interface SourceLine extends Partial<SourceTime> {
  line: number;
  text: string | null;
}

interface SourceFile {
  file: string;
  /** Why its text was not found. */
  obstacle: string | null;
  caveat: string | null;
  lines: SourceLine[];
}

interface SourceSheet {
  function: number;
  total_ns: number;
  files: SourceFile[];
  no_line: SourceTime;
}

interface ReportData {
  /** Null unless it was asked for. */
  source: { functions: SourceSheet[]; left_out: number } | null;
}

/** A function has one for each file that its frames are in, inlined or not. */
interface FrameName {
  /** The same for all of a function's, and not for its namesakes in other modules. */
  id: number;
  text: string;
  kind: number;
  isFunction: boolean;
  /** It stands for frames that were left out. */
  isGap: boolean;
  module: string | null;
  file: string | null;
  owner: number;
  isInlined: boolean;
}

interface CallPath {
  /** Innermost first. */
  names: FrameName[];
  /** The one among them whose self time it is. */
  host: FrameName;
  weight: number;
}

interface Lens {
  focused?: Set<FrameName>;
  hidden?: Set<FrameName>;
}

/** A frame of a flame graph. */
interface Frame {
  name: FrameName;
  parent: Frame | null;
  /** By the ids of their names. */
  children: Map<number, Frame>;
  total: number;
  self: number;
  /** In a comparison, the total of the other side. */
  other: number;
  idle: number;
}

interface FlameContent {
  layers: Layer[];
  amount: (weight: number) => string;
  thinned?: boolean;
  other?: Layer;
  idle?: Layer;
  lens?: Lens;
  compare?: (frame: Frame) => { colour: string; text: string };
  /** What can be done with a function. */
  actions?: (name: FrameName) => HTMLElement;
  /** A function's exact weight, if that is known where the layers lack frames. */
  totalOf?: (name: FrameName) => number | undefined;
}

interface FunctionRow {
  name: FrameName;
  self: number;
  total: number;
  /** Otherwise they are lower bounds. */
  isExact: boolean;
}
