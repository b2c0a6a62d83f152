// A call's arguments in the form in which calls are compared: as the tool would get them, written as JSON.

// Gives them by position. One that is left out, and has no literal default, is absent.
export function comparable(values, parameters) {
  const entries = parameters.map(({ isRest, defaults }, position) => {
    const value = isRest ? values.slice(position) : values[position];
    return [position, canonical(withDefaults(value, defaults))];
  });
  return Object.fromEntries(entries);
}

function withDefaults(given, { literal, properties }) {
  const value = given === undefined && literal !== null ? evaluate(literal) : given;
  const inner = Object.entries(properties);
  if (!isRecord(value) || inner.length === 0) return value;
  const own = new Map(Object.entries(value));
  for (const [key, defaults] of inner) own.set(key, withDefaults(own.get(key), defaults));
  return Object.fromEntries(own);
}

function evaluate(literal) {
  return new Function(`return (${literal});`)();
}

// Each date and each run of bytes has one spelling, and each object one order.
function canonical(value) {
  if (value instanceof Date) return value.toISOString();
  if (value instanceof Uint8Array) return value.toBase64();
  if (Array.isArray(value)) return value.map(canonical);
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.keys(value).sort().map((key) => [key, canonical(value[key])]));
}

function isRecord(value) {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
