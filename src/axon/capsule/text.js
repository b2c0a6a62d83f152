// Inside a capsule: values as text. Exact JSON for Python, and a bounded, readable form for logs.

const { stringify } = JSON;
const uncurry = (method) => Function.prototype.call.bind(method);
const wellFormed = uncurry(String.prototype.toWellFormed);
const tagOf = uncurry(Object.prototype.toString);
const kindOf = (value) => tagOf(value).slice("[object ".length, -1);

// Half of a surrogate pair would reach Python as a string that it cannot write anywhere.
const quote = (text) => stringify(wellFormed(text));

class NotJson extends TypeError {}

let refusesRoundedIntegers = true;

// Switches every check on large integers. It is off for a script that was recorded before there were such checks.
function refuseRoundedIntegers(on) {
  refusesRoundedIntegers = on;
}

const isPastSafeIntegers = (number) => refusesRoundedIntegers && Math.abs(number) >= 2 ** 53;

// Whether a number is taken for an integer that has lost digits. 2^53 itself is one, since 2^53 + 1 rounds to it.
// From 1e21 on, JavaScript writes every number as a float, and only a declared integer type refuses it.
function isRoundedInteger(number) {
  return isPastSafeIntegers(number) && Math.abs(number) < 1e21 && hasManyDigits(`${number}`);
}

// Tells an id from a quantity such as 2500000000000000000. values.py has the same rule for literals.
const hasManyDigits = (integerText) => !/^-?\d{1,10}0*$/.test(integerText);

const encodeAnswer = (value) => encoding("The answer", (encode) => encode(value, "result"));

function encodeArguments(values, count, tool) {
  try {
    return encoding(`The call of ${tool}`, (encode) => {
      let text = "";
      for (let i = 0; i < count; i++) text += `${i ? "," : ""}${encode(values[i], `argument ${i + 1}`)}`;
      return `[${text}]`;
    });
  } catch (error) {
    // From deep in a value, the stack would not reach back to the script's line.
    throw error instanceof NotJson ? new TypeError(error.message) : error;
  }
}

// JSON.stringify would turn NaN into null and a Map into {}, and would build a text of any size.
function encoding(subject, write) {
  const path = [];
  const parents = [];
  let characters = 0;

  function refuse(what, depth, why = "which JSON cannot carry") {
    let where = path[0];
    for (let i = 1; i <= depth; i++) where += typeof path[i] === "number" ? `[${path[i]}]` : `.${path[i]}`;
    throw new NotJson(`${subject} holds ${what} at ${where}, ${why}.`);
  }

  function encodeNumber(number, depth) {
    if (number - number !== 0) refuse(number, depth);
    if (isRoundedInteger(number)) {
      refuse("an integer past 2^53", depth, "which may have been rounded. Keep it as a string from the start");
    }
    // Written in digits, Python would read it as an exact integer.
    return isPastSafeIntegers(number) ? number.toExponential() : `${number}`;
  }

  function checkSize(size) {
    if (size > LIMITS.bytes) throw new NotJson(`${subject} is larger than ${LIMITS.bytes / 2 ** 20} MB as JSON.`);
  }

  function counted(text) {
    checkSize((characters += text.length));
    return text;
  }

  function encode(value, key, depth = 0) {
    path[depth] = key;
    if (value === null || value === undefined) return counted("null");
    if (typeof value === "string") {
      checkSize(value.length);
      return counted(quote(value));
    }
    if (typeof value === "boolean") return counted(`${value}`);
    if (typeof value === "number") return counted(encodeNumber(value, depth));
    if (typeof value !== "object") refuse(`a ${typeof value}`, depth);
    for (let i = 0; i < depth; i++) if (parents[i] === value) refuse("a cycle", depth);
    if (depth >= LIMITS.depth) throw new NotJson(`${subject} is nested more than ${LIMITS.depth} deep.`);
    parents[depth] = value;
    let text = "";
    characters += 2;
    if (Array.isArray(value)) {
      for (let i = 0; i < value.length; i++) text += (i ? counted(",") : "") + encode(value[i], i, depth + 1);
      return `[${text}]`;
    }
    if (tagOf(value) !== "[object Object]") refuse(`an object of type ${kindOf(value)}`, depth);
    const names = Object.keys(value);
    for (let i = 0; i < names.length; i++) {
      const name = names[i];
      const item = value[name];
      if (item !== undefined) text += counted(`${text ? "," : ""}${quote(name)}:`) + encode(item, name, depth + 1);
    }
    return `{${text}}`;
  }

  const text = write(encode);
  checkSize(text.length);
  if (text.length * 3 > LIMITS.bytes) checkSize(utf8Length(text));
  return text;
}

function utf8Length(text) {
  let bytes = text.length;
  for (let i = 0; i < text.length; i++) {
    const unit = text.charCodeAt(i);
    if (unit >= 0x80) bytes += unit < 0x800 || (unit >= 0xd800 && unit < 0xe000) ? 1 : 2;
  }
  return bytes;
}

// What console.log prints for `values`, cut at `room` characters.
function show(values, room) {
  const parents = new Set();
  let text = "";
  const put = (piece) => void (text += piece.slice(0, room - text.length));

  function list(opening, items, closing, putItem = putValue) {
    put(opening);
    let first = true;
    for (const item of items) {
      if (text.length >= room) return;
      if (!first) put(", ");
      first = false;
      putItem(item);
    }
    put(closing);
  }

  function putPair(key, separator, value) {
    putValue(key);
    put(separator);
    putValue(value);
  }

  function putObject(value) {
    const kind = kindOf(value);
    if (Array.isArray(value)) list("[", value, "]");
    else if (kind === "Map") list("Map {", value, "}", (entry) => putPair(entry[0], " => ", entry[1]));
    else if (kind === "Set") list("Set {", value, "}");
    else if (kind === "Promise") put("[Promise: await it to get its value]");
    else if (kind === "Date") put(value.toJSON() ?? "Invalid Date");
    else if (kind === "Error" || kind === "RegExp" || kind.startsWith("Temporal.")) put(`${value}`);
    else if (kind === "URL" || kind === "URLSearchParams") put(`${value}`);
    else if (ArrayBuffer.isView(value) && kind !== "DataView") list(`${kind} [`, value, "]");
    else if (kind === "Object") list("{", Object.keys(value), "}", (key) => putPair(key, ": ", value[key]));
    else put(`[${kind}]`);
  }

  function putValue(value) {
    if (typeof value === "string") put(quote(value.slice(0, room)));
    else if (typeof value === "bigint") put(`${value}n`);
    else if (typeof value === "function") put("[Function]");
    else if (typeof value !== "object" || value === null) put(String(value));
    else if (parents.has(value)) put("[Circular]");
    else if (parents.size >= LIMITS.depth) put("…");
    else {
      parents.add(value);
      putObject(value);
      parents.delete(value);
    }
  }

  for (let i = 0; i < values.length; i++) {
    if (i) put(" ");
    if (typeof values[i] === "string") put(values[i]);
    else putValue(values[i]);
  }
  return text;
}
