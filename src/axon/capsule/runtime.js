// Inside a capsule: the steps that run a script, and the globals and tools that it finds.
// The host and this code speak through `port`, which no script can reach.

// Taken before any script runs, since a script can replace them.
const { create, defineProperty, entries, getOwnPropertyDescriptor, keys, setPrototypeOf } = Object;
const { ceil, max, min, round } = Math;
const { parse } = JSON;

const define = (object, name, value) =>
  defineProperty(object, name, { __proto__: null, value, enumerable: true, configurable: true, writable: true });
const lock = (object, name, value) =>
  defineProperty(object, name, { __proto__: null, value, configurable: false, writable: false });

// Defines the globals with these names. `make` returns them all, and is called when a script first names one.
function defineLazily(names, make) {
  let made;
  for (const name of names) {
    const get = () => (made ??= make())[name];
    const set = (value) => void define(globalThis, name, value);
    defineProperty(globalThis, name, { get, set, enumerable: true, configurable: true });
  }
}

// Calls one of the host's functions. An error that it throws, as on a full stack, would lead to the host's realm.
function fromHost(action, argument) {
  try {
    return action(argument);
  } catch {
    throw new RangeError("Maximum call stack size exceeded");
  }
}

function install(callMode, serve) {
  const port = {
    __proto__: null,
    promisePrototype: Promise.prototype,
    step: undefined,
    calls: "", // JSON, with a comma before each item, as are the next three.
    timers: "",
    cleared: "",
    logs: "",
    idle: false,
    tooManyCalls: false,
    reason: undefined,
    outcome: "",
    answer: undefined,
  };
  const determinism = makeDeterministic();
  const variables = new SharedVariables();
  let scripts = 0;
  let script = null;
  let lastSeed = null;

  // Returns the mode of calls, and sets a new one if it is given.
  function swapMode(mode) {
    const before = fromHost(callMode.get);
    if (mode !== undefined) fromHost(callMode.set, mode);
    return before;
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
    if (!script?.running && !script?.isProbed) throw new Error(`${tool} was called after the script had ended.`);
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

  function log(values, indent = "") {
    if (script.room < 0) return;
    const line = indent + show(values, script.room);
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

  async function start(body, scope) {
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

  // A script goes on while a call is open. A timer keeps it going only until its own code has ended.
  function isIdle() {
    if (script === null || !script.running || script.open > 0) return false;
    return script.timers.count === 0 || !firesTimers();
  }

  const firesTimers = () => script.state === "waiting" && !script.passedLimit;

  const threw = (message) => `{"threw":${quote(message)}}`;

  function outcome() {
    if (script.passedLimit) return threw(describe(script.passedLimit));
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
      for (const name in tools) defineLazily([name], () => namespace(tools[name].split(" ")));
    },

    run({ lines, names, shape, now, seed }, body) {
      const before = { randomState: determinism.randomState(), lastSeed };
      refuseRoundedIntegers(seed !== null); // Only a script of format 1 has no seed.
      if (seed !== null && stringify(seed) !== lastSeed) {
        lastSeed = stringify(seed);
        determinism.seed(seed);
      }
      determinism.setClock(round(now * 1000));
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
        timers: new Timers(port, determinism.now),
        wokeAt: -Infinity,
        before,
      };
      start(body, variables.scopeFor(names));
    },

    settle(result) {
      const { id, now, value, error } = setPrototypeOf(result, null);
      determinism.setClock(max(round(now * 1000), script.wokeAt));
      const waiting = script.waiting[id];
      script.waiting[id] = undefined;
      script.open--;
      if (error === undefined) return waiting.resolve(value);
      waiting.error.message = error;
      waiting.reject(waiting.error);
    },

    // Fires a timer. With an `error`, the script has passed a limit on waiting, which it cannot catch.
    wake(result) {
      const { id, error } = setPrototypeOf(result, null);
      const timer = script.timers.take(id);
      if (error !== undefined) {
        timer.error.message = error;
        script.passedLimit = timer.error;
        return;
      }
      script.wokeAt = max(determinism.now(), timer.due);
      determinism.setClock(script.wokeAt);
      timer.fire();
    },

    // The answer is read only now, so it holds what calls that were not awaited have added to it.
    finish() {
      script.running = false;
      variables.keep(script.accessors);
      if (script.state === "returned" && script.timers.count > 0) {
        log(["[The script ended before all its timers had fired. Those that were left never will.]"]);
      }
      port.outcome = outcome();
    },

    // Fires the next timers that an ended script has left, to show the calls that wait for them. None of those is made.
    probe() {
      script.isProbed = true;
      for (const timer of script.timers.takeNext()) {
        determinism.setClock(max(determinism.now(), timer.due));
        timer.fire();
      }
    },

    reject() {
      if (script.state === "threw" || script.passedLimit) return;
      port.answer = undefined;
      port.outcome = threw(`${describe(port.reason)} (in a promise that was not awaited)`);
    },

    forget() {
      variables.forgetLast();
    },

    // Undoes the last script, if that has reached nothing of the earlier ones.
    discard() {
      variables.forgetLast();
      determinism.seed(script.before.randomState);
      lastSeed = script.before.lastSeed;
    },
  };

  defineProperty(port, "idle", { get: isIdle });
  defineProperty(port, "dropsTimers", { get: () => script !== null && script.timers.count > 0 && !firesTimers() });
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
  define(globalThis, "structuredClone", structuredClone);
  defineLazily(["console"], () => ({ console: makeConsole(log, () => script, determinism.now) }));
  defineLazily(["crypto"], () => ({ crypto: makeCrypto(determinism.randomWord) }));
  defineLazily(["URL", "URLSearchParams", "TextEncoder", "TextDecoder", "atob", "btoa"], () => makeWeb(serve));
  const timerNames = ["sleep", "setTimeout", "setInterval", "clearTimeout", "clearInterval"];
  defineLazily(timerNames, () => makeTimerFunctions(() => script));
  return port;
}
