import assert from "node:assert/strict";
import test from "node:test";
import vm from "node:vm";

import { parseInline } from "../assets/inline.js";
import { parseBlocks } from "../assets/markdown.js";
import { seeded, textOf } from "./random.js";

// A tree is written as TYPE«CONTENT», which no input here can imitate.
const inline = (text) => spans(parseInline(text));
const spans = (nodes) => nodes.map((n) => (typeof n === "string" ? n : `${n.type}${"href" in n ? `=${n.href}` : ""}«${n.text ?? spans(n.children)}»`)).join("");
const blocks = (list) => list.map(block).join(" ");
const show = (text) => blocks(parseBlocks(text));

function block(b) {
  const row = (cells) => `tr«${cells.map(inline).join("¦")}»`;
  const item = ({ checked, blocks: inner }) => `${{ true: "done", false: "todo", null: "li" }[checked]}«${blocks(inner)}»`;
  return {
    paragraph: () => `p«${inline(b.text)}»`,
    heading: () => `h${b.level}«${inline(b.text)}»`,
    code: () => `pre=${b.language}«${b.text}»`,
    rule: () => "hr",
    quote: () => `quote«${blocks(b.blocks)}»`,
    list: () => `${b.start === null ? "ul" : `ol=${b.start}`}«${b.items.map(item).join("")}»`,
    table: () => `table=${b.align}«${[b.head, ...b.rows].map(row).join("")}»`,
  }[b.type]();
}

test("blocks", () => {
  for (const [text, want] of [
    ["# One #\r\ntext\r\nmore\r\n\r\n###### Six\n#tag", "h1«One» p«text\nmore» h6«Six» p«#tag»"],
    ["Title\n===\nPart\n---\n\n* * *", "h1«Title» h2«Part» hr"],
    ["```go x\na := `*b*`\n\n\tc\n```\nafter", "pre=go«a := `*b*`\n\n\tc» p«after»"],
    ["````md\n```\nin\n```\n````", "pre=md«```\nin\n```»"],
    ["```sh\nstill stream", "pre=sh«still stream»"],
    ["```one line```", "p«code«one line»»"],
    ["    indented\n\n    code\ntext", "pre=«indented\n\ncode» p«text»"],
    ["> a\n> > b\n>\n> - c", "quote«p«a» quote«p«b»» ul«li«p«c»»»»"],
    ["Steps:\n3. a\n  - b\n\n4. c\nlazy\n\nend", "p«Steps:» ol=3«li«p«a» ul«li«p«b»»»»li«p«c\nlazy»»» p«end»"],
    ["- a\n\t- b\n- [x] c\n- [ ] d\n1. e", "ul«li«p«a» ul«li«p«b»»»»done«p«c»»todo«p«d»»» ol=1«li«p«e»»»"],
    ["1. run\n\n   ```sh\n   make\n     all\n   ```\n2. rest", "ol=1«li«p«run» pre=sh«make\n  all»»li«p«rest»»»"],
    ["See:\n| a | b | c |\n|:--|:-:|--:|\n| `x\\|y` | | 1<br>2 |\nshort |\nend", "p«See:» table=left,center,right«tr«a¦b¦c»tr«code«x|y»¦¦1\n2»tr«short»» p«end»"],
    ["a | b\n- | - | -", "p«a | b» ul«li«p«| - | -»»»"],
  ]) assert.equal(show(text), want, text);
});

test("inlines", () => {
  for (const [text, want] of [
    ["*a* __b__ ***c*** ~~d~~ ~e~", "em«a» strong«b» em«strong«c»» del«d» ~e~"],
    ["**a *b* c** *d **e***", "strong«a em«b» c» em«d strong«e»»"],
    ["*a**b**c*", "em«astrong«b»c»"],
    ["**Note:** x, (**`y`**).", "strong«Note:» x, (strong«code«y»»)."],
    ["snake_case_name, 2 * 3 * 4, **open", "snake_case_name, 2 * 3 * 4, **open"],
    ["`` a`b `` `*c*` \\*d\\* `e", "code«a`b» code«*c*» *d* `e"],
    ["<b>&lt;&amp;lt; &copy;", "<b><&lt; &copy;"],
    ['[*a* [1]](https://a.test/x_(y) "title")', "link=https://a.test/x_(y)«em«a» [1]»"],
    ["![i](http://a.test/i.png) <mailto:a@a.test>", "image=http://a.test/i.png«i» link=mailto:a@a.test«mailto:a@a.test»"],
    ["(see https://a.test/a_b_c).", "(see link=https://a.test/a_b_c«https://a.test/a_b_c»)."],
    ["[a](javascript:alert(1)) [b](/v1/me) [c](http:v1/me) [d] (e)", "link=null«a» link=null«b» link=null«c» [d] (e)"],
  ]) assert.equal(inline(text), want, text);
});

const pieces = [..."*_~`#>-+|:[]()!<\\& \t\r\n\n\n", "  ", "    ", "**", "```", "1. ", "- ", "> ", "---", "|-|", "[x] ", "](", "https://a.test/", "javascript:", "<br>", "\ud83d", "\u2028", "ж", "я", "ж", "я"];

test("any text parses, keeps its words in order, and links only where it is safe", () => {
  const random = seeded(1);
  const words = (text) => text.replace(/[^жя]/g, "");
  for (let i = 0; i < 5000; i++) {
    const text = textOf(random, pieces, 40);
    const tree = show(text);
    assert.doesNotMatch(tree, /(link|image)=(?!null|https:\/\/)/, text);
    // A link's target and what follows a fence's language are not text.
    if (!/\]\(|```|~~~/.test(text)) assert.equal(words(tree.replace(/link=[^«]*/g, "")), words(text), JSON.stringify(text));
  }
});

test("a block that has ended does not change as more text streams in", () => {
  const text = "# Plan\n\nFirst **this**.\n\n- a\n  - b\n\n```go\nx\n\ny\n```\n\n| a |\n|---|\n| 1 |\n\n> done\n\nEnd.";
  const whole = parseBlocks(text);
  for (let end = 0; end <= text.length; end++) {
    const settled = parseBlocks(text.slice(0, end)).slice(0, -2);
    assert.deepEqual(settled, whole.slice(0, settled.length));
  }
});

// At this size a linear parse takes a fraction of a second, and a quadratic one some 10^10 steps. The limit only ends that.
test("no repeated pattern takes quadratic time or exhausts the stack", () => {
  const size = 150_000;
  const patterns = ["*a ", "a* ", "*a_ ", "**a*", "[", "[a](", "[a](b", "![[]()", "]", "` `` ", "`", "<http:", "http://a.", "http://.", ".", " ", "\t", "> ", "- ", "1. ", "#", " #", "|", "-", "\\", "a\n", "- a\n", "|a\n", "|-\n", "```\n", "\n"];
  const texts = patterns.flatMap((pattern) => {
    const run = pattern.repeat(size / pattern.length);
    return [`${run}x\``, `# [a](${run}x`];
  });
  texts.push(`${"*a ".repeat(size / 6)}${"b* ".repeat(size / 6)}`, `${"|a".repeat(size / 8)}\n${"|-".repeat(size / 8)}${"\n|".repeat(size / 4)}`);
  texts.push(Array.from({ length: 400 }, (_, i) => `${"  ".repeat(i)}- ${"`".repeat(i)}`).join("\n"));
  for (const text of texts) {
    const tree = vm.runInNewContext("show(text)", { show, text }, { timeout: 10_000 });
    assert.ok(tree.length < 20 * text.length, text.slice(0, 20));
  }
});
