// Builds and updates the page. Every string becomes a text node, so nothing that a model or a tool wrote is markup.

// All that has no ink or reorders what has, except a space, a tab and a line's end.
const UNSEEN = /((?:(?![ \t\n]|\r\n)[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;

export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (typeof child === "string") spell(element, child);
    else if (child) element.append(child);
  }
  return element;
}

function spell(element, text) {
  text.split(UNSEEN).forEach((piece, index) => {
    if (index % 2 === 0) return piece && element.append(piece);
    const codes = Array.from(piece, (each) => `U+${each.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`);
    element.append(h("mark.unseen", { title: "A character that would not be seen" }, codes.join(" ")));
  });
}

const shown = new WeakMap();

/** Fills the element anew only when `state` has changed, which spares a selection and a screen reader. */
export function refill(element, state, content) {
  const key = JSON.stringify(state);
  if (shown.get(element) !== key) fill(element, content());
  shown.set(element, key);
  return element;
}

/** Makes `wanted` the children. The child that has the focus is never moved or removed, since that would drop it. */
export function arrange(parent, wanted) {
  const keep = new Set(wanted);
  const focused = (child) => child.contains(document.activeElement);
  for (const child of [...parent.children]) if (!keep.has(child) && !focused(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of wanted) {
    while (next && !keep.has(next)) next = next.nextElementSibling;
    if (child === next || focused(child)) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** Gives a function that shows items as children of `parent`, and keeps each item's element from call to call. */
export function keyed(parent, keyOf, make, update) {
  let elements = new Map();
  return (items) => {
    elements = new Map(items.map((item) => [keyOf(item), elements.get(keyOf(item)) ?? make(item)]));
    for (const item of items) update(elements.get(keyOf(item)), item);
    arrange(parent, [...elements.values()]);
  };
}

/** `disabled` would take the focus away from a button that has it. */
export function enable(button, enabled) {
  button.setAttribute("aria-disabled", !enabled);
}

export function button(spec, label, act) {
  const onclick = () => element.getAttribute("aria-disabled") !== "true" && act();
  const element = h(`button${spec}`, { type: "button", onclick }, label);
  return element;
}
