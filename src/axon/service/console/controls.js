// The buttons and forms with which a reviewer decides one question.

import { button, h } from "./dom.js";
import { hasDraft } from "./drafts.js";
import { answerForm, changeForm, continueForm, guidanceForm } from "./forms.js";
import { allow, guardedButton } from "./guard.js";

const PLAIN_APPROVAL = { sends: "Approve", content: null, decision: () => ({ approve: "true" }) };

/** The forms that a question offers beside its main button. */
function otherForms(draftKey, question, lane) {
  const forms = [];
  if (question.reason === "approval" && Object.keys(question.named_arguments ?? {}).length) {
    forms.push(changeForm(draftKey, question));
  }
  if (["approval", "doubt", "breach"].includes(question.reason)) forms.push(guidanceForm(draftKey));
  if (lane?.started) forms.push(answerForm(draftKey, lane));
  return forms;
}

/**
 * The controls of a question, in three parts: the `fields` above its `buttons`, and the `panels` below them.
 *
 * One panel is open at a time, and the other deciding buttons are then disabled, so none drops what was typed.
 * `decide` is given a form's `decision` function, and `explain` the reason for a refused click.
 */
export function questionControls({ draftKey, question, lane, effect, decide, explain }) {
  let state = { canDecide: false, isSeen: false };
  const submitButton = (classes, form) =>
    guardedButton(classes, form.sends, { act: () => decide(form.decision), explain });

  const main = question.reason === "stall" ? continueForm(draftKey) : PLAIN_APPROVAL;
  const approve = submitButton(".primary", main);
  const deny = submitButton(".danger", { sends: "Deny", decision: () => ({ deny: "true" }) });
  const panels = otherForms(draftKey, question, lane).map((form) => {
    const submit = submitButton(".primary", form);
    const opener = button("", form.opener, () => toggle(panel));
    const panel = { submit, opener, element: h("div.panel", null, form.content, submit) };
    return panel;
  });
  let opened = panels.find((panel) => hasDraft(panel.element));

  function toggle(panel) {
    opened = opened === panel ? undefined : panel;
    render();
    opened?.element.querySelector("textarea").focus();
  }

  function render() {
    for (const panel of panels) {
      panel.element.hidden = panel !== opened;
      panel.opener.ariaExpanded = panel === opened;
      allow(panel.submit, state.canDecide);
    }
    allow(approve, state.canDecide && state.isSeen && !opened);
    allow(deny, state.canDecide && !opened);
  }

  const openers = panels.map((panel) => panel.opener);
  return {
    fields: h("div.controls", null, main.content),
    buttons: h("div.actions", null, approve, deny, openers, h("span.muted", null, effect)),
    panels: panels.map((panel) => panel.element),
    /** `isSeen` says that the card shows all that an approval would let through. */
    update({ canDecide, isSeen, stuckLanes }) {
      state = { canDecide, isSeen };
      if (canDecide) main.update?.(stuckLanes);
      render();
    },
  };
}
