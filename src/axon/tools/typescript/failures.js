// What a tool's exception says about its call: the tool did nothing, it failed, or nobody knows.

// A tool throws this, as `axon.ToolError`, to say that it did nothing.
export class ToolError extends Error {
  name = "ToolError";
}

// The web's and Deno's names, and those that client libraries give their classes, such as APIConnectionError.
const NAMES = [
  /Timeout|TimedOut/,
  /Connection(Error|Reset|Aborted|Refused|Closed|Lost)/,
  /^(AbortError|BrokenPipe|NotConnected|UnexpectedEof|NetworkError|NetworkUnreachable|FetchError|Http)$/,
];
const CODES = new Set([
  ...["ETIMEDOUT", "ESOCKETTIMEDOUT", "ECONNRESET", "ECONNABORTED", "ECONNREFUSED", "EPIPE", "ENOTCONN"],
  ...["ENETRESET", "ENETDOWN", "ENETUNREACH", "EHOSTDOWN", "EHOSTUNREACH"],
  ...["ABORT_ERR", "ERR_NETWORK", "ERR_SOCKET_CLOSED", "ERR_SOCKET_CONNECTION_TIMEOUT", "ERR_STREAM_PREMATURE_CLOSE"],
  ...["UND_ERR_SOCKET", "UND_ERR_ABORTED"],
  ...["UND_ERR_CONNECT_TIMEOUT", "UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT"],
]);
// A failed fetch is a plain TypeError, which only its message tells from a bug.
const FAILED_FETCH = /^(fetch failed|terminated|error sending request|error reading a body from connection)/;

// Gives "declined", "doubt" or "raised".
export function failureOf(error) {
  if (error instanceof ToolError) return "declined";
  const reached = new Set([error]);
  for (const one of reached) {
    if (typeof one !== "object" || one === null) continue;
    if (isInterruption(one)) return "doubt";
    for (const inner of wrappedBy(one)) reached.add(inner);
  }
  return "raised";
}

function isInterruption(error) {
  if (error instanceof TypeError && FAILED_FETCH.test(error.message)) return true;
  const names = [error.name, error.constructor?.name].filter((name) => typeof name === "string");
  return CODES.has(error.code) || names.some((name) => NAMES.some((pattern) => pattern.test(name)));
}

function wrappedBy(error) {
  if (error instanceof AggregateError) return [error.cause, ...error.errors];
  if (error instanceof SuppressedError) return [error.error, error.suppressed];
  return [error.cause];
}
