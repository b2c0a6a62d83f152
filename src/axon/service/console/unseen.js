// Finds the characters that have no ink or that reorder what has, and shows each as its code.

/** All such characters, except a space, a tab and a line's end. */
const UNSEEN = /(?![ \t\n]|\r\n)[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/u.source;

const scripts = (names) => `[${names.map((name) => `\\p{Script_Extensions=${name}}`).join("")}]`;
const RIGHT_TO_LEFT = scripts(["Arabic", "Hebrew", "Syriac", "Thaana"]);
const USES_JOINERS = scripts([
  ...["Arabic", "Syriac", "Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya"],
  ...["Tamil", "Telugu", "Kannada", "Malayalam", "Sinhala", "Myanmar", "Khmer"],
]);

/** The uses of those characters that belong to ordinary writing. */
const ORDINARY = [
  /\p{Extended_Pictographic}\uFE0E/v.source,
  /(?=\p{Emoji})\p{RGI_Emoji}/v.source,
  /\p{Extended_Pictographic}\uFE0F/v.source,
  `(?<=${USES_JOINERS})[\\u200C\\u200D]`,
  `(?<=${RIGHT_TO_LEFT})[\\u200E\\u200F\\u061C]`,
  `[\\u200E\\u200F\\u061C](?=${RIGHT_TO_LEFT})`,
  /[\u00A0\u2009\u202F\u3000]/v.source,
].join("|");

const EVERY_UNSEEN = new RegExp(`(?<unseen>(?:${UNSEEN})+)`, "gv");
const UNUSUAL_UNSEEN = new RegExp(`${ORDINARY}|(?<unseen>(?:${UNSEEN})+)`, "gv");

const codeOf = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

function badge(characters) {
  const mark = document.createElement("mark");
  mark.className = "unseen";
  mark.title = "A character that would not be seen";
  mark.textContent = Array.from(characters, codeOf).join(" ");
  return mark;
}

function withBadges(text, pattern) {
  const nodes = [];
  let end = 0;
  for (const found of text.matchAll(pattern)) {
    if (!found.groups.unseen) continue;
    nodes.push(new Text(text.slice(end, found.index)), badge(found[0]));
    end = found.index + found[0].length;
  }
  nodes.push(new Text(text.slice(end)));
  return nodes;
}

/** The nodes for text in which every character counts, such as a call's arguments. */
export function exactText(text) {
  return withBadges(text, EVERY_UNSEEN);
}

/** The nodes for text that is only read. Emoji, and the joiners that Persian or Hindi need, stay whole. */
export function readableText(text) {
  if (text.search(EVERY_UNSEEN) < 0) return [new Text(text)];
  return withBadges(text, UNUSUAL_UNSEEN);
}
