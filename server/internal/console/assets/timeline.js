// Draws where each turn's time and tokens went: model calls, failed attempts, tools and children.

import { now } from "./api.js";
import { arrowKeys, fill, h } from "./dom.js";
import { duration, gist, tokens, visible } from "./format.js";
import { describe } from "./icons.js";
import { callStatus, callTime } from "./log.js";
import { onChange, Tail } from "./tail.js";

export function timeline({ log, signal }, reveal) {
  const node = arrowKeys(h("div.timeline.scroll", { tabindex: -1 }));
  const tail = new Tail(log.spans, (span) => (span.kind === "turn" ? turnRow : spanRow)(span, reveal), node, signal);
  node.append(tail.node);
  return { node, update: () => tail.update() };
}

function turnRow(turn, reveal) {
  const node = h("button.turn", { onclick: () => turn.item && reveal(turn.item) });
  const draw = () => fill(node, h("b", `Turn ${turn.number}`), h("span.detail", turn.label), h("span.time", duration(turn.length)));
  return { node, update: onChange(() => `${turn.version} ${turn.length}`, draw) };
}

function spanRow(span, reveal) {
  const { item, turn } = span;
  const node = h("button.span", { onclick: () => reveal(item) });
  const length = () => (span.kind === "call" ? callTime(item, now()) : span.to - span.from);
  const draw = () => {
    const { label, detail, tone, word } = span.kind === "call" ? aboutCall(item) : aboutModel(span);
    const bar = h(`i.${tone}`);
    const total = Math.max(1, turn.length, span.from + length());
    bar.style.setProperty("--from", span.from / total);
    bar.style.setProperty("--length", length() / total);
    fill(node, h("b", label), h("span.detail", detail), word && h("span.unseen", word), h("span.track", bar), h("span.time", duration(length())));
    node.title = `${label} ${detail}`;
  };
  return { node, update: onChange(() => `${span.kind === "call" && item.version} ${turn.length} ${length()}`, draw) };
}

function aboutCall(call) {
  const { tone, word } = describe(callStatus(call, now()));
  return { label: visible(call.tool), detail: visible(gist(call.args)), tone: call.child && tone === "good" ? "child" : tone, word };
}

function aboutModel({ label, detail, usage, failed }) {
  return { label, detail: detail ?? (usage?.input_tokens ? tokens(usage) : ""), tone: failed ? "warn" : "model", word: failed && "Failed" };
}
