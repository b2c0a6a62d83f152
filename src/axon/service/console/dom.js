// Builds and updates the page. Every string becomes a text node, so nothing that a model or a tool wrote is markup.

import { readableText } from "./unseen.js";

/** Makes an element from a `spec` such as "p.muted". An attribute that is a function is a listener, as `onclick`. */
export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

/** Replaces an element's children. Lists are flattened, and what is false, null or empty is left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity).filter(Boolean)) {
    if (typeof child === "string") readableText(child).forEach((node) => element.append(node));
    else element.append(child);
  }
  return element;
}

const shown = new WeakMap();

/** Fills the element anew only when `state` has changed, which spares a selection and a screen reader. */
export function refill(element, state, content) {
  const key = JSON.stringify(state);
  if (shown.get(element) !== key) fill(element, content());
  shown.set(element, key);
  return element;
}

/** Makes `text` all that the element holds, unless it is so already. */
export function setText(element, text) {
  refill(element, text ?? "", () => text);
}

/** Makes `wanted` the children. The child that has the focus is never moved or removed, since that would drop it. */
function arrange(parent, wanted) {
  const keep = new Set(wanted);
  const hasFocus = (child) => child.contains(document.activeElement);
  for (const child of [...parent.children]) {
    if (!keep.has(child) && !hasFocus(child)) child.remove();
  }
  let next = parent.firstElementChild;
  for (const child of wanted) {
    while (next && !keep.has(next)) next = next.nextElementSibling;
    if (child === next || hasFocus(child)) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** Gives a function that shows items as children of `parent`, and keeps each item's element from call to call. */
export function keyed(parent, keyOf, make, update = () => {}) {
  let elements = new Map();
  return (items) => {
    elements = new Map(items.map((item) => [keyOf(item), elements.get(keyOf(item)) ?? make(item)]));
    for (const item of items) update(elements.get(keyOf(item)), item);
    arrange(parent, [...elements.values()]);
  };
}

/** Enables or disables a button. The attribute `disabled` would take the focus away from a button that has it. */
export function enable(button, enabled) {
  button.setAttribute("aria-disabled", !enabled);
}

/** Makes a button that calls `act` when it is pressed, unless it is disabled. `classes` are such as ".primary". */
export function button(classes, label, act) {
  function onclick() {
    if (element.ariaDisabled !== "true") act();
  }
  const element = h(`button${classes}`, { type: "button", onclick }, label);
  return element;
}
