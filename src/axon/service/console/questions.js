// The cards of a run's questions. A card stays until the page is left, and a new one goes below the others.

import { button, h } from "./dom.js";
import { questionCard, standingOf } from "./question.js";

/** The list. `send` posts JSON text to the run's `review`. */
export function questionList(path, send) {
  const cards = new Map();
  const element = h("div.questions");
  let page = null;

  const firstOpen = () => [...cards.keys()].find((at) => standingOf(at, page) === "open");

  /** The way on from a closed card: to a question that is still open here, or else to another run. */
  function onward() {
    if (firstOpen()) return button(".link", "Go to the open question", () => cards.get(firstOpen())?.element.focus());
    return h("a", { href: "#/review/next" }, "Next in the queue");
  }

  return {
    element,
    update(latest) {
      page = latest;
      for (const question of page.run.questions) {
        if (cards.has(question.at)) continue;
        const card = questionCard({ path, question, page, send, onward });
        cards.set(question.at, card);
        element.append(card.element);
      }
      for (const card of cards.values()) card.update(page);
    },
  };
}
