// Flame graphs, their tables and source.

interface Stacks {
  /** A pair for each node: how far back its parent is, and its name. Node 0 is the root. */
  nodes: number[];
  /** Each starts with a digit for its kind: program, library, state or gap. */
  names: string[];
  /** Five for each name: its plain variant, module, file, enum ownership, and 1 if it is inlined. */
  places: number[];
  /** Of modules and files. */
  paths: (string | null)[];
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
