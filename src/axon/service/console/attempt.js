// A reviewer's attempt to decide a question, and whether the decision in the chain came of it.
//
// An attempt has the `fields` of its request, each as JSON text, and a `state`:
//
// - `sending`: no answer has come yet.
// - `recorded`: the service took it.
// - `inDoubt`: the answer was lost, so the service may have taken it.
// - `conflict`: the question could not be decided just then.
// - `refused`: the service found fault with the request.

import { describeFailure } from "./api.js";

const CONFLICT = 409;

/** The body of an attempt's request. */
export function requestBody(question, { fields }) {
  const all = Object.entries({ question: JSON.stringify(question.at), ...fields });
  return `{${all.map(([name, json]) => `"${name}":${json}`).join(",")}}`;
}

/** The `state` of an attempt whose request threw, and the `problem` to tell the reviewer of. */
export function failureOf(error) {
  if (error.isInDoubt) return { state: "inDoubt", problem: describeFailure(error) };
  if (error.status !== CONFLICT) return { state: "refused", problem: error.message };
  // The service's words can be about another question of the run.
  return { state: "conflict", problem: `Your decision on this question was not recorded. (${error.message})` };
}

/** Whether a decision is the one that an attempt sent, as far as is known. `reviewer` is the name of its token. */
export function cameOf(attempt, decision, reviewer) {
  if (!attempt || ["conflict", "refused"].includes(attempt.state)) return false;
  if (attempt.state === "recorded") return true;
  const isSameVerdict = decision.verdict in attempt.fields && !decision.expired;
  const isSameForm = Boolean(decision.arguments) === Boolean(attempt.fields.arguments);
  return isSameVerdict && isSameForm && (decision.by ?? null) === reviewer;
}
