// Shows scripts, values and plain text. Long ones are cut until they are asked for.

import { button, fill, h } from "./dom.js";
import { counted } from "./words.js";

const LINE = 90;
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

/** Only ASCII shares a line, since right-to-left text could reorder its neighbours. */
const fits = (line, width) => line.length <= width && /^[ -~]*$/.test(line);

function spelled(data, width = LINE) {
  const spread = JSON.stringify(data, null, 2);
  const line = spread.replace(/\n */g, " ");
  return fits(line, width) ? line : spread;
}

function callText(tool, args, width = LINE) {
  const each = args.map((argument) => spelled(argument, width));
  const line = each.join(", ");
  if (each.length < 2 || fits(line, width)) return `${tool}(${line})`;
  return `${tool}(\n  ${each.join(",\n").replaceAll("\n", "\n  ")}\n)`;
}

const numbered = (text) => text.split("\n").map((line) => h("span.line", null, coloured(line), "\n"));

export const plain = (text) => block(".code", text, (part) => part);
export const prose = (text) => block(".prose", text, (part) => part);
export const json = (data) => block(".code", spelled(data), coloured);
export const value = (data) => (typeof data === "string" ? prose(data) : json(data));
export const script = (source) => block(".code.script", source.replaceAll("\r\n", "\n").trimEnd(), numbered);
export const call = (tool, args) => block(".code", callText(tool, args), coloured);

// What a reviewer decides on is never cut, and has a line for each value.
export const wholeCall = (tool, args) => h("pre.code.exact", null, coloured(callText(tool, args, 0)));
export const wholeValue = (data) => h("pre.code.exact", null, coloured(spelled(data, 0)));
