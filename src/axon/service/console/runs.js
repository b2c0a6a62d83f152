// The list of runs, or of those that wait for a reviewer, beside the run that is open.

import { get } from "./api.js";
import { button, fill, h, keyed, refill } from "./dom.js";
import { REASONS } from "./question.js";
import { runView } from "./run.js";
import { ago, counted, money, status, TONES } from "./words.js";

const PAGE = 50;

function summary({ questions: [first, ...others], usage, stuck_on }) {
  if (first) {
    return `${first.tool ? `${first.tool}: ` : ""}${REASONS[first.reason].title}${
      others.length ? ` +${others.length}` : ""
    }`;
  }
  return stuck_on
    ? `On ${stuck_on}`
    : counted(usage.tokens, "token") + (Number(usage.cost) ? ` · ${money(usage.cost)}` : "");
}

export function runsView(section, names, refreshAll) {
  const isQueue = section === "review";
  let [runs, before, open, asked] = [[], null, null, 0];

  const from = (id) => () => {
    before = id();
    refreshAll();
  };
  const choice = (label, any, options) =>
    h(
      "select",
      { "aria-label": label },
      h("option", { value: "" }, any),
      options.map((name) => h("option", null, name)),
    );
  const filters = {
    status: !isQueue && choice("Status", "Any status", Object.keys(TONES)),
    name: choice("Name", "Any name", names),
    tenant: h("input", { type: "search", placeholder: "Tenant", "aria-label": "Tenant" }),
  };
  const [newest, older] = [button("", "Newest", from(() => null)), button("", "Older", from(() => runs.at(-1).id))];
  const [list, none, pane] = [h("ul.rows"), h("p.empty"), h("div.pane")];
  older.hidden = newest.hidden = true;
  const showRuns = keyed(
    list,
    (run) => run.id,
    (run) => h("li", null, h("a", { href: `#/${section}/${run.id}` })),
    ({ firstChild: link }, run) => {
      link.setAttribute("aria-current", run.id === open?.id);
      refill(link, [run.status, summary(run), ago(run.created)], () => [
        h("b", null, run.name),
        status(run.status),
        h("span.muted", null, summary(run)),
        h("time.muted", null, ago(run.created)),
      ]);
    },
  );
  const title = isQueue ? "Review queue" : "Runs";
  const form = h("div.filters", { role: "search", oninput: from(() => null) }, Object.values(filters));
  const side = h(
    "section.side",
    { "aria-label": title },
    h("h2", null, title),
    form,
    list,
    none,
    h("div.pager", null, newest, older),
  );
  const element = h("div.split", null, side, pane);

  async function refreshList() {
    const query = {
      status: isQueue ? "escalated" : filters.status.value,
      name: filters.name.value,
      tenant: filters.tenant.value,
    };
    const turn = ++asked;
    const found = await get("runs", { ...query, before, limit: PAGE + 1 }).catch((error) => {
      if (error.status === 404) before = null; // The run that the page began after was pruned.
      throw error;
    });
    if (turn !== asked) return;
    showRuns(runs = found.slice(0, PAGE));
    [newest.hidden, older.hidden] = [!before, found.length <= PAGE];
    const filtered = Object.values(filters).some((filter) => filter?.value);
    fill(
      none,
      !runs.length &&
        (filtered ? "No run matches." : isQueue ? "Nothing waits for a review." : "There are no runs yet."),
    );
  }

  return {
    element,
    refresh: () => Promise.all([refreshList(), open?.view.refresh()]),
    close: () => open?.view.close(),
    show(id, query) {
      if (query.has("name")) filters.name.value = query.get("name");
      open?.view.close();
      open = id ? { id, view: runView(id, `#/${section}`, refreshAll) } : null;
      element.classList.toggle("opened", Boolean(open));
      fill(
        pane,
        open?.view.element ??
          h("p.empty.idle", null, isQueue ? "Choose a run to decide it." : "Choose a run to follow it."),
      );
      pane.scrollTop = 0;
      showRuns(runs);
      open?.view.focus();
    },
  };
}
