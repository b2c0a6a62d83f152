// The fields in which a reviewer gives a stuck lane new budgets. They say when a budget would still be too small.

import { h, setText } from "./dom.js";
import { draftField } from "./drafts.js";
import { BUDGETS } from "./words.js";

const EXAMPLES = { max_iterations: "50", max_tokens: "200000", max_time: "10m", max_cost: "2.50" };
const SECONDS = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };
const NUMBER = /^\d+(\.\d+)?$/;
const NUMBER_WITH_COMMAS = /^\d{1,3}(,\d{3})+$/;

/** What is sent for a field's text. Text that is no number goes as it is, for the service to read or to explain. */
function valueOf(name, text) {
  if (name === "max_cost") return text;
  if (NUMBER.test(text)) return Number(text);
  if (name !== "max_time" && NUMBER_WITH_COMMAS.test(text)) return Number(text.replaceAll(",", ""));
  return text;
}

/** A budget as a number, which is NaN if it cannot be read. */
function magnitude(limit) {
  const [, amount, unit] = String(limit).match(/^([\d.]+)\s*(ms|[smhdw])$/) ?? [];
  if (unit) return amount * SECONDS[unit];
  return Number(limit);
}

/** Why a lane would be stuck again at once with these budgets, or null. */
function shortfall(lane, given, restartsIterations) {
  const name = lane.stall?.reason;
  if (!(name in BUDGETS) || lane.budgets[name] == null) return null;
  const { label, say } = BUDGETS[name];
  const limit = magnitude(given[name] ?? lane.budgets[name]);
  const verdict = `${label}: ${say(limit)} is still too small.`;
  const { enough } = lane.stall;
  if (enough != null) {
    if (limit < Number(enough)) return `${verdict} The next call, with a usual reply, needs ${least(name, enough)}.`;
    return null;
  }
  let spent = magnitude(lane.budgets[name]);
  if (name === "max_iterations" && restartsIterations) spent = 0;
  if (limit <= spent) return `${verdict} Give more than ${say(spent)}.`;
  return null;
}

/** A needed total in words. Money is rounded up, so that typing what is shown is enough. */
function least(name, enough) {
  let total = Number(enough);
  if (name === "max_cost") total = Math.ceil(total * 10_000) / 10_000;
  return `a total of ${BUDGETS[name].say(total)}`;
}

/**
 * The fields for new budgets, and the warning below them.
 *
 * `given()` is the budgets that were typed. `update(lanes)` takes the stuck lanes, which all get those budgets.
 */
export function limitFields(draftKey, { restartsIterations }) {
  let lanes = [];
  const fields = Object.keys(BUDGETS).map((name) =>
    draftField(`${draftKey} ${name}`, h("input", { name, autocomplete: "off" })),
  );
  const hint = h("p.muted");
  const warning = h("p.warning", { role: "status" });

  function given() {
    const filled = fields.filter((field) => field.value.trim());
    return Object.fromEntries(filled.map(({ name, value }) => [name, valueOf(name, value.trim())]));
  }

  function render() {
    for (const field of fields) {
      const limit = lanes[0]?.budgets[field.name];
      field.placeholder = `e.g. ${EXAMPLES[field.name]}`;
      if (limit != null) field.placeholder = `now ${BUDGETS[field.name].say(limit)}`;
    }
    let advice = "Each budget is a new total. One that is left empty stays as it is.";
    if (lanes.length > 1) advice += ` They go to all ${lanes.length} stuck agents of this run.`;
    setText(hint, advice);
    setText(warning, lanes.map((lane) => shortfall(lane, given(), restartsIterations)).find(Boolean));
  }

  const labels = fields.map((field) => h("label", null, BUDGETS[field.name].label, field));
  return {
    element: h("div.limits", { oninput: render }, h("div.fields", null, labels), hint, warning),
    given,
    update(stuckLanes) {
      lanes = stuckLanes;
      render();
    },
  };
}
