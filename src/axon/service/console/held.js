// The content that a shield holds for a reviewer. It is on the page only while the service has it.

import { get } from "./api.js";
import { argumentTable, subject } from "./arguments.js";
import * as code from "./code.js";
import { fill, h } from "./dom.js";
import { heldName } from "./words.js";

/** The box for the content of one question. `onShown` is called once the content is there. */
export function heldContent({ path, question, crossing, mayDecide, onShown }) {
  const caption = heldName(question, crossing);
  const element = h("div");
  let state = "wanted";

  function say(text) {
    fill(element, subject(caption, h("p.muted", null, text)));
  }

  function show(content) {
    if (crossing === "arguments" && Array.isArray(content)) fill(element, argumentTable(caption, content));
    else fill(element, subject(caption, code.exactValue(content)));
  }

  async function load() {
    if (state === "loading" || state === "shown") return;
    state = "loading";
    try {
      const { content } = await get(`${path}/held`, { question: question.at });
      if (state === "removed") return;
      show(content);
      state = "shown";
      onShown();
    } catch (error) {
      if (state === "removed") return;
      say(`It cannot be shown yet. ${error.message}`);
      state = "wanted";
    }
  }

  /** Takes the content off the page. The box keeps its height, so that nothing below it moves. */
  function remove(reason) {
    if (state === "removed") return;
    state = "removed";
    const { offsetHeight } = element;
    say(reason);
    element.firstChild.style.minHeight = `${offsetHeight}px`;
  }

  say(mayDecide ? "Loading…" : "Only a reviewer is shown it.");
  return { element, load, remove, isShown: () => state === "shown" };
}
