// Folds a session's events into what the page shows. It touches no DOM.

import { duration, gist, oneLine } from "./format.js";

const usageFields = ["input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "cost"];
const takeUpMS = 2000;

/** As Usage.Add does it: tokens that have no cost make the sum a lower bound. */
function boundOfSum(...parts) {
  const bounds = new Set(parts.map((u) => u.cost_bound).filter(Boolean));
  if (parts.some((u) => u.cost) && parts.some((u) => !u.cost && u.input_tokens + u.output_tokens > 0)) bounds.add("at_least");
  return bounds.size > 1 ? "about" : [...bounds][0];
}

export class Log {
  /** The transcript: items of the kinds prompt, reply, call, note and outcome. An item's version grows when it changes. */
  items = [];
  /** The timeline: spans of the kinds turn, model and call, each with the item that it leads to. */
  spans = [];
  artifacts = [];
  /** Messages that the model has yet to read. */
  steering = [];
  usage = Object.fromEntries(usageFields.map((field) => [field, 0]));
  /** A run's status, or "" if there is no turn. */
  status = "";
  stopping = false;
  model = "";
  contextWindow = 0;
  /** The tokens that the latest model call read and wrote. */
  context = 0;
  seq = 0;

  #calls = new Map();
  #open = new Set();
  #draft = null;
  #turn = null;
  #turns = 0;
  #time = 0;
  /** When, in the turn, the model's next call can have begun. */
  #ready = 0;

  apply(event) {
    if (event.seq) {
      if (event.seq <= this.seq) return;
      this.seq = event.seq;
      this.#tick(Date.parse(event.time), event);
    }
    // An outcome's usage repeats that of its turn's events.
    if (event.usage && event.type !== "run_finished") {
      this.usage.cost_bound = boundOfSum(this.usage, event.usage);
      for (const field of usageFields) this.usage[field] += event.usage[field] ?? 0;
    }
    if (Object.hasOwn(this.#on, event.type)) this.#on[event.type](event);
  }

  /** The approvals that can still be settled. */
  waiting(now) {
    return [...this.#open].flatMap((call) => call.approvals).filter((approval) => isWaiting(approval, now));
  }

  /**
   * The status to show. A turn with nothing to wait for is "paused" if no run takes it up, as when it was begun at the
   * command line. unclaimed says that no process drove the session when its latest event was read.
   */
  statusAt(now, unclaimed) {
    const ready = this.status === "waiting" ? this.waiting(now).length === 0 : this.status === "unfinished" && unclaimed;
    if (!ready) return this.status;
    return now - this.#time < takeUpMS ? "unfinished" : "paused";
  }

  /** Voids the deltas since the last message. */
  dropDraft() {
    if (this.#draft) change(this.#draft, { text: "", reasoning: "", streaming: false });
    this.#draft = null;
  }

  // A turn's length counts only the time that it ran, so a night spent waiting for approval does not flatten the rest.
  #tick(time, event) {
    if (this.#turn && this.status === "unfinished" && event.type !== "run_started") this.#turn.length += Math.max(0, time - this.#time);
    this.#time = time;
  }

  #on = {
    run_started: (e) => {
      this.dropDraft();
      this.status = "unfinished";
      this.stopping = false;
      if (!e.resumed || !this.#turn) {
        for (const text of this.steering.splice(0)) this.#add("prompt", { text, steered: true });
        // A child runs for its parent's user, who did not write its prompts.
        const user = e.parent ? "From the parent" : e.caller?.user;
        this.#turn = { kind: "turn", number: ++this.#turns, user, label: "", length: 0, version: 0 };
        this.spans.push(this.#turn);
      }
      this.#ready = this.#turn.length;
    },
    configured: (e) => {
      this.model = e.model;
      this.contextWindow = e.context_window ?? 0;
    },
    text_delta: (e) => this.#stream("text", e.text),
    reasoning_delta: (e) => this.#stream("reasoning", e.text),
    message: (e) => (e.role === "user" ? this.#prompt(e) : this.#reply(e)),
    steered: (e) => this.steering.push(e.text),

    call_requested: (e) => this.#lead(this.#request(e.call_id, e.tool, e.args), `${e.tool} ${gist(e.args)}`),
    tool_started: (e) => {
      const call = this.#call(e);
      change(call, { tool: e.tool, args: e.args ?? call.args, started: this.#time, ran: true });
      // A child that still waits will ask again.
      call.approvals = call.approvals.filter((approval) => approval.decision);
      call.span ??= this.#span("call", call, { from: this.#turn?.length });
    },
    tool_parked: (e) => {
      const call = this.#call(e);
      change(call, { started: null, elapsed: call.elapsed + this.#time - (call.started ?? this.#time) });
    },
    tool_late: (e) => change(this.#call(e), { late: e.code ? `It was given up on, and has since ended: ${e.code}.` : "It passed its deadline, and had to finish." }),
    tool_result: (e) => {
      const call = this.#call(e);
      change(call, { result: e, started: null, elapsed: call.elapsed + this.#time - (call.started ?? this.#time) });
      this.#open.delete(call);
      call.span ??= this.#span("call", call, { from: this.#turn?.length });
      if (call.span) this.#ready = call.span.to = this.#turn.length;
      for (const artifact of e.artifacts ?? []) this.artifacts.push({ ...artifact, tool: call.tool, time: this.#time });
    },
    "subagent.requested": (e) => {
      const call = this.#calls.get(e.call_id);
      if (call && typeof e.child === "string") change(call, { child: e.child });
    },

    approval_requested: (e) => {
      const call = this.#call(e);
      change(call, { approvals: [...call.approvals.filter((a) => a.decision || a.call_id !== e.call_id), { ...e }] });
    },
    approval_settled: (e) => {
      const call = this.#call(e);
      change(call, { approvals: call.approvals.map((a) => (a.call_id === e.call_id && !a.decision ? { ...a, decision: e } : a)) });
    },

    attempt_failed: (e) => {
      this.dropDraft();
      if (e.error_code === "control_interrupted") return;
      const retry = e.status === "retry";
      const next = retry ? `; trying again${e.retry_in_ms ? ` in ${duration(e.retry_in_ms)}` : ""}` : "";
      const note = this.#note("warn", `Attempt ${e.attempt} failed: ${e.error_code}${next}`, e.reason);
      this.#modelSpan(note, { label: `Attempt ${e.attempt}`, detail: e.error_code, failed: true });
      this.#ready += e.retry_in_ms ?? 0;
    },
    compacted: (e) => this.#modelSpan(this.#note("plain", `The oldest messages (${e.dropped}) were compacted`, e.text), { label: "Compaction", usage: e.usage }),
    notice: (e) => this.#note("warn", "The runtime gave the model a notice", e.text),
    warning: (e) => this.#note("warn", e.text),
    history_repaired: () => this.#note("plain", "The history was repaired"),
    forked: (e) => this.#note("plain", `Forked from ${e.from} at event ${e.at}`),
    rewound: (e) => {
      this.#note("plain", `The session was rewound: it goes on from event ${e.to}, without what came since`);
      this.#open.clear();
      Object.assign(this, { steering: [], context: 0 });
    },
    reset: () => {
      this.#note("plain", "The session was reset: the model sees nothing above");
      this.#open.clear();
      Object.assign(this, { status: "", steering: [], context: 0 });
    },
    interrupt_requested: () => (this.stopping = this.status === "unfinished"),
    run_finished: (e) => {
      this.dropDraft();
      this.status = e.status;
      this.stopping = false;
      if (e.status !== "waiting") this.#add("outcome", { outcome: e, length: this.#turn?.length ?? 0 });
    },
  };

  #add(kind, fields) {
    const item = { kind, index: this.items.length, time: this.#time, version: 0, ...fields };
    this.items.push(item);
    return item;
  }

  #note(tone, title, detail) {
    return this.#add("note", { tone, title, detail });
  }

  #span(kind, item, fields) {
    if (!this.#turn) return null;
    const span = { kind, item, turn: this.#turn, ...fields };
    this.spans.push(span);
    return span;
  }

  #modelSpan(item, fields) {
    const to = this.#turn?.length ?? 0;
    this.#span("model", item, { from: Math.min(this.#ready, to), to, ...fields });
    this.#ready = to;
  }

  #lead(item, label) {
    if (this.#turn && !this.#turn.item) change(this.#turn, { item, label: oneLine(label) });
  }

  #stream(field, text = "") {
    this.#draft ??= this.#add("reply", { text: "", reasoning: "", streaming: true });
    change(this.#draft, { [field]: this.#draft[field] + text });
  }

  #prompt({ text = "", attachments, turn }) {
    const steered = Boolean(turn && this.#turn?.item);
    if (steered) this.steering.shift();
    this.#lead(this.#add("prompt", { text, attachments, steered, user: steered ? "" : this.#turn?.user }), text);
  }

  #reply({ text = "", reasoning = "", citations, tool_calls, usage, turn }) {
    const reply = this.#draft ?? this.#add("reply");
    this.#draft = null;
    change(reply, { text, reasoning, citations, streaming: false });
    const calls = (tool_calls ?? []).map((call) => this.#request(call.id, call.name, call.args));
    if (turn) this.#modelSpan(text || reasoning ? reply : (calls[0] ?? reply), { label: "Model", usage });
    if (usage) this.context = usage.input_tokens + usage.output_tokens;
  }

  #request(id, tool, args) {
    const call = this.#add("call", { tool, args, approvals: [], started: null, elapsed: 0 });
    this.#calls.set(id, call);
    this.#open.add(call);
    return call;
  }

  // A child's approval belongs to the call that started the child.
  #call({ call_id, tool, args }) {
    const [id] = call_id.split("/");
    return this.#calls.get(id) ?? this.#request(id, tool, args);
  }
}

function change(item, fields) {
  Object.assign(item, fields).version++;
}

export const isWaiting = (approval, now) => !approval.decision && !(Date.parse(approval.expires) <= now);

export function callStatus(call, now) {
  if (call.result) return call.result.status;
  if (call.approvals.some((approval) => isWaiting(approval, now))) return "waiting";
  return call.started === null ? "queued" : "unfinished";
}

export const callTime = (call, now) => call.elapsed + Math.max(0, now - (call.started ?? now));
