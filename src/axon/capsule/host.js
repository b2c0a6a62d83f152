// Deno's side of the pipe: holds one vm context for each capsule, and plays steps in it.
//
// A request is one line: a header and its steps, each in JSON, with tabs between them. Its reply is one line of JSON.
// Nothing here reads a property of a script's value, since a getter would run outside the time limit.

import { AsyncLocalStorage } from "node:async_hooks";
import { cpuUsage } from "node:process";
import { setImmediate } from "node:timers";
import { isProxy } from "node:util/types";
import { getHeapStatistics } from "node:v8";
import vm from "node:vm";
import { serve } from "./services.js";

const requests = readLines();
const { conformCode, preludeCode, limits } = JSON.parse(requests.next().value);
const conformSource = `(() => { "use strict"; ${conformCode}\nreturn conform; })()`;
const conform = vm.runInThisContext(conformSource);
const prelude = new vm.Script(
  `(function (callMode, serve) { "use strict";
    // A tool may take one of these names.
    const { Array, Error, JSON, Map, Math, Number, Object, Promise, Reflect, Set, String, Symbol } = globalThis;
    const LIMITS = ${JSON.stringify(limits)};
    const conform = ${conformSource};
    ${preludeCode}
    return install(callMode, serve);
  })`,
  { filename: "prelude" },
);
const STEP = new vm.Script("__step()", { filename: "prelude" });
const WORK = new vm.Script("work()", { filename: "prelude" });
const timeoutContext = vm.createContext(vm.constants.DONT_CONTEXTIFY);

// Only V8 can follow `again` and `earlier` across an await. The prelude keeps these two functions to itself.
const modeStorage = new AsyncLocalStorage();
const callMode = {
  get: () => modeStorage.getStore() ?? "plain",
  set: (mode) => void modeStorage.enterWith(mode === "again" || mode === "earlier" ? mode : "plain"),
};

const capsules = new Map();
const byPromisePrototype = new WeakMap();

// Ends a capsule. Its message is the `LossCause` that process.py reports.
class LimitExceeded extends Error {}

