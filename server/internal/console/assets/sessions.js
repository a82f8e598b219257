// A paged list of sessions, newest first.

import * as api from "./api.js";
import { arrange, arrowKeys, fill, h } from "./dom.js";
import { ago, joined } from "./format.js";
import { describe, mark } from "./icons.js";
import { currentSession, linkTo } from "./route.js";

const pageSize = 40;

export class SessionList {
  #query;
  #signal;
  #onChange;
  #sessions = [];
  #next = "";
  #queue = Promise.resolve();
  #refreshing = false;
  #rows = new Map();
  #list = h("ul.sessions");
  #remark = h("p.empty", { hidden: true });
  #more = h("button.more", { hidden: true, onclick: () => this.#older() }, "Show older");

  constructor(node, query, signal, onChange) {
    this.node = fill(node, arrowKeys(h("div", this.#list, this.#more)), this.#remark);
    this.#query = { ...query, limit: pageSize };
    this.#signal = signal;
    this.#onChange = onChange;
  }

  get size() {
    return this.#sessions.length;
  }

  get waiting() {
    return this.#sessions.filter((info) => info.status === "waiting").length;
  }

  /** Reads the first page again. Older pages stay as they were read. */
  refresh() {
    if (this.#refreshing) return;
    this.#refreshing = true;
    this.#load(async () => {
      this.#refreshing = false;
      const page = await api.sessions(this.#query, this.#signal);
      const joint = page.next ? this.#sessions.findIndex((info) => info.session === page.data.at(-1).session) : -1;
      const older = joint < 0 ? [] : this.#sessions.slice(joint + 1);
      if (older.length === 0) this.#next = page.next;
      this.#sessions = [...page.data, ...older];
    });
  }

  /** Takes in what an open session knows of itself. With no fields, the session is gone. */
  amend(id, fields) {
    this.#sessions = this.#sessions.flatMap((info) => (info.session !== id ? [info] : fields ? [{ ...info, ...fields }] : []));
    this.draw();
  }

  async #older() {
    const first = this.size;
    await this.#load(async () => {
      if (!this.#next) return;
      const page = await api.sessions({ ...this.#query, cursor: this.#next }, this.#signal);
      this.#next = page.next;
      this.#sessions.push(...page.data);
    });
    this.#list.children[first]?.firstChild.focus();
  }

  // Reads take turns, since each builds on the list that the last one left.
  #load(read) {
    this.#queue = this.#queue.then(read).then(() => (this.size > 0 ? "" : "No sessions."), (error) => error.message).then((remark) => {
      if (this.#signal.aborted) return;
      this.#remark.textContent = remark;
      this.#remark.hidden = !remark;
      this.draw();
    });
    return this.#queue;
  }

  draw() {
    this.#rows = new Map(this.#sessions.map((info) => [info.session, this.#row(info)]));
    arrange(this.#list, [...this.#rows.values()].map((row) => row.node));
    this.#more.hidden = !this.#next;
    this.#onChange();
  }

  #row({ session: id, title, status, user, updated }) {
    const row = this.#rows.get(id) ?? { node: h("li", h("a", { href: linkTo(id) })) };
    const link = row.node.firstChild;
    const when = ago(Date.parse(updated), api.now());
    const key = JSON.stringify([title, status, when]);
    if (row.key !== key) {
      const sign = mark(status);
      sign.ariaHidden = true;
      fill(link, sign, h("span.title", title || id), h("time", { datetime: updated }, when), h("small", joined(describe(status).word, user)));
      link.title = title || id;
    }
    link.ariaCurrent = id === currentSession() ? "page" : null;
    return { ...row, key };
  }
}
