// What src/tool/report/html/ writes into the page.

/** Pairs of a node and the weight that ends there. */
type Layer = number[];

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

interface ReportData extends Stacks {
  name: string;
  report: Summary;
  spotlights: Spotlight[];
  views: StackView[];
}
