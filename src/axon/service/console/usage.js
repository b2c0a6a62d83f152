// The budgets of each lane of a run and what it has used, as the service computes it.

import { get } from "./api.js";
import { BUDGETS } from "./words.js";

/**
 * Returns a function that takes the run as it now stands, and updates each lane's `budgets` and `used`.
 * It asks the service only when the run has changed, or the story has a new lane.
 */
export function usageLoader(path, story) {
  let loadedFor = null;
  return async (run) => {
    const version = JSON.stringify([run.updated, run.usage, story.lanes.size]);
    if (version === loadedFor) return;
    for (const { at, budgets, usage } of await get(`${path}/usage`)) {
      const lane = story.lanes.get(at);
      if (lane) Object.assign(lane, { budgets, used: byBudget(usage) });
    }
    loadedFor = version;
  };
}

/** A usage, with each figure under the name of the budget that limits it. */
function byBudget(usage) {
  return {
    max_iterations: usage.iterations,
    max_tokens: usage.tokens,
    max_time: usage.seconds,
    max_cost: Number(usage.cost),
    costUnknown: !usage.cost_known,
    estimated: usage.estimated,
  };
}

/** What a lane has used of one budget, in words that say when it is unknown or an estimate. */
export function usedInWords(used, budget) {
  const figure = BUDGETS[budget].say(used[budget]);
  if (budget === "max_cost" && used.costUnknown) return used.max_cost ? `${figure} + unknown` : "unknown";
  const isBilled = budget === "max_tokens" || budget === "max_cost";
  if (isBilled && used.estimated) return `${figure} (estimated)`;
  return figure;
}
