// Talks to the service. The token goes in the Authorization header, and nowhere else.

const STORED = "axon-token";

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const session = {
  get token() {
    return sessionStorage.getItem(STORED);
  },
  set token(token) {
    if (token) sessionStorage.setItem(STORED, token);
    else sessionStorage.removeItem(STORED);
  },
  onRefused: () => {},
};

let answeredAt = 0;

/** When the service last answered, on the clock of `performance.now()`. */
export const lastAnswer = () => answeredAt;

async function send(path, options) {
  const { token } = session;
  // A header holds bytes, and the service compares them with its token's UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  const headers = { ...options.headers, Authorization: `Bearer ${bytes}` };
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch(() => {
    throw new Refusal("The service cannot be reached.", 0);
  });
  answeredAt = performance.now();
  if (response.ok) return response;
  if (response.status === 401 && token && token === session.token) session.onRefused();
  const said = await response.json().catch(() => ({}));
  throw new Refusal(said.detail ?? `The service answered ${response.status}.`, response.status);
}

export async function get(path, query = {}) {
  // A list repeats its parameter, and an empty value leaves it out.
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const given = pairs.filter(([, value]) => value);
  return (await send(`${path}?${new URLSearchParams(given)}`, { signal: AbortSignal.timeout(60_000) })).json();
}

const unanswered = new Map();

/** A request whose fate is unknown keeps its key, so that it acts once however often it is sent again. */
export async function post(path, body = "{}") {
  const request = `${path} ${body}`;
  if (!unanswered.has(request)) unanswered.set(request, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  try {
    const headers = { "Idempotency-Key": unanswered.get(request), "Content-Type": "application/json" };
    const run = await (await send(path, { method: "POST", headers, body })).json();
    unanswered.delete(request);
    return run;
  } catch (error) {
    if (error.status >= 400 && error.status < 500) unanswered.delete(request);
    throw error;
  }
}

/** Yields batches of rows until the run finishes or parks. `EventSource` cannot send a header. */
export async function* follow(path, after, signal) {
  const response = await send(`${path}/events?after=${after}`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done;) {
    rest += read.value;
    if (!read.value.includes("\n")) continue;
    const events = rest.split("\n\n");
    rest = events.pop();
    yield events.filter((event) => event.startsWith("id:")).map((event) => JSON.parse(event.slice(event.indexOf("{"))));
  }
}
