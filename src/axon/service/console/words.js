// Puts figures, times and states into words.

import { h } from "./dom.js";

export const TONES = {
  running: "busy",
  escalated: "wait",
  hibernated: "wait",
  done: "good",
  forged: "good",
  failed: "bad",
  exhausted: "bad",
  blocked: "bad",
  cancelled: "plain",
};

export const project = { currency: "" };

export const chip = (text, tone = "plain") => h(`span.chip.${tone}`, null, text);
export const status = (name) => chip(name, TONES[name]);
export const spaced = (name) => name.replaceAll("_", " ");
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function money(amount) {
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: Number(amount) < 0.001 ? 6 : 4 };
  return `${Number(amount).toLocaleString("en", digits)} ${project.currency}`;
}

export function duration(seconds) {
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))} s`;
  const [size, large, small] = seconds < 3600 ? [1, "min", "s"] : [60, "h", "min"];
  const whole = Math.floor(seconds / size);
  return `${Math.floor(whole / 60)} ${large}${whole % 60 ? ` ${whole % 60} ${small}` : ""}`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 60) return minutes < 1 ? "just now" : `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

export const BUDGETS = {
  max_iterations: { label: "Iterations", say: number },
  max_tokens: { label: "Tokens", say: number },
  max_time: { label: "Time", say: duration },
  max_cost: { label: "Cost", say: money },
};

export function limits(budgets) {
  const set = Object.entries(BUDGETS).filter(([name]) => budgets[name] != null);
  return set.map(([name, { label, say }]) => `${label} ${say(budgets[name])}`).join(" · ");
}
