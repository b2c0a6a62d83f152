// The form that resumes a run that is parked with no question.

import { describeFailure } from "./api.js";
import { h, setText } from "./dom.js";
import { allow, guardedButton } from "./guard.js";
import { limitFields } from "./limits.js";
import { notPermitted } from "./words.js";

/** Whether a run waits to be resumed. */
export function isParked(run) {
  return run.status === "hibernated" || (run.status === "failed" && Boolean(run.stuck_on));
}

/** The form. `send` posts JSON text to the run's `resume`. */
export function resumeForm(draftKey, send) {
  let isSending = false;
  let page = null;
  const limits = limitFields(draftKey, { restartsIterations: false });
  const fault = h("p.fault", { role: "alert" });
  const resume = guardedButton(".primary", "Resume", { act: submit, explain: (text) => setText(fault, text) });
  resume.type = "submit"; // Enter in a field then presses it.
  const controls = h("div.controls", null, limits.element, h("div.actions", null, resume));
  const refusal = h("p.muted");

  async function submit() {
    isSending = true;
    setText(fault, "");
    render();
    try {
      await send(JSON.stringify(limits.given()));
    } catch (error) {
      setText(fault, describeFailure(error));
    }
    isSending = false;
    render();
  }

  function render() {
    const { run, story, caller } = page;
    const mayResume = caller.may.includes("decide");
    element.hidden = !isParked(run);
    controls.hidden = !mayResume;
    refusal.hidden = mayResume;
    setText(refusal, notPermitted(caller, "resume a run", "review"));
    limits.update(story.stuckLanes());
    allow(resume, isParked(run) && !isSending);
  }

  const attributes = { hidden: true, "aria-label": "Resume", onsubmit: (event) => event.preventDefault() };
  const element = h("form.card.resume", attributes, h("h2", null, "Resume this run"), controls, refusal, fault);
  return {
    element,
    update(latest) {
      // The run has moved on, which settles whatever was said of an earlier press.
      if (page && page.run.updated !== latest.run.updated) setText(fault, "");
      page = latest;
      render();
    },
  };
}
