// The review queue: its length and age in the header, and the run that is next in it.

import { get } from "./api.js";
import { setText } from "./dom.js";
import { queryOf } from "./filters.js";
import { age } from "./words.js";

const MAX_COUNTED = 99;

/** Shows the answer of `GET /v1/queue` beside the link to the queue, and in the tab's title. */
export function showQueueInHeader({ runs, oldest }) {
  let count = "";
  if (runs > MAX_COUNTED) count = `${MAX_COUNTED}+`;
  else if (runs > 0) count = String(runs);
  setText(document.querySelector("#waiting"), count);
  setText(document.querySelector("#waited"), oldest?.seconds >= 60 ? `oldest ${age(oldest.seconds)}` : "");
  document.title = count ? `(${count}) Axon` : "Axon";
}

/** Returns the address of the first run in the queue that passes the filters, or that of the empty queue. */
export async function nextInQueue({ name, tenant, from, to }) {
  const filters = { name, tenant, from, to };
  const [next] = await get("summaries", { ...queryOf(filters), status: "escalated", limit: 1 });
  return { section: "review", id: next?.id, filters };
}
