// Inside a capsule: takes away whatever could make a script act differently when it is replayed, or round an id unseen.

// Returns the functions that read and set the random numbers' state and the clock.
function makeDeterministic() {
  guardJsonParse();
  let now = 0;
  let [a, b, c, counter] = [0, 0, 0, 0];

  // These show the garbage collector or the real clock, or run code that the compiler never saw.
  const hidden = ["Atomics", "FinalizationRegistry", "SharedArrayBuffer", "WeakRef", "WebAssembly", "eval"];
  for (const name of [...hidden, "queueMicrotask"]) delete globalThis[name];

  // The generator is Doty-Humphrey's sfc32.
  function randomWord() {
    const word = (a + b + counter) | 0;
    counter = (counter + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + word) | 0;
    return word;
  }
  Math.random = () => ((randomWord() >>> 5) * 2 ** 26 + (randomWord() >>> 6)) / 2 ** 53;

  const { construct, apply } = Reflect;
  const RealDate = Date;
  RealDate.now = () => now;
  globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    __proto__: null,
    apply: () => new RealDate(now).toString(),
    construct: (_, values, subclass) => construct(RealDate, values.length ? values : [now], subclass),
  });

  const formats = Intl.DateTimeFormat.prototype;
  const { formatToParts } = formats;
  const formatOf = Object.getOwnPropertyDescriptor(formats, "format").get;
  formats.formatToParts = function (date = now) {
    return apply(formatToParts, this, [date]);
  };
  Object.defineProperty(formats, "format", {
    get() {
      const format = apply(formatOf, this, []);
      return (date = now) => format(date);
    },
  });

  const { Instant, Now } = Temporal;
  Now.instant = () => Instant.fromEpochMilliseconds(now);
  Now.zonedDateTimeISO = (zone = "UTC") => Now.instant().toZonedDateTimeISO(zone);
  Now.plainDateTimeISO = (zone) => Now.zonedDateTimeISO(zone).toPlainDateTime();
  Now.plainDateISO = (zone) => Now.zonedDateTimeISO(zone).toPlainDate();
  Now.plainTimeISO = (zone) => Now.zonedDateTimeISO(zone).toPlainTime();

  return {
    randomWord,
    randomState: () => [a, b, c, counter],
    seed: (words) => void ([a, b, c, counter] = words),
    now: () => now,
    setClock: (milliseconds) => void (now = milliseconds),
  };
}

// Makes JSON.parse throw for an integer that it would round, unless a reviver reads the digits or drops the value.
function guardJsonParse() {
  const { parse } = JSON;
  const { apply } = Reflect;
  const LONG_NUMBER = /(?:^|[\s:,[-])\d{16}/;
  const ADVICE = "Read it as a string: `JSON.parse(text, (key, value, { source }) => " +
    'typeof value === "number" && Math.abs(value) >= 2 ** 53 ? source : value)`.';

  const losesDigits = (value, source) =>
    typeof value === "number" && isPastSafeIntegers(value) && /^-?\d+$/.test(source) && hasManyDigits(source);

  function guarded(reviver) {
    return function (key, value, context) {
      const { source } = context;
      if (!losesDigits(value, source)) return apply(reviver, this, [key, value, context]);
      let sourceWasRead = false;
      const watched = {
        get source() {
          sourceWasRead = true;
          return source;
        },
      };
      const revived = apply(reviver, this, [key, value, watched]);
      const isRoundedValue = revived === value || (revived === `${value}` && revived !== source);
      if (revived === undefined || (sourceWasRead && !isRoundedValue)) return revived;
      throw new RangeError(`The JSON text holds an integer past 2^53, which JSON.parse would round. ${ADVICE}`);
    };
  }

  JSON.parse = (given, reviver) => {
    const text = `${given}`;
    // A reviver makes parsing several times slower, and most texts need none.
    if (!refusesRoundedIntegers || !LONG_NUMBER.test(text)) return parse(text, reviver);
    return parse(text, guarded(typeof reviver === "function" ? reviver : (_, value) => value));
  };
}
