// Reads and writes the part of the address after `#`, which holds all that decides what the page shows.
//
//   #/runs/RUN?status=done&name=Billing&tenant=north&tenant=south&from=2027-01-01&to=2027-01-31&before=RUN
//   #/overview?month=2027-01&tenant=north

import { TONES } from "./words.js";

const PATH = /^#\/(overview|review|runs|agents)(?:\/(\w+))?$/;
const MONTH = /^[1-9]\d{3}-(0[1-9]|1[0-2])$/;

/** Whether a text is a day of the calendar, such as `2027-01-31`. */
export function isDay(text) {
  return /^[1-9]\d{3}-\d\d-\d\d$/.test(text) && Boolean(new Date(text).toJSON()?.startsWith(text));
}

/** Returns the present address as `{ section, id, filters }`. A filter that is missing or malformed is empty. */
export function readAddress() {
  const [path] = location.hash.split("?");
  const [, section = "overview", id = ""] = path.match(PATH) ?? [];
  const query = new URLSearchParams(location.hash.slice(path.length));
  const valid = (name, isValid) => query.getAll(name).find(isValid) ?? "";
  const filters = {
    status: valid("status", (text) => Object.hasOwn(TONES, text)),
    name: query.get("name") ?? "",
    tenant: [...new Set(query.getAll("tenant"))].filter(Boolean),
    from: valid("from", isDay),
    to: valid("to", isDay),
    before: query.get("before") ?? "",
    month: valid("month", (text) => MONTH.test(text)),
  };
  return { section, id, filters };
}

/** Returns the link to an address. Only `section` is needed. */
export function linkTo({ section, id, filters = {} }) {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(filters)) {
    for (const value of [values].flat()) if (value) query.append(name, value);
  }
  const path = ["#", section, id].filter(Boolean).join("/");
  return query.size ? `${path}?${query}` : path;
}

/** Returns the link to the present address with some filters changed. */
export function linkWith(changes) {
  const address = readAddress();
  return linkTo({ ...address, filters: { ...address.filters, ...changes } });
}
