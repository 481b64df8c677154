// Shares a profile as the Firefox Profiler's panel does, with its own code. profiler-cli holds that
// code but has no command for it, so this reaches it by the minified names of the pinned version.
// Usage: node firefox_share.js PROFILER_CLI_JS PROFILE
// Prints the profile's tracks, and what is left of it with each box unticked and with all of them.
"use strict";
const fs = require("fs");
const vm = require("vm");

const [bundle, path] = process.argv.slice(2);
const MAIN = "Gle().catch(";
const PARTS = "{ load: w3, shared: Xve.download, tracks: Do, ticked: xte }";

function viewerParts() {
  const source = fs.readFileSync(bundle, "utf8").replace(/^#!.*/, "");
  if (!source.includes(MAIN)) throw new Error("this version of profiler-cli has other names");
  const body = `${source.slice(0, source.indexOf(MAIN))}; return ${PARTS};`;
  return vm.compileFunction(body, ["require", "__dirname", "__filename"])(require, ".", bundle);
}

async function main() {
  const viewer = viewerParts();
  const { store, rootRange } = await viewer.load(path, {});
  const tracks = [...viewer.tracks(store.getState()).values()].flat();
  store.dispatch({ type: "COMMIT_RANGE", start: 0, end: (rootRange.end - rootRange.start) * 0.99 });

  const boxes = Object.keys(viewer.ticked());
  const shared = {};
  for (const unticked of [...boxes, "all"]) {
    for (const slug of boxes) {
      const value = unticked !== slug && unticked !== "all";
      store.dispatch({ type: "UPDATE_SHARING_OPTION", mode: "download", slug, value });
    }
    shared[unticked] = viewer.shared(store.getState()).profile;
  }
  const plain = (_, value) => (ArrayBuffer.isView(value) ? [...value] : value);
  process.stdout.write(JSON.stringify({ tracks, shared }, plain));
}

console.log = console.error;
// An uncaught error would print its line of source, which is the whole bundle.
main().catch((error) => {
  console.error(error.stack);
  process.exitCode = 1;
});
