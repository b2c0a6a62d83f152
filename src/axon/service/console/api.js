// Talks to the service. The token goes in the Authorization header, and nowhere else.

const STORED = "axon-token";
const GET_TIMEOUT_MILLISECONDS = 30_000;
const POST_TIMEOUT_MILLISECONDS = 15_000;
const POST_ATTEMPTS = 3;
const RETRY_MILLISECONDS = 500;

/** A request that failed. Its `status` is 0 if no whole answer came. */
class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** Whether the service may have acted on the request all the same. */
  get isInDoubt() {
    return this.status === 0 || this.status >= 500;
  }
}

/** The token of this tab, and what to call when the service refuses it. */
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

function noAnswer(error) {
  if (error.name === "TimeoutError") throw new Refusal("The service does not answer.", 0);
  throw new Refusal("The service cannot be reached.", 0);
}

/** A reviver for `JSON.parse`. An integer past 2^53 keeps its digits, which `JSON.stringify` then writes. */
function keepDigits(_, value, context) {
  if (Number.isSafeInteger(value) || !/^-?\d+$/.test(context?.source)) return value;
  return JSON.rawJSON(context.source);
}

/** Returns the JSON of the answer, or throws a `Refusal`. */
async function send(path, options) {
  const { token } = session;
  // A header holds bytes, and the service compares them with its token's UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  const headers = { ...options.headers, Authorization: `Bearer ${bytes}` };
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch(noAnswer);
  answeredAt = performance.now();
  if (response.ok) return response.text().then((text) => JSON.parse(text, keepDigits)).catch(noAnswer);
  if (response.status === 401 && token && token === session.token) session.onRefused();
  const said = await response.json().catch(() => ({}));
  throw new Refusal(said.detail ?? `The service answered ${response.status}.`, response.status);
}

/** Reads a path under /v1. In the query, a list repeats its parameter, and an empty value leaves it out. */
export function get(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const given = pairs.filter(([, value]) => value);
  return send(`${path}?${new URLSearchParams(given)}`, { signal: AbortSignal.timeout(GET_TIMEOUT_MILLISECONDS) });
}

/** The idempotency key of each request that is in doubt. */
const keys = new Map();

/**
 * Posts JSON text to a path under /v1, so that it acts at most once.
 *
 * A request in doubt is sent again with its idempotency key, both here and when it is next posted.
 * `occasion` tells apart equal requests that are each meant to act, such as two resumes of one run.
 */
export async function post(path, body, occasion) {
  const request = JSON.stringify([path, body, occasion]);
  if (!keys.has(request)) keys.set(request, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const headers = { "Idempotency-Key": keys.get(request), "Content-Type": "application/json" };
  for (let attempt = 1; ; attempt++) {
    try {
      const signal = AbortSignal.timeout(POST_TIMEOUT_MILLISECONDS);
      const answer = await send(path, { method: "POST", headers, body, signal });
      keys.delete(request);
      return answer;
    } catch (error) {
      if (!error.isInDoubt) keys.delete(request);
      if (!error.isInDoubt || attempt === POST_ATTEMPTS) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}

/** What to tell someone whose `post` threw. It claims no more than is known. */
export function describeFailure(error) {
  if (!error.isInDoubt) return error.message;
  const advice = "This page will show it if it did. It is safe to press again.";
  return `It is not known yet whether this took effect. ${advice} (${error.message})`;
}