// One vm context, with the time and the memory that its scripts have used.
class Capsule {
  rejections = new Map();
  running = false;
  #context = vm.createContext(vm.constants.DONT_CONTEXTIFY, {
    codeGeneration: { strings: false, wasm: false },
    microtaskMode: "afterEvaluate",
  });
  #port = prelude.runInContext(this.#context)(callMode, serve);
  #scripts = 0;
  #shape = null;
  #deadline = 0;
  #bytes = 0;

  constructor() {
    byPromisePrototype.set(this.#port.promisePrototype, this);
  }

  // Plays the steps of one request, and returns the reply's line. `seconds` is processor time.
  // In a process that `isShared`, it is time on the wall too, so that no capsule keeps the others waiting.
  async play(steps, { seconds, megabytes, isShared }) {
    const start = processorSeconds();
    const before = bytesInUse();
    this.#deadline = isShared ? performance.now() + seconds * 1000 : Infinity;
    let outcome = null;
    steps.reverse();
    while (steps.length > 0) {
      if (this.#withinDeadline(() => this.#playUntilAnEnd(steps))) outcome = await this.#outcome();
    }
    this.running = outcome === null;
    this.#bytes = Math.max(0, this.#bytes + bytesInUse() - before);
    if (this.#bytes > megabytes * 2 ** 20) throw new LimitExceeded("memory");
    const spent = processorSeconds() - start;
    if (spent > seconds) throw new LimitExceeded("time");
    const lists = ["calls", "timers", "cleared", "logs"].map((name) => `"${name}":[${this.#takeList(name)}]`);
    return `{${lists},"drops_timers":${this.#port.dropsTimers},"outcome":${outcome},"seconds":${spent}}`;
  }

  #takeList(name) {
    const items = this.#port[name].slice(1);
    this.#port[name] = "";
    return items;
  }

  #compile({ js, variables, names, shape }) {
    this.#shape = shape;
    const filename = `script-${this.#scripts++}`;
    const accessors = variables.map((name) => `get ${name}() { return ${name} }, set ${name}(__v) { ${name} = __v }`);
    // `with` slows the look-up of globals, and most scripts have no earlier variables to find.
    const scope = names.length > 0 ? "with (__scope)" : "";
    const opening = `__step(function (__scope, __keep) { ${scope} return async function () { "use strict";`;
    try {
      return new vm.Script(`${opening} __keep({ ${accessors} });\n${js}\n} })`, { filename, lineOffset: -1 });
    } catch (error) {
      return new vm.Script(`__step(() => { throw new SyntaxError(${JSON.stringify(error.message)}) })`);
    }
  }

  // Plays steps until a script ends or none is left, and returns whether a script ended.
  #playUntilAnEnd(steps) {
    while (steps.length > 0) {
      const step = steps.pop();
      this.#enter(step, step.startsWith('["run"') ? this.#compile(JSON.parse(step)[1]) : STEP);
      if (this.#port.idle) {
        this.#enter('["finish",{}]');
        return true;
      }
    }
    return false;
  }

  #enter(step, script = STEP) {
    this.#port.step = step;
    script.runInContext(this.#context, { displayErrors: false });
    if (callMode.get() !== "plain") callMode.set("plain");
    if (this.#port.tooManyCalls) throw new LimitExceeded("calls");
  }

  // Each timeout starts a thread, which costs more than most steps, so one timeout covers many.
  #withinDeadline(work) {
    const timeout = Math.min(Math.ceil(this.#deadline - performance.now()), 2 ** 31 - 1);
    if (timeout <= 0) throw new LimitExceeded("time");
    timeoutContext.work = work;
    try {
      if (this.#deadline === Infinity) return work(); // process.py watches the processor time.
      return WORK.runInContext(timeoutContext, { timeout, displayErrors: false });
    } catch {
      if (callMode.get() !== "plain") callMode.set("plain");
      if (this.#port.tooManyCalls) throw new LimitExceeded("calls");
      throw new LimitExceeded(performance.now() + 1 >= this.#deadline ? "time" : "crash");
    } finally {
      timeoutContext.work = null;
    }
  }

  async #outcome() {
    // Deno reports unhandled rejections between turns of its event loop.
    await new Promise(setImmediate);
    if (this.rejections.size > 0) {
      this.#port.reason = this.rejections.values().next().value;
      this.rejections.clear();
      this.#withinDeadline(() => this.#enter('["reject",{}]'));
    }
    const { outcome, answer } = this.#port;
    this.#port.answer = undefined;
    if (answer === undefined) return outcome;
    // The script may have tampered with the prototypes that the first check relied on.
    const checked = conform(JSON.parse(answer), JSON.parse(this.#shape));
    return JSON.stringify(checked, answer.includes("e+") ? keepExponent : undefined);
  }
}

// Written in digits, a large float would reach Python as an exact integer.
function keepExponent(_, value) {
  return typeof value === "number" && Math.abs(value) > 2 ** 53 ? JSON.rawJSON(value.toExponential()) : value;
}

function processorSeconds() {
  const { user, system } = cpuUsage();
  return (user + system) / 1e6;
}

function bytesInUse() {
  const { used_heap_size, external_memory } = getHeapStatistics();
  return used_heap_size + external_memory;
}

// Returns the capsule in which a promise was made.
function owner(promise) {
  for (let link = promise; link && !isProxy(link); link = Object.getPrototypeOf(link)) {
    if (byPromisePrototype.has(link)) return byPromisePrototype.get(link);
  }
}

addEventListener("unhandledrejection", (event) => {
  if (Object.getPrototypeOf(event.promise) === Promise.prototype) return;
  event.preventDefault();
  owner(event.promise)?.rejections.set(event.promise, event.reason);
});
addEventListener("rejectionhandled", (event) => owner(event.promise)?.rejections.delete(event.promise));

function* readLines() {
  const buffer = new Uint8Array(2 ** 16);
  const decoder = new TextDecoder();
  let line = "";
  // Python sends ASCII alone, so no character is split between two reads.
  for (let size; (size = Deno.stdin.readSync(buffer)) !== null; ) {
    const parts = decoder.decode(buffer.subarray(0, size)).split("\n");
    const rest = parts.pop();
    for (const part of parts) {
      yield line + part;
      line = "";
    }
    line += rest;
  }
}

const encoder = new TextEncoder();

function writeLine(text) {
  const bytes = encoder.encode(`${text}\n`);
  for (let sent = 0; sent < bytes.length; ) sent += Deno.stdout.writeSync(bytes.subarray(sent));
}

let spare = new Capsule();
writeLine("ready");
for (const request of requests) {
  const [header, ...steps] = request.split("\t");
  const { drop, capsule: id, ...allowed } = JSON.parse(header);
  if (drop !== undefined) {
    capsules.delete(drop);
    continue;
  }
  if (!capsules.has(id)) {
    capsules.set(id, spare ?? new Capsule());
    spare = null;
  }
  try {
    writeLine(await capsules.get(id).play(steps, allowed));
  } catch (error) {
    if (!(error instanceof LimitExceeded)) throw error;
    capsules.delete(id);
    writeLine(JSON.stringify({ limit: error.message }));
  }
  // Made once a script has ended, when no one is likely to wait for us.
  if (!capsules.get(id)?.running) spare ??= new Capsule();
}
