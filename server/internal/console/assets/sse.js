// Reads server-sent events. EventSource cannot, because it sends no Authorization header.

/** Returns a function that takes a stream's text in any pieces, and returns the data of the events that they complete. */
export function eventReader() {
  let partial = "";
  let data = [];
  return (text) => {
    const lines = text.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    const events = [];
    for (const line of lines) {
      if (line.startsWith("data:")) {
        data.push(line.slice("data:".length).replace(/^ |\r$/g, ""));
      } else if ((line === "" || line === "\r") && data.length > 0) {
        events.push(data.join("\n"));
        data = [];
      }
    }
    return events;
  };
}
