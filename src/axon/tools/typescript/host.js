// Runs a project's TypeScript tools for process.py: a line of JSON for each call, and one for each reply.
import { Buffer } from "node:buffer";
import { comparable } from "./compare.js";
import { idempotencyKeys, withContext } from "./environment.js";
import { failureOf } from "./failures.js";

const connection = await Deno.connect({ transport: "unix", path: Deno.args[0] });
const writer = connection.writable.getWriter();
const incoming = lines(connection.readable);
const { files, limit, conform: source } = JSON.parse((await incoming.next()).value);
const conform = new Function(`${source}\nreturn conform;`)();

for (const name of ["error", "unhandledrejection"]) {
  addEventListener(name, (event) => {
    event.preventDefault();
    send({ fatal: `uncaught ${summary(event.error ?? event.reason)}` }).then(() => Deno.exit(1));
  });
}

function answer(request) {
  if (request.action === "call") return call(request);
  if (request.action === "compare") return compare(request);
  if (request.action === "check") return checkResult(request);
  return send({ id: request.id });
}

// The tool's file is not even loaded for this.
function compare({ id, file, tool, given }) {
  const { parameters } = files[file].tools[tool];
  try {
    return send({ id, value: comparable(bind(given, parameters, files[file]), parameters) });
  } catch (error) {
    return send({ id, failure: "declined", message: summary(error) });
  }
}

/** Checks the result of a test's fake. Python has only null, which also stands for undefined. */
function checkResult({ id, file, tool, returned }) {
  sendResult(id, returned ?? (files[file].tools[tool].mayReturnUndefined ? undefined : null), file, tool);
}

async function call({ id, file, tool, given, key, context }) {
  const types = files[file];
  const { route, parameters } = types.tools[tool];
  let values, module, returned;
  try {
    values = bind(given, parameters, types);
    module = await import(types.url);
  } catch (error) {
    return send({ id, failure: "declined", message: summary(error) });
  }
  try {
    const owner = route.length > 1 ? module[route[0]] : module;
    const run = () => owner[route.at(-1)](...values);
    returned = await idempotencyKeys.run(key, () => withContext(context, run));
  } catch (error) {
    return send({ id, failure: failureOf(error), message: summary(error) });
  }
  sendResult(id, returned, file, tool);
}

/** Sends what a tool returned, or says why its declared type refuses that. */
function sendResult(id, returned, file, tool) {
  const types = files[file];
  const { result, mayReturnUndefined } = types.tools[tool];
  try {
    // A function typed as returning void may return anything.
    const isVoid = mayReturnUndefined && (returned === undefined || types.shape[result].members?.length === 0);
    const value = isVoid ? null : checked(toJson(returned, new Map()), result, types.shape, "result");
    const line = encode({ id, value });
    if (line.length > limit) throw new Refusal(`result is over the limit of ${limit >> 20} MB`);
    writer.write(line);
  } catch (error) {
    send({ id, refused: summary(error) });
  }
}

// Arguments or a result that do not fit the tool's declaration.
class Refusal extends Error {}

// Checks a script's arguments, and returns the values that the tool is called with.
function bind(given, parameters, types) {
  try {
    if (given.length > parameters.length && !parameters.at(-1)?.isRest) {
      throw new Refusal(`it takes at most ${parameters.length}, not ${given.length}`);
    }
    return parameters.flatMap(({ name, type, mayBeUndefined, takesNull, isRest }, position) => {
      const value = isRest ? given.slice(position) : given[position];
      // A script's `undefined` arrives as null, so where null is not allowed it can only mean "left out".
      if (mayBeUndefined && (value === undefined || (value === null && !takesNull))) return [undefined];
      if (value === undefined) throw new Refusal(`\`${name}\` is missing`);
      const revived = revive(checked(value, type, types.shape, name), type, types, name);
      return isRest ? revived : [revived];
    });
  } catch (error) {
    throw new Refusal(`The arguments were refused: ${summary(error)}`);
  }
}

function conformTo(value, index, shape) {
  shape[0] = shape[index];
  return conform(value, shape);
}

function checked(given, index, shape, name) {
  const { value, faults } = conformTo(given, index, shape);
  if (faults) throw new Refusal(faults.map((fault) => name + fault.slice("value".length)).join("; "));
  return value;
}

