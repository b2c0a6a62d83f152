// A call's arguments as a reviewer sees them, and the fields in which a reviewer changes them.

import * as code from "./code.js";
import { fill, h } from "./dom.js";
import { draftField } from "./drafts.js";
import { exactText } from "./unseen.js";

const MAX_ROWS = 8;

const row = (name, ...content) => h("div", null, h("dt", null, exactText(name)), h("dd", null, content));

/** Says where each doubtful value in an argument came from. One that is the whole argument is not repeated. */
function origins(name, whole, doubtful) {
  const own = doubtful.filter(({ argument }) => argument === name);
  return own.map(({ value, origin }) => {
    return h("div.origin", null, value === whole ? "This" : code.exactValue(value), ` ${origin}.`);
  });
}

/** A table with a caption, and a row for each argument. Those in a list are numbered. */
export function argumentTable(caption, args, doubtful = []) {
  let named = Object.entries(args);
  if (Array.isArray(args)) named = args.map((value, index) => [`argument ${index + 1}`, value]);
  const rows = named.map(([name, value]) => row(name, code.exactValue(value), origins(name, value, doubtful)));
  if (!rows.length) return subject(caption, h("p.muted", null, "No arguments"));
  return subject(caption, h("dl.arguments", null, rows));
}

/** The box that holds what a question is about. */
export function subject(caption, content) {
  return h("figure.subject", null, h("figcaption", null, caption), content);
}

/** Shows each change beside the value that it replaces. A change is a name, and the new value as JSON text. */
export function changeTable(args, changes) {
  const rows = changes.map(([name, json]) =>
    row(name, h("del", null, code.exactValue(args[name] ?? null)), h("ins", null, code.exactJson(json))),
  );
  return h("dl.arguments.changes", null, rows);
}

/** The field for one argument. Text is edited as it is, and any other value as JSON. */
function argumentField(draftKey, name, value) {
  const isText = typeof value === "string";
  const original = isText ? value : code.asJson(value);
  const rows = Math.min(original.split("\n").length, MAX_ROWS);
  const field = draftField(`${draftKey} ${name}`, h("textarea", { rows, spellcheck: "false" }, new Text(original)));
  // A text area turns each line's end into "\n", which is no change by the reviewer.
  const unchanged = original.replace(/\r\n?/g, "\n");
  return {
    name,
    element: h("label", null, exactText(name), field),
    isChanged: () => field.value !== unchanged,
    json: () => (isText ? JSON.stringify(field.value) : field.value.trim()),
  };
}

/** The fields for a call's named arguments, above a preview of what has been changed. */
export function argumentEditor(draftKey, args) {
  const fields = Object.entries(args).map(([name, value]) => argumentField(draftKey, name, value));
  const preview = h("div.edits");
  const changes = () => fields.filter((field) => field.isChanged()).map((field) => [field.name, field.json()]);

  function showPreview() {
    fill(preview, changes().length > 0 && subject("Your changes", changeTable(args, changes())));
  }

  /** The changes as a JSON object's text. Numbers stay as they were typed, since parsing could round them. */
  function json() {
    if (!changes().length) throw new Error("No argument is changed. To approve the call as it is, close this form.");
    for (const [name, text] of changes()) {
      try {
        JSON.parse(text);
      } catch {
        throw new Error(`The value of ${name} must be JSON, such as 12.5, true or "text".`);
      }
    }
    return `{${changes().map(([name, text]) => `${JSON.stringify(name)}:${text}`).join(",")}}`;
  }

  showPreview();
  const inputs = h("div.editor", { oninput: showPreview }, fields.map((field) => field.element));
  return { content: [inputs, preview], json };
}
