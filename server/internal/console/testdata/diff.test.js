import assert from "node:assert/strict";
import test from "node:test";

import { changeIn, compare, isDiff, parseDiff } from "../assets/diff.js";
import { seeded, textOf } from "./random.js";

test("a unified diff gets kinds and line numbers", () => {
  const diff = "--- a.sql\n+++ a.sql\n@@ -7,2 +9,2 @@\n keep\n--- comment\n+++ more\n\\ No newline at end of file\n--- b\n";
  assert.ok(isDiff(diff) && !isDiff("--- FAIL: TestA\n+ 1\n"));
  assert.deepEqual(parseDiff(diff).map(({ kind, number }) => `${kind}${number ?? ""}`), ["about", "about", "about", "same9", "remove8", "add10", "about", "about"]);
});

test("no line of any text is left out of a diff", () => {
  const random = seeded(1);
  for (let i = 0; i < 2000; i++) {
    const text = textOf(random, ["\n", "\n", "+", "-", " ", "--- ", "+++ ", "@@ -1 +1,2 @@", "x", "y"], 20);
    assert.equal(parseDiff(text).map((line) => line.text).join("").replace(/[^xy]/g, ""), text.replace(/[^xy]/g, ""));
  }
});

test("a comparison gives back both of its sides", () => {
  const random = seeded(1);
  const without = (lines, kind) => lines.filter((line) => line.kind !== kind).map((line) => `${line.text}\n`).join("");
  for (let i = 0; i < 2000; i++) {
    const [before, after] = [0, 1].map(() => textOf(random, ["a\n", "b\n", "\n"], 6));
    const lines = compare(before, after);
    assert.deepEqual([without(lines, "add"), without(lines, "remove")], [before, after]);
  }
});

test("an empty pair does not hide the edits beside it", () => {
  const edits = [{ old_text: "a\n", new_text: "b\n" }, { old_text: "c\n", new_text: "" }];
  assert.deepEqual(changeIn({ old_text: "", new_text: "", edits }).map(({ text }) => text), ["a", "b", "c"]);
  assert.equal(changeIn({ edits: [null, 1] }), null);
});
