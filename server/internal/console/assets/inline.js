// Parses the Markdown within a block, in one pass. HTML is not Markdown here: it stays text.

// The limit on openers bounds both the search for one and the depth of the result.
const maxOpeners = 32;

const token = /\\[!-/:-@[-`{-~]|`+|\*+|_+|~+|!?\[|\]|<br ?\/?>|<(?:https?|mailto):[^\s<>]+>|\bhttps?:\/\/[^\s<>[\]`*]+|&(?:amp|lt|gt|quot|nbsp);/g;
const destination = /\( ?<?((?:[^\s()<>]|\([^\s()]{0,200}\)){1,2000})>?(?: "[^"\n]{0,200}")? ?\)/y;
const entities = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&nbsp;": "\u00a0" };

/** Returns strings, and nodes of the types code {text}, em, strong and del {children}, and link and image {href, children}. */
export function parseInline(text) {
  const nodes = [];
  const openers = [];
  const closingTicks = pairTicks(text);

  const open = (mark) => {
    if (openers.length < maxOpeners) openers.push({ mark, index: nodes.length });
    nodes.push(mark);
  };
  // Takes the nodes that follow an opener. The openers among them stay text.
  const take = (i) => nodes.splice(openers.splice(i)[0].index).slice(1);

  const emphasise = (run, before = " ", after = " ") => {
    const { opens, closes } = flanking(run[0], before, after);
    if (run[0] === "~" ? run.length !== 2 : run.length > 3) return nodes.push(run);
    for (let i; closes && run && (i = openers.findLastIndex(({ mark }) => pairs(mark, run, opens))) >= 0; ) {
      const { mark } = openers[i];
      const width = Math.min(2, mark.length, run.length);
      const children = take(i);
      if (mark.length > width) open(mark.slice(width));
      nodes.push({ type: run[0] === "~" ? "del" : width === 2 ? "strong" : "em", children });
      run = run.slice(width);
    }
    if (run && opens) open(run);
    else if (run) nodes.push(run);
  };

  // Ends a link at a "]", and returns where the text goes on.
  const link = (at) => {
    const i = openers.findLastIndex(({ mark }) => mark.endsWith("["));
    destination.lastIndex = at;
    const match = i >= 0 && destination.exec(text);
    if (!match) {
      if (i >= 0) openers.splice(i, 1);
      nodes.push("]");
      return at;
    }
    const type = openers[i].mark === "[" ? "link" : "image";
    const children = take(i);
    nodes.push({ type, href: safeURL(match[1]), children });
    return at + match[0].length;
  };

  const autolink = (url) => nodes.push({ type: "link", href: safeURL(url), children: [url] });

  let at = 0;
  for (let match; (token.lastIndex = at), (match = token.exec(text)); ) {
    const [found] = match;
    if (match.index > at) nodes.push(text.slice(at, match.index));
    at = match.index + found.length;
    switch (found[0]) {
      case "\\":
        nodes.push(found[1]);
        break;
      case "&":
        nodes.push(entities[found]);
        break;
      case "`": {
        const end = closingTicks.get(match.index);
        nodes.push(end ? { type: "code", text: unpadded(text.slice(at, end)) } : found);
        if (end) at = end + found.length;
        break;
      }
      case "<":
        if (found.startsWith("<br")) nodes.push("\n");
        else autolink(found.slice(1, -1));
        break;
      case "h": {
        const url = withoutPunctuation(found);
        autolink(url);
        at = match.index + url.length;
        break;
      }
      case "!":
      case "[":
        open(found);
        break;
      case "]":
        at = link(at);
        break;
      default:
        emphasise(found, text[match.index - 1], text[at]);
    }
  }
  if (at < text.length) nodes.push(text.slice(at));
  return nodes;
}

/** Returns a URL that is safe to follow, or null. A relative one is not: it would lead into this server. */
export function safeURL(text) {
  if (!/^(https?:\/\/|mailto:)/i.test(text) || !URL.canParse(text)) return null;
  return new URL(text).href;
}

/** Maps the offset of each run of backticks to that of the next run of its length. */
function pairTicks(text) {
  const next = new Map();
  const latest = new Map();
  for (const { 0: run, index } of text.matchAll(/`+/g)) {
    if (latest.has(run.length)) next.set(latest.get(run.length), index);
    latest.set(run.length, index);
  }
  return next;
}

const unpadded = (code) => (code.length > 2 && code.startsWith(" ") && code.endsWith(" ") ? code.slice(1, -1) : code);

function flanking(mark, before, after) {
  const inWord = (c) => mark === "_" && /[\p{L}\p{N}]/u.test(c);
  const leans = (inner, outer) => /\S/.test(inner) && (!/[!-/:-@[-`{-~]/.test(inner) || !/[A-Za-z0-9]/.test(outer));
  return { opens: leans(after, before) && !inWord(before), closes: leans(before, after) && !inWord(after) };
}

// A run that could also open, as in "*a**b**c*", does not close one of the other width.
const pairs = (opener, run, opens) => opener[0] === run[0] && !(opens && opener.length + run.length === 3);

function withoutPunctuation(url) {
  let end = url.length;
  const trailing = url.includes("(") ? ".,:;!?'\"_~" : ".,:;!?'\"_~)";
  while (trailing.includes(url[end - 1])) end--;
  return url.slice(0, end);
}
