// Figures of spending as words, meters and tables. Each figure is a `Spent` of `GET /v1/spending`.

import { linkTo, linkWith } from "./address.js";
import { h } from "./dom.js";
import { chip, counted, money } from "./words.js";

/** The share of a limit from which its meter warns. */
const NEARLY_USED = 0.8;

/** Gives an amount of 1 or more to two places, so that a column of amounts is easy to read. */
export function rounded(sum) {
  return money(Number(sum) >= 1 ? Number(sum).toFixed(2) : sum);
}

/** Says what was spent. A cost that is unknown never reads as zero. */
export function amount({ total, unpriced_calls }) {
  if (!unpriced_calls) return rounded(total);
  return Number(total) ? `at least ${rounded(total)}` : "unknown";
}

/** Returns a chip that counts the calls of unknown cost, if there are any. */
export function unpriced({ unpriced_calls }) {
  return unpriced_calls > 0 && chip(`${counted(unpriced_calls, "call")} with no price`, "wait");
}

function meter(share, tone) {
  return h(`progress.${tone}`, { max: 1, value: Math.min(share, 1), "aria-hidden": "true" });
}

/** Shows how much of its limit a figure has used. */
export function useOfLimit(spent) {
  if (spent.limit === null) return h("span.muted", null, "No limit");
  const share = Number(spent.limit) ? Number(spent.counted) / Number(spent.limit) : 1;
  let tone = "busy";
  if (share >= 1) tone = "bad";
  else if (share >= NEARLY_USED) tone = "wait";
  // Without the rounding, 0.29 would read as 28%.
  const percent = Math.floor(Number((share * 100).toFixed(6)));
  const countsAll = Number(spent.counted) === Number(spent.total);
  return h(
    "div.use",
    null,
    meter(share, tone),
    h("span.muted", null, `${percent}% of ${rounded(spent.limit)}`),
    !countsAll && h("span.muted", null, `Only ${rounded(spent.counted)} counts: the rest was spent with no limit set.`),
  );
}

/** A table whose rows each start with their heading. */
function table(label, columns, rows) {
  const head = h("tr", null, columns.map((column) => h("th", { scope: "col" }, column)));
  const body = rows.map(([heading, ...cells]) =>
    h("tr", null, h("th", { scope: "row" }, heading), cells.map((cell) => h("td", null, cell)))
  );
  return h("table.figures", { "aria-label": label }, h("thead", null, head), h("tbody", null, body));
}

function amountCell(spent) {
  return [h("div", null, amount(spent)), unpriced(spent)];
}

const nothing = () => h("p.empty", null, "Nothing was spent.");

/** The figures of the plot, up to today. */
export function dayTable({ days, today, tenant }) {
  const past = Object.entries(days).filter(([day, spent]) => day <= today || Number(spent.total));
  if (tenant !== null) {
    return table("Spending by day", ["Day", "Spent by runs"], past.map(([day, spent]) => [day, amountCell(spent)]));
  }
  const rows = past.map(([day, spent]) => [day, amountCell(spent), rounded(spent.other), useOfLimit(spent)]);
  return table("Spending by day", ["Day", "Spent", "In no kept run", "Daily limit"], rows);
}

/** Its rows add up to the month's total. */
export function agentTable({ agents, spent, tenant }) {
  const share = (part) => meter(Number(part) / (Number(spent.total) || 1), "plain");
  const rows = agents.map((agent) => {
    const href = linkTo({ section: "runs", filters: { name: agent.name, tenant } });
    return [h("a", { href }, agent.name), amountCell(agent), share(agent.total)];
  });
  if (Number(spent.other)) rows.push([h("i", null, "In no kept run"), rounded(spent.other), share(spent.other)]);
  if (!rows.length) return nothing();
  return table("Spending by agent", ["Agent", "Spent", "Share"], rows);
}

/** A tenant's name leads to the overview of that tenant alone. */
export function tenantTable({ tenants, more_tenants }) {
  if (!tenants.length) return nothing();
  const rows = tenants.map((tenant) => [
    h("a", { href: linkWith({ tenant: tenant.name }) }, h("bdi", null, tenant.name)),
    [amountCell(tenant), Number(tenant.other) > 0 && h("div.muted", null, `${rounded(tenant.other)} in no kept run`)],
    useOfLimit(tenant),
  ]);
  return [
    table("Spending by tenant", ["Tenant", "Spent", "Monthly limit"], rows),
    more_tenants > 0 && h("p.empty", null, `${counted(more_tenants, "more tenant")} spent no more than these.`),
  ];
}
