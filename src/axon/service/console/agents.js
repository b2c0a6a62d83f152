// All that the project declares, with its health.

import { linkTo } from "./address.js";
import { get } from "./api.js";
import { h, keyed, refill } from "./dom.js";
import { budgetsInWords, chip, counted } from "./words.js";

const HEALTH_TONES = { up: "good", starting: "busy", idle: "plain", down: "bad" };

/** Returns what a card says about one declaration. A fact that does not apply to it is left out. */
function details({ kind, goal, strategy, shield, budgets, members, listens, health }) {
  const facts = {
    Strategy: strategy,
    Shield: kind === "agent" && (shield ?? chip("none", "wait")),
    Budgets: budgets && budgetsInWords(budgets),
    Members: members.join(", "),
    Listens: listens.join(", "),
    "Last fault": health.fault,
  };
  const given = Object.entries(facts).filter(([, fact]) => fact);
  const load = [
    `${counted(health.running, "run")} at work`,
    counted(health.restarts, "restart"),
    health.pid && `pid ${health.pid}`,
  ];
  return [
    goal && h("p", null, goal),
    h("dl", null, given.map(([name, fact]) => [h("dt", null, name), h("dd", null, fact)])),
    h("p.load.muted", null, load.filter(Boolean).join(" · ")),
  ];
}

/** The view of the section `agents`. */
export function agentsView() {
  const list = h("ul.agents");
  const showAgents = keyed(
    list,
    (agent) => agent.name,
    ({ name, kind }) => {
      const link = h("a", { href: linkTo({ section: "runs", filters: { name } }) }, name);
      return h(
        "li.card",
        null,
        h("div.head", null, h("h2", null, link), h("span.muted", null, kind), h("span")),
        h("div.about"),
      );
    },
    ({ children: [head, about] }, agent) => {
      refill(head.lastChild, agent.health.state, () => chip(agent.health.state, HEALTH_TONES[agent.health.state]));
      refill(about, agent, () => details(agent));
    },
  );
  const note = h("p.muted", null, "An idle one starts with its first run. A name leads to its runs.");
  return {
    element: h("div.sheet", null, h("h1", null, "Agents"), note, list),
    refresh: async () => showAgents((await get("agents")).agents),
  };
}
