// A run's timeline. Only a window of its entries is in the page, so a run of any length stays quick.

import { button, enable, fill, h, keyed } from "./dom.js";
import { READINGS } from "./entries.js";
import { within } from "./story.js";
import { chip, number } from "./words.js";

const WINDOW = 200;
const STEP = WINDOW / 2;

const SHOWS = {
  Everything: () => true,
  Scripts: (e) => ["checked", "rejected", "observed", "answered"].includes(e.kind),
  "Tool calls": (e) => ["called", "returned"].includes(e.kind),
  "Shields and reviews": (e) => ["breached", "escalated", "reviewed"].includes(e.kind),
  Problems: (e) => ["rejected", "breached", "stalled"].includes(e.kind) || e.error || e.fault || e.threw,
};

const searchable = (row) => (row.text ??= JSON.stringify(Object.values(row.data)).toLowerCase());

function make({ rows: [row], lane }) {
  const time = new Date(row.time).toLocaleTimeString("en-GB");
  const head = h("div.head", null, lane?.at && chip(lane.name, "lane"), h("b"));
  const element = h("li.entry", null, h("time", { title: `Row ${row.seq}, ${row.time}` }, time), h("div", null, head));
  return Object.assign(element, { told: 0 });
}

/** A later row only adds to its entry, so what the reader has opened or focused stays. */
function update(element, entry) {
  const head = element.querySelector(".head");
  for (const { data } of entry.rows.slice(element.told)) {
    const { tone, title, note, aside, body } = READINGS[data.kind]?.(data, entry) ?? { title: data.kind };
    if (tone) element.className = `entry ${tone}`;
    if (title) fill(head.querySelector("b"), title);
    if (note) head.append(h("span.muted", null, note));
    if (aside) head.append(aside);
    head.parentElement.append(...h("div", null, body).children);
  }
  element.told = entry.rows.length;
}

export function timeline(story) {
  let [start, lane, found] = [null, "", []];
  const go = (to) => () => {
    start = to();
    render();
  };
  const latest = go(() => null);
  const show = h(
    "select",
    { "aria-label": "Show", onchange: latest },
    Object.keys(SHOWS).map((s) => h("option", null, s)),
  );
  const search = h("input", {
    type: "search",
    placeholder: "Find",
    "aria-label": "Find in the timeline",
    oninput: latest,
  });
  const back = [button("", "First", go(() => 0)), button("", "Earlier", go(() => Math.max(0, start - WINDOW)))];
  const on = [button("", "Later", go(() => start + WINDOW)), button("", "Latest", latest)];
  const [place, more, list] = [h("span.muted"), h("p.empty"), h("ol.timeline")];
  const pager = h("div.pager", null, place, back, on);
  const showEntries = keyed(list, (entry) => entry, make, update);

  function render() {
    const [passes, text] = [SHOWS[show.value], JSON.stringify(search.value.toLowerCase()).slice(1, -1)];
    found = story.entries.filter(
      ({ rows }) =>
        within(rows[0].data.at, lane) &&
        rows.some((row) => passes(row.data)) &&
        (!text || rows.some((row) => searchable(row).includes(text))),
    );
    // It opens near the end, with room for what is still to come. From then on only the reader moves it.
    start ??= Math.max(0, found.length - STEP);
    const end = Math.min(found.length, start + WINDOW);
    showEntries(found.slice(start, end));
    pager.hidden = found.length <= STEP;
    fill(place, `${number(start + 1)}–${number(end)} of ${number(found.length)}`);
    for (const each of back) enable(each, start > 0);
    for (const each of on) enable(each, end < found.length);
    const later = found.length - end;
    fill(more, found.length ? later > 0 && `${number(later)} more after this.` : "Nothing matches.");
  }

  return {
    element: h("section", null, h("div.heading", null, h("h2", null, "Timeline"), show, search), pager, list, more),
    update(chosen) {
      if (chosen !== lane) [lane, start] = [chosen, null];
      render();
    },
  };
}
