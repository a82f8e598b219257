// Draws Markdown.

import { copyButton, diffBlock } from "./code.js";
import { parseDiff } from "./diff.js";
import { arrange, h } from "./dom.js";
import { parseInline } from "./inline.js";
import { parseBlocks } from "./markdown.js";

/** Returns a node and a function that sets its text. As a reply grows, only the blocks that changed are drawn again. */
export function prose(text = "") {
  const node = h("div.prose");
  let drawn = [];
  const set = (text) => {
    drawn = parseBlocks(text).map((parsed, i) => {
      const key = JSON.stringify(parsed);
      return drawn[i]?.key === key ? drawn[i] : { key, node: block(parsed) };
    });
    arrange(node, drawn.map((entry) => entry.node));
  };
  set(text);
  return { node, set };
}

function block(b) {
  switch (b.type) {
    case "heading": // the page has the only h1
      return h(`h${Math.max(b.level, 2)}`, inline(b.text));
    case "code":
      return h("div.snippet",
        h("div.caption", h("span", b.language), copyButton(b.text)),
        b.language === "diff" ? diffBlock(parseDiff(b.text)) : h("pre", b.text));
    case "rule":
      return h("hr");
    case "quote":
      return h("blockquote", b.blocks.map(block));
    case "list":
      return h(b.start === null ? "ul" : "ol", { start: b.start }, b.items.map(item));
    case "table": {
      const row = (tag, cells) => h("tr", cells.map((cell, i) => h(`${tag}.${b.align[i] ?? "left"}`, inline(cell))));
      return h("div.table", h("table", h("thead", row("th", b.head)), h("tbody", b.rows.map((cells) => row("td", cells)))));
    }
    default:
      return h("p", inline(b.text));
  }
}

function item({ checked, blocks }) {
  if (checked === null) return h("li", blocks.map(block));
  return h("li.task", h("input", { type: "checkbox", checked, disabled: true, "aria-label": "Done" }), blocks.map(block));
}

const inline = (text) => spans(parseInline(text), false);

function spans(nodes, linked) {
  return nodes.map((node) => {
    if (typeof node === "string") return node;
    if (node.type === "code") return h("code", node.text);
    if (node.type !== "link" && node.type !== "image") return h(node.type, spans(node.children, linked));
    // An image is only ever a link: to load it would tell its server whatever the model put in the URL.
    const label = node.type === "image" ? ["[image: ", spans(node.children, true), "]"] : spans(node.children, true);
    return node.href && !linked ? h("a", { href: node.href, title: node.href, target: "_blank", rel: "noopener noreferrer" }, label) : label;
  });
}
