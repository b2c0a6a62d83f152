// The list of runs, or of those that wait for a reviewer, beside the run that is open.

import { linkTo, linkWith } from "./address.js";
import { get } from "./api.js";
import { button, fill, h, keyed, refill, setText } from "./dom.js";
import { filterForm, isFiltered, queryOf } from "./filters.js";
import { row } from "./rows.js";
import { runView } from "./run.js";

const PAGE = 50;

const SECTIONS = {
  review: {
    title: "Review queue",
    status: "escalated",
    empty: "Nothing waits for a review.",
    idle: "Choose a run to decide it.",
  },
  runs: { title: "Runs", status: null, empty: "There are no runs yet.", idle: "Choose a run to follow it." },
};

/** The view of the section `review` or `runs`. `refreshAll` asks for the whole page to be fetched again. */
export function runsView(section, caller, refreshAll) {
  const { title, status, empty, idle } = SECTIONS[section];
  let filters = null;
  let runs = [];
  /** The run in the pane, as `{ id, view }`. The id is empty, and the view null, while no run is open. */
  let open = null;
  /** The link of the list whose rows are shown, which tells when they are replaced by those of another. */
  let listed = null;

  const form = filterForm({ hasStatus: !status, hasTenants: caller.tenant === null });
  const list = h("ul.rows");
  const notice = h("p.empty");
  const newest = button("", "Newest", () => turnPage(""));
  const older = button("", "Older", () => turnPage(runs.at(-1).id));
  const heading = h("h2", { tabindex: -1 }, title);
  const pager = h("div.pager", null, newest, older);
  const side = h("section.side", { "aria-label": title }, heading, form.element, list, notice, pager);
  const pane = h("div.pane");
  const element = h("div.split", null, side, pane);
  newest.hidden = older.hidden = true;

  const showRows = keyed(list, (run) => run.id, () => h("li", null, h("a")), ({ firstChild: link }, run) => {
    link.href = linkTo({ section, id: run.id, filters });
    link.setAttribute("aria-current", run.id === open.id);
    refill(link, run, () => row(run));
  });

  function turnPage(before) {
    heading.focus({ preventScroll: true }); // The keyboard goes on from the top, as the eye does.
    location.hash = linkWith({ before });
  }

  function showList(found, message) {
    const link = linkTo({ section, filters });
    if (link !== listed) {
      showRows([]);
      fill(list); // This also removes a row that has the focus.
      side.scrollTop = 0;
    }
    listed = link;
    runs = found.slice(0, PAGE);
    showRows(runs);
    newest.hidden = !filters.before;
    older.hidden = found.length <= PAGE;
    setText(notice, runs.length ? "" : message);
  }

  async function refreshList() {
    const asked = filters;
    const query = { ...queryOf(asked), status: status ?? asked.status, limit: PAGE + 1 };
    try {
      const found = await get("summaries", query);
      if (asked === filters) showList(found, isFiltered(filters) || filters.before ? "No run matches." : empty);
    } catch (error) {
      if (asked !== filters) return;
      // The run that the page began after was pruned.
      if (error.status === 404 && filters.before) location.replace(linkWith({ before: "" }));
      // The address has a filter that the service does not take, or that this token may not use.
      else if ([403, 422].includes(error.status)) showList([], error.message);
      else throw error;
    }
  }

  function openRun(id) {
    open?.view?.close();
    open = { id, view: null };
    if (id) open.view = runView(id, caller, refreshAll);
    element.classList.toggle("opened", Boolean(id));
    fill(pane, open.view?.element ?? h("p.empty.idle", null, idle));
    pane.scrollTop = 0;
    open.view?.focus();
  }

  /** A change of filters leaves the open run as it is, with all that was typed in it. */
  function show(address) {
    filters = address.filters;
    form.show(filters);
    if (address.id !== open?.id) openRun(address.id);
    open.view?.linkBackTo(linkTo({ section, filters }));
    showRows(runs);
  }

  return {
    element,
    show,
    refresh: () => Promise.all([refreshList(), form.refresh(), open.view?.refresh()]),
    close: () => open.view?.close(),
  };
}
