// Inside a capsule: takes away whatever could make a script act differently when it is replayed.

function fixWorld() {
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
    seed: (words) => void ([a, b, c, counter] = words),
    setClock: (seconds) => void (now = Math.round(seconds * 1000)),
  };
}
