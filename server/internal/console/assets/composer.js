// The prompt box. It starts a turn, or steers the one that is going, and has the stop and resume buttons.

import * as api from "./api.js";
import { $, announce, fill, h } from "./dom.js";
import { base64 } from "./files.js";
import { size } from "./format.js";
import { icon } from "./icons.js";

// The runtime's own limits, checked here before anything is uploaded.
const maxFiles = 32;
const maxFileBytes = 20 << 20;

/** What has been typed and attached for each session, and not yet sent. */
const drafts = new Map();

const randomID = () => Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Shows why something that the user asked for was not done. */
export async function attempt(action) {
  $("problem").textContent = "";
  try {
    await action();
  } catch (error) {
    $("problem").textContent = error.message;
  }
}

/** Serves a session until signal aborts. With no id, the first prompt makes one. */
export function composer(id, signal, onSent) {
  if (!drafts.has(id)) drafts.set(id, { text: "", files: [], target: id || `web-${randomID()}`, key: randomID(), sending: false });
  const draft = drafts.get(id);
  const prompt = $("prompt");
  let steering = false;
  const on = (target, type, listener) => $(target).addEventListener(type, listener, { signal });

  // The key changes only with the draft, so a prompt sent again after a lost answer starts no second turn.
  const edit = (fields) => {
    Object.assign(draft, fields, { key: randomID() });
    if (!signal.aborted) draw();
  };
  const draw = () => {
    if (prompt.value !== draft.text) prompt.value = draft.text;
    fill($("attached"), draft.files.map((file) => {
      const onclick = () => {
        edit({ files: draft.files.filter((other) => other !== file) });
        prompt.focus();
      };
      return h("li", h("button.chip", { type: "button", "aria-label": `Remove ${file.name}`, onclick }, h("span", file.name), h("small", size(file.size)), icon("close")));
    }));
  };

  const attach = (offered) => attempt(() => {
    const files = [...draft.files, ...offered];
    const large = files.find((file) => file.size > maxFileBytes);
    if (large) throw new Error(`${large.name} has ${size(large.size)}, and an attachment can have ${size(maxFileBytes)}.`);
    if (files.length > maxFiles) throw new Error(`A prompt can have ${maxFiles} attachments.`);
    edit({ files });
  });

  const deliver = async ({ text, files, target, key }) => {
    if (steering) {
      if (files.length > 0) throw new Error("Steering takes text only. Remove the attachments, or send them once the turn has ended.");
      try {
        return await api.steer(target, text, key);
      } catch (error) {
        if (error.code !== "idle") throw error; // the turn has just ended, so this starts the next
      }
    }
    const attachments = await Promise.all(files.map(async (file) => ({ name: file.name, data: await base64(file) })));
    return api.send(target, { text, attachments }, key);
  };

  const submit = async () => {
    if (draft.sending || (!draft.text.trim() && draft.files.length === 0)) return;
    const sent = { ...draft };
    draft.sending = true;
    await attempt(async () => {
      // A key that is in use is this draft's, which arrived as a prompt and is now sent as a steer, or the reverse.
      await deliver(sent).catch((error) => error.code === "key_reused" || Promise.reject(error));
      // Whatever was typed meanwhile stays.
      edit({ text: draft.text.startsWith(sent.text) ? draft.text.slice(sent.text.length) : draft.text, files: draft.files.filter((file) => !sent.files.includes(file)) });
      if (!id) {
        drafts.delete(id);
        drafts.set(sent.target, draft);
      }
      announce("Sent");
      if (!signal.aborted) onSent(sent.target);
    });
    draft.sending = false;
  };

  on("composer", "submit", (event) => {
    event.preventDefault();
    submit();
  });
  on("prompt", "input", () => edit({ text: prompt.value }));
  on("prompt", "keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  });
  on("attach", "click", () => $("files").click());
  on("files", "change", ({ target }) => {
    attach(target.files);
    target.value = "";
  });
  const take = (event, { files }) => {
    if (files.length === 0) return;
    event.preventDefault();
    attach(files);
  };
  // Text that is copied from an office program comes with a picture of itself.
  on("prompt", "paste", (event) => event.clipboardData.types.includes("text/plain") || take(event, event.clipboardData));
  on("conversation", "drop", (event) => take(event, event.dataTransfer));
  on("conversation", "dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  for (const [button, request] of [["stop", api.interrupt], ["resume", api.resume]]) {
    on(button, "click", () => {
      prompt.focus(); // the button is about to go
      attempt(() => request(id));
    });
  }

  const update = (status, waiting) => {
    steering = ["unfinished", "paused", "waiting"].includes(status);
    $("stop").hidden = status !== "unfinished";
    $("resume").hidden = waiting || !["failed", "interrupted", "paused"].includes(status);
    $("send").textContent = steering ? "Steer" : "Send";
    prompt.placeholder = steering ? "Steer the run: the model reads this next" : id ? "Send a follow-up" : "Describe a task";
  };
  $("problem").textContent = "";
  draw();
  update("", false);
  return { update };
}
