// Draws a request for approval, and settles it.

import * as api from "./api.js";
import { codeBlock } from "./code.js";
import { $, fold, h } from "./dom.js";
import { joined, visible } from "./format.js";
import { icon } from "./icons.js";
import { linkTo } from "./route.js";

const maxReasonLength = 4000;

export function approvalView(approval, waiting, session) {
  if (!waiting) return settledView(approval);
  const { tool, reason, preview, child, expires } = approval;
  const args = () => codeBlock(JSON.stringify(approval.args, null, 2));
  const about = joined(reason, expires && `Counts as denied at ${new Date(expires).toLocaleString()}`);
  return h("section.approval", { "aria-label": `Approval of ${tool}`, tabindex: -1 },
    h("header", h("h2", child ? [h("a", { href: linkTo(child) }, "A child"), " asks to run "] : "Allow this call to ", h("code", visible(tool)), !child && "?"), h("p", about)),
    preview ? [codeBlock(preview), fold("details", "Arguments", args)] : args(),
    session.info.parent ? h("div.decide", h("a", { href: linkTo(session.info.parent) }, "Decide in the parent session")) : form(approval, session));
}

function form({ call_id, digest, tool, explicit }, session) {
  const reason = h("input", { placeholder: "Reason, if you deny", "aria-label": "Reason for denying", maxlength: maxReasonLength, autocomplete: "off" });
  const problem = h("p.problem", { role: "alert" });
  let busy = false;
  const decide = (decision) => async (event) => {
    event.preventDefault();
    // The second click of a double click may have landed on the next request.
    if (busy || event.detail > 1) return;
    busy = true;
    problem.textContent = "";
    try {
      // The digest makes this a decision on what was shown, should the call have changed since.
      await api.settle(session.id, { call_id, digest, ...decision, reason: reason.value.trim() });
      // Never on to the next request's button, where a second press would approve it unread.
      $("transcript").focus({ preventScroll: true });
    } catch (error) {
      problem.textContent = error.message;
      busy = false;
    }
  };
  return h("form.decide", { onsubmit: decide({ approved: false }) },
    h("button.primary.approve", { type: "button", onclick: decide({ approved: true }) }, icon("check"), "Approve"),
    !explicit && h("button.always", { type: "button", title: `Approve every call to ${tool} for the rest of this session`, onclick: decide({ approved: true, always: true }) }, "Always"),
    h("div.denial", reason, h("button.deny", "Deny")),
    problem);
}

function settledView({ decision, child, tool }) {
  const subject = child ? `The child’s ${tool}: ` : "";
  if (!decision) return h("p.settled", subject, "Nobody decided in time");
  const verb = !decision.approved ? "Denied" : decision.always ? "Approved for the rest of the session" : "Approved";
  return h("p.settled", subject, verb, decision.by && ` by ${decision.by}`, decision.reason && `: ${decision.reason}`);
}
