// The card of one question. It is built once, and stays in place when the question is decided.

import { argumentTable, changeTable, subject } from "./arguments.js";
import { cameOf, failureOf, requestBody } from "./attempt.js";
import * as code from "./code.js";
import { questionControls } from "./controls.js";
import { h, refill, setText } from "./dom.js";
import { hasDraft } from "./drafts.js";
import { heldContent } from "./held.js";
import { chip, dateAndTime, notPermitted, REASONS, timeOfDay, until, verdictOf } from "./words.js";

/**
 * Where a question stands:
 *
 * - `decided`: the chain has its decision.
 * - `open`: it can be decided now.
 * - `paused`: the run is at work, and may come back to it.
 * - `withdrawn`: the run has ended or parked without it.
 */
export function standingOf(at, { run, story }) {
  if (story.decisions.has(at)) return "decided";
  if (run.questions.some((question) => question.at === at)) return "open";
  if (run.status === "running") return "paused";
  return "withdrawn";
}

/** A message, with what it has between backticks set as code. */
function withCode(message) {
  return message.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", null, part) : part));
}

/** When a question counts as denied, in words. */
function expiry({ expires }) {
  if (!expires) return "";
  if (Date.parse(expires) <= Date.now()) return `Expired on ${dateAndTime(expires)}, and counts as denied.`;
  return `Expires ${until(expires)}, on ${dateAndTime(expires)}. It then counts as denied.`;
}

/** What a reviewer added to a verdict: changed arguments, guidance or an answer. */
function additions(question, decision) {
  if (decision.arguments) {
    const changes = Object.entries(decision.arguments).map(([name, value]) => [name, code.asJson(value)]);
    return subject("Changed before approving", changeTable(question.named_arguments ?? {}, changes));
  }
  if (decision.verdict === "guide") return subject("Guidance", code.prose(decision.value));
  if (decision.verdict === "answer") return subject("Answer", code.value(decision.value));
  return null;
}

/**
 * The card. `page` has the run, its story and the caller, and `update` takes a newer one.
 *
 * `send` posts JSON text to the run's `review`. `onward` gives the link that follows a decision.
 */
export function questionCard({ path, question, page, send, onward }) {
  const { at, reason, tool } = question;
  const { title, effect } = REASONS[reason];
  const lane = page.story.lanes.get(question.lane);
  /** This page's last attempt to decide the question, if it has made one. */
  let attempt = null;
  let problem = "";

  const crossing = page.story.crossings.get(at);
  const mayDecide = page.caller.may.includes("decide");
  const held = reason === "breach" ? heldContent({ path, question, crossing, mayDecide, onShown: render }) : null;
  const args = question.named_arguments ?? question.arguments;
  const call = tool && !held && argumentTable(h("code", null, tool), args, question.doubtful);
  const controls = questionControls({ draftKey: `${path} ${at}`, question, lane, effect, decide, explain });
  const deadline = h("p.deadline");
  const receipt = h("div.receipt", { role: "status" });
  const added = h("div");
  const fault = h("p.fault", { role: "alert" });
  const element = h(
    "section.card.question",
    { tabindex: -1, "aria-label": title },
    h("div.heading", null, h("h2", null, title), h("span.muted", null, lane && `${lane.name} · `, at)),
    h("p.message", null, withCode(question.message)),
    held?.element ?? call,
    deadline,
    controls.fields,
    h("div.footer", null, controls.buttons, receipt),
    controls.panels,
    added,
    fault,
  );

  function explain(text) {
    problem = text;
    render();
  }

  async function decide(decision) {
    let fields;
    try {
      fields = decision();
    } catch (error) {
      explain(error.message);
      return;
    }
    attempt = { fields, state: "sending" };
    explain("");
    // The button is about to go. From the card, no key decides anything.
    element.focus({ preventScroll: true });
    try {
      await send(requestBody(question, attempt));
      attempt.state = "recorded";
    } catch (error) {
      const failure = failureOf(error);
      attempt.state = failure.state;
      problem = failure.problem;
    }
    render();
  }

  const isOwn = (decision) => cameOf(attempt, decision, page.caller.name);

  /** When the question was decided, and what became of this reviewer's part if the decision is someone else's. */
  function decisionNote({ data, time }) {
    const when = `at ${timeOfDay(time)}`;
    if (isOwn(data)) return when;
    if (attempt && attempt.state !== "refused") return `${when}. Your decision came too late, and changed nothing.`;
    if (hasDraft(element)) return `${when}. What you typed is no part of it.`;
    return when;
  }

  /** What stands in place of the buttons, if anything does: a `text`, and perhaps a `tone` and a `note`. */
  function status(standing) {
    if (standing === "decided") {
      const row = page.story.decisions.get(at);
      return { ...verdictOf(row.data), note: decisionNote(row) };
    }
    if (attempt?.state === "sending") return { text: "Sending", tone: "busy" };
    if (attempt?.state === "recorded") return { text: "Recorded", tone: "busy" };
    if (standing === "withdrawn") return { text: "No longer open", note: withdrawal() };
    if (!mayDecide) {
      return { text: "Waits for a reviewer", tone: "wait", note: notPermitted(page.caller, "decide", "review") };
    }
    if (standing === "paused") return { text: "Not decided", tone: "busy", note: "It opens again when the run waits." };
    return null;
  }

  function withdrawal() {
    if (page.run.status === "escalated") return "The run now asks something else.";
    return `The run is ${page.run.status}.`;
  }

  function renderHeld(standing, decision) {
    if (standing === "open" && mayDecide) held.load();
    if (standing === "withdrawn") held.remove("It is no longer held for review.");
    if (decision?.verdict === "approve") held.remove("It was let through.");
    else if (decision) held.remove("It was deleted.");
  }

  function render() {
    const standing = standingOf(at, page);
    const decision = page.story.decisions.get(at)?.data;
    const isClosed = standing === "decided" || standing === "withdrawn";
    const isDecidedByOther = Boolean(decision) && !isOwn(decision);
    const shown = status(standing);
    if (held) renderHeld(standing, decision);

    element.classList.toggle("closed", isClosed);
    element.classList.toggle("decided-by-other", isDecidedByOther);
    element.classList.toggle("inactive", Boolean(shown));
    controls.fields.hidden = !mayDecide;
    controls.update({
      canDecide: !shown,
      isSeen: !held || held.isShown(),
      stuckLanes: page.story.stuckLanes(question.lane),
    });
    const link = isClosed && onward();
    refill(receipt, [shown, link?.textContent], () => {
      return shown && [chip(shown.text, shown.tone), h("span.muted", null, shown.note), link];
    });
    // What this page sent is still in its forms.
    refill(added, isDecidedByOther, () => isDecidedByOther && additions(question, decision));
    if (!isClosed) setText(deadline, expiry(question));
    setText(fault, isClosed ? "" : problem);
  }

  return {
    element,
    update(latest) {
      page = latest;
      render();
    },
  };
}
