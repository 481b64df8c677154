// The timeline as the page holds it, and the steps from there to model.d.ts.

interface PackedTimeline {
  from_ns: number;
  to_ns: number;
  detailed: [from_ns: number, to_ns: number][];
  notes: string[];
  column_bytes: number[];
  /** The columns, compressed by zlib, in base64. */
  packed: string;
}

interface ReportData {
  /** Null for the sums of a fleet. */
  timeline: PackedTimeline | null;
}

interface Column {
  uint(): number;
  int(): number;
  double(): number;
}

interface Columns {
  shape: Column;
  starts: Column;
  lengths: Column;
  labels: Column;
  details: Column;
  counts: Column;
  fills: Column;
  nodes: Column;
  weights: Column;
  levels: Column;
  texts: string[];
}

interface PackedSlices extends Slices {
  /** Of the details, in Columns.texts. */
  text: Uint32Array;
  flags: Uint8Array;
}

/** The charges or sums from `begin` to before `end`, which are of one lane and kind. */
interface ChargeRun {
  lane: number;
  kind: number;
  begin: number;
  end: number;
  /** Of sums, the positions on the grid at which their events start and end. */
  first: number;
  last: number;
  zones: [calls: number, max_ns: number][];
}

interface Charges {
  /** A node of the page's stacks, or a zone's label. */
  id: Uint32Array;
  weight: Float64Array;
  start_ns: Float64Array;
  runs: ChargeRun[];
}
