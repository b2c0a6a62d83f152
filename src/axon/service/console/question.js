// One question for a reviewer. Its card is built once, so no update can touch what is being typed.

import { get } from "./api.js";
import * as code from "./code.js";
import { button, enable, fill, h } from "./dom.js";

export const REASONS = {
  approval: { title: "Approve this call?", effect: "Approving makes this one call, with exactly these arguments." },
  doubt: { title: "Make this call again?", effect: "Check first whether it acted. Approving makes it once more." },
  breach: { title: "Let this past the shield?", effect: "Approving lets it through. Anything else deletes it." },
  stall: {
    title: "Let the agent go on?",
    effect: "Approving restarts its count of iterations. To give it more of a total, resume it below.",
  },
  quorum: {
    title: "Take the strongest answer?",
    effect: "Approving takes the first answer above. Denying takes none.",
  },
};
const SAID = { approve: "You approved.", deny: "You denied.", guide: "You gave guidance.", answer: "You answered." };

/** What was typed and not sent. It outlives a look at another run. */
const drafts = new Map();

function writer(key, label, hint, send) {
  const text = h("textarea", { rows: 3, oninput: () => drafts.set(key, text.value) });
  text.value = drafts.get(key) ?? "";
  const submit = button(".primary", `Send ${label.toLowerCase()}`, () => send(text.value));
  const panel = h("div.writer", { hidden: !text.value }, h("label", null, label, text), hint, submit);
  const opener = button("", label === "Answer" ? "Answer…" : "Guide…", () => {
    panel.hidden = !panel.hidden;
    opener.ariaExpanded = !panel.hidden;
    if (!panel.hidden) text.focus();
  });
  opener.ariaExpanded = !panel.hidden;
  return { key, text, submit, panel, opener };
}

export function questionCard(path, question, lane, act) {
  const { at, reason, message, tool } = question;
  const state = { open: true, busy: false, seen: reason !== "breach", verdict: null };
  const [subject, fault, receipt] = [h("div"), h("p.fault", { role: "alert" }), h("p.receipt", { role: "status" })];
  const isProse = lane?.output == null && ["agent", "ensemble"].includes(lane?.declared);

  /** `value` is JSON as it was typed, since parsing it here could round a number. */
  async function decide(verdict, value) {
    Object.assign(state, { busy: true });
    render();
    try {
      await act("review", `{"question":${JSON.stringify(at)},"${verdict}":${value}}`);
      state.verdict = verdict;
      for (const { key } of writers) drafts.delete(key);
      fill(fault);
      if (verdict !== "approve") fill(subject); // The service has deleted it too.
      fill(receipt, SAID[verdict], " ", h("a", { href: "#/review/next" }, "Next in the queue"));
      element.focus();
    } catch (error) {
      fill(fault, error.message);
    }
    state.busy = false;
    render();
  }

  function answer(text) {
    try {
      if (!isProse) JSON.parse(text);
    } catch (error) {
      return fill(fault, `The answer must be JSON. ${error.message}`);
    }
    if (!text.trim()) return fill(fault, "The answer is empty.");
    return decide("answer", isProse ? JSON.stringify(text) : text);
  }

  const guidance = reason === "stall" ? "The agent goes on, with this." : "This refuses it, and tells the agent why.";
  const shape = isProse ? "It stands" : lane?.output ? "JSON of this type. It stands" : "JSON. It stands";
  const answerHint = [
    h("p.muted", null, `${shape} for the whole answer of ${lane?.name}.`),
    lane?.output && code.plain(lane.output),
  ];
  const guide = (text) => decide("guide", JSON.stringify(text));
  const writers = [
    reason !== "quorum" && writer(`${path} ${at} guide`, "Guidance", h("p.muted", null, guidance), guide),
    lane?.started && writer(`${path} ${at} answer`, "Answer", answerHint, answer),
  ].filter(Boolean);
  const approve = button(".primary", "Approve", () => decide("approve", true));
  const deny = button(".danger", "Deny", () => decide("deny", true));
  const controls = h(
    "div.controls",
    null,
    h(
      "div.actions",
      null,
      approve,
      deny,
      writers.map((each) => each.opener),
      h("span.muted", null, REASONS[reason].effect),
    ),
    writers.map((each) => each.panel),
  );
  const element = h(
    "section.card.question",
    { tabindex: -1, "aria-label": REASONS[reason].title },
    h("div.heading", null, h("h2", null, REASONS[reason].title), h("span.muted", null, lane && `${lane.name} · `, at)),
    h("p.message", null, message),
    tool ? code.wholeCall(tool, question.arguments) : subject,
    controls,
    fault,
    receipt,
  );

  function render() {
    const free = state.open && !state.busy && !state.verdict;
    enable(approve, free && state.seen);
    for (const each of [deny, ...writers.map(({ submit }) => submit)]) enable(each, free);
    controls.hidden = Boolean(state.verdict);
    element.classList.toggle("closed", !state.open || Boolean(state.verdict));
    const note = state.open || state.busy ? "" : "This question is no longer open.";
    if (!state.verdict && receipt.textContent !== note) fill(receipt, note);
  }

  async function fetchHeld() {
    state.fetching = true;
    try {
      fill(subject, code.wholeValue((await get(`${path}/held`, { question: at })).content));
      state.seen = true;
    } catch (error) {
      fill(subject, h("p.fault", null, `What the shield holds cannot be shown yet. ${error.message}`));
    }
    state.fetching = false;
    render();
  }

  return {
    element,
    /** Says whether the card still has a place on the page. */
    update(open) {
      state.open = open;
      if (open && !state.seen && !state.fetching) fetchHeld();
      render();
      const inUse = element.contains(document.activeElement) || writers.some(({ text }) => text.value);
      return open || state.busy || state.verdict || inUse;
    },
  };
}
