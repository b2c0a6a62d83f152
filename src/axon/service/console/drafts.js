// Keeps what a reviewer has typed while the tab is open, so that it outlives a look at another run.

const drafts = new Map();

/** Gives the field what was last typed under `key`, and keeps what is typed from now on. Returns the field. */
export function draftField(key, field) {
  if (drafts.has(key)) field.value = drafts.get(key);
  field.addEventListener("input", () => drafts.set(key, field.value));
  return field;
}

/** Whether a field holds anything other than what it was made with. */
export function hasDraft(element) {
  const fields = [...element.querySelectorAll("input, textarea")];
  return fields.some((field) => field.value !== field.defaultValue.replace(/\r\n?/g, "\n"));
}
