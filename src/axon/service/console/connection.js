// Keeps the page fresh by polling, and says in the header whether what it shows is current.
//
// No request stays open, since all the tabs of a browser share six connections to the service.

import { lastAnswer, session } from "./api.js";
import { refill } from "./dom.js";
import { chip } from "./words.js";

const POLL_MILLISECONDS = 1000;
const HIDDEN_POLL_MILLISECONDS = 15_000;
/** After this long with no answer, the page no longer says that it is live. */
const SILENCE_MILLISECONDS = 4000;

/**
 * Calls `load` again and again while someone is signed in, and shows in `indicator` how that goes.
 *
 * `load` fetches and shows all that is on the page, and throws if it could not.
 * Returns a function that asks for a load now. Loads never overlap, so a slow service is not asked more and more.
 */
export function keepFresh(indicator, load) {
  let isLoading = false;
  let isWantedAgain = false;
  let began = -Infinity;
  let outcome = { text: "connecting", tone: "plain" };

  function show() {
    refill(indicator, outcome, () => chip(outcome.text, outcome.tone));
  }

  async function refresh() {
    isWantedAgain = isLoading;
    if (isLoading || !session.token) return;
    isLoading = true;
    began = performance.now();
    try {
      await load();
      outcome = { text: "live", tone: "good" };
    } catch (error) {
      outcome = { text: `${error.message} Trying again.`, tone: "bad" };
    }
    isLoading = false;
    show();
    if (isWantedAgain) refresh();
  }

  function tick() {
    const now = performance.now();
    if (!isLoading) {
      if (!document.hidden || now - began > HIDDEN_POLL_MILLISECONDS) refresh();
    } else if (now - Math.max(began, lastAnswer()) > SILENCE_MILLISECONDS) {
      outcome = { text: "The service does not answer. Trying again.", tone: "bad" };
      show();
    }
  }

  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    if (outcome.tone === "good") outcome = { text: "updating", tone: "plain" };
    show();
    refresh();
  });
  setInterval(tick, POLL_MILLISECONDS);
  show();
  return refresh;
}
