// Where records are missing. It is told for whole rows, so that folding one does not hide it.

/** @typedef {[from_ns: number, to_ns: number]} LostRange */

/** @type {WeakMap<ThreadTrack, LostRange[]>} */
const lossesByThread = new WeakMap();
/** @type {WeakMap<ThreadTrack[], LostRange[]>} */
const lossesByRow = new WeakMap();

/** @type {(model: TimelineModel, thread: ThreadTrack) => LostRange[]} */
function lossesOfThread({ labels }, thread) {
  let ranges = lossesByThread.get(thread);
  if (ranges) return ranges;
  lossesByThread.set(thread, (ranges = []));
  for (const { start_ns, end_ns, label } of thread.markers)
    for (let index = 0; index < label.length; index++)
      if (labels[label[index]].kind === "lost") ranges.push([start_ns[index], end_ns[index]]);
  return ranges;
}

/**
 * In order, and joined where they overlap.
 * @type {(model: TimelineModel, threads: ThreadTrack[]) => LostRange[]}
 */
export function lossesOf(model, threads) {
  let joined = lossesByRow.get(threads);
  if (joined) return joined;
  lossesByRow.set(threads, (joined = []));
  const all = threads.flatMap((thread) => lossesOfThread(model, thread));
  for (const [from_ns, to_ns] of all.sort((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && from_ns <= last[1]) last[1] = Math.max(last[1], to_ns);
    else joined.push([from_ns, to_ns]);
  }
  return joined;
}
