// One row in a list of runs.

import { h } from "./dom.js";
import { counted, money, REASONS, statusChip } from "./words.js";

/** Says what a run asks, or what stopped it, or else what it has used. */
function progress({ questions, stopped_on, tokens, cost, unpriced_calls }) {
  if (questions.length) {
    const [{ tool, reason }, ...others] = questions;
    const asked = [tool, REASONS[reason].title].filter(Boolean).join(": ");
    return others.length ? `${asked} +${others.length}` : asked;
  }
  if (stopped_on) return `On ${stopped_on}`;
  const used = counted(tokens, "token");
  if (unpriced_calls) return `${used} · cost unknown`;
  if (Number(cost)) return `${used} · ${money(cost)}`;
  return used;
}

/** Shows a time by the browser's clock. It has a year only if that is not the present one. */
function shortDate(time) {
  const moment = new Date(time);
  const format = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" };
  if (moment.getFullYear() !== new Date().getFullYear()) format.year = "numeric";
  return h("time.muted", { datetime: time }, moment.toLocaleString("en-GB", format));
}

function preview(text) {
  if (!text) return h("span.preview.muted", null, h("i", null, "No input to show"));
  return h("span.preview", { dir: "auto" }, text.replace(/[\t\r\n]+/g, " "));
}

/** Returns the content of the row for a run, as `GET /v1/summaries` gives it. */
export function row(run) {
  return [
    h("span.who", null, h("b", null, run.name), " ", h("bdi.tenant.muted", { title: "Tenant" }, run.tenant)),
    statusChip(run.status),
    preview(run.input_preview),
    h("span.muted", null, progress(run)),
    shortDate(run.created),
  ];
}
