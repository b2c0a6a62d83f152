// Signs in, follows the address, and keeps the open view fresh.

import { agentsView } from "./agents.js";
import { get, session } from "./api.js";
import { keepFresh } from "./connection.js";
import { fill, refill } from "./dom.js";
import { runsView } from "./runs.js";
import { project } from "./words.js";

const MAX_COUNTED = 99;

const find = (selector) => document.querySelector(selector);
const refresh = keepFresh(find("#connection"), load);
let [names, section, view] = [null, null, null];

function admit(token, refusal = "") {
  session.token = token;
  for (const part of ["nav", "main", "#sign-out", "#connection"]) find(part).hidden = !token;
  find("#sign-in").hidden = Boolean(token);
  fill(find("#refused"), refusal);
  if (token) refresh();
  else find("#token").focus();
}

/** A token in the address leaves it at once, before it can be copied or bookmarked. */
function tokenInAddress() {
  const [, token] = location.hash.match(/^#token=(.*)/) ?? [];
  if (token === undefined) return null;
  history.replaceState(null, "", location.pathname);
  return new URLSearchParams(`token=${token.replaceAll("+", "%2B")}`).get("token");
}

async function route() {
  const [path, query] = location.hash.split("?");
  const [, wanted = "runs", id] = path.match(/^#\/(review|runs|agents)(?:\/(\w+))?$/) ?? [];
  if (id === "next") {
    const [next] = await get("runs", { status: "escalated", limit: 1 }).catch(() => []);
    return location.replace(next ? `#/review/${next.id}` : "#/review");
  }
  if (wanted !== section) {
    view?.close?.();
    [section, view] = [wanted, wanted === "agents" ? agentsView() : runsView(wanted, names, refresh)];
    fill(find("main"), view.element);
    for (const link of find("nav").children) link.setAttribute("aria-current", link.hash === `#/${section}` && "page");
  }
  view.show?.(id, new URLSearchParams(query));
  refresh();
}

async function countWaiting() {
  const { length } = await get("runs", { status: "escalated", limit: MAX_COUNTED + 1 });
  const count = length > MAX_COUNTED ? `${MAX_COUNTED}+` : length ? String(length) : "";
  refill(find("#waiting"), count, () => count);
  document.title = count ? `(${count}) Axon` : "Axon";
}

/** Fetches and shows all that is on the page. */
async function load() {
  if (!names) {
    const { agents, currency } = await get("agents");
    [names, project.currency] = [agents.map((agent) => agent.name), currency];
    await route();
  }
  const outcomes = await Promise.allSettled([countWaiting(), view?.refresh()]);
  const failure = outcomes.find((outcome) => outcome.status === "rejected");
  if (failure) throw failure.reason;
}

session.onRefused = () => admit(null, "The service refused that token.");
find("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  admit(find("#token").value.trim());
  event.target.reset();
});
find("#sign-out").addEventListener("click", () => {
  session.token = null;
  location.reload();
});
addEventListener("hashchange", () => {
  const token = tokenInAddress();
  if (token) admit(token);
  if (names) route();
});
admit(tokenInAddress() || session.token);
