// The four budgets of a lane, and the form that resumes a run with new ones.

import { enable, fill, h } from "./dom.js";
import { usedInWords } from "./usage.js";
import { BUDGETS } from "./words.js";

export function bars(lane) {
  return Object.entries(BUDGETS).map(([name, { label, say }]) => {
    const [used, limit] = [lane.used[name], lane.budgets[name]];
    const share = limit == null ? 0 : Number(limit) ? used / limit : 1;
    // A budget is never passed, so it can stop a lane well before its bar is full.
    const stuck = lane.stall?.reason === name;
    const of = limit == null ? "no limit" : `of ${say(limit)}`;
    return h(
      `div.budget.${stuck ? "bad" : share >= 0.8 ? "wait" : "busy"}`,
      null,
      h("span.label", null, label, stuck && h("b", null, " stuck here")),
      h("span.figure", null, h("b", null, usedInWords(lane.used, name)), " ", h("span.muted", null, of)),
      h(limit == null ? "progress.unlimited" : "progress", { value: Math.min(share, 1), "aria-label": label }),
    );
  });
}

/** Text that is no number goes as it is, for the service to read or to explain. */
function given(name, text) {
  return name !== "max_cost" && /^\d+(\.\d+)?$/.test(text) ? Number(text) : text;
}

export function resumeForm(act) {
  const hints = { max_iterations: "50", max_tokens: "200000", max_time: "10m", max_cost: "2.50" };
  const fields = Object.keys(BUDGETS).map((name) => h("input", { name, placeholder: `e.g. ${hints[name]}` }));
  const [fault, resume] = [h("p.fault", { role: "alert" }), h("button.primary", null, "Resume")];

  async function onsubmit(event) {
    event.preventDefault();
    if (resume.ariaDisabled === "true") return;
    const filled = fields.filter((field) => field.value.trim());
    const budgets = Object.fromEntries(filled.map(({ name, value }) => [name, given(name, value.trim())]));
    enable(resume, false);
    try {
      await act("resume", JSON.stringify(budgets));
      element.reset();
      element.hidden = true;
      fill(fault);
    } catch (error) {
      fill(fault, error.message);
    }
    enable(resume, true);
  }

  const element = h(
    "form.card.resume",
    { onsubmit, hidden: true, autocomplete: "off", "aria-label": "Resume" },
    h("p.muted", null, "Each is a new total. One that is left empty stays as it is."),
    h("div.fields", null, fields.map((field) => h("label", null, BUDGETS[field.name].label, field)), resume),
    fault,
  );
  return {
    element,
    update(offered) {
      element.hidden = !(offered || element.contains(document.activeElement) || fields.some((field) => field.value));
    },
  };
}
