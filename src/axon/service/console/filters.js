// The filters above a list of runs. A control only changes the address, and shows what the address says.

import { isDay, linkWith } from "./address.js";
import { get } from "./api.js";
import { h, refill } from "./dom.js";
import { tenantPicker } from "./tenants.js";
import { TONES } from "./words.js";

const NO_FILTERS = { status: "", name: "", tenant: [], from: "", to: "" };

/** Whether any filter is set. */
export function isFiltered({ status, name, tenant, from, to }) {
  return Boolean(status || name || tenant.length || from || to);
}

/** Returns the query of `GET /v1/summaries` for some filters. Days are the browser's, as in the rows. */
export function queryOf({ status, name, tenant, from, to, before }) {
  return { status, name, tenant, before, since: from && midnight(from, 0), until: to && midnight(to, 1) };
}

/** Returns the moment at which a day begins, `daysLater` days after `day`. */
function midnight(day, daysLater) {
  const moment = new Date(`${day}T00:00`);
  moment.setDate(moment.getDate() + daysLater);
  moment.setHours(0);
  // The service knows no year after 9999, and no run is that late.
  return moment.getUTCFullYear() > 9999 ? "" : moment.toISOString();
}

/** Changes some filters, and goes back to the first page. */
function change(filters) {
  location.hash = linkWith({ ...filters, before: "" });
}

/** A drop-down list for one filter. The value of the address is always among its options. */
function choice(filter, label, anyLabel) {
  const element = h("select", { "aria-label": label, onchange: () => change({ [filter]: element.value }) });
  function show(options, chosen) {
    const values = [...new Set([...options, chosen])].filter(Boolean);
    refill(element, values, () => [
      h("option", { value: "" }, anyLabel),
      values.map((value) => h("option", { value }, value)),
    ]);
    element.value = chosen;
  }
  return { element, show };
}

/** A field for one day. */
function dayField(filter, label) {
  function onchange() {
    // A year passes through 0002, 0020 and 0202 while it is typed.
    if (input.value === "" || isDay(input.value)) change({ [filter]: input.value });
  }
  const input = h("input", { type: "date", min: "1000-01-01", max: "9999-12-31", onchange });
  function show(day) {
    if (input.value !== day) input.value = day; // Setting it again would interrupt the typing.
  }
  return { element: h("label.day", null, label, input), show };
}

/** The form. The queue has no filter for status, and a caller with a tenant has none for tenants. */
export function filterForm({ hasStatus, hasTenants }) {
  let filters = NO_FILTERS;
  let names = [];
  let areNamesStale = true;

  const status = choice("status", "Status", "Any status");
  const name = choice("name", "Name", "Any name");
  const tenants = tenantPicker((tenant) => change({ tenant }));
  const from = dayField("from", "From");
  const to = dayField("to", "To");
  const clear = h("a.clear", { hidden: true }, "Clear filters");
  // The project may have declared another name since the list was fetched.
  name.element.addEventListener("pointerenter", () => (areNamesStale = true));
  name.element.addEventListener("focus", () => (areNamesStale = true));

  function show(newFilters) {
    filters = newFilters;
    status.show(Object.keys(TONES), filters.status);
    name.show(names, filters.name);
    tenants.show(filters.tenant);
    from.show(filters.from);
    to.show(filters.to);
    clear.href = linkWith({ ...NO_FILTERS, before: "" });
    clear.hidden = !isFiltered(filters);
  }

  async function refresh() {
    if (!areNamesStale) return;
    const { agents } = await get("agents");
    areNamesStale = false;
    names = agents.map((agent) => agent.name);
    name.show(names, filters.name);
  }

  const element = h(
    "div.filters",
    { role: "search" },
    h("div", null, hasStatus && status.element, name.element),
    hasTenants && tenants.element,
    h("div", null, from.element, to.element),
    clear,
  );
  return { element, show, refresh };
}
