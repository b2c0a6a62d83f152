// The plot of a month's spending by day. It is an SVG with attributes and classes only, as the page's policy demands.
//
// Positions across are percentages and those down are pixels, so the plot fits any width and its text keeps its size.

import { h } from "./dom.js";
import { rounded } from "./spending.js";

const HEIGHT = 230;
const TOP = 22;
const BOTTOM = HEIGHT - 24;
const MOST_STEPS = 5;
/** The part of a day's width that its bar fills. */
const BAR = 0.7;
const THINNEST_BAR_PIXELS = 1.5;

function svg(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Returns round amounts from zero up to `highest` or just above it. */
function ticksUpTo(highest) {
  const power = 10 ** Math.floor(Math.log10(highest / MOST_STEPS));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size * MOST_STEPS >= highest);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, index) => index * step);
}

function tickLabel(amount) {
  return amount.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

function describeDay(day, { total, other, unpriced_calls }) {
  const parts = [`${day}: ${rounded(total)}`];
  if (Number(other)) parts.push(`${rounded(other)} of it in no kept run`);
  if (unpriced_calls) parts.push("and calls of unknown cost");
  return parts.join(", ");
}

/** Draws one day: its bar in two parts, its number, and a mark if a cost is unknown. `y` places an amount. */
function column({ day, spent, index, count, isToday, y }) {
  const across = (fraction) => `${((index + fraction) / count) * 100}%`;
  const width = (fraction) => `${(fraction / count) * 100}%`;
  let top = BOTTOM;
  function stack(kind, amount) {
    if (!Number(amount)) return null;
    const height = Math.max(BOTTOM - y(Number(amount)), THINNEST_BAR_PIXELS);
    top -= height;
    return svg(`rect.${kind}`, { x: across((1 - BAR) / 2), width: width(BAR), y: top, height });
  }
  const bars = [stack("in-runs", spent.runs), stack("in-no-run", spent.other)];
  const number = svg("text.date", { x: across(0.5), y: HEIGHT - 6 }, String(index + 1));
  number.classList.toggle("today", isToday);
  number.classList.toggle("minor", index % 5 !== 4 && index !== 0);
  return svg(
    "g.column",
    {},
    svg("title", {}, describeDay(day, spent)),
    svg("rect.backdrop", { x: across(0), width: width(1), y: TOP, height: BOTTOM - TOP }),
    bars,
    spent.unpriced_calls > 0 && svg("text.unknown", { x: across(0.5), y: top - 5 }, "?"),
    number,
  );
}

function legend(figures, limit) {
  const entry = (kind, label) => h("li", null, h(`span.key.${kind}`), label);
  return h(
    "ul.legend.muted",
    null,
    entry("in-runs", "Runs"),
    figures.some((spent) => Number(spent.other)) && entry("in-no-run", "In no kept run"),
    limit !== null && entry("limit", `Daily limit, ${rounded(limit)}`),
    figures.some((spent) => spent.unpriced_calls) && h("li", null, h("b.unknown", null, "?"), "Calls of unknown cost"),
  );
}

/** Returns the plot of the answer of `GET /v1/spending`, with its legend. */
export function plot({ days, today, currency }) {
  const figures = Object.values(days);
  const [{ limit }] = figures;
  const ticks = ticksUpTo(Math.max(Number(limit), ...figures.map((spent) => Number(spent.total))) || 1);
  const y = (amount) => BOTTOM - (amount / ticks.at(-1)) * (BOTTOM - TOP);
  const rule = (kind, amount) => svg(`line.${kind}`, { x1: 0, x2: "100%", y1: y(amount), y2: y(amount) });
  const columns = Object.entries(days).map(([day, spent], index) =>
    column({ day, spent, index, count: figures.length, isToday: day === today, y })
  );
  const drawing = svg(
    "svg",
    { width: "100%", height: HEIGHT, role: "img", "aria-label": "Spending by day. The table below has its figures." },
    svg("text.tick", { x: -8, y: 4 }, currency),
    ticks.map((amount) => rule("grid", amount)),
    ticks.map((amount) => svg("text.tick", { x: -8, y: y(amount) + 4 }, tickLabel(amount))),
    columns,
    limit !== null && rule("limit", Number(limit)),
  );
  return h("figure.plot", null, drawing, legend(figures, limit));
}
