// What an operator looks for first: how long a question has waited, and what was spent beside the limits.

import { linkTo, linkWith } from "./address.js";
import { get } from "./api.js";
import { fill, h, refill, setText } from "./dom.js";
import { plot } from "./plot.js";
import { agentTable, amount, dayTable, tenantTable, unpriced, useOfLimit } from "./spending.js";
import { age, counted } from "./words.js";

/** Spending takes the service longest to add up, so it is fetched less often than the rest of the page. */
const SPENDING_MILLISECONDS = 10_000;

const EXPLANATION =
  "Days and months are in UTC, and the limits are those that are set now. An agent's figure includes the agents that " +
  "its runs call. “In no kept run” is plain requests, pruned runs and calls under way. It is recorded only while a " +
  "spending limit is set.";

function monthName(month) {
  return new Date(month).toLocaleString("en-GB", { month: "long", year: "numeric", timeZone: "UTC" });
}

function monthAfter(month, months) {
  const date = new Date(month);
  date.setUTCMonth(date.getUTCMonth() + months);
  return date.toISOString().slice(0, "2027-01".length);
}

function tile(title, figure, ...notes) {
  return [h("h2", null, title), h("p.large", null, figure), notes];
}

function queueTile({ runs, oldest }, tenant) {
  const title = "Oldest open question";
  if (!oldest) return tile(title, "None", h("span.muted", null, "Nothing waits for a review."));
  const link = (id, text) => h("a", { href: linkTo({ section: "review", id, filters: { tenant } }) }, text);
  const links = h("p", null, link(oldest.run, "Open it"), " · ", link("", `${counted(runs, "run")} in the queue`));
  return tile(title, age(oldest.seconds), links);
}

function spentTile(title, spent) {
  return tile(title, amount(spent), useOfLimit(spent), unpriced(spent));
}

/** Like `refill`, but a link that had the keyboard's focus has it again afterwards. */
function refillLinks(element, state, content) {
  const focused = element.querySelector("a:focus")?.href;
  refill(element, state, content);
  [...element.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

function card(title, ...content) {
  return h("section.card", { "aria-label": title }, h("h2", null, title), content);
}

/** The view of the section `overview`. */
export function overviewView(caller) {
  /** The month and the tenant that the address asks for. Each may be empty. */
  let wanted = null;
  let fetchedAt = -Infinity;

  const scope = h("p.scope.muted");
  const earlier = h("a", { "aria-label": "Earlier month" }, "←");
  const later = h("a", { "aria-label": "Later month" }, "→");
  const shownMonth = h("b");
  const months = h("div.months", { hidden: true }, earlier, shownMonth, later);
  const fault = h("p.fault", { role: "alert" });
  const queue = h("section.card.tile", { "aria-label": "Oldest open question" });
  const today = h("section.card.tile", { "aria-label": "Today" });
  const month = h("section.card.tile", { "aria-label": "The month" });
  const drawing = h("div");
  const days = h("div");
  const agents = h("div");
  const tenants = h("div");
  const tenantCard = card("By tenant", tenants);
  const body = h(
    "div.panels",
    { hidden: true },
    h("div.tiles", null, queue, today, month),
    card("Spending by day", drawing, h("details", null, h("summary", null, "Show as a table"), days)),
    h("div.tables", null, card("By agent", agents), tenantCard),
    h("p.muted", null, EXPLANATION),
  );
  const heading = h("div.heading", null, h("h1", null, "Overview"), scope, months);

  function showSpending(report) {
    const spentToday = report.days[report.today];
    const isPast = report.month < report.today.slice(0, report.month.length);
    fill(shownMonth, monthName(report.month));
    earlier.href = linkWith({ month: monthAfter(report.month, -1) });
    if (isPast) later.href = linkWith({ month: monthAfter(report.month, 1) });
    else later.removeAttribute("href");
    today.hidden = !spentToday;
    tenantCard.hidden = report.tenant !== null;
    // A tenant's day counts towards the project's daily limit, which is not shown beside it.
    const todayNotes = spentToday && [report.tenant === null && useOfLimit(spentToday), unpriced(spentToday)];
    refill(today, report, () => spentToday && tile("Today", amount(spentToday), todayNotes));
    refill(month, report, () => spentTile(monthName(report.month), report.spent));
    refill(drawing, [report.days, report.today], () => plot(report));
    refill(days, [report.days, report.today, report.tenant], () => dayTable(report));
    refillLinks(agents, [report.agents, report.spent, report.tenant], () => agentTable(report));
    refillLinks(tenants, [report.tenants, report.more_tenants, wanted], () => tenantTable(report));
    months.hidden = body.hidden = false;
  }

  async function refreshSpending(asked) {
    if (performance.now() - fetchedAt < SPENDING_MILLISECONDS) return;
    const report = await get("spending", asked);
    if (asked !== wanted) return;
    fetchedAt = performance.now();
    showSpending(report);
  }

  async function refreshQueue(asked) {
    const state = await get("queue", { tenant: asked.tenant });
    if (asked !== wanted) return;
    const shown = [state.runs, state.oldest?.run, age(state.oldest?.seconds ?? 0), asked.tenant];
    refillLinks(queue, shown, () => queueTile(state, asked.tenant));
  }

  async function refresh() {
    const asked = wanted;
    try {
      await Promise.all([refreshSpending(asked), refreshQueue(asked)]);
    } catch (error) {
      // With these, the address names a tenant that the service does not take, or that this token may not see.
      if (![403, 422].includes(error.status)) throw error;
      if (asked === wanted) setText(fault, error.message);
    }
  }

  function show({ filters }) {
    const [tenant = ""] = filters.tenant;
    // One tenant's figures must not stand under another's name while the new ones are on their way.
    if (tenant !== wanted?.tenant) body.hidden = true;
    wanted = { month: filters.month, tenant };
    fetchedAt = -Infinity;
    setText(fault, "");
    const name = tenant || caller.tenant;
    const linkToAll = caller.tenant === null && [" · ", h("a", { href: linkWith({ tenant: [] }) }, "All tenants")];
    fill(scope, name && ["Tenant ", h("bdi", null, name), linkToAll]);
  }

  return { element: h("div.sheet.overview", null, heading, fault, body), show, refresh };
}
