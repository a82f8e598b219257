// Splits Markdown into blocks. Any text parses, a prefix of a reply included, in time linear in its length:
// each line is read once for each level that it is nested at, and nesting has a limit.

const maxDepth = 12;

const fenceStart = /^( {0,3})(`{3,}(?=[^`]*$)|~{3,})/;
const headingStart = /^ {0,3}(#{1,6})(?: |$)/;
const quoteStart = /^ {0,3}> ?/;
const itemStart = /^( {0,3})([-+*]|\d{1,9}[.)])( {1,4}(?! )| |$)/;

const isBlank = (line) => line.trim() === "";
const indentOf = (line) => line.search(/[^ ]|$/);
const isRule = (line) => /^(-{3,}|\*{3,}|_{3,})$/.test(line.replaceAll(" ", ""));
const startsBlock = (line) => isRule(line) || [fenceStart, headingStart, quoteStart, itemStart].some((start) => start.test(line));

/**
 * Returns blocks of the types paragraph {text}, heading {level, text}, code {language, text}, rule, quote {blocks},
 * list {start, items: [{checked, blocks}]} and table {align, head, rows}. Their text is for parseInline.
 */
export function parseBlocks(text) {
  return blocksOf(text.split(/\r\n?|\n/), 0);
}

function blocksOf(lines, depth) {
  const readers = depth < maxDepth ? [fenced, indented, heading, rule, quote, list, table, paragraph] : [paragraph];
  const blocks = [];
  for (let at = 0; at < lines.length; ) {
    if (isBlank(lines[at])) {
      at++;
      continue;
    }
    // A reader returns a block and the line after it, or nothing if the block is not of its kind.
    for (const read of readers) {
      const found = read(lines, at, depth);
      if (found) {
        blocks.push(found.block);
        at = found.end;
        break;
      }
    }
  }
  return blocks;
}

function skip(lines, at, test) {
  while (at < lines.length && test(lines[at], at)) at++;
  return at;
}

const dedent = (line, width) => line.slice(Math.min(width, indentOf(line)));

function fenced(lines, at) {
  const match = fenceStart.exec(lines[at]);
  if (!match) return null;
  const [opening, indent, fence] = match;
  const closes = (line) => indentOf(line) < indent.length + 4 && /^(`+|~+)$/.test(line.trim()) && line.trim().startsWith(fence);
  const end = skip(lines, at + 1, (line) => !closes(line));
  const [language] = lines[at].slice(opening.length).trim().split(" ", 1);
  const text = lines.slice(at + 1, end).map((line) => dedent(line, indent.length)).join("\n");
  return { block: { type: "code", language, text }, end: end + 1 };
}

function indented(lines, at) {
  if (indentOf(lines[at]) < 4) return null;
  const end = skip(lines, at, (line) => isBlank(line) || indentOf(line) >= 4);
  const text = lines.slice(at, end).map((line) => dedent(line, 4)).join("\n").trimEnd();
  return { block: { type: "code", language: "", text }, end };
}

function heading(lines, at) {
  const match = headingStart.exec(lines[at]);
  if (!match) return null;
  const text = lines[at].slice(match[0].length).trim().replace(/ #{1,6}$/, "");
  return { block: { type: "heading", level: match[1].length, text }, end: at + 1 };
}

function rule(lines, at) {
  return isRule(lines[at]) ? { block: { type: "rule" }, end: at + 1 } : null;
}

function quote(lines, at, depth) {
  const end = skip(lines, at, (line) => quoteStart.test(line));
  if (end === at) return null;
  const inner = lines.slice(at, end).map((line) => line.replace(quoteStart, ""));
  return { block: { type: "quote", blocks: blocksOf(inner, depth + 1) }, end };
}

function list(lines, at, depth) {
  const first = itemStart.exec(lines[at]);
  if (!first) return null;
  const items = [];
  for (let match; at < lines.length && (match = itemStart.exec(lines[at])) && match[2].at(-1) === first[2].at(-1) && !isRule(lines[at]); ) {
    // Models indent by two even under "1. ", so that is enough to belong to the item.
    const belongs = (line, i) => isBlank(line) || indentOf(line) >= match[1].length + 2 || (!isBlank(lines[i - 1]) && !startsBlock(line));
    const end = skip(lines, at + 1, (line, i) => belongs(untabbed(line), i));
    const inner = [lines[at].slice(match[0].length), ...lines.slice(at + 1, end).map((line) => dedent(line.replace(/^\t/, " ".repeat(match[0].length)), match[0].length))];
    const task = /^\[([ xX])\] /.exec(inner[0]);
    if (task) inner[0] = inner[0].slice(task[0].length);
    items.push({ checked: task ? task[1] !== " " : null, blocks: blocksOf(inner, depth + 1) });
    at = end;
  }
  return { block: { type: "list", start: /\d/.test(first[2]) ? parseInt(first[2], 10) : null, items }, end: at };
}

const untabbed = (line) => line.replace(/^\t/, "     ");

function cellsOf(line) {
  const cells = line.trim().replace(/^\|/, "").split(/(?<!\\)\|/);
  if (cells.at(-1) === "") cells.pop();
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function startsTable(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return false;
  const dashes = cellsOf(lines[at + 1]);
  return dashes.length > 0 && dashes.every((cell) => /^:?-+:?$/.test(cell)) && dashes.length === cellsOf(lines[at]).length;
}

function table(lines, at) {
  if (!startsTable(lines, at)) return null;
  const align = cellsOf(lines[at + 1]).map((cell) => (!cell.endsWith(":") ? "left" : cell.startsWith(":") ? "center" : "right"));
  const end = skip(lines, at + 2, (line) => line.includes("|"));
  // Short rows are not padded, which would let a small text make a huge table.
  return { block: { type: "table", align, head: cellsOf(lines[at]), rows: lines.slice(at + 2, end).map(cellsOf) }, end };
}

function paragraph(lines, at) {
  const isUnderline = (line) => /^(={3,}|-{3,})$/.test(line.trim());
  const end = skip(lines, at + 1, (line, i) => !isBlank(line) && !isUnderline(line) && !startsBlock(line) && !startsTable(lines, i));
  const text = lines.slice(at, end).map((line) => line.trim()).join("\n");
  if (end < lines.length && isUnderline(lines[end])) {
    return { block: { type: "heading", level: lines[end].includes("=") ? 1 : 2, text }, end: end + 1 };
  }
  return { block: { type: "paragraph", text }, end };
}
