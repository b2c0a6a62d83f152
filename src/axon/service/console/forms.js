// The forms of a question's card, in which a reviewer says more than yes or no.
//
// A form has its `content`, the label of the button that `sends` it, and `decision()`. That gives the fields of the
// request, each as JSON text, or throws an error for the reviewer. A form with an `opener` is closed at first.

import { argumentEditor } from "./arguments.js";
import * as code from "./code.js";
import { h } from "./dom.js";
import { draftField } from "./drafts.js";
import { limitFields } from "./limits.js";

const textArea = (draftKey) => draftField(draftKey, h("textarea", { rows: 3, dir: "auto" }));
const hint = (text) => h("p.muted", null, text);

/** Approves a call with some of its arguments changed. */
export function changeForm(draftKey, question) {
  const editor = argumentEditor(`${draftKey} argument`, question.named_arguments);
  return {
    opener: "Change…",
    sends: "Approve with changes",
    content: [editor.content, hint("The tool's types check them again, and the agent is told of the change.")],
    decision: () => ({ approve: "true", arguments: editor.json() }),
  };
}

/** Refuses a call or held content, with words for the agent. */
export function guidanceForm(draftKey) {
  const text = textArea(`${draftKey} guidance`);
  return {
    opener: "Guide…",
    sends: "Send guidance",
    content: [h("label", null, "Guidance", text), hint("This refuses it, and tells the agent why.")],
    decision: () => ({ guide: JSON.stringify(text.value) }),
  };
}

/** Gives the whole answer of the lane that asked. */
export function answerForm(draftKey, lane) {
  const text = textArea(`${draftKey} answer`);
  const isProse = lane.output == null && ["agent", "ensemble"].includes(lane.declared);
  let shape = "JSON. ";
  if (isProse) shape = "";
  if (lane.output) shape = "JSON of this type. ";

  function decision() {
    if (!text.value.trim()) throw new Error("The answer is empty.");
    if (isProse) return { answer: JSON.stringify(text.value) };
    try {
      JSON.parse(text.value);
    } catch (error) {
      throw new Error(`The answer must be JSON. ${error.message}`);
    }
    return { answer: text.value }; // As it was typed, since parsing could round a number.
  }

  const content = [
    h("label", null, "Answer", text),
    hint(`${shape}It stands for the whole answer of ${lane.name}.`),
    lane.output && code.plain(lane.output),
  ];
  return { opener: "Answer…", sends: "Send answer", content, decision };
}

/** Lets a stuck agent go on, with guidance, new budgets, both or neither. `update` takes the stuck lanes. */
export function continueForm(draftKey) {
  const text = textArea(`${draftKey} guidance`);
  const limits = limitFields(draftKey, { restartsIterations: true });

  function decision() {
    const budgets = Object.entries(limits.given()).map(([name, limit]) => [name, JSON.stringify(limit)]);
    const fields = Object.fromEntries(budgets);
    if (text.value.trim()) return { guide: JSON.stringify(text.value), ...fields };
    return { approve: "true", ...fields };
  }

  const content = [h("label", null, "Guidance (optional)", text), limits.element];
  return { sends: "Continue", content, decision, update: limits.update };
}
