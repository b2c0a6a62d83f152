// Puts figures, times and states into words.

import { h } from "./dom.js";

/** The tone of each status of a run. */
export const TONES = {
  running: "busy",
  escalated: "wait",
  hibernated: "wait",
  done: "good",
  forged: "good",
  failed: "bad",
  exhausted: "bad",
  blocked: "bad",
  cancelled: "plain",
};

const VERDICTS = {
  approve: { text: "Approved", tone: "good" },
  deny: { text: "Denied", tone: "bad" },
  guide: { text: "Guided", tone: "busy" },
  answer: { text: "Answered", tone: "busy" },
  resume: { text: "Given a new budget", tone: "busy" },
};

/** For each reason to ask: the question, and what approving does. */
export const REASONS = {
  approval: { title: "Approve this call?", effect: "Approving makes this one call, with exactly these arguments." },
  doubt: { title: "Make this call again?", effect: "Check first whether it acted. Approving makes it once more." },
  breach: { title: "Let this past the shield?", effect: "Approving lets it through. Anything else deletes it." },
  stall: { title: "Let the agent go on?", effect: "Continuing restarts its count of iterations. Denying fails it." },
  quorum: {
    title: "Take the strongest answer?",
    effect: "Approving takes the first answer above. Denying takes none.",
  },
};

/** What the service has said of its project. */
export const project = { currency: "" };

/** A short label in the colour of a tone. */
export const chip = (text, tone = "plain") => h(`span.chip.${tone}`, null, text);

/** The chip for a run's status. */
export const statusChip = (status) => chip(status, TONES[status]);

export const spaced = (name) => name.replaceAll("_", " ");
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const timeOfDay = (time) => new Date(time).toLocaleTimeString("en-GB");
export const dateAndTime = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

/** An amount with its currency. Null is an amount that is not known. */
export function money(amount) {
  if (amount == null) return "unknown";
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: Number(amount) < 0.001 ? 6 : 4 };
  return `${Number(amount).toLocaleString("en", digits)} ${project.currency}`;
}

/** A length of time, in its two largest units. */
export function duration(seconds) {
  if (seconds < 1) return `${Number(seconds.toFixed(2))} s`;
  if (seconds < 60) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 3600) return inSixties(Math.floor(seconds), "min", "s");
  return inSixties(Math.floor(seconds / 60), "h", "min");
}

function inSixties(count, largeUnit, smallUnit) {
  const large = `${Math.floor(count / 60)} ${largeUnit}`;
  if (count % 60 === 0) return large;
  return `${large} ${count % 60} ${smallUnit}`;
}

/** The age of a question, to the minute. */
export function age(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return "under 1 min";
  if (hours < 1) return `${minutes} min`;
  if (hours < 48) return `${hours} h ${minutes % 60} min`;
  return counted(Math.floor(hours / 24), "day");
}

/** How far off a time is, such as "in 5 min". */
export function until(time) {
  const minutes = Math.ceil((Date.parse(time) - Date.now()) / 60_000);
  if (minutes < 60) return `in ${minutes} min`;
  if (minutes < 48 * 60) return `in ${Math.floor(minutes / 60)} h`;
  return `in ${Math.floor(minutes / (24 * 60))} days`;
}

/** How a question was decided and by whom, as a `text` such as "Approved by ann", and a `tone`. */
export function verdictOf(decision) {
  if (decision.expired) return { text: "Expired, and counted as denied", tone: "bad" };
  let { text, tone } = VERDICTS[decision.verdict];
  if (decision.arguments) text += " with changes";
  if (decision.by) text += ` by ${decision.by}`;
  return { text, tone };
}

/** What a shield holds for a question, such as "Held arguments of mail.send". */
export function heldName({ tool }, crossing = "content") {
  if (tool) return `Held ${spaced(crossing)} of ${tool}`;
  return `Held ${spaced(crossing)}`;
}

/** Why a token is not offered an action, and which role beside `admin` is. */
export function notPermitted(caller, action, role) {
  return `Your token has the role ${caller.role}. To ${action}, sign in with the role ${role} or admin.`;
}

/** Each budget's label, and the function that puts an amount of it into words. */
export const BUDGETS = {
  max_iterations: { label: "Iterations", say: number },
  max_tokens: { label: "Tokens", say: number },
  max_time: { label: "Time", say: duration },
  max_cost: { label: "Cost", say: money },
};

/** The budgets that are set, on one line. */
export function budgetsInWords(budgets) {
  const set = Object.entries(BUDGETS).filter(([name]) => budgets[name] != null);
  return set.map(([name, { label, say }]) => `${label} ${say(budgets[name])}`).join(" · ");
}
