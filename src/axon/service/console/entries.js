// How each kind of row reads in a timeline: a tone, a title, a note beside it, and a body.

import * as code from "./code.js";
import { h } from "./dom.js";
import { budgetsInWords, chip, dateAndTime, heldName, money, number, spaced, TONES, verdictOf } from "./words.js";

/** The tone and the words for each way in which a call ends. */
const OUTCOMES = {
  ok: ["good", "returned"],
  reused: ["good", "already run; result reused"],
  declined: ["wait", "did nothing"],
  withheld: ["bad", "ran; result withheld"],
  raised: ["wait", "raised"],
  unknown: ["bad", "outcome unknown"],
  refused: ["bad", "refused"],
};

/** The title for each reason of a label. */
const LABELS = {
  tool: "Untrusted result",
  input: "Untrusted input",
  derived: "Arguments may be untrusted",
  steered: "Chosen after untrusted content",
};

/** What a sealed row has in place of content that cannot be read. */
const SEALED = "[sealed]";

const labelled = (label, body) => body && h("div.labelled", null, h("span", null, label), body);
const faults = (lines) => h("div.faults", null, lines.map(code.plain));

/** The input of a lane that has started, or why it is not shown. Null if an agent was given none. */
export function inputOf({ input, declared }) {
  if (input === SEALED) return h("p.muted", null, "Withheld, since a shield has stopped it or may yet do so.");
  if (input != null) return code.value(input);
  if (declared === "agent") return null;
  const reason = "kept out of the audit chain, since the shield of an agent that it reaches could stop it.";
  // A flow always has an input: its arguments by name.
  if (declared === "flow") return h("p.muted", null, `Withheld. It is ${reason}`);
  return h("p.muted", null, `None, or withheld: ${reason}`);
}

function bill({ input_tokens, output_tokens, cost, cost_known, estimated }) {
  const parts = [`${number(input_tokens)} in, ${number(output_tokens)} out`];
  if (cost_known === false) parts.push("cost unknown");
  else if (Number(cost)) parts.push(money(cost));
  if (estimated) parts.push("estimated");
  return parts.join(" · ");
}

function askedCall({ reason, tool, named_arguments, arguments: listed }) {
  return tool && reason !== "breach" && code.call(tool, named_arguments ?? listed);
}

/** What a question is about, in a few words. */
function topic({ question, crossing, lane }) {
  if (question.reason === "breach") return heldName(question, crossing);
  return question.tool ?? `${lane.name}, on its ${question.reason}`;
}

function verdict(decision, entry) {
  const { text, tone } = verdictOf(decision);
  const { question } = entry;
  const hasValue = decision.value != null || decision.verdict === "answer";
  return {
    tone,
    title: text,
    note: topic(entry),
    body: [
      labelled("asked", askedCall(question)),
      decision.arguments &&
        labelled("changed", code.call(question.tool, { ...question.named_arguments, ...decision.arguments })),
      hasValue && labelled("said", code.value(decision.value)),
    ],
  };
}

