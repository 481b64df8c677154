// Imports a file with speedscope's own code, which is the part of its bundle before the user
// interface, by the minified names of the pinned version.
// Usage: node speedscope.js RELEASE_FOLDER FILE
// Prints each profile's calls as [names from the root, microseconds], and speedscope's warnings.
"use strict";
const fs = require("fs");
const vm = require("vm");

const [folder, path] = process.argv.slice(2);
const INTERFACE = "var Nf=k(";
const IMPORTERS = "Sf(); return kf";

function importers() {
  const source = fs.readFileSync(`${folder}/speedscope-Y2522XSH.js`, "utf8");
  return vm.runInThisContext(`${source.slice(0, source.indexOf(INTERFACE))}${IMPORTERS}})()`);
}

function callsOf(profile) {
  const calls = [];
  const open = [];
  profile.forEachCall(
    (node, time) => open.push({ name: node.frame.name, time }),
    (_, time) => calls.push([open.map((call) => call.name), time - open.pop().time]),
  );
  return calls;
}

async function main() {
  const warnings = [];
  console.log = console.error;
  console.warn = (text) => warnings.push(text);
  const group = await importers().importProfileGroupFromText(path, fs.readFileSync(path, "utf8"));
  const profiles = group.profiles.map((profile) => [profile.getName(), callsOf(profile)]);
  process.stdout.write(JSON.stringify({ profiles, warnings }));
}

// An uncaught error would print its line of source, which is the whole bundle.
main().catch((error) => {
  console.error(error.stack);
  process.exitCode = 1;
});
