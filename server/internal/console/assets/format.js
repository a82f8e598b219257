// Numbers, times and arguments, as a person wants to read them.

export function duration(ms) {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor((seconds % 3600) / 60)}m`;
}

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = (n) => compact.format(n).replace("K", "k");

export const plural = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const dollars = ({ cost, cost_bound: bound }) => `${bound ? `${bound.replace("_", " ")} ` : ""}$${cost.toFixed(cost < 0.01 ? 4 : cost < 1 ? 3 : 2)}`;

export const tokens = (usage) => `${usage.estimated ? "about " : ""}${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`;

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export const clock = (time) => new Date(time).toLocaleTimeString([], { timeStyle: "short" });

export function ago(time, now) {
  const minutes = Math.floor((now - time) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)}h`;
  return new Date(time).toLocaleDateString([], { month: "short", day: "numeric" });
}

export const oneLine = (text) => text.slice(0, 300).replace(/\s+/g, " ").trim();

/** What a call is about, in one line. */
export function gist(args) {
  if (args === null || typeof args !== "object") return oneLine(String(args ?? ""));
  const telling = [args.command, args.pattern, args.path, args.url, args.name, args.task, args.query];
  const words = telling.filter((value) => typeof value === "string");
  if (words.length > 0) return oneLine(words.join(" "));
  return oneLine(Object.entries(args).map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join(", "));
}

/** Spells out the characters that would hide or reorder what someone is asked to judge. */
export function visible(text) {
  return text.replace(/(?![\t\n])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `‹U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}›`);
}

/** A program's output without a terminal's colours and carriage returns. */
export const uncoloured = (text) => text.replace(/\x1b\[[0-9;?]{0,32}[A-Za-z]/g, "").replace(/\r\n?/g, "\n");