/** For each kind of row, a function from its event and its entry to how it reads. */
export const READINGS = {
  accepted: (e) => ({ title: "Accepted", note: `for tenant ${e.tenant}` }),
  attached: (e) => ({ title: "Attached", note: `${e.name} (${e.media_type})` }),
  image_returned: (e) => ({ title: `Image from ${e.tool}`, note: `${e.image} (${e.media_type})` }),
  images_shown: (e) => ({ title: `Images for ${e.model}`, note: e.images.join(", ") }),
  started: (e) => ({
    tone: "busy",
    title: `Started ${e.declared} ${e.name}`,
    note: e.goal,
    body: [labelled("input", inputOf(e)), e.memories.map((memory) => labelled("recall", code.prose(memory)))],
  }),
  posed: (e) => ({ title: "Task", note: e.purpose, aside: code.folded("Prompt", e.prompt) }),
  asked: (e) => ({ title: "Model", note: e.model }),
  billed: (e) => ({
    title: "Model",
    tone: e.fault && "wait",
    note: bill(e),
    body: e.fault && faults([e.fault]),
  }),
  replied: (e) => ({
    tone: e.spoiled && "wait",
    note: e.spoiled && chip(spaced(e.spoiled), "wait"),
    aside: e.text && code.folded("Reply", e.text),
  }),
  checked: (e) => ({
    tone: "busy",
    title: e.answers ? "Script" : "Look",
    note: "passed the compiler",
    body: code.script(e.source),
  }),
  called: (e) => ({
    tone: "busy",
    title: `Call ${e.tool}`,
    note: e.read_only && "read-only",
    body: e.arguments.length > 0 && labelled("call", code.call(e.tool, e.arguments)),
  }),
  returned: (e) => ({
    tone: OUTCOMES[e.outcome][0],
    title: `Call ${e.tool}`,
    note: chip(OUTCOMES[e.outcome][1], OUTCOMES[e.outcome][0]),
    body: [
      e.arguments?.length > 0 && labelled("call", code.call(e.tool, e.arguments)),
      e.error == null ? labelled("result", code.json(e.value)) : labelled("error", faults([e.error])),
    ],
  }),
  heldback: (e) => ({
    tone: "wait",
    title: `Call ${e.tool}`,
    note: chip("held back", "wait"),
    body: labelled("call", code.call(e.tool, e.arguments)),
  }),
  observed: (e) => ({
    tone: e.threw && "wait",
    title: e.threw ? "The script threw" : "Logged",
    body: e.text && (e.threw ? faults([e.text]) : code.plain(e.text)),
  }),
  rejected: (e, { reply }) => ({
    tone: "wait",
    title: "Rejected",
    note: "the model is told why",
    body: [reply && code.plain(reply), faults(e.diagnostics), e.logs && labelled("logged", code.plain(e.logs))],
  }),
  answered: (e) => ({
    tone: "good",
    title: "Answered",
    body: [e.logs && labelled("logged", code.plain(e.logs)), code.value(e.value)],
  }),
  breached: (e) => ({
    tone: "bad",
    title: `Shield ${e.shield} stopped the ${spaced(e.crossing)}`,
    note: chip(spaced(e.policy), "bad"),
    body: faults(e.findings),
  }),
  set_aside: (e) => ({
    tone: "wait",
    title: e.item ? `Item ${e.item} was set aside` : "Set aside",
    note: e.step && `at the step ${e.step}`,
    body: faults([e.reason]),
  }),
  untrusted: (e) => ({ tone: "wait", title: LABELS[e.reason], note: `from ${e.source}` }),
  stalled: (e) => ({ tone: "wait", title: `Stuck on ${e.reason}`, note: chip(spaced(e.policy), "wait") }),
  escalated: (e, entry) => ({
    tone: "wait",
    title: "Asked a reviewer",
    note: [topic(entry), e.expires && ` · expires on ${dateAndTime(e.expires)}`],
    body: [code.prose(e.message), askedCall(e)],
  }),
  reviewed: verdict,
  resumed: (e) => ({ tone: "busy", title: e.by ? `Resumed by ${e.by}` : "Resumed", note: budgetsInWords(e.budgets) }),
  voted: (e) => ({
    tone: e.abstained == null ? "good" : "wait",
    title: `${e.member} ${e.abstained == null ? "voted" : "abstained"}`,
    body: code.value(e.abstained ?? e.value),
  }),
  counted: (e) => ({
    tone: e.reached ? "good" : "wait",
    title: e.reached ? "Quorum reached" : "No quorum",
    note: e.camps.map((camp) => camp.join(", ")).join(" against "),
  }),
  ended: (e) => ({
    tone: TONES[e.status],
    title: `Run ${e.status}`,
    note: e.stuck_on && `on ${e.stuck_on}`,
    body: e.error && faults([e.error]),
  }),
};
