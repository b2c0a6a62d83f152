// Buttons that decide something. Each takes a press only if that press can have been meant for it.
//
// - It is disabled for a moment after it appears or moves, unless typing in its own card moved it.
// - It refuses the first click of a pointer that has rested since before it came.
// - It ignores the second click of a double click, and a key that is held down.

import { enable, h } from "./dom.js";

const SETTLE_MILLISECONDS = 600;
const CHECK_MILLISECONDS = 100;
const TOO_SOON = "This button had only just appeared or moved, so nothing was sent. Read this, and press again.";
const CAME_UNDER_POINTER = "This button came under your pointer, so nothing was sent. Read this, and press again.";

/** For each button: whether it `isAllowed`, its last visible `place`, and when it got there and was last hidden. */
const states = new WeakMap();
let aimedAt = -Infinity;
/** The card in which something was typed, while the page reacts to that. */
let typedIn = null;

function noteAim() {
  aimedAt = performance.now();
}

/** Where a button is in its run's page, which scrolling does not change. Null if no one can see it. */
function placeOf(button) {
  if (document.hidden || !button.checkVisibility({ visibilityProperty: true })) return null;
  const own = button.getBoundingClientRect();
  const page = button.closest(".run").getBoundingClientRect();
  return `${Math.round(own.left - page.left)} ${Math.round(own.top - page.top)}`;
}

/** Enables or disables a button by where it is now, and says whether it is enabled. */
function check(button) {
  const state = states.get(button);
  const place = placeOf(button);
  const now = performance.now();
  if (place === null || state.wasHidden) state.hiddenAt = now;
  if (place !== null && place !== state.place) {
    state.place = place;
    if (!typedIn?.contains(button)) state.arrivedAt = now;
  }
  state.wasHidden = place === null;
  const isSettled = now - Math.max(state.arrivedAt, state.hiddenAt) >= SETTLE_MILLISECONDS;
  enable(button, state.isAllowed && isSettled);
  return state.isAllowed && isSettled;
}

function checkAll() {
  document.querySelectorAll("button.guarded").forEach(check);
}

/** Makes such a button, disabled until `allow` is called. `explain` is given the reason for a refused click. */
export function guardedButton(classes, label, { act, explain }) {
  const state = { isAllowed: false, place: null, arrivedAt: 0, hiddenAt: 0, wasHidden: true };

  function refuse(reason) {
    noteAim(); // The reviewer has now been told, so the next click is meant.
    explain(reason);
  }

  function onclick(click) {
    if (!state.isAllowed || click.detail > 1) return;
    if (!check(button)) refuse(TOO_SOON);
    else if (click.pointerType === "mouse" && aimedAt < state.arrivedAt) refuse(CAME_UNDER_POINTER);
    else act();
  }

  function onkeydown(key) {
    if (key.repeat && key.key !== "Tab") key.preventDefault();
  }

  const button = h(`button.guarded${classes}`, { type: "button", onclick, onkeydown }, label);
  states.set(button, state);
  enable(button, false);
  return button;
}

/** Says whether a guarded button may be pressed, once it has settled. */
export function allow(button, isAllowed) {
  states.get(button).isAllowed = isAllowed;
  check(button);
}

let pointer = null;
addEventListener("pointermove", ({ screenX, screenY }) => {
  const position = `${screenX} ${screenY}`;
  if (position !== pointer) noteAim();
  pointer = position;
});
addEventListener("wheel", noteAim, { passive: true });
addEventListener("input", ({ target }) => (typedIn = target.closest(".card")), { capture: true });
addEventListener("input", () => {
  checkAll();
  typedIn = null;
});
document.addEventListener("visibilitychange", checkAll);
// A change to the page disables a button at once if it has moved it.
new MutationObserver(checkAll).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden"] });
setInterval(checkAll, CHECK_MILLISECONDS);
