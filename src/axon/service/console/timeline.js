// A run's timeline. Only a window of its entries is in the page, so a run of any length stays quick.

import { textOf } from "./code.js";
import { button, enable, fill, h, keyed, setText } from "./dom.js";
import { READINGS } from "./entries.js";
import { within } from "./story.js";
import { chip, number, timeOfDay } from "./words.js";

const WINDOW = 200;
const STEP = WINDOW / 2;

/** The choices of the filter, each with the test for an event. */
const SHOWS = {
  Everything: () => true,
  Scripts: (e) => ["checked", "rejected", "observed", "answered"].includes(e.kind),
  "Tool calls": (e) => ["called", "returned", "heldback"].includes(e.kind),
  "Shields and reviews": (e) => ["breached", "set_aside", "untrusted", "escalated", "reviewed"].includes(e.kind),
  Problems: (e) => ["rejected", "breached", "stalled"].includes(e.kind) || e.error || e.fault || e.threw,
};

/** How many of its entry's rows each element shows. */
const rowsShown = new WeakMap();

function entryElement({ rows: [row], lane }) {
  const time = h("time", { title: `Row ${row.seq}, ${row.time}` }, timeOfDay(row.time));
  const head = h("div.head", null, lane?.at && chip(lane.name, "lane"), h("b"));
  return h("li.entry", null, time, h("div", null, head));
}

/** A later row only adds to its entry, so what the reader has opened or focused stays. */
function addNewRows(element, entry) {
  const head = element.querySelector(".head");
  for (const { data } of entry.rows.slice(rowsShown.get(element) ?? 0)) {
    const { tone, title, note, aside, body } = READINGS[data.kind]?.(data, entry) ?? { title: data.kind };
    if (tone) element.className = `entry ${tone}`;
    if (title) fill(head.querySelector("b"), title);
    if (note) head.append(h("span.muted", null, note));
    if (aside) head.append(aside);
    head.parentElement.append(...h("div", null, body).children);
  }
  rowsShown.set(element, entry.rows.length);
}

/** Text as a search compares it. Spaces are left out, since those between elements come from the layout. */
const comparable = (text) => text.toLowerCase().replace(/\s+/g, "");

const searched = new WeakMap();

/** The text that an entry has on the screen, with all its parts opened. */
function searchableText(entry) {
  if (searched.get(entry)?.rows !== entry.rows.length) {
    const element = entryElement(entry);
    addNewRows(element, entry);
    searched.set(entry, { rows: entry.rows.length, text: comparable(textOf(element)) });
  }
  return searched.get(entry).text;
}

/** The timeline's section. `update` takes the position of the lane to show. */
export function timeline(story) {
  let lane = "";
  /** The index of the first entry in the window. Null asks for the latest entries. */
  let start = null;

  function moveTo(index) {
    start = index;
    render();
  }

  const toLatest = () => moveTo(null);
  const choices = Object.keys(SHOWS).map((name) => h("option", null, name));
  const filter = h("select", { "aria-label": "Show", onchange: toLatest }, choices);
  const search = h("input", {
    type: "search",
    placeholder: "Find",
    "aria-label": "Find in the timeline",
    oninput: toLatest,
  });
  const backward = [
    button("", "First", () => moveTo(0)),
    button("", "Earlier", () => moveTo(Math.max(0, start - WINDOW))),
  ];
  const forward = [button("", "Later", () => moveTo(start + WINDOW)), button("", "Latest", toLatest)];
  const place = h("span.muted");
  const pager = h("div.pager", null, place, backward, forward);
  const list = h("ol.timeline");
  const rest = h("p.empty");
  const showEntries = keyed(list, (entry) => entry, entryElement, addNewRows);

  function matchingEntries() {
    const passes = SHOWS[filter.value];
    const wanted = comparable(search.value);
    return story.entries
      .filter(({ rows }) => within(rows[0].data.at, lane) && rows.some((row) => passes(row.data)))
      .filter((entry) => !wanted || searchableText(entry).includes(wanted));
  }

  function render() {
    const found = matchingEntries();
    // It opens near the end, with room for what is still to come. From then on only the reader moves it.
    start ??= Math.max(0, found.length - STEP);
    const end = Math.min(found.length, start + WINDOW);
    showEntries(found.slice(start, end));
    pager.hidden = found.length <= STEP;
    setText(place, `${number(start + 1)}–${number(end)} of ${number(found.length)}`);
    for (const each of backward) enable(each, start > 0);
    for (const each of forward) enable(each, end < found.length);
    if (!found.length) setText(rest, "Nothing matches.");
    else if (end < found.length) setText(rest, `${number(found.length - end)} more after this.`);
    else setText(rest, "");
  }

  return {
    element: h("section", null, h("div.heading", null, h("h2", null, "Timeline"), filter, search), pager, list, rest),
    update(chosen) {
      if (chosen !== lane) start = null;
      lane = chosen;
      render();
    },
  };
}
