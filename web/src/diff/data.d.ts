// What src/tool/report/html/diff.c writes into the page.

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
