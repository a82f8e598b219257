// The server's routes. URLs are relative, so that the console works under any prefix.

import { eventReader } from "./sse.js";

/** A failed request. The status is 0 if the server was not reached. */
export class Refusal extends Error {
  constructor(status, code, message) {
    super(message);
    Object.assign(this, { status, code });
  }
}

let token = "";
let onSignedOut = () => {};
let skew = 0;

/** Sets the token of all requests, and what to do once the server refuses it. */
export function authorize(newToken, signedOut = () => {}) {
  token = newToken;
  onSignedOut = signedOut;
}

/** The time by the server's clock, which is the one in events. */
export const now = () => Date.now() + skew;

async function request(path, { headers, ...options } = {}) {
  let response;
  try {
    response = await fetch(`v1/${path}`, { ...options, cache: "no-store", headers: { ...headers, ...(token && { Authorization: `Bearer ${token}` }) } });
  } catch (error) {
    throw options.signal?.aborted ? error : new Refusal(0, "", "The server cannot be reached.");
  }
  // The header has whole seconds, so only a larger difference means anything.
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  skew = Math.abs(ahead) > 5000 ? ahead : 0;
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  if (response.status === 401) onSignedOut();
  throw new Refusal(response.status, body?.error?.code, body?.error?.message ?? `The server answered ${response.status}.`);
}

const get = async (path, signal) => (await request(path, { signal })).json();

const post = (path, body = {}, headers = {}) =>
  request(path, { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } });

const at = (id) => `sessions/${encodeURIComponent(id)}`;

export const me = () => get("me");
export const sessions = (query, signal) => get(`sessions?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`, signal);
export const session = (id, signal) => get(at(id), signal);
export const remove = (id) => request(at(id), { method: "DELETE" });
export const fork = async (id) => (await post(`${at(id)}/fork`)).json();
export const send = (id, input, key) => post(`${at(id)}/turns`, input, { "Idempotency-Key": key });
export const steer = (id, text, key) => post(`${at(id)}/steer`, { text }, { "Idempotency-Key": key });
export const interrupt = (id) => post(`${at(id)}/interrupt`);
export const resume = (id) => post(`${at(id)}/resume`);
export const settle = (id, decision) => post(`${at(id)}/approvals`, decision);

/** The bytes of a file, without the type that the server gave them. */
export const bytes = async (id, sha256, signal) =>
  new Uint8Array(await (await request(`${at(id)}/artifacts/${encodeURIComponent(sha256)}`, { signal })).arrayBuffer());

/** Yields a session's events after a sequence number, in batches, until the connection ends. The first batch is empty. */
export async function* events(id, after, signal) {
  const response = await request(`${at(id)}/events?after=${after}`, { signal, headers: { Accept: "text/event-stream" } });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const read = eventReader();
  try {
    yield [];
    for (let chunk; !(chunk = await reader.read()).done; ) {
      yield read(chunk.value).map((data) => JSON.parse(data));
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}
