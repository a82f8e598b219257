import assert from "node:assert/strict";
import test from "node:test";

import { dollars } from "../assets/format.js";
import { callStatus, callTime, Log } from "../assets/log.js";

/** Folds stored events, each given as [milliseconds, type, fields]. */
function fold(events, log = new Log()) {
  for (const [ms, type, fields] of events) log.apply({ type, turn: "t", seq: log.seq + 1, time: new Date(ms).toISOString(), ...fields });
  return log;
}

const usage = { input_tokens: 100, output_tokens: 10 };
const asking = [
  [0, "run_started", {}],
  [0, "message", { role: "user", text: "Go" }],
  [200, "message", { role: "assistant", usage, tool_calls: [{ id: "c", name: "deploy", args: {} }] }],
  [200, "approval_requested", { call_id: "c", tool: "deploy", expires: new Date(9e6).toISOString() }],
  [200, "run_finished", { status: "waiting", usage }],
];

test("the time spent waiting for approval is not the turn's, and tokens count once", () => {
  const log = fold([
    ...asking,
    [5e6, "approval_settled", { call_id: "c", approved: true }],
    [6e6, "run_started", { resumed: true }],
    [6e6, "tool_started", { call_id: "c", tool: "deploy" }],
    [6e6 + 40, "child_usage", { usage }],
    [6e6 + 50, "tool_result", { call_id: "c", status: "ok" }],
    [6e6 + 80, "attempt_failed", { attempt: 1, status: "retry", retry_in_ms: 500, usage }],
    [6e6 + 600, "message", { role: "assistant", text: "Done", usage }],
    [6e6 + 600, "run_finished", { status: "success", usage: { input_tokens: 400 } }],
  ]);
  assert.deepEqual(log.spans.slice(1).map(({ from, to }) => [from, to]), [[0, 200], [200, 250], [250, 280], [780, 800]]);
  assert.equal(callTime(log.items[2], 7e6), 50);
  assert.equal(log.usage.input_tokens, 400);
});

test("an approval waits until it expires", () => {
  const log = fold(asking);
  assert.deepEqual([1000, 9e6].map((now) => [log.waiting(now).length, callStatus(log.items[2], now)]), [[1, "waiting"], [0, "queued"]]);
});

test("a turn that nobody takes up is paused", () => {
  const log = fold([...asking, [1000, "approval_settled", { call_id: "c", approved: true }]]);
  assert.deepEqual([log.statusAt(1100), log.statusAt(9000)], ["unfinished", "paused"]);
  fold([[9000, "run_started", { resumed: true }]], log);
  assert.deepEqual([log.statusAt(99_000, false), log.statusAt(99_000, true)], ["unfinished", "paused"]);
});

test("a request that is made again replaces the first", () => {
  const log = fold([...asking, [300, "approval_requested", { call_id: "c", digest: "new" }]]);
  assert.deepEqual(log.waiting(400).map((approval) => approval.digest), ["new"]);
});

test("repeated events and unknown types change nothing", () => {
  const log = fold([...asking, [300, "constructor", {}], [300, "later.type", { call_id: "x" }]]);
  log.apply({ type: "message", seq: 2, role: "user", text: "Go" });
  assert.deepEqual(log.items.map((item) => item.kind), ["prompt", "reply", "call"]);
});

test("steering that a stopped turn never read comes before the next prompt", () => {
  const log = fold([...asking.slice(0, 2), [1, "steered", { text: "Left" }], [2, "run_finished", { status: "interrupted" }], ...asking.slice(0, 2)]);
  assert.deepEqual([log.items.map((item) => item.text ?? item.kind), log.steering], [["Go", "outcome", "Left", "Go"], []]);
});

test("a total cost is marked unless every part of it is exact", () => {
  const total = (...costs) => dollars(fold(costs.map((cost) => [0, "child_usage", { usage: { ...usage, ...cost } }])).usage);
  assert.equal(total({ cost: 1 }, { cost: 1 }), "$2.00");
  assert.equal(total({ cost: 1 }, { cost: 1, cost_bound: "at_most" }), "at most $2.00");
  assert.equal(total({}, { cost: 2 }), "at least $2.00");
  assert.equal(total({ cost: 2, cost_bound: "at_most" }, {}), "about $2.00");
});

test("a rewind is noted, since the model no longer sees what is above it", () => {
  const log = fold([...asking, [300, "rewound", { to: 2 }]]);
  assert.match(log.items.at(-1).title, /rewound.* event 2/);
  assert.deepEqual(log.waiting(300), []);
});
