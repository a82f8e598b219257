import assert from "node:assert/strict";
import test from "node:test";

import { eventReader } from "../assets/sse.js";
import { seeded } from "./random.js";

test("a stream gives the same events however it is cut", () => {
  const stream = ':\n\nid: 1\ndata: {"a": "data: x"}\n\ndata:two\r\ndata:  lines\r\n\r\n: pulse\n\nevent: x\ndata: last\n\ndata: unended\n';
  const random = seeded(1);
  for (let i = 0; i < 500; i++) {
    const read = eventReader();
    const events = [];
    for (let at = 0; at < stream.length; ) events.push(...read(stream.slice(at, (at += random(12)))));
    assert.deepEqual(events, ['{"a": "data: x"}', "two\n lines", "last"]);
  }
});
