import assert from "node:assert/strict";
import test from "node:test";

import { duration, gist, uncoloured, visible } from "../assets/format.js";

test("a duration never rounds up to its next unit's worth", () => {
  assert.deepEqual([0, 999.6, 59_990, 119_900, 3_599_900].map(duration), ["0 ms", "1.0 s", "1m 0s", "2m 0s", "1h 0m"]);
});

test("any arguments have a gist", () => {
  assert.deepEqual([{ command: "a\n b" }, { n: [1] }, { path: 3 }, "{broken", null, undefined].map(gist), ["a b", "n: [1]", "path: 3", "{broken", "", ""]);
});

test("characters that hide are spelled out", () => {
  assert.equal(visible("a\tb\n\r\u202e\u200b\u{e0041}é"), "a\tb\n‹U+000D›‹U+202E›‹U+200B›‹U+E0041›é");
  assert.equal(uncoloured("\x1b[1;31mFAIL\x1b[0m\r\n"), "FAIL\n");
});
