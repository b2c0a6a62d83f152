// Inside a capsule: `console`. Every method writes to the one log that the model is shown.

// `write` adds a line of values to the log. `stateOfScript` gives an object that lasts as long as the current script.
function makeConsole(write, stateOfScript, now) {
  const state = () => (stateOfScript().console ??= { indent: "", counts: new Map(), starts: new Map() });
  const log = (...values) => write(values, state().indent);

  function group(...label) {
    if (label.length > 0) log(...label);
    state().indent += "  ";
  }

  // One row to a line, since a drawn table costs the model more tokens and tells it no more.
  function table(rows, columns) {
    if (typeof rows !== "object" || rows === null) return log(rows);
    const isCollection = rows instanceof Map || rows instanceof Set;
    const entries = isCollection ? [...rows].entries().toArray() : Object.entries(rows);
    if (entries.length === 0) return log(rows);
    for (const [index, row] of entries) {
      if (columns && typeof row === "object" && row !== null) {
        log(`${index}:`, Object.fromEntries(columns.map((column) => [column, row[column]])));
      } else {
        log(`${index}:`, row);
      }
    }
  }

  function timeLog(label = "default", ...values) {
    const { starts } = state();
    if (starts.has(label)) log(`${label}: ${now() - starts.get(label)}ms`, ...values);
    else log(`Timer '${label}' does not exist`);
  }

  return {
    log,
    info: log,
    warn: log,
    error: log,
    debug: log,
    trace: log,
    dirxml: log,
    dir: (value) => log(value),
    table,
    assert(condition, ...values) {
      if (!condition) log(values.length > 0 ? "Assertion failed:" : "Assertion failed", ...values);
    },
    group,
    groupCollapsed: group,
    groupEnd: () => void (state().indent = state().indent.slice(2)),
    count(label = "default") {
      const { counts } = state();
      counts.set(label, (counts.get(label) ?? 0) + 1);
      log(`${label}: ${counts.get(label)}`);
    },
    countReset: (label = "default") => void state().counts.delete(label),
    time(label = "default") {
      const { starts } = state();
      if (!starts.has(label)) starts.set(label, now());
    },
    timeLog,
    timeEnd(label = "default") {
      timeLog(label);
      state().starts.delete(label);
    },
    clear() {},
  };
}
