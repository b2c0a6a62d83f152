// Inside a capsule: the built-ins, the tools and the variables that scripts share.
// The host and this code speak through `port`, which no script can reach.

function install(callMode) {
  const { create, defineProperty, entries, getOwnPropertyDescriptor, keys, setPrototypeOf } = Object;
  const { parse } = JSON;
  const port = {
    __proto__: null,
    promisePrototype: Promise.prototype,
    step: undefined,
    calls: "", // JSON, with a comma before each item, as are the logs.
    logs: "",
    idle: false,
    tooManyCalls: false,
    reason: undefined,
    outcome: "",
    answer: undefined,
  };
  const determinism = makeDeterministic();
  let scope = create(null);
  let earlierScope = scope;
  let scripts = 0;
  let script = null;
  let lastSeed = null;

  const define = (object, name, value) =>
    defineProperty(object, name, { __proto__: null, value, enumerable: true, configurable: true, writable: true });
  const lock = (object, name, value) =>
    defineProperty(object, name, { __proto__: null, value, configurable: false, writable: false });

  // Returns the mode of calls, and sets a new one if it is given.
  // An error thrown in the host's functions, as on a full stack, would lead a script to the host's realm.
  function swapMode(mode) {
    try {
      const before = callMode.get();
      if (mode !== undefined) callMode.set(mode);
      return before;
    } catch {
      throw new RangeError("Maximum call stack size exceeded");
    }
  }

  function inMode(mode, action) {
    const before = swapMode(mode);
    try {
      return action();
    } finally {
      swapMode(before);
    }
  }

  // Queues a tool call for the host, and returns the promise that a `settle` step ends.
  function call(tool, values) {
    if (!script?.running) throw new Error(`${tool} was called after the script had ended.`);
    let count = values.length;
    while (count > 0 && values[count - 1] === undefined) count--;
    const text = encodeArguments(values, count, tool);
    if (script.made >= LIMITS.calls) {
      port.tooManyCalls = true;
      throw new RangeError("Too many tool calls.");
    }
    const mode = swapMode();
    // Made now, so that a failure names the line of the call.
    const waiting = { error: new Error(), resolve: null, reject: null };
    const promise = new Promise((resolve, reject) => {
      waiting.resolve = resolve;
      waiting.reject = reject;
    });
    port.calls += `,[${script.made},${quote(tool)},${text},"${mode}"]`;
    script.waiting[script.made++] = waiting;
    script.open++;
    return promise;
  }

  function namespace(tools) {
    const made = new Map([["", {}]]);
    function place(path, value) {
      const dot = path.lastIndexOf(".");
      const parent = path.slice(0, Math.max(dot, 0));
      define(made.get(parent) ?? place(parent, {}), path.slice(dot + 1), value);
      made.set(path, value);
      return value;
    }
    // Sorted, so that a tool that is also a namespace comes before its members.
    for (const tool of tools.sort()) place(tool, (...values) => call(tool, values));
    return made.get("");
  }

  function log(...values) {
    if (script.room < 0) return;
    const line = show(values, script.room);
    script.room -= line.length + 1;
    port.logs += `,${quote(line)}`;
    if (script.room < 0) port.logs += `,${quote(`[The log was cut at ${LIMITS.log} characters.]`)}`;
  }

  function narrow(shape, value) {
    const checked = conform(value, parse(shape), isRoundedInteger);
    if (checked.faults) throw new TypeError(checked.faults.join("\n"));
    return checked.value;
  }

  // The frames are the host's objects, so they are handed to no function that a script could replace.
  // Keeping only the script's own lines also makes a stack the same on every machine.
  function formatStack(error, frames) {
    let stack = "";
    try {
      for (let i = 0; i < frames.length; i++) {
        const line = frames[i].getFileName() === script.file && script.lines[frames[i].getLineNumber() - 1];
        if (line) stack += `\n    at line ${line}`;
      }
    } catch {
      stack = "";
    }
    return `${error.name}: ${error.message}${stack}`;
  }

  function describe(thrown) {
    try {
      if (!Error.isError(thrown)) return show([thrown], LIMITS.log);
      const line = /(?:\n {4}at line (\d+))(?:\n {4}at line \d+)*$/.exec(thrown.stack)?.[1];
      const message = show([thrown.name === "Error" && thrown.message ? thrown.message : thrown], LIMITS.log);
      return line ? `line ${line}: ${message}` : message;
    } catch {
      return "The script threw a value that cannot be shown.";
    }
  }

  async function start(body) {
    const own = script;
    const keep = (accessors) => (own.accessors = accessors);
    try {
      await body(scope, keep)();
      own.state = "returned";
    } catch (error) {
      own.state = "threw";
      own.error = error;
    }
  }

  function keepVariables() {
    earlierScope = scope;
    scope = create(scope);
    const names = keys(script.accessors);
    for (let i = 0; i < names.length; i++) {
      try {
        script.accessors[names[i]];
      } catch {
        continue; // The script threw before it set this one.
      }
      // A descriptor must not inherit a `value` that a script gave to Object.prototype.
      defineProperty(scope, names[i], setPrototypeOf(getOwnPropertyDescriptor(script.accessors, names[i]), null));
    }
  }

  const threw = (message) => `{"threw":${quote(message)}}`;

  function outcome() {
    if (script.state === "threw") return threw(describe(script.error));
    if (script.state === "waiting") return threw("The script waits for a promise that can never settle.");
    if (!script.answered) return "{}";
    try {
      const { value, faults } = conform(script.answer, parse(script.shape));
      if (faults) return `{"faults":${encodeAnswer(faults)}}`;
      port.answer = encodeAnswer(value);
      return "{}";
    } catch (error) {
      return error instanceof NotJson ? `{"faults":[${quote(error.message)}]}` : threw(describe(error));
    }
  }

  const steps = {
    open({ tools, seed, constants }) {
      determinism.seed(seed);
      for (const [name, value] of entries(constants)) define(globalThis, name, value);
      // A script uses few of its tools, so a namespace is built when it is first named.
      for (const name in tools) {
        let built;
        const get = () => (built ??= namespace(tools[name].split(" "))[name]);
        defineProperty(globalThis, name, { get, enumerable: true, configurable: true });
      }
    },

    run({ lines, shape, now, seed }, body) {
      refuseRoundedIntegers(seed !== null); // Only a script of format 1 has no seed.
      if (seed !== null && stringify(seed) !== lastSeed) {
        lastSeed = stringify(seed);
        determinism.seed(seed);
      }
      determinism.setClock(now);
      script = {
        __proto__: null,
        file: `script-${scripts++}`,
        lines,
        shape,
        running: true,
        state: "waiting",
        accessors: {},
        waiting: create(null),
        made: 0,
        open: 0,
        room: LIMITS.log,
      };
      start(body);
    },

    settle(result) {
      const { id, now, value, error } = setPrototypeOf(result, null);
      determinism.setClock(now);
      const waiting = script.waiting[id];
      script.waiting[id] = undefined;
      script.open--;
      if (error === undefined) return waiting.resolve(value);
      waiting.error.message = error;
      waiting.reject(waiting.error);
    },

    // The answer is read only now, so it holds what calls that were not awaited have added to it.
    finish() {
      script.running = false;
      keepVariables();
      port.outcome = outcome();
    },

    reject() {
      if (script.state === "threw") return;
      port.answer = undefined;
      port.outcome = threw(`${describe(port.reason)} (in a promise that was not awaited)`);
    },

    forget() {
      scope = earlierScope;
    },
  };

  defineProperty(port, "idle", { get: () => script !== null && script.running && script.open === 0 });
  lock(Error, "prepareStackTrace", formatStack);
  lock(globalThis, "Error", Error);
  lock(globalThis, "__step", (body) => {
    if (port.step === undefined) return;
    const step = parse(port.step);
    port.step = undefined;
    steps[step[0]](step[1], body);
  });
  lock(globalThis, "__answer", (value) => {
    script.answered = true;
    script.answer = value;
  });
  lock(globalThis, "__parse", narrow);
  lock(globalThis, "__ask", (type, prompt, data) => call("ask", [type, prompt, data ?? null]));
  define(globalThis, "again", (action) => inMode("again", action));
  define(globalThis, "earlier", (action) => inMode("earlier", action));
  define(globalThis, "console", { log, error: log, warn: log, info: log, debug: log });
  return port;
}
