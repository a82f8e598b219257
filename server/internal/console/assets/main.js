// Starts the console: signs in, lists the sessions, and opens the one that the address names.

import { $, fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { setUpPanes, showSessions, showTranscript } from "./panes.js";
import { currentSession } from "./route.js";
import { openBlank, openSession } from "./session.js";
import { SessionList } from "./sessions.js";
import { keepOfferedToken, signIn, signOut } from "./signin.js";

const listEveryMS = 4000;

for (const control of document.querySelectorAll("[data-icon]")) {
  control.prepend(icon(control.dataset.icon));
  if (control.ariaLabel) control.title = control.ariaLabel;
}
setUpPanes();
addEventListener("hashchange", () => keepOfferedToken() && location.reload());

const me = await signIn();
fill($("me"), h("b", me.user || "Signed in"), h("small", [me.tenant, me.role].filter(Boolean).join(" · ")));
$("sign-out").addEventListener("click", signOut);
$("app").hidden = false;

let list;
let listing;
function listSessions() {
  listing?.abort();
  listing = new AbortController();
  list = new SessionList($("sessions"), { status: $("filter").value }, listing.signal, () => {
    document.title = `${list.waiting > 0 ? `(${list.waiting}) ` : ""}${$("title").textContent} · Belay`;
  });
  list.refresh();
}
listSessions();
$("filter").addEventListener("change", listSessions);
setInterval(() => list.refresh(), listEveryMS);

let viewing;
function route(navigated) {
  viewing?.abort();
  viewing = new AbortController();
  const id = currentSession();
  showTranscript();
  if (id) openSession(id, me, viewing.signal, (news) => list.amend(id, news));
  else openBlank(me, viewing.signal);
  if (!id) $("prompt").focus();
  else if (navigated && document.activeElement === document.body) $("transcript").focus();
  list.draw();
  list.refresh();
}
route(false);
addEventListener("hashchange", () => route(true));

function toPrompt() {
  showTranscript();
  $("prompt").focus();
}

function toApproval() {
  showTranscript();
  const requests = [...document.querySelectorAll(".approval")];
  requests[(requests.findIndex((request) => request.contains(document.activeElement)) + 1) % requests.length]?.focus();
}

function toNew() {
  location.hash = "";
  toPrompt();
}

// These keys only move the focus, so a stray one can decide nothing.
const shortcuts = new Map([["/", toPrompt], ["a", toApproval], ["n", toNew], ["s", showSessions]]);

$("skip").addEventListener("click", toPrompt);
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.target.closest("dialog")) return;
  if (event.key === "Escape") {
    showTranscript();
    $("transcript").focus({ preventScroll: true });
  } else if (shortcuts.has(event.key) && !event.target.closest("input, textarea, select")) {
    event.preventDefault();
    shortcuts.get(event.key)();
  }
});
