// Inside a capsule: `structuredClone`. The host's own would give a script objects of the host's realm.

function structuredClone(original) {
  const copies = new Map();

  function refuse(what) {
    throw namedError("DataCloneError", `${what} could not be cloned.`);
  }

  function copy(value) {
    if (typeof value === "function" || typeof value === "symbol") refuse(`A ${typeof value}`);
    if (typeof value !== "object" || value === null) return value;
    if (!copies.has(value)) {
      const kind = kindOf(value);
      copies.set(value, shellOf(value, kind));
      fill(copies.get(value), value, kind);
    }
    return copies.get(value);
  }

  // The copy without its members, which may lead back to it.
  function shellOf(value, kind) {
    if (ArrayBuffer.isView(value)) {
      return new globalThis[kind](copy(value.buffer), value.byteOffset, value.length ?? value.byteLength);
    }
    switch (kind) {
      case "Object":
        return {};
      case "Array":
        return new Array(value.length);
      case "Map":
        return new Map();
      case "Set":
        return new Set();
      case "Date":
        return new Date(value.getTime());
      case "RegExp":
        return new RegExp(value.source, value.flags);
      case "ArrayBuffer":
        return value.slice();
      case "Error":
        return errorLike(value);
      case "BigInt":
      case "Boolean":
      case "Number":
      case "String":
        return Object(value.valueOf());
      default:
        return refuse(`An object of type ${kind}`);
    }
  }

  function errorLike(error) {
    const types = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
    const Type = types.find((type) => type.name === error.name) ?? Error;
    return Object.assign(new Type(error.message), { stack: error.stack });
  }

  function fill(shell, value, kind) {
    if (kind === "Map") {
      for (const [key, item] of value) shell.set(copy(key), copy(item));
    } else if (kind === "Set") {
      for (const item of value) shell.add(copy(item));
    } else if (kind === "Object" || kind === "Array") {
      for (const key of Object.keys(value)) define(shell, key, copy(value[key]));
    } else if (kind === "Error" && Object.hasOwn(value, "cause")) {
      defineProperty(shell, "cause", { value: copy(value.cause), writable: true, configurable: true });
    }
  }

  return copy(original);
}
