// Runs Perfetto's WebAssembly trace processor, which expects a web worker, between standard input
// and output. Usage: node trace_processor.js FOLDER
"use strict";
const fs = require("fs");
const vm = require("vm");

const folder = process.argv[2];

class XMLHttpRequest {
  open() {}
  send() {
    this.status = 200;
    this.response = new Uint8Array(fs.readFileSync(`${folder}/trace_processor.wasm`)).buffer;
    this.onload?.();
  }
}

const worker = {
  ...{ WebAssembly, TypeError, RangeError, Uint8Array, TextDecoder, XMLHttpRequest },
  ...{ performance, setTimeout, clearTimeout, crypto: require("crypto").webcrypto },
  console: new console.Console(process.stderr),
  importScripts() {},
  location: { href: "file:///" },
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(`${folder}/engine_bundle.js`, "utf8"), worker);

const port = { postMessage: (bytes) => process.stdout.write(bytes) };
worker.onmessage({ data: port });
setTimeout(() => process.stdin.on("data", (data) => port.onmessage({ data })));
