// The review queue: its length and age in the header, and the run that is next in it.

import { get } from "./api.js";
import { refill } from "./dom.js";
import { queryOf } from "./filters.js";
import { counted } from "./words.js";

const MAX_COUNTED = 99;

/** Puts the age of a question into words, to the minute. */
export function age(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return "under 1 min";
  if (hours < 1) return `${minutes} min`;
  if (hours < 48) return `${hours} h ${minutes % 60} min`;
  return counted(Math.floor(hours / 24), "day");
}

/** Shows the answer of `GET /v1/queue` beside the link to the queue, and in the tab's title. */
export function showQueueInHeader({ runs, oldest }) {
  let count = "";
  if (runs > MAX_COUNTED) count = `${MAX_COUNTED}+`;
  else if (runs > 0) count = String(runs);
  const waited = oldest?.seconds >= 60 && `oldest ${age(oldest.seconds)}`;
  refill(document.querySelector("#waiting"), count, () => count);
  refill(document.querySelector("#waited"), waited, () => waited);
  document.title = count ? `(${count}) Axon` : "Axon";
}

/** Returns the address of the first run in the queue that passes the filters, or that of the empty queue. */
export async function nextInQueue({ name, tenant, from, to }) {
  const filters = { name, tenant, from, to };
  const [next] = await get("summaries", { ...queryOf(filters), status: "escalated", limit: 1 });
  return { section: "review", id: next?.id, filters };
}
