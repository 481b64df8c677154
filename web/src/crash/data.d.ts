// How processes ended, in the words of the text report. See src/tool/report/html/ending.c.

interface Backtrace {
  /** Innermost first. */
  stack: [text: string, isOwnCode: boolean][];
  more_lines: number;
}

interface CrashCard extends Backtrace {
  title: string;
  thread: string;
  handler: string | null;
  /** The open zones of the thread, and of the fiber that it ran. */
  inside: string[];
  registers: Record<string, string>;
  spot: number;
}

interface DeadlockCard {
  title: string;
  threads: (Backtrace & { waits: string; inside: string | null })[];
  more_threads: number;
  spot: number;
}

/** Threads with the same stack and zones. */
interface ThreadGroup extends Backtrace {
  count: number;
  threads: { inside: string; waits: string | null; behind_deadlock: boolean; age: string | null }[];
}

interface LastMomentsCard {
  title: string;
  history: string;
  /** Without the threads that the card of a crash or a deadlock has. */
  groups: ThreadGroup[];
  more_threads: number;
  spot: number;
}

interface EndingCards<Card> {
  cards: Card[];
  more: number;
}

interface ReportData {
  ending: {
    /** The title under which the page begins with it, or null if the ending is no news. */
    alarm: string | null;
    crashes: EndingCards<CrashCard>;
    deadlocks: EndingCards<DeadlockCard>;
    processes: EndingCards<LastMomentsCard>;
  };
}
