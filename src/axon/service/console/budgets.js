// The four budgets of a lane, as bars.

import { h } from "./dom.js";
import { usedInWords } from "./usage.js";
import { BUDGETS } from "./words.js";

const NEARLY_SPENT = 0.8;

function shareOf(used, limit) {
  if (limit == null) return 0;
  if (Number(limit) === 0) return 1;
  return Math.min(used / limit, 1);
}

function bar(lane, name) {
  const { label, say } = BUDGETS[name];
  const limit = lane.budgets[name];
  const isStuck = lane.stall?.reason === name;
  const share = shareOf(lane.used[name], limit);
  let tone = "busy";
  if (share >= NEARLY_SPENT) tone = "wait";
  // A budget is never passed, so it can stop a lane well before its bar is full.
  if (isStuck) tone = "bad";
  const ofLimit = limit == null ? "no limit" : `of ${say(limit)}`;
  return h(
    `div.budget.${tone}`,
    null,
    h("span.label", null, label, isStuck && h("b", null, " stuck here")),
    h("span.figure", null, h("b", null, usedInWords(lane.used, name)), " ", h("span.muted", null, ofLimit)),
    h(limit == null ? "progress.unlimited" : "progress", { value: share, "aria-label": label }),
  );
}

/** A bar for each budget of a lane. */
export function bars(lane) {
  return Object.keys(BUDGETS).map((name) => bar(lane, name));
}
