// Draws text whose every character matters: output, arguments and diffs.

import { isDiff, parseDiff } from "./diff.js";
import { announce, h } from "./dom.js";
import { plural, visible } from "./format.js";

const linesAtOnce = 500;

/** Draws text as it is, or in colour if it is a diff. */
export const codeBlock = (text) => (isDiff(text) ? diffBlock(parseDiff(text)) : h("pre", visible(text)));

export function diffBlock(lines) {
  const node = h(lines.some((line) => line.number) ? "div.diff.numbered" : "div.diff");
  const draw = (from) => {
    node.append(...lines.slice(from, from + linesAtOnce).map(diffLine));
    const left = lines.length - from - linesAtOnce;
    if (left <= 0) return;
    const onclick = ({ currentTarget }) => {
      currentTarget.remove();
      draw(from + linesAtOnce);
    };
    node.append(h("button.more", { type: "button", onclick }, `${plural(left, "more line")}`));
  };
  draw(0);
  return node;
}

function diffLine({ kind, text, number }) {
  const tag = { add: "ins", remove: "del" }[kind] ?? "span";
  return h(`div.${kind}`, { "data-number": number }, h(tag, visible(text)));
}

export function copyButton(text) {
  const onclick = async ({ currentTarget: button }) => {
    button.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "Not allowed");
    announce(button.textContent);
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  // A page that is served over plain HTTP from another machine has no clipboard.
  return navigator.clipboard && h("button.quiet", { type: "button", onclick }, "Copy");
}
