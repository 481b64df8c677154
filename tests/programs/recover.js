// V8 turns a fault in WebAssembly into an exception. The module's one function reads past its memory.
const bytes = Buffer.from(
  "0061736d010000000105016000017f030201000503010001070501016600000a0b010900418080042802000b",
  "hex",
);
const { f } = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
let caught = 0;
for (let i = 0; i < 1000; i++) {
  try {
    f();
  } catch (error) {
    caught += error instanceof WebAssembly.RuntimeError;
  }
}
console.log(caught);
