// Checks a value against a shape, which is the compiler's view of a type (see typescript/shape.py).
// Returns { value }, a plain copy with only the declared properties, or { faults }. A null shape takes any JSON.
// It needs nothing from outside itself, so that it can be loaded into any realm.
// `isRounded`, if given, picks the numbers that are refused as integers which have lost digits.
function conform(root, shape, isRounded) {
  "use strict";
  const MAX_DEPTH = 200;
  const MAX_FAULTS = 5;
  const ANY = { kind: "unknown" };
  const ANY_ARRAY = { kind: "array", head: [], required: 0, rest: -1, tail: [] };
  const ANY_OBJECT = { kind: "object", properties: [], indexes: [{ key: -1, type: -1, optional: true }] };
  const CASES = {
    Uppercase: (text) => text.toUpperCase(),
    Lowercase: (text) => text.toLowerCase(),
    Capitalize: (text) => text.charAt(0).toUpperCase() + text.slice(1),
    Uncapitalize: (text) => text.charAt(0).toLowerCase() + text.slice(1),
  };

  const at = (index) => (index < 0 ? ANY : shape[index]);
  const ancestors = new Set();
  const plans = new Map();

  // An outcome is { value, size } or { faults, size }. The size counts the values that matched.
  function visit(value, type) {
    const form = formOf(value);
    if (typeof value === "number" && isRounded?.(value)) {
      return fault(() => "an integer past 2^53 may have been rounded. Keep it as a string from the start");
    }
    if (type.kind === "union") return visitUnion(value, type, form);
    if (form === "scalar") return fitsScalar(value, type) ? { value, size: 1 } : mismatch(value, type);
    if (form === "foreign" || (type.kind !== form && type.kind !== "unknown")) return mismatch(value, type);
    if (ancestors.has(value)) return fault(() => "expected JSON, got a cycle: the value contains itself");
    if (ancestors.size >= MAX_DEPTH) return fault(() => `nested more than ${MAX_DEPTH} levels deep`);
    ancestors.add(value);
    const outcome = form === "array"
      ? visitArray(value, type.kind === form ? type : ANY_ARRAY)
      : visitObject(value, type.kind === form ? type : ANY_OBJECT);
    ancestors.delete(value);
    return outcome;
  }

  function formOf(value) {
    if (value === null || typeof value === "string" || typeof value === "boolean") return "scalar";
    if (typeof value === "number") return Number.isFinite(value) ? "scalar" : "foreign";
    if (Array.isArray(value)) return "array";
    return typeof value === "object" && tagOf(value) === "Object" ? "object" : "foreign";
  }

  function tagOf(value) {
    return Object.prototype.toString.call(value).slice("[object ".length, -1);
  }

  function visitArray(array, type) {
    const { head, required, rest, tail } = type;
    const length = array.length;
    if (length < required + tail.length || (rest === null && length > head.length)) {
      return fault(() => `expected ${typeText(type)}, got ${length} item${length === 1 ? "" : "s"}`);
    }
    const outcome = { value: [], size: 1 };
    for (let i = 0; i < length && !isFull(outcome); i++) {
      const item = array[i];
      if (item === undefined && i >= required && i < head.length && array.slice(i).every((x) => x === undefined)) break;
      const part = visit(item, at(itemType(type, i, length)));
      if (absorb(outcome, part, i)) outcome.value.push(part.value);
    }
    return outcome;
  }

  function itemType({ head, rest, tail }, index, length) {
    const tailStart = length - tail.length;
    if (index >= tailStart) return tail[index - tailStart];
    return index < head.length ? head[index] : rest;
  }

  function visitObject(object, type) {
    const outcome = { value: {}, size: 1 };
    const take = (key, item, member) => {
      if (item === undefined && member.optional) return;
      const part = visit(item, at(member.type));
      if (!absorb(outcome, part, key)) return;
      // Assigning to `__proto__` would change the prototype.
      if (key !== "__proto__") outcome.value[key] = part.value;
      else Object.defineProperty(outcome.value, key, { value: part.value, enumerable: true, writable: true });
    };
    for (const property of type.properties) {
      if (isFull(outcome)) break;
      take(property.name, read(object, property.name), property);
    }
    if (type.indexes.length === 0) return outcome;
    const declared = planFor(type, () => new Set(type.properties.map(({ name }) => name)));
    for (const key of Object.keys(object)) {
      if (isFull(outcome)) break;
      const index = !declared.has(key) && type.indexes.find((index) => fitsKey(key, at(index.key)));
      if (index) take(key, object[key], index);
    }
    return outcome;
  }

  // A class's getter counts as a property; `constructor`, which everything inherits, does not.
  function read(object, name) {
    return name in Object.prototype && !Object.hasOwn(object, name) ? undefined : object[name];
  }

  function visitUnion(value, type, form) {
    const plan = planFor(type, () => planUnion(type));
    if (form === "scalar") {
      const fits = plan.literals.has(value) || plan.others.some((member) => fitsScalar(value, member));
      return fits ? { value, size: 1 } : mismatch(value, type);
    }
    const alike = plan.others.filter((member) => member.kind === form);
    const candidates = form === "object" && alike.length > 1 ? alike.filter((one) => hasTags(value, one)) : alike;
    if (alike.length === 0) return mismatch(value, type);
    if (candidates.length === 0) return wrongTag(value, type, alike);
    if (candidates.length === 1) return visit(value, candidates[0]);

    // Without this memory, members that share a recursive property would take exponential time.
    const known = (plan.outcomes[ancestors.size] ??= new Map());
    if (!known.has(value)) known.set(value, candidates.map((member) => visit(value, member)).reduce(better));
    return known.get(value);
  }

  function planUnion(type) {
    const flatten = (member) => (member.kind === "union" ? member.members.map(at).flatMap(flatten) : [member]);
    const members = flatten(type);
    const literals = new Set(members.filter(({ kind }) => kind === "literal").map(({ value }) => value));
    return { literals, others: members.filter(({ kind }) => kind !== "literal"), outcomes: [] };
  }

  function planFor(type, make) {
    if (!plans.has(type)) plans.set(type, make());
    return plans.get(type);
  }

  // The literal properties that tell a union's members apart.
  function tagsOf(type) {
    const isTag = (property) => !property.optional && at(property.type).kind === "literal";
    return planFor(type.properties, () => type.properties.filter(isTag));
  }

  function hasTags(object, type) {
    return tagsOf(type).every((tag) => read(object, tag.name) === at(tag.type).value);
  }

  function wrongTag(object, union, members) {
    for (const { name } of tagsOf(members[0])) {
      const types = members.map((member) => tagsOf(member).find((tag) => tag.name === name)?.type);
      const value = read(object, name);
      if (types.every((type) => type !== undefined && at(type).value !== value)) {
        const outcome = { size: 1 };
        absorb(outcome, mismatch(value, { kind: "union", members: [...new Set(types)] }), name);
        return outcome;
      }
    }
    return mismatch(object, union);
  }

  function better(best, next) {
    if (!best.faults !== !next.faults) return best.faults ? next : best;
    return next.size > best.size ? next : best;
  }

  function fitsScalar(value, type) {
    switch (type.kind) {
      case "unknown":
        return true;
      case "null":
        return value === null;
      case "literal":
        return value === type.value;
      case "template":
      case "cased":
        return typeof value === "string" && fitsText(value, type);
      default:
        return value !== null && typeof value === type.kind;
    }
  }

  function fitsKey(key, type) {
    return type.kind === "number" ? String(Number(key)) === key : fitsText(key, type);
  }

  function fitsText(text, type) {
    switch (type.kind) {
      case "number":
        return text !== "" && Number.isFinite(Number(text));
      case "bigint":
        return /^-?(0|[1-9]\d*|0x[\da-f]+|0o[0-7]+|0b[01]+)$/i.test(text);
      case "cased":
        return CASES[type.name](text) === text && fitsText(text, at(type.of));
      case "template":
        return fitsTemplate(text, type);
      default:
        return true;
    }
  }

  // As in the compiler, a hole ends where the next fixed text first occurs, or after one character if there is none.
  function fitsTemplate(text, { texts, holes }) {
    const [first, last] = [texts[0], texts.at(-1)];
    if (text.length < first.length + last.length || !text.startsWith(first) || !text.endsWith(last)) return false;
    let rest = text.slice(first.length, text.length - last.length);
    return holes.every((hole, i) => {
      if (i === holes.length - 1) return fitsText(rest, at(hole));
      const next = texts[i + 1];
      if (!next && !rest) return false;
      const end = next ? rest.indexOf(next) : 1;
      const part = rest.slice(0, end);
      rest = rest.slice(end + next.length);
      return end >= 0 && fitsText(part, at(hole));
    });
  }

  // Most faults come from trying a union's members and are never shown, so their words are put off.
  function fault(words) {
    return { faults: [{ words }], size: 0 };
  }

  function mismatch(value, type) {
    return fault(() => `expected ${cut(typeText(type), 300)}, got ${cut(describe(value), 300)}`);
  }

  function absorb(outcome, part, key) {
    outcome.size += part.size;
    if (!part.faults) return true;
    outcome.faults = [...(outcome.faults ?? []), ...part.faults.map((inner) => ({ key, inner }))].slice(0, MAX_FAULTS);
    return false;
  }

  function isFull(outcome) {
    return outcome.faults?.length === MAX_FAULTS;
  }

  function report(fault) {
    let path = "value";
    for (; fault.inner; fault = fault.inner) {
      path += isName(fault.key) ? `.${fault.key}` : `[${cut(JSON.stringify(fault.key), 60)}]`;
    }
    return `${cut(path, 200)}: ${fault.words()}`;
  }

  function typeText(type, depth = 0) {
    const inner = (index) => typeText(at(index), depth + 1);
    switch (type.kind) {
      case "unknown":
        return depth ? "unknown" : "a JSON value";
      case "literal":
        return JSON.stringify(type.value);
      case "cased":
        return `${type.name}<${inner(type.of)}>`;
      case "template":
        return `\`${type.texts.map((text, i) => (i ? `\${${inner(type.holes[i - 1])}}` : "") + text).join("")}\``;
      case "union":
        return some(type.members, (member) => typeText(at(member), depth), " | ") || "nothing";
      case "array": {
        if (depth > 2) return "[…]";
        const many = () => (at(type.rest).kind === "union" ? `(${inner(type.rest)})[]` : `${inner(type.rest)}[]`);
        if (type.rest !== null && type.head.length + type.tail.length === 0) return many();
        const head = type.head.map((item, i) => inner(item) + (i < type.required ? "" : "?"));
        return `[${[...head, ...(type.rest === null ? [] : [`...${many()}`]), ...type.tail.map(inner)].join(", ")}]`;
      }
      case "object": {
        if (depth > 1) return "{…}";
        const member = ({ name, key, type, optional }) => {
          if (name === undefined) return `[key: ${inner(key)}]: ${inner(type)}`;
          return `${label(name)}${optional ? "?" : ""}: ${inner(type)}`;
        };
        return `{ ${some([...type.properties, ...type.indexes], member, ", ")} }`;
      }
      default:
        return type.kind;
    }
  }

  // Never the value itself: it may be a secret that no shield has seen, or would know once it is cut short.
  function describe(value) {
    return value === undefined ? "nothing (undefined)" : outline(value, 0);
  }

  function outline(value, depth) {
    switch (formOf(value)) {
      case "scalar":
        return value === null ? "null" : typeof value;
      case "array":
        if (depth > 3) return "[…]";
        return value.length ? `${outline(value[0], depth + 1)}[]` : "[]";
      case "object": {
        const member = (key) => `${label(key)}: ${outline(value[key], depth + 1)}`;
        return depth > 2 ? "{…}" : `{ ${some(Object.keys(value), member, ", ")} }`.replace("{  }", "{}");
      }
      default:
        if (typeof value !== "object") return typeof value === "number" ? String(value) : typeof value;
        return tagOf(value) === "Promise" ? "Promise (add `await`)" : tagOf(value);
    }
  }

  function some(items, show, separator) {
    return [...items.slice(0, 12).map(show), ...(items.length > 12 ? ["…"] : [])].join(separator);
  }

  function isName(key) {
    return typeof key === "string" && /^[A-Za-z_$][\w$]{0,60}$/.test(key);
  }

  function label(key) {
    return isName(key) ? key : cut(JSON.stringify(key), 60);
  }

  function cut(text, length) {
    return text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;
  }

  const outcome = visit(root, shape ? shape[0] : ANY);
  return outcome.faults ? { faults: outcome.faults.map(report) } : { value: outcome.value };
}
