// Icons, as strokes on a grid of 16, and the marks of statuses.

import { h } from "./dom.js";

const ring = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";

const paths = {
  alert: "M8 2.5 14 13H2zM8 6.5v3M8 11.2v.1",
  back: "M13 8H3M7 4 3 8l4 4",
  ban: `${ring}M3.8 3.8l8.4 8.4`,
  bin: "M3 4.5h10M6.5 4.5v-2h3v2M4.5 4.5l.5 9h6l.5-9",
  check: "M3.5 8.5l3 3 6-7",
  child: "M4 3v4.5a2 2 0 0 0 2 2h7M10 6.5l3 3-3 3",
  clip: "M12.8 7.5 8 12.3a3 3 0 0 1-4.3-4.2l5-5a2 2 0 0 1 2.9 2.8L6.7 10.8a1 1 0 0 1-1.4-1.4L9.7 5",
  clock: `${ring}M8 5v3l2 1.5`,
  close: "M4 4l8 8M12 4l-8 8",
  contrast: `${ring}v12M10 2.5v11M12 3.7v8.6`,
  down: "M8 3v10M4 9l4 4 4-4",
  exit: "M6.5 2.5h-3v11h3M7 8h6.5M11 5.5 13.5 8 11 10.5",
  file: "M9 2H4v12h8.5V5.5zM9 2v3.5h3.5",
  fork: "M8 14V9L3.5 4.5M8 9l4.5-4.5M3 7.5V4h3.5M13 7.5V4H9.5",
  info: `${ring}M8 7.5v3.3M8 5.2v.1`,
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  panel: "M2 3h12v10H2zM10 3v10",
  pause: `${ring}M6.5 6v4M9.5 6v4`,
  play: "M5 3.5v9L12.5 8z",
  plus: "M8 3.5v9M3.5 8h9",
  ring,
  spinner: "M8 2.5A5.5 5.5 0 1 1 2.5 8",
  stop: "M4.5 4.5h7v7h-7z",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", paths[name]);
  svg.append(path);
  return svg;
}

// The statuses of runs and of calls. Each has a shape and a word, so that none rests on colour.
const statuses = new Map([
  ["unfinished", { shape: "spinner", tone: "busy", word: "Running" }],
  ["waiting", { shape: "pause", tone: "warn", word: "Needs approval" }],
  ["success", { shape: "check", tone: "good", word: "Done" }],
  ["failed", { shape: "close", tone: "bad", word: "Failed" }],
  ["interrupted", { shape: "stop", tone: "plain", word: "Stopped" }],
  ["paused", { shape: "pause", tone: "plain", word: "Paused" }],
  ["queued", { shape: "ring", tone: "plain", word: "Queued" }],
  ["ok", { shape: "check", tone: "good", word: "Succeeded" }],
  ["error", { shape: "close", tone: "bad", word: "Failed" }],
  ["blocked", { shape: "ban", tone: "warn", word: "Blocked" }],
  ["timeout", { shape: "clock", tone: "bad", word: "Timed out" }],
  ["unavailable", { shape: "ban", tone: "bad", word: "Unavailable" }],
]);

export const describe = (status) => statuses.get(status) ?? { shape: "ring", tone: "plain", word: status || "Idle" };

/** A status as an icon alone. */
export function mark(status) {
  const { shape, tone, word } = describe(status);
  return h(`span.mark.${tone}`, { role: "img", "aria-label": word, title: word }, icon(shape));
}

/** A status as an icon and its word. */
export function badge(status) {
  const { shape, tone, word } = describe(status);
  return h(`span.badge.${tone}`, icon(shape), h("span", word));
}
