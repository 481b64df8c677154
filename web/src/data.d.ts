// What src/tool/report/html/ writes into the page.

/** Pairs of a node and the weight that ends there. */
type Layer = number[];

interface Stacks {
  /** A pair for each node: how far back its parent is, and its name. Node 0 is the root. */
  nodes: number[];
  /** Each starts with a digit for its kind: program, library, state or gap. */
  names: string[];
}

interface Caveat {
  text: string;
}

/** This and Report have the keys of `tacho report --json`. */
interface Gaps {
  loss: { cause: string; advice: string; records: number }[];
  stack_filters?: { text: string };
  notices: string[];
  caveats: Caveat[];
}

interface Summary extends Gaps {
  start_unix_ns: number;
  from_ns: number;
  to_ns: number;
  filtered: boolean;
  process_count: number;
  thread_count: number | null;
  cpu: { sampled_ns: number; samples: number };
  crashes: { process: string; pid: number; summary: string }[];
  processes: { pid: number; command: string; host: string; fate: string; signal: number | null }[];
  functions: { function: string; module: string | null; self_ns: number; total_ns: number }[];
  zones: {
    name: string;
    calls: number;
    total_ns: number;
    p50_ns: number | null;
    p99_ns: number | null;
    max_ns: number | null;
    open_calls: number;
  }[];
}

interface Finding {
  population: string;
  comparison: string;
  rest: string | null;
  causes: { kind: string; share: number; text: string; details: Record<string, string> }[];
  clues: string[];
  caveats: Caveat[];
}

interface StackView {
  name: string;
  summary: string;
  bytes: boolean;
  thinned: boolean;
  layer: Layer;
  /** The part of the wall view in which threads had nothing to do. */
  idle?: Layer;
}

type TimelineEvent = [kind: string, start_ns: number, duration_ns: number, text: string];

interface Instance {
  thread: string;
  start_ns: number;
  duration_ns: number;
  context: string | null;
  events: TimelineEvent[];
  left_out: number;
}

interface Latency {
  name: string;
  count: number;
  bars: { from_ns: number; to_ns: number; count: number; thinned: boolean; layer: Layer }[];
  slowest: Instance[];
}

interface Track {
  name: string;
  pid: number;
  bytes: boolean;
  points: [time_ns: number, last: number, low: number, high: number][];
}

interface ReportData extends Stacks {
  name: string;
  report: Summary;
  spotlights: Spotlight[];
  findings: Finding[];
  views: StackView[];
  latencies: Latency[];
  latency_names: number;
  sample_stride: number;
  tracks: Track[];
  more_tracks: boolean;
}

interface Change {
  before: number;
  after: number;
  margin: number | null;
  changed: boolean;
  may_be_load: boolean;
}

/** It has the keys of `tacho diff --json`. */
interface DiffData extends Stacks {
  diff: {
    before: Gaps & { name: string; recordings: string[] };
    after: Gaps & { name: string; recordings: string[] };
    per: string;
    endings: {
      program: string;
      ending: string;
      before: number;
      after: number;
      new_failure: boolean;
    }[];
    cpu_ns: Change;
    elapsed_ns: Change | null;
    waiting_ns: Change | null;
    runnable_ns: Change | null;
    peak_resident_bytes: Change | null;
    heap_live_bytes: Change | null;
    heap_allocated_bytes: Change | null;
    heap_peak_bytes: Change | null;
    functions: { function: string; self_ns: Change; total_ns: Change }[];
    zones: { name: string; calls: Change; mean_ns: Change }[];
    waits: { place: string; kind: string; idle: boolean; total_ns: Change }[];
    heap: { place: string; allocator: string; live_bytes: Change; allocated_bytes: Change }[];
    programs: { program: string; peak_resident_bytes: Change }[];
    regressions: string[];
    obstacles: Caveat[];
    caveats: Caveat[];
    thinned: boolean;
    unit_ns: number;
    sample_ns: [number, number];
    before_layer: Layer;
    after_layer: Layer;
  };
}

/** A frame of a flame graph. */
interface Frame {
  name: string;
  kind: number;
  parent: Frame | null;
  children: Map<number, Frame>;
  total: number;
  self: number;
  /** In a comparison, the total of the other side. */
  other: number;
  idle: number;
}
