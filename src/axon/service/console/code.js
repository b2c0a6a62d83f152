// Shows scripts, values and plain text. Long ones are cut until they are asked for.

import { button, fill, h } from "./dom.js";
import { exactText, readableText } from "./unseen.js";
import { counted } from "./words.js";

const MAX_LINE = 90;
const SHORT_CHARACTERS = 1500;
const SHORT_LINES = 16;
const MAX_COLOURED = 100_000;

const KEYWORDS =
  "async await break catch const continue else for function if in let new of return throw try type while";
const TOKEN = new RegExp(
  [
    /(?<comment>\/\/.*)/.source,
    /(?<key>"(?:[^"\\\n]|\\.)*"(?=:))/.source,
    /(?<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\\n]|\\.)*`)/.source,
    /(?<literal>\b(?:\d[\d_.]*|true|false|null)\b)/.source,
    `(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`,
  ].join("|"),
  "g",
);

/** The nodes of a script or of JSON, in colours. `toNodes` says which unseen characters get a badge. */
function coloured(text, toNodes = readableText) {
  if (text.length > MAX_COLOURED) return toNodes(text);
  const pieces = [];
  let end = 0;
  for (const found of text.matchAll(TOKEN)) {
    const kind = Object.keys(found.groups).find((name) => found.groups[name]);
    pieces.push(toNodes(text.slice(end, found.index)), h(`span.${kind}`, null, toNodes(found[0])));
    end = found.index + found[0].length;
  }
  return [...pieces, toNodes(text.slice(end))];
}

const colouredExactly = (text) => coloured(text, exactText);
const numbered = (text) => text.split("\n").map((line) => h("span.line", null, coloured(line), "\n"));

/** The whole text of each element that shows only a part of it until it is opened. */
const wholeTexts = new WeakMap();

/** All the text that an element shows, and all that opening its parts would show. */
export function textOf(element) {
  const parts = [...element.querySelectorAll(".partial")];
  return [element.textContent, ...parts.map((part) => wholeTexts.get(part))].join("\n");
}

function block(classes, text, render) {
  const short = text.slice(0, SHORT_CHARACTERS).split("\n", SHORT_LINES).join("\n");
  const pre = h(`pre${classes}`, null, render(short));
  if (short === text) return pre;
  const label = `Show all ${counted(text.length, "character")}`;
  const more = button(".link", label, () => {
    const isWhole = pre.classList.toggle("whole");
    fill(pre, render(isWhole ? text : short));
    fill(more, isWhole ? "Show less" : label);
  });
  const element = h("div.partial", null, pre, more);
  wholeTexts.set(element, text);
  return element;
}

/** Text that stays behind its label until it is asked for. */
export function folded(label, text) {
  const element = h("details.partial", null, h("summary", null, label));
  element.addEventListener("toggle", () => element.append(plain(text)), { once: true });
  wholeTexts.set(element, text);
  return element;
}

/** Only ASCII shares a line, since right-to-left text could reorder its neighbours. */
const fits = (line) => line.length <= MAX_LINE && /^[ -~]*$/.test(line);

/** A value as JSON, on one line if it fits. */
export function asJson(data) {
  const spread = JSON.stringify(data, null, 2);
  const line = spread.replace(/\n */g, " ");
  return fits(line) ? line : spread;
}

/** The text of a call. Its arguments are a list, or an object that has them by name. */
function callText(tool, args) {
  let each = Object.entries(args).map(([name, value]) => `${name}: ${asJson(value)}`);
  if (Array.isArray(args)) each = args.map(asJson);
  const line = each.join(", ");
  if (each.length < 2 || fits(line)) return `${tool}(${line})`;
  return `${tool}(\n  ${each.join(",\n").replaceAll("\n", "\n  ")}\n)`;
}

// Each of these gives a block that is cut while it is long.
export const plain = (text) => block(".code", text, readableText);
export const prose = (text) => block(".prose", text, readableText);
export const json = (data) => block(".code", asJson(data), coloured);
export const value = (data) => (typeof data === "string" ? prose(data) : json(data));
export const script = (source) => block(".code.script", source.replaceAll("\r\n", "\n").trimEnd(), numbered);
export const call = (tool, args) => block(".code", callText(tool, args), colouredExactly);

/** JSON text that a reviewer decides on. It is never cut, and every unseen character in it has a badge. */
export const exactJson = (text) => h("pre.exact", null, colouredExactly(text));

/** A value that a reviewer decides on, with a line for each of its parts. */
export const exactValue = (data) => exactJson(JSON.stringify(data, null, 2));
