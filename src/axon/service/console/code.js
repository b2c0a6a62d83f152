// Shows scripts, values and plain text. Long ones are cut until they are asked for.

import { button, fill, h } from "./dom.js";
import { counted } from "./words.js";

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

function coloured(text) {
  if (text.length > MAX_COLOURED) return [text];
  const pieces = [];
  let end = 0;
  for (const found of text.matchAll(TOKEN)) {
    const kind = Object.keys(found.groups).find((name) => found.groups[name]);
    pieces.push(text.slice(end, found.index), h(`span.${kind}`, null, found[0]));
    end = found.index + found[0].length;
  }
  return [...pieces, text.slice(end)];
}

function block(spec, text, render) {
  const short = text.slice(0, SHORT_CHARACTERS).split("\n", SHORT_LINES).join("\n");
  const element = h(`pre${spec}`, null, render(short));
  if (short === text) return element;
  const label = `Show all ${counted(text.length, "character")}`;
  const more = button(".link", label, () => {
    const whole = element.classList.toggle("whole");
    fill(element, render(whole ? text : short));
    fill(more, whole ? "Show less" : label);
  });
  return h("div", null, element, more);
}

/** On one line if it is short and plain ASCII. Right-to-left text could reorder its neighbours on a line. */
function spelled(data) {
  const spread = JSON.stringify(data, null, 2);
  const line = spread.replace(/\n */g, " ");
  return line.length <= 90 && /^[ -~]*$/.test(line) ? line : spread;
}

function callText(tool, args) {
  const each = args.map(spelled);
  if (each.length < 2 || /^[ -~]{0,90}$/.test(each.join(", "))) return `${tool}(${each.join(", ")})`;
  return `${tool}(\n  ${each.join(",\n").replaceAll("\n", "\n  ")}\n)`;
}

const numbered = (text) => text.split("\n").map((line) => h("span.line", null, coloured(line), "\n"));

export const plain = (text) => block(".code", text, (part) => part);
export const prose = (text) => block(".prose", text, (part) => part);
export const json = (data) => block(".code", spelled(data), coloured);
export const value = (data) => (typeof data === "string" ? prose(data) : json(data));
export const script = (source) => block(".code.script", source.replaceAll("\r\n", "\n").trimEnd(), numbered);
export const call = (tool, args) => block(".code", callText(tool, args), coloured);

// What a reviewer decides on is never cut.
export const wholeCall = (tool, args) => h("pre.code.exact", null, coloured(callText(tool, args)));
export const wholeValue = (data) => h("pre.code.exact", null, coloured(spelled(data)));