// Gives the tool its dates and bytes back. The value has been checked.
function revive(value, index, types, name) {
  const inner = (item, type) => revive(item, type, types, name);
  const type = types.shape[index];
  if (!holdsStandIn(index, types)) return value;
  if (types.standIns[index]) return fromStandIn(value, types.standIns[index], name);
  if (type.kind === "union") {
    // In `string | Date`, a string stays one.
    const members = type.members.toSorted((a, b) => (a in types.standIns) - (b in types.standIns));
    const size = (member) => JSON.stringify(conformTo(value, member, types.shape).value)?.length ?? -1;
    return inner(value, members.reduce((best, next) => (size(next) > size(best) ? next : best)));
  }
  if (type.kind === "array") {
    const tailStart = value.length - type.tail.length;
    return value.map((item, i) => inner(item, i >= tailStart ? type.tail[i - tailStart] : type.head[i] ?? type.rest));
  }
  if (type.kind !== "object") return value;
  const typeOf = (key) => (type.properties.find((property) => property.name === key) ?? type.indexes.at(-1)).type;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, inner(item, typeOf(key))]));
}

function holdsStandIn(index, types) {
  const known = (types.holders ??= []);
  if (known[index] === undefined) {
    const reached = new Set([index]);
    for (const one of reached) {
      const { members = [], head = [], tail = [], rest, properties = [], indexes = [] } = types.shape[one];
      const fields = [...properties, ...indexes].map(({ type }) => type);
      for (const inner of [...members, ...head, ...tail, ...fields, rest ?? one]) reached.add(inner);
    }
    known[index] = reached.values().some((one) => one in types.standIns);
  }
  return known[index];
}

function fromStandIn(text, kind, name) {
  if (kind === "undefined") return undefined;
  try {
    if (kind === "Date") return readDate(text);
    const bytes = Uint8Array.fromBase64(text);
    return kind === "Buffer" ? Buffer.from(bytes) : bytes;
  } catch {
    throw new Refusal(`${name}: expected ${kind === "Date" ? "an ISO 8601 date" : "base64"}`);
  }
}

// `new Date` would take February 30 for March 2, and a time with no offset for the machine's own.
function readDate(text) {
  try {
    return new Date(Temporal.Instant.from(text).epochMilliseconds);
  } catch {
    return new Date(Temporal.PlainDateTime.from(text).toZonedDateTime("UTC").epochMilliseconds);
  }
}

// What JSON cannot carry stays as it is, and is refused only if the declared type reaches it.
function toJson(value, copies) {
  if (typeof value === "string") return value.toWellFormed();
  // From 1e21 on, a number is written with an exponent and no longer passes for an exact integer.
  const isInexact = Number.isInteger(value) && !Number.isSafeInteger(value) && Math.abs(value) < 1e21;
  if (isInexact) return { [Symbol.toStringTag]: "an integer of 2^53 or more, which has to be a string" };
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Date) return value.toJSON() ?? { [Symbol.toStringTag]: "an invalid date" };
  if (value instanceof Uint8Array) return value.toBase64();
  if (typeof value.toJSON === "function") return toJson(value.toJSON(), copies);
  if (copies.has(value)) return copies.get(value);
  if (Array.isArray(value)) {
    const copy = [];
    copies.set(value, copy);
    for (const item of value) copy.push(toJson(item ?? null, copies));
    return copy;
  }
  if (Object.prototype.toString.call(value) !== "[object Object]") return value;
  // An instance's getters are read from the instance itself, and only if they are declared.
  const getters = Object.getPrototypeOf(value) === Object.prototype
    ? null
    : new Proxy({}, { get: (_, key) => toJson(value[key], copies) });
  const copy = Object.create(getters);
  copies.set(value, copy);
  for (const key of Object.keys(value)) {
    const item = toJson(value[key], copies);
    if (getters) Object.defineProperty(copy, key, { value: item, enumerable: true });
    else copy[key] = item;
  }
  return copy;
}

function summary(error) {
  if (error instanceof Refusal) return error.message;
  return errorText(error).replace(/\n\s+at .*/g, "").slice(0, 100_000).toWellFormed();
}

function errorText(error) {
  if (typeof error === "string") return error;
  if (!(error instanceof Error)) return Deno.inspect(error);
  const errors = [error, error.cause].filter((one) => one instanceof Error);
  return errors.map((one) => `${one.name}: ${one.message}`).join(": ");
}

function encode(message) {
  return new TextEncoder().encode(`${JSON.stringify(message)}\n`);
}

function send(message) {
  return writer.write(encode(message));
}

async function* lines(stream) {
  let start = "";
  for await (const chunk of stream.pipeThrough(new TextDecoderStream())) {
    const pieces = chunk.split("\n");
    pieces[0] = start + pieces[0];
    start = pieces.pop();
    yield* pieces;
  }
}

for await (const line of incoming) answer(JSON.parse(line));
Deno.exit();
