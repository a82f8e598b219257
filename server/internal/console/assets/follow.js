// Keeps a session's events coming, across lost connections and restarts of the server.

import * as api from "./api.js";

// A browser opens six connections to an HTTP/1.1 server, so tabs that nobody looks at give theirs up.
const hiddenPatienceMS = 30_000;
const longestWaitMS = 8000;

/**
 * Follows a session until signal aborts, or rejects if the server will not have it. Each connection starts with
 * onConnect(info) and goes on after the last stored event. onLost(error) says that another will be tried.
 */
export async function follow(id, signal, { onConnect, onEvents, onLost }) {
  let after = 0;
  let failures = 0;
  while (!signal.aborted) {
    const connection = new AbortController();
    const ended = AbortSignal.any([signal, connection.signal]);
    abortWhenUnwatched(connection, ended);
    try {
      onConnect(await api.session(id, ended));
      for await (const batch of api.events(id, after, ended)) {
        after = batch.findLast((event) => event.seq)?.seq ?? after;
        if (batch.length > 0) failures = 0;
        onEvents(batch);
      }
    } catch (error) {
      if (error.status >= 400 && error.status < 500 && error.status !== 429) throw error;
      if (!ended.aborted) onLost(error);
    }
    const unwatched = ended.aborted;
    connection.abort();
    await (unwatched ? shown(signal) : pause(Math.min(250 * 2 ** failures++, longestWaitMS)));
  }
}

function abortWhenUnwatched(connection, signal) {
  let timer;
  const watch = () => {
    clearTimeout(timer);
    if (document.hidden) timer = setTimeout(() => connection.abort(), hiddenPatienceMS);
  };
  document.addEventListener("visibilitychange", watch, { signal });
  watch();
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function shown(signal) {
  if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
}
