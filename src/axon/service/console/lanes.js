// The part of a run's page that follows the chosen lane: an ensemble's vote, the budgets and the timeline.

import { bars } from "./budgets.js";
import { h, keyed, refill, setText } from "./dom.js";
import { voteSection } from "./ensemble.js";
import { within } from "./story.js";
import { timeline } from "./timeline.js";

const option = (lane) => h("option", { value: lane.at }, lane.at ? `${lane.name} ${lane.at}` : "The whole run");

/** Those three sections. */
export function laneSections(story) {
  let run = null;
  const choice = h("select", { "aria-label": "Lane", onchange: render });
  const showOptions = keyed(choice, (lane) => lane.at, option);
  const heading = h("h2");
  const budgets = h("div.budgets");
  const vote = voteSection(toggle);
  const entries = timeline(story);

  function toggle(at) {
    choice.value = choice.value === at ? "" : at;
    render();
  }

  function render() {
    const lanes = [...story.lanes.values()];
    showOptions(lanes);
    choice.hidden = lanes.length < 2;
    const chosen = choice.value;

    const ensembles = lanes.filter((lane) => lane.declared === "ensemble");
    const voting = ensembles.findLast(({ at }) => within(chosen, at)) ?? ensembles.at(-1);
    vote.update(voting, { isRunning: run.status === "running", chosen });

    const lane = story.lanes.get(chosen || story.stalled[0]) ?? lanes[0];
    setText(heading, lane.at ? `Budgets of ${lane.name}` : "Budgets");
    refill(budgets, [lane.used, lane.budgets, lane.stall], () => bars(lane));
    entries.update(chosen);
  }

  const spending = h("section", { "aria-label": "Budgets" }, h("div.heading", null, heading, choice), budgets);
  return {
    elements: [vote.element, spending, entries.element],
    update(page) {
      run = page.run;
      render();
    },
  };
}
