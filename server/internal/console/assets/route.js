// The page's address: #session=ID, and for a moment #token=TOKEN.

export const linkTo = (id) => `#${new URLSearchParams({ session: id })}`;

export const currentSession = () => new URLSearchParams(location.hash.slice(1)).get("session") ?? "";

/** Returns the token in the address, if there is one, and takes it out of the address and of this entry of the history. */
export function takeToken() {
  // A token's plus signs are not spaces.
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (token !== null) history.replaceState(null, "", location.pathname + location.search + (currentSession() && linkTo(currentSession())));
  return token;
}
