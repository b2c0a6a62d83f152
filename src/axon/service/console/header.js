// The head of a run's page: its name, its status, and the buttons that verify and cancel it.

import { describeFailure, get } from "./api.js";
import { button, fill, h, refill, setText } from "./dom.js";
import { isParked } from "./resume.js";
import { chip, dateAndTime, notPermitted, statusChip, timeOfDay } from "./words.js";

const canBeCancelled = (run) => isParked(run) || ["running", "escalated"].includes(run.status);

function confirmationDialog(onConfirmed) {
  const keep = button("", "Keep it", () => dialog.close());
  const confirm = button(".danger", "Cancel it", () => {
    dialog.close();
    onConfirmed();
  });
  const dialog = h(
    "dialog.card",
    { "aria-label": "Cancel this run?" },
    h("h2", null, "Cancel this run?"),
    h("p.muted", null, "It stops for good. What it has already done is not undone."),
    h("div.actions", null, keep, confirm),
  );
  return dialog;
}

function factsOf(run) {
  const facts = [`tenant ${run.tenant}`, run.session && `session ${run.session}`, dateAndTime(run.created)];
  return [h("code", null, run.id), facts.filter(Boolean).map((fact) => [" · ", h("bdi", null, fact)])];
}

/** The header. `sendCancel` posts the run's `cancel`. */
export function runHeader(path, sendCancel) {
  let cancelFailure = null;
  let page = null;
  const title = h("h1", { tabindex: -1 }, "Run");
  const state = h("span.state");
  const facts = h("p.facts");
  const verdict = h("span", { role: "status" });
  const verifyFault = h("p.fault", { role: "alert" });
  const cancelFault = h("p.fault", { role: "alert" });
  const dialog = confirmationDialog(cancelRun);
  const cancel = button(".danger", "Cancel run", () => dialog.showModal());
  const refusal = h("p.facts");
  const actions = h("div.actions", { hidden: true }, verdict, button("", "Verify chain", verify), cancel);

  async function cancelRun() {
    title.focus();
    cancelFailure = await sendCancel().then(() => null, describeFailure);
    render();
  }

  async function verify() {
    fill(verdict, chip("verifying", "busy"));
    setText(verifyFault, "");
    try {
      const { whole, faults } = await get(`${path}/verify`);
      const time = timeOfDay(Date.now());
      fill(verdict, whole ? chip(`whole at ${time}`, "good") : chip(`broken at ${time}`, "bad"));
      if (!whole) setText(verifyFault, `The audit chain is broken: ${faults.join("; ")}.`);
    } catch (error) {
      fill(verdict);
      setText(verifyFault, error.message);
    }
  }

  function render() {
    const { run, caller } = page;
    const mayCancel = caller.may.includes("cancel");
    actions.hidden = false;
    setText(title, run.name);
    refill(state, [run.status, run.stuck_on], () => [statusChip(run.status), run.stuck_on && ` on ${run.stuck_on}`]);
    refill(facts, run.id, () => factsOf(run));
    cancel.hidden = !mayCancel;
    refusal.hidden = mayCancel;
    setText(refusal, notPermitted(caller, "cancel a run", "run"));
    // These keep their room once the run has ended, so that the cards below do not move.
    for (const each of [cancel, refusal]) each.classList.toggle("vacant", !canBeCancelled(run));
    setText(cancelFault, run.status === "cancelled" ? "" : cancelFailure);
  }

  const names = h("div", null, h("div.title", null, title, state), facts, refusal);
  return {
    elements: [h("header", null, names, actions), verifyFault, cancelFault, dialog],
    focus: () => title.focus({ preventScroll: true }),
    update(latest) {
      page = latest;
      render();
    },
  };
}
