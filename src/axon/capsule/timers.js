// Inside a capsule: timers. The host does the waiting, and fires each timer with a `wake` step.

// The timers of one script, numbered from 0.
class Timers {
  #pending = create(null);
  #set = 0;
  #port;
  #now;
  count = 0; // How many are pending.

  constructor(port, now) {
    this.#port = port;
    this.#now = now;
  }

  // Tells the host of a new timer. The timer's `fired` is a promise.
  set(delay) {
    if (this.#set >= LIMITS.calls) throw new RangeError("Too many timers.");
    // At least 1 ms, so that a loop which waits for the clock to move on comes to an end.
    const milliseconds = min(max(ceil(+delay) || 1, 1), 2 ** 31 - 1);
    const id = this.#set++;
    // The error is made now, so that passing a limit names the line of the wait.
    const timer = { __proto__: null, id, due: this.#now() + milliseconds, error: new Error() };
    timer.fired = new Promise((resolve) => (timer.fire = resolve));
    this.#pending[id] = timer;
    this.count++;
    this.#port.timers += `,[${id},${milliseconds / 1000},${timer.due / 1000}]`;
    return timer;
  }

  // Removes a pending timer, and returns it.
  take(id) {
    const timer = this.#pending[id];
    delete this.#pending[id];
    this.count--;
    return timer;
  }

  // Removes the pending timers that are due first, and returns them.
  takeNext() {
    const timers = keys(this.#pending).map((id) => this.#pending[id]);
    const due = timers.reduce((earliest, timer) => min(earliest, timer.due), Infinity);
    return timers.filter((timer) => timer.due === due).map((timer) => this.take(timer.id));
  }

  clear(timer) {
    if (!this.#pending[timer.id]) return;
    this.take(timer.id);
    this.#port.cleared += `,${timer.id}`;
  }
}

// Returns the globals. `stateOfScript` gives the current script, whose `timers` they use.
function makeTimerFunctions(stateOfScript) {
  function schedule(callback, delay, values, { repeats }) {
    if (typeof callback !== "function") throw new TypeError("A timer's first argument must be a function.");
    const script = stateOfScript();
    const handles = (script.timerHandles ??= [null]);
    const handle = handles.length;
    function setNext() {
      handles[handle] = script.timers.set(delay);
      // Through a promise, the callback keeps the mode of `again`, and what it throws fails the script.
      handles[handle].fired.then(() => {
        if (repeats) setNext();
        return callback(...values);
      });
    }
    setNext();
    return handle;
  }

  function clear(handle) {
    const script = stateOfScript();
    const timer = typeof handle === "number" && script.timerHandles?.[handle];
    if (timer) script.timers.clear(timer);
  }

  return {
    sleep: (delay) => stateOfScript().timers.set(delay).fired,
    setTimeout: (callback, delay, ...values) => schedule(callback, delay, values, { repeats: false }),
    setInterval: (callback, delay, ...values) => schedule(callback, delay, values, { repeats: true }),
    clearTimeout: clear,
    clearInterval: clear,
  };
}
