// The durations of zones and interval markers. See src/tool/report/html/latency.c.

interface SampledTime {
  layer: Layer;
  /** Time that is in no stack of the layer. */
  unsampled_ns: number;
  /** Of the CPU. */
  samples: number;
  thinned: boolean;
}

/** Its layer, unsampled_ns and brief_ns add up to total_ns. */
interface DurationBar extends SampledTime {
  from_ns: number;
  to_ns: number;
  count: number;
  total_ns: number;
  /** Its part of Latency.brief. */
  brief_ns: number;
}

/** The instances that began in one stretch of time, and the slowest of them. */
type LatencyColumn = [
  place: number,
  count: number,
  median_ns: number,
  duration_ns: number,
  start_ns: number,
  thread: number,
];

/** One thread's part in a chain of waits. */
interface ChainStep {
  who: string;
  text: string;
}

interface SlowInstance {
  start_ns: number;
  duration_ns: number;
  context: string | null;
  spot: number;
  steps: ChainStep[];
}

interface Latency {
  name: string;
  count: number;
  bars: DurationBar[];
  /** The time outside waits of all instances that have less of it than under_ns. */
  brief: SampledTime & { under_ns: number };
  columns: LatencyColumn[];
  slowest: SlowInstance[];
}

interface Latencies {
  /** Of which `zones` are the longest. */
  name_count: number;
  zones: Latency[];
  from_ns: number;
  column_ns: number;
  column_count: number;
  unsampled_node: number;
}

interface ReportData {
  latency: Latencies;
}
