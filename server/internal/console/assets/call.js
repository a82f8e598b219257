// Draws a tool call. Facts come from the event's own fields and are drawn apart from its text, which cannot pass for one.

import { now } from "./api.js";
import { approvalView } from "./approval.js";
import { codeBlock, diffBlock } from "./code.js";
import { changeIn, isDiff, parseDiff } from "./diff.js";
import { arrange, fill, h } from "./dom.js";
import { duration, gist, uncoloured, visible } from "./format.js";
import { describe, icon, mark } from "./icons.js";
import { callStatus, callTime, isWaiting } from "./log.js";
import { linkTo } from "./route.js";
import { onChange } from "./tail.js";

export function callView(call, session) {
  const [summary, body, time, approvals, yields] = [h("summary"), h("div.body"), h("span.time"), h("div"), h("div.yields")];
  const drawBody = onChange(() => details.open && call.version, () => fill(body, details.open && bodyOf(call, session)));
  const details = h("details", { ontoggle: drawBody }, summary, body);
  const forms = new Map();
  let ended = false;

  const draw = onChange(() => `${call.version} ${call.approvals.map((a) => isWaiting(a, now()))}`, () => {
    const { result } = call;
    const change = changeOf(call);
    fill(summary, mark(callStatus(call, now())), h("b", visible(call.tool)), h("span.gist", visible(gist(call.args))), result && verdict(result, change), time);
    // A form is kept while its request stands, with whatever has been typed in it.
    arrange(approvals, call.approvals.map((approval) => {
      const waiting = !result && isWaiting(approval, now());
      if (forms.get(approval)?.waiting !== waiting) forms.set(approval, { waiting, node: approvalView(approval, waiting, session) });
      return forms.get(approval).node;
    }));
    fill(yields,
      call.child && h("a.chip", { href: linkTo(call.child) }, icon("child"), h("span", "Open the child’s transcript")),
      session.files.list([...(result?.attachments ?? []), ...(result?.artifacts ?? [])]));
    if (result && !ended) details.open ||= result.status === "ok" ? Boolean(change) : result.code !== "approval_denied";
    ended = Boolean(result);
    drawBody();
  });
  const tick = onChange(() => call.ran && callTime(call, now()), () => (time.textContent = call.ran ? duration(callTime(call, now())) : ""));

  return {
    node: h("div.call", details, approvals, yields),
    update() {
      draw();
      tick();
    },
  };
}

// The diff that was approved has line numbers and context, which the arguments lack.
function changeOf({ args, approvals }) {
  const preview = approvals.findLast((approval) => !approval.child)?.preview ?? "";
  const asked = changeIn(args);
  return asked && isDiff(preview) ? parseDiff(preview).slice(2) : asked;
}

function verdict({ status, code, process }, change) {
  const { tone } = describe(status);
  if (code === "non_zero_exit" && process) return h(`span.verdict.${tone}`, process.signal || `exit ${process.exit_code}`);
  if (code !== "ok") return h(`span.verdict.${status === "ok" ? "plain" : tone}`, code);
  const lines = (kind) => change.filter((line) => line.kind === kind).length;
  return change && h("span.verdict", h("span.good", `+${lines("add")}`), lines("remove") > 0 && h("span.bad", ` −${lines("remove")}`));
}

function bodyOf(call, { files }) {
  const { args, result, late } = call;
  const change = changeOf(call);
  return [
    change ? diffBlock(change) : argumentsOf(args),
    result?.text && h("div.output", codeBlock(uncoloured(result.text).trimEnd())),
    [late, ...(result?.notes ?? [])].map((note) => note && h("p.remark", note)),
    result?.full && h("p.remark", "The text was cut. ", files.chip({ ...result.full, path: "The whole text" })),
    result?.process && factsOf(result.process),
  ];
}

function argumentsOf(args) {
  if (args === null || typeof args !== "object") return h("pre", visible(String(args ?? "")));
  const rows = Object.entries(args).map(([name, value]) => [h("dt", visible(name)), h("dd", visible(typeof value === "string" ? value : JSON.stringify(value)))]);
  return rows.length > 0 && h("dl.arguments", rows);
}

function factsOf(process) {
  const facts = [
    ["exit", process.exit_code],
    ["signal", process.signal],
    ["ran", duration(process.duration_ms)],
    ["timed out", process.timed_out && "yes"],
    ["ended by", process.killed_by_host && "Belay"],
    ["never started", process.pre_exec_failure],
    ["limit hit", process.resource_limit],
    ["sandbox", process.sandbox],
  ];
  return h("dl.facts", { "aria-label": "Process facts" },
    facts.map(([name, value]) => value !== undefined && h(value === "off" ? "div.warn" : "div", h("dt", name), h("dd", value))));
}
