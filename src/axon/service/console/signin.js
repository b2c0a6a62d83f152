// Signing in and out, and the name in the header of who is signed in.

import { session } from "./api.js";
import { fill, h } from "./dom.js";

const WRONG = "The service refused that token. It is wrong, or it was revoked.";
const NO_LONGER_VALID =
  "Your token no longer works. It was revoked, or the service has started again with a new one. Sign in to go on.";

const find = (selector) => document.querySelector(selector);

/** Whether the service has taken the present token before. */
let wasAccepted = false;

/** Shows who is signed in. `caller` is the answer of `GET /v1/me`. */
export function showCaller({ name, role, tenant }) {
  wasAccepted = true;
  const scope = tenant === null ? "all tenants" : ["tenant ", h("bdi", null, tenant)];
  fill(find("#caller"), h("b", null, name ?? "Service token"), " ", h("span.muted", null, role, " · ", scope));
}

/** Takes a token out of the address at once, before it can be copied or bookmarked. Returns it, or null. */
function takeTokenFromAddress() {
  const [, token] = location.hash.match(/^#token=(.*)/) ?? [];
  if (token === undefined) return null;
  history.replaceState(null, "", location.pathname);
  return new URLSearchParams(`token=${token.replaceAll("+", "%2B")}`).get("token");
}

/** Signs in with the token of the address or the tab, or else asks for one. Calls `onChange` whenever it changes. */
export function startSession(onChange) {
  function useToken(token, refusal = "") {
    session.token = token;
    wasAccepted = false;
    for (const part of ["nav", "main", "#caller", "#sign-out", "#connection"]) find(part).hidden = !token;
    find("#sign-in").hidden = Boolean(token);
    fill(find("#caller"));
    fill(find("#refused"), refusal);
    if (!token) find("#token").focus();
    onChange();
  }

  session.onRefused = () => useToken(null, wasAccepted ? NO_LONGER_VALID : WRONG);
  find("#sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    useToken(find("#token").value.trim());
    event.target.reset();
  });
  find("#sign-out").addEventListener("click", () => {
    session.token = null;
    location.reload();
  });
  addEventListener("hashchange", () => {
    const token = takeTokenFromAddress();
    if (token) useToken(token);
  });
  useToken(takeTokenFromAddress() || session.token);
}
