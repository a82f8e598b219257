// Draws a session's items: prompts, replies, calls, notes and outcomes.

import { now } from "./api.js";
import { callView } from "./call.js";
import { $, fill, fold, h } from "./dom.js";
import { clock, dollars, duration, joined, plural, tokens } from "./format.js";
import { badge, icon } from "./icons.js";
import { safeURL } from "./inline.js";
import { prose } from "./prose.js";
import { onChange, Tail } from "./tail.js";

const views = { prompt: promptView, reply: replyView, call: callView, note: noteView, outcome: outcomeView };

export function transcript(session) {
  const { log, signal } = session;
  const draw = (item) => views[item.kind](item, session);
  const tail = new Tail(log.items, draw, $("transcript"), signal, (following) => ($("latest").hidden = following));
  const pending = h("div.rows");
  tail.node.className = "column";
  tail.node.append(pending);
  fill($("transcript"), tail.node);
  $("latest").addEventListener("click", () => {
    tail.toEnd();
    $("transcript").focus();
  }, { signal });

  const activity = () => {
    if (log.stopping) return "Stopping…";
    return session.status === "unfinished" && log.waiting(now()).length === 0 && !log.items.at(-1)?.streaming ? "Working…" : "";
  };
  const updatePending = onChange(() => JSON.stringify([log.steering, activity()]), () =>
    fill(pending,
      log.steering.map((text) => h("div.prompt.queued", h("header", h("b", "Queued"), "for the model’s next round"), h("p", text))),
      activity() && h("p.activity", icon("spinner"), activity())));

  return {
    update() {
      tail.update();
      updatePending();
    },
    toEnd: () => tail.toEnd(),
    reveal(item) {
      const node = tail.reach(item.index);
      node.querySelector("details:not(.reasoning)")?.setAttribute("open", "");
      node.tabIndex = -1;
      node.focus({ preventScroll: true });
      node.scrollIntoView({ block: "start" });
      node.animate({ backgroundColor: ["var(--busy-wash)", "transparent"] }, 1200);
    },
  };
}

function promptView({ text, attachments, user, steered, time }, { files }) {
  const header = h("header", h("b", steered ? "Steering" : user || "Prompt"), h("time", { title: new Date(time).toLocaleString() }, clock(time)));
  return { node: h("article.prompt", header, h("p", text), files.list(attachments)) };
}

function replyView(item) {
  const text = prose();
  const label = h("span");
  let thoughts;
  const reasoning = fold("details.reasoning", label, () => (thoughts = prose(item.reasoning)).node);
  const sources = h("ol.sources", { "aria-label": "Sources" });
  const node = h("article.reply", reasoning, text.node, sources);
  const update = onChange(() => item.version, () => {
    node.hidden = !item.text.trim() && !item.reasoning;
    node.classList.toggle("streaming", item.streaming);
    node.ariaBusy = item.streaming;
    reasoning.hidden = !item.reasoning;
    label.textContent = item.streaming && !item.text ? "Reasoning…" : "Reasoning";
    thoughts?.set(item.reasoning);
    text.set(item.text);
    sources.hidden = !item.citations?.length;
    sources.replaceChildren(...(item.citations ?? []).map(sourceView));
  });
  return { node, update };
}

// A page chooses its own title, so its host is shown too.
function sourceView({ url, title }) {
  const href = safeURL(url);
  if (!href) return h("li", title || url);
  return h("li", h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, title || href), ` ${new URL(href).host}`);
}

function noteView({ tone, title, detail }) {
  const line = [h(`span.mark.${tone}`, icon(tone === "warn" ? "alert" : "info")), h("span", title)];
  return { node: h("div.note", detail ? fold("details", line, () => h("p", detail)) : h("div", line)) };
}

function outcomeView({ outcome, length }) {
  const { status, usage, error_code, reason, round_limit, unrecovered } = outcome;
  const facts = joined(
    duration(length),
    usage?.input_tokens + usage?.output_tokens > 0 && tokens(usage),
    usage?.cost && dollars(usage),
    round_limit && "round limit reached",
    unrecovered?.length && `${plural(unrecovered.length, "failed call")} not made good`);
  return { node: h("div.outcome", h("div", badge(status), h("span", facts)), status === "failed" && h("p.problem", h("code", error_code), " ", reason)) };
}
