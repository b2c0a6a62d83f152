// The filter that chooses any number of tenants from a list.

import { get } from "./api.js";
import { fill, h, keyed } from "./dom.js";
import { number } from "./words.js";

/** The most tenants that `GET /v1/summaries` takes. */
const MAX_CHOSEN = 100;

/** Returns `{ element, show(chosen) }`. `onChoose` is given the names whenever the user changes them. */
export function tenantPicker(onChoose) {
  let chosen = [];
  let found = [];

  const summary = h("summary");
  const search = h("input", { type: "search", placeholder: "Find a tenant", "aria-label": "Find a tenant" });
  const list = h("ul");
  const note = h("p.muted", { role: "status" });
  const element = h("details.tenants", null, summary, h("div.card", null, search, list, note));
  const showOptions = keyed(list, (name) => name, option, (item, name) => {
    const box = item.querySelector("input");
    box.checked = chosen.includes(name);
    box.disabled = !box.checked && chosen.length >= MAX_CHOSEN;
  });

  function option(name) {
    function onchange({ target }) {
      chosen = chosen.filter((other) => other !== name);
      if (target.checked) chosen.push(name);
      onChoose(chosen);
    }
    return h("li", null, h("label", null, h("input", { type: "checkbox", onchange }), h("bdi", null, name)));
  }

  /** A chosen tenant is always listed, so that it can be taken out again. */
  function render() {
    const names = chosen.map((name, index) => [index > 0 && ", ", h("bdi", null, name)]);
    fill(summary, chosen.length ? ["Tenants: ", names] : "Any tenant");
    showOptions([...chosen.filter((name) => !found.includes(name)), ...found]);
  }

  async function findTenants() {
    const containing = search.value;
    try {
      const { tenants, more } = await get("tenants", { containing });
      if (containing !== search.value) return;
      found = tenants;
      fill(note, !found.length && "No tenant matches.", more > 0 && `${number(more)} more. Type to find them.`);
      render();
    } catch (error) {
      fill(note, error.message);
    }
  }

  search.addEventListener("input", findTenants);
  element.addEventListener("toggle", () => element.open && findTenants());
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    element.open = false;
    summary.focus();
  });

  function show(names) {
    chosen = names;
    render();
  }

  return { element, show };
}
