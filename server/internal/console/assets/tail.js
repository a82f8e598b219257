// Draws the end of a growing list, so that a session of any length costs the same to show.

import { h } from "./dom.js";

const page = 120;

export class Tail {
  #entries;
  #draw;
  #scroller;
  #views = [];
  #start = 0;
  #rows = h("div.rows");
  #earlier = h("button.more", { hidden: true, onclick: () => this.#showEarlier() });
  #onFollow;
  #following = true;

  node = h("div", this.#earlier, this.#rows);

  /**
   * draw(entry) returns {node, update?}. The list keeps to its end within scroller for as long as the reader does,
   * and calls onFollow(boolean) when that may have changed.
   */
  constructor(entries, draw, scroller, signal, onFollow = () => {}) {
    this.#entries = entries;
    this.#draw = draw;
    this.#scroller = scroller;
    this.#onFollow = onFollow;

    const atEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
    let top = 0;
    scroller.addEventListener("scroll", () => {
      // Content that grows leaves the end too, so only a move upwards lets go of it.
      if (atEnd()) this.#follow(true);
      else if (scroller.scrollTop < top) this.#follow(false);
      top = scroller.scrollTop;
    }, { signal });
    // What the reader unfolds must stay where it is.
    this.#rows.addEventListener("click", ({ target }) => {
      if (!target.closest("summary")) return;
      this.#following = false;
      setTimeout(() => this.#follow(atEnd()), 100);
    });
    const resized = new ResizeObserver(() => this.#following && this.toEnd());
    resized.observe(scroller);
    resized.observe(this.node);
    signal.addEventListener("abort", () => resized.disconnect());
  }

  update() {
    const total = this.#entries.length;
    if (this.#following && total - this.#start > 2 * page && !this.#rows.contains(document.activeElement)) {
      for (const view of this.#views.splice(0, total - page - this.#start)) view.node.remove();
      this.#start = total - page;
    }
    for (const entry of this.#entries.slice(this.#start + this.#views.length)) {
      this.#views.push(this.#draw(entry));
      this.#rows.append(this.#views.at(-1).node);
    }
    for (const view of this.#views) view.update?.();
    this.#earlier.hidden = this.#start === 0;
    this.#earlier.textContent = `Show earlier (${this.#start.toLocaleString("en")})`;
  }

  toEnd() {
    this.#follow(true);
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  /** Returns the node of an entry, having drawn it if need be, and stops following the end. */
  reach(index) {
    this.#follow(false);
    const views = this.#entries.slice(index, this.#start).map(this.#draw);
    this.#rows.prepend(...views.map((view) => view.node));
    this.#views.unshift(...views);
    this.#start -= views.length;
    this.update();
    return this.#views[index - this.#start].node;
  }

  #showEarlier() {
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    this.reach(Math.max(0, this.#start - page));
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
    if (this.#start === 0) this.#scroller.focus({ preventScroll: true });
  }

  #follow(following) {
    this.#following = following;
    this.#onFollow(following);
  }
}

/** Returns a function that calls draw if key() is not what it last was. */
export function onChange(key, draw) {
  let last = Symbol("never drawn");
  return () => {
    const next = key();
    if (next !== last) draw();
    last = next;
  };
}
