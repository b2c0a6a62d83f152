// Shows the view that the address names, and keeps it and the header fresh.
//
// A view has an `element` and `refresh()`. It may have `show(address)`, for each new address, and `close()`.

import { linkTo, readAddress } from "./address.js";
import { agentsView } from "./agents.js";
import { get, session } from "./api.js";
import { keepFresh } from "./connection.js";
import { fill } from "./dom.js";
import { overviewView } from "./overview.js";
import { nextInQueue, showQueueInHeader } from "./queue.js";
import { runsView } from "./runs.js";
import { showCaller, startSession } from "./signin.js";
import { project } from "./words.js";

const VIEWS = {
  overview: () => overviewView(caller),
  review: () => runsView("review", caller, refresh),
  runs: () => runsView("runs", caller, refresh),
  agents: agentsView,
};

const main = document.querySelector("main");
const refresh = keepFresh(document.querySelector("#connection"), load);

/** Who is signed in, or null until the service has said so. */
let caller = null;
/** The address that is shown, and its view. */
let shown = null;
let view = null;

/** Removes all that the last token could see, since the next one may be another tenant's. */
function startAfresh() {
  view?.close?.();
  caller = shown = view = null;
  fill(main);
  showQueueInHeader({ runs: 0, oldest: null });
  refresh();
}

async function identify() {
  const { token } = session;
  const [me, { currency }] = await Promise.all([get("me"), get("agents")]);
  if (token !== session.token) return;
  caller = me;
  project.currency = currency;
  showCaller(caller);
  followAddress();
}

function followAddress() {
  if (!caller) return;
  const address = readAddress();
  if (address.id !== "next") show(address);
  refresh();
}

function show(address) {
  if (address.section !== shown?.section) {
    view?.close?.();
    view = VIEWS[address.section]();
    fill(main, view.element);
    for (const link of document.querySelectorAll("nav a")) {
      link.setAttribute("aria-current", link.hash === linkTo({ section: address.section }) && "page");
    }
  }
  shown = address;
  view.show?.(address);
}

/** Replaces `#/review/next` with the address of the first run in the queue, under the filters that were in use. */
async function goToNextInQueue() {
  const asked = location.hash;
  const next = await nextInQueue((shown ?? readAddress()).filters);
  if (location.hash === asked) location.replace(linkTo(next));
}

/** Fetches and shows all that is on the page. */
async function load() {
  if (!caller) return identify();
  if (readAddress().id === "next") await goToNextInQueue();
  const outcomes = await Promise.allSettled([get("queue").then(showQueueInHeader), view?.refresh()]);
  const failure = outcomes.find((outcome) => outcome.status === "rejected");
  if (failure) throw failure.reason;
}

startSession(startAfresh);
addEventListener("hashchange", followAddress);
