// Finds a token that the server takes: in the address, in this tab's storage, or from the form.

import * as api from "./api.js";
import { $ } from "./dom.js";
import { takeToken } from "./route.js";

// Servers that are mounted under different prefixes share an origin, and so its storage.
const storageKey = `belay-token ${location.pathname}`;

/** Moves a token from the address to the tab's storage, and reports whether there was one. */
export function keepOfferedToken() {
  const token = takeToken();
  if (token) sessionStorage.setItem(storageKey, token);
  return Boolean(token);
}

/** Starts the page afresh, so that nothing of the last user's stays in it. */
export function signOut() {
  sessionStorage.removeItem(storageKey);
  location.reload();
}

/** Returns who is signed in, once someone is. A server with authentication of its own, such as a cookie, needs no token. */
export async function signIn() {
  keepOfferedToken();
  let token = sessionStorage.getItem(storageKey) ?? "";
  for (;;) {
    try {
      if (!/^[ -~]*$/.test(token)) throw new api.Refusal(401); // no header can carry it
      api.authorize(token);
      const me = await api.me();
      api.authorize(token, signOut);
      sessionStorage.setItem(storageKey, token);
      $("gate").remove();
      $("sign-out").hidden = !token;
      return me;
    } catch (error) {
      if (error.status === 401) sessionStorage.removeItem(storageKey);
      $("sign-in-error").textContent = error.status !== 401 ? error.message : token && "The server does not know that token. It may be mistyped, or revoked.";
    }
    token = await ask();
  }
}

function ask() {
  $("gate").hidden = false;
  $("token").focus();
  $("token").select();
  return new Promise((resolve) => {
    $("sign-in").onsubmit = (event) => {
      event.preventDefault();
      resolve($("token").value.trim());
    };
  });
}
