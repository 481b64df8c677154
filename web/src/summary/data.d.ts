// What `tacho why` finds. See src/tool/report/html/findings.c.

interface Cause {
  kind: string;
  share: number;
  text: string;
  details: [label: string, text: string][];
  /** Null if no instance shows it. */
  spot: number | null;
}

interface Finding {
  name: string;
  population: string;
  comparison: string;
  rest: string | null;
  causes: Cause[];
  clues: string[];
  caveats: Caveat[];
}

interface ReportData {
  findings: Finding[];
}
