// Builds the page from nodes. A string is only ever text, and nothing here parses markup.

export const $ = (id) => document.getElementById(id);

/**
 * Makes an element: h("a.file", {href, onclick}, "text", child). The attributes are optional.
 * Lists of children are flattened, and false, null, undefined and "" are left out.
 */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (typeof value === "function") element.addEventListener(key.slice("on".length), value);
      else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
    }
  }
  return fill(element, children);
}

/** Replaces an element's children, which it takes as h does. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

/** Gives an element these children, and moves none that is in place, which would lose its focus. */
export function arrange(element, children) {
  const wanted = new Set(children);
  for (const child of [...element.children]) {
    if (!wanted.has(child)) child.remove();
  }
  let next = element.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else element.insertBefore(child, next);
  }
}

/** Makes a fold whose body is built when it is first opened. */
export function fold(name, summary, body) {
  const details = h(name, h("summary", summary));
  details.addEventListener("toggle", () => details.append(body()), { once: true });
  return details;
}

/** Makes a list one stop for Tab, and lets the arrow keys move among its rows. */
export function arrowKeys(list) {
  list.addEventListener("keydown", (event) => {
    const rows = [...list.querySelectorAll("a, button")].filter((row) => row.offsetParent);
    const at = rows.indexOf(event.target);
    if (at < 0) return;
    if (event.key === "Tab") {
      // The browser then steps on from this end of the list.
      rows.at(event.shiftKey ? 0 : -1).focus({ preventScroll: true });
      return;
    }
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: rows.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    rows[to]?.focus();
  });
  return list;
}

/** Has a screen reader say something. */
export function announce(text) {
  $("announcer").textContent = text;
}
