import js from "@eslint/js";

export default [
  js.configs.recommended,
  // The type checker knows the browser's names.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } },
];
