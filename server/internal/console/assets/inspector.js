// The panel beside a transcript: tokens, the timeline, children and artifacts.

import { $, arrowKeys, fill, h } from "./dom.js";
import { count, dollars, plural, size } from "./format.js";
import { icon } from "./icons.js";
import { SessionList } from "./sessions.js";
import { onChange, Tail } from "./tail.js";
import { timeline } from "./timeline.js";

const childrenEveryMS = 2000;

export function inspector(session, reveal) {
  const { id, log, files, signal } = session;
  const totals = h("div.totals");
  const spans = timeline(session, reveal);

  const children = new SessionList(h("div.scroll"), { parent: id }, signal, () => (childPart.hidden = children.size === 0));
  const childPart = h("section", { hidden: true }, h("h2", "Children"), children.node);
  // Not every kind of child is named in its parent's log, so the server is asked while anything happens.
  let asked = { seq: 0, at: 0 };
  const askForChildren = () => {
    if ((asked.seq === log.seq && log.status !== "unfinished") || Date.now() - asked.at < childrenEveryMS) return;
    asked = { seq: log.seq, at: Date.now() };
    children.refresh();
  };

  const artifactList = arrowKeys(h("div.scroll", { tabindex: -1 }));
  const artifactRow = (file) => ({ node: h("button.artifact", { onclick: () => files.open(file) }, icon("file"), h("span", file.path), h("small", size(file.size))) });
  const artifacts = new Tail(log.artifacts, artifactRow, artifactList, signal);
  const artifactPart = h("section", h("h2", "Artifacts"), fill(artifactList, artifacts.node));

  fill($("inspector"), totals, h("section.grows", h("h2", "Timeline"), spans.node), childPart, artifactPart);
  const updateTotals = onChange(() => log.seq, () => fill(totals, totalsOf(log)));
  return {
    update() {
      updateTotals();
      spans.update();
      artifacts.update();
      artifactPart.hidden = log.artifacts.length === 0;
      askForChildren();
    },
  };
}

function totalsOf({ usage, context, contextWindow }) {
  const figure = (name, value, title) => h("div", { title }, h("dt", name), h("dd", value));
  const cached = usage.input_tokens > 0 ? `${Math.round((100 * usage.cached_tokens) / usage.input_tokens)}%` : "–";
  return [
    h("dl",
      figure("Tokens in", count(usage.input_tokens), plural(usage.input_tokens, "token")),
      figure("Cached", cached, plural(usage.cached_tokens, "token")),
      figure("Out", count(usage.output_tokens), `${plural(usage.output_tokens, "token")}, ${usage.reasoning_tokens} of them reasoning`),
      figure("Cost", usage.cost ? dollars(usage) : "–", usage.cost ? "Children included" : "The model has no prices")),
    contextWindow > 0 && h("label", "Context", h("progress", { value: context, max: contextWindow }), `${count(context)} of ${count(contextWindow)}`),
  ];
}
