// The open session: joins its events to the transcript, the inspector, the prompt box and the header.

import * as api from "./api.js";
import { attempt, composer } from "./composer.js";
import { $, announce, fill, h } from "./dom.js";
import { Files } from "./files.js";
import { follow } from "./follow.js";
import { gist } from "./format.js";
import { badge, describe } from "./icons.js";
import { inspector } from "./inspector.js";
import { Log } from "./log.js";
import { showTranscript } from "./panes.js";
import { linkTo } from "./route.js";
import { onChange } from "./tail.js";
import { transcript } from "./transcript.js";

const frameMS = 40;

function reset({ title, model, stored }) {
  $("title").textContent = title;
  $("model").textContent = model ?? "";
  $("session").classList.toggle("stored", stored);
  $("composer").hidden = false;
  for (const id of ["parent", "driven", "latest", "fork", "delete"]) $(id).hidden = true;
  for (const id of ["status", "connection", "transcript", "inspector"]) fill($(id));
}

/** Shows the page whose first prompt makes a session. */
export function openBlank(me, signal) {
  reset({ title: "New session", model: me.model, stored: false });
  const key = (name, what) => h("div", h("dt", h("kbd", name)), h("dd", what));
  fill($("transcript"), h("div.welcome",
    h("h2", "What should the agent do?"),
    h("p", "A run goes on when you close this page, and waits for you if a call needs approval."),
    h("dl", key("/", "Prompt"), key("s", "Sessions"), key("a", "Next approval"), key("n", "New session"))));
  composer("", signal, (id) => (location.hash = linkTo(id)));
}

/** Shows a stored session until signal aborts. onNews(fields) hears of its status, or with no fields that it is gone. */
export function openSession(id, me, signal, onNews) {
  reset({ title: id, model: me.model, stored: true });
  const log = new Log();
  const session = { id, log, signal, info: null, status: "", files: new Files(id, signal) };
  const items = transcript(session);
  const panel = inspector(session, (item) => {
    showTranscript();
    items.reveal(item);
  });
  const box = composer(id, signal, () => items.toEnd());

  const drawStatus = onChange(() => session.status, () => {
    fill($("status"), session.status && badge(session.status));
    if (session.status) onNews({ status: session.status });
  });
  let timer = 0;
  const draw = () => {
    timer = 0;
    // What is already stored is drawn once, and not state by state as it arrives.
    if (signal.aborted || !session.info || log.seq < session.info.events) return;
    session.status = log.statusAt(api.now(), !session.info.claimed && log.seq === session.info.events);
    items.update();
    panel.update();
    box.update(session.status, log.waiting(api.now()).length > 0);
    drawStatus();
    if (log.model && log.model !== $("model").textContent) $("model").textContent = log.model;
  };
  const drawSoon = () => (timer ||= setTimeout(draw, frameMS));
  const ticker = setInterval(drawSoon, 1000); // for the clocks of running calls, and approvals that expire
  signal.addEventListener("abort", () => clearInterval(ticker));

  follow(id, signal, {
    onConnect(info) {
      session.info = info;
      log.dropDraft(); // a reply in progress is sent again from its start
      drawHeader(info);
    },
    onEvents(events) {
      if ($("connection").textContent) fill($("connection"));
      for (const event of events) {
        log.apply(event);
        if (event.seq > session.info.events) tell(event);
      }
      drawSoon();
    },
    onLost: () => ($("connection").textContent ||= "The connection was lost. Trying again…"),
  }).catch((error) => {
    if (signal.aborted) return;
    clearInterval(ticker);
    reset({ title: id, stored: false });
    $("composer").hidden = true;
    fill($("transcript"), h("div.welcome", { role: "alert" }, h("h2", "This session cannot be shown"), h("p", error.message)));
  });

  $("fork").addEventListener("click", () => attempt(async () => (location.hash = linkTo((await api.fork(id)).session))), { signal });
  $("delete").addEventListener("click", () => attempt(async () => {
    if (!confirm(`Delete “${$("title").textContent}”, with its children and artifacts? This cannot be undone.`)) return;
    await api.remove(id);
    onNews();
    location.hash = "";
  }), { signal });
}

function drawHeader({ session: id, title, parent }) {
  $("title").textContent = title || id;
  $("title").title = id;
  $("parent").href = linkTo(parent ?? "");
  $("parent").hidden = $("driven").hidden = !parent;
  $("composer").hidden = $("fork").hidden = $("delete").hidden = Boolean(parent);
}

// A screen reader hears of what needs a person, and not of every word and call.
function tell(event) {
  if (event.type === "approval_requested") announce(`Approval needed: ${event.tool} ${gist(event.args)}`);
  if (event.type === "run_finished" && event.status !== "waiting") announce(`${describe(event.status).word}. ${(event.text || event.reason || "").slice(0, 600)}`);
}
