// Turns changes into lines of the kinds add, remove, same and about. A line has its text, and its number where that is known.

const hunkHeader = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;

export const isDiff = (text) => /^--- .*\n\+\+\+ .*\n@@ /m.test(text);

const linesOf = (text) => (text === "" ? [] : text.replace(/\n$/, "").split("\n"));

/** Reads a unified diff. It leaves out no line, since someone may be asked to approve it. */
export function parseDiff(text) {
  let before = { number: 0, left: 0 };
  let after = { number: 0, left: 0 };
  const next = (side) => (side.left-- > 0 ? side.number++ : undefined);
  return linesOf(text).map((line) => {
    const hunk = hunkHeader.exec(line);
    if (hunk) {
      before = { number: Number(hunk[1]), left: Number(hunk[2] ?? 1) };
      after = { number: Number(hunk[3]), left: Number(hunk[4] ?? 1) };
    }
    // Within a hunk, "--- x" is the removal of "-- x".
    const namesFile = before.left <= 0 && after.left <= 0 && /^(---|\+\+\+) /.test(line);
    if (namesFile || !/^([-+ ]|$)/.test(line)) return { kind: "about", text: line };
    if (line[0] === "-") return { kind: "remove", text: line.slice(1), number: next(before) };
    if (line[0] === "+") return { kind: "add", text: line.slice(1), number: next(after) };
    next(before);
    return { kind: "same", text: line.slice(1), number: next(after) };
  });
}

/** Shows one text replaced by another. What they share at either end is context. */
export function compare(oldText, newText) {
  const [before, after] = [linesOf(oldText), linesOf(newText)];
  const [head, tail] = sharedEnds(before, after);
  const as = (kind, lines) => lines.map((text) => ({ kind, text }));
  return [
    ...as("same", before.slice(0, head)),
    ...as("remove", before.slice(head, before.length - tail)),
    ...as("add", after.slice(head, after.length - tail)),
    ...as("same", after.slice(after.length - tail)),
  ];
}

function sharedEnds(a, b) {
  const most = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < most && a[head] === b[head]) head++;
  while (tail < most - head && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  return [head, tail];
}

/** The change that a call's arguments ask for, if they are those of an edit or a write. */
export function changeIn(args) {
  const isPair = (edit) => typeof edit?.old_text === "string" && typeof edit.new_text === "string";
  const pairs = [args].concat(args?.edits).filter(isPair);
  if (pairs.length) return pairs.flatMap((edit) => compare(edit.old_text, edit.new_text));
  if (typeof args?.path === "string" && typeof args.content === "string") return compare("", args.content);
  return null;
}
