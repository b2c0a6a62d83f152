// How each kind of row reads in a timeline: a tone, a title, a note beside it, and a body.

import * as code from "./code.js";
import { h } from "./dom.js";
import { chip, limits, money, number, spaced, TONES } from "./words.js";

const OUTCOMES = {
  ok: ["good", "returned"],
  reused: ["good", "already run; result reused"],
  declined: ["wait", "did nothing"],
  withheld: ["bad", "ran; result withheld"],
  raised: ["wait", "raised"],
  unknown: ["bad", "outcome unknown"],
  refused: ["bad", "refused"],
};
const VERDICTS = { approve: "approved", deny: "denied", guide: "gave guidance", answer: "answered", resume: "resumed" };

const labelled = (label, body) => body && h("div.labelled", null, h("span", null, label), body);
const faults = (lines) => h("div.faults", null, lines.map(code.plain));

function folded(label, text) {
  const details = h("details", null, h("summary", null, label));
  details.addEventListener("toggle", () => details.append(code.plain(text)), { once: true });
  return details;
}

export const READINGS = {
  accepted: (e) => ({ title: "Accepted", note: `for tenant ${e.tenant}` }),
  attached: (e) => ({ title: "Attached", note: `${e.name} (${e.media_type})` }),
  started: (e) => ({
    tone: "busy",
    title: `Started ${e.declared} ${e.name}`,
    note: e.goal,
    body: [
      e.input != null && labelled("input", code.value(e.input)),
      e.memories.map((m) => labelled("recall", code.prose(m))),
    ],
  }),
  posed: (e) => ({ title: "Task", note: e.purpose, aside: folded("Prompt", e.prompt) }),
  asked: (e) => ({ title: "Model", note: e.model }),
  billed: (e) => ({
    title: "Model",
    tone: e.fault && "wait",
    note: `${number(e.input_tokens)} in, ${number(e.output_tokens)} out${Number(e.cost) ? ` · ${money(e.cost)}` : ""}`,
    body: e.fault && faults([e.fault]),
  }),
  replied: (e) => ({
    tone: e.spoiled && "wait",
    note: e.spoiled && chip(spaced(e.spoiled), "wait"),
    aside: e.text && folded("Reply", e.text),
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
  stalled: (e) => ({ tone: "wait", title: `Stuck on ${e.reason}`, note: chip(spaced(e.policy), "wait") }),
  escalated: (e) => ({
    tone: "wait",
    title: "Asked a reviewer",
    body: [code.prose(e.message), e.tool && code.call(e.tool, e.arguments)],
  }),
  reviewed: (e) => ({
    tone: "busy",
    title: `A reviewer ${VERDICTS[e.verdict]}`,
    body: (e.value != null || e.verdict === "answer") && code.value(e.value),
  }),
  resumed: (e) => ({ tone: "busy", title: "Resumed", note: limits(e.budgets) }),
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
