// Inside a capsule: the web's URLs, text codecs and ids. services.js does their parsing and coding.

// An error such as the web's DOMException, which scripts tell apart by its name.
function namedError(name, message) {
  if (name === "TypeError") return new TypeError(message);
  if (name === "RangeError") return new RangeError(message);
  return Object.assign(new Error(message), { name });
}

function tagged(type) {
  Object.defineProperty(type.prototype, Symbol.toStringTag, { value: type.name, configurable: true });
  return type;
}

// Returns the globals. `serve` is the host's function of that name.
function makeWeb(serve) {
  function use(...request) {
    const reply = parse(fromHost(serve, stringify(request)));
    if (Object.hasOwn(reply, "error")) throw namedError(reply.error[0], reply.error[1]);
    return reply.value;
  }

  return {
    ...makeUrls(use),
    ...makeCodecs(use),
    atob: (text) => use("atob", `${text}`),
    btoa: (text) => use("btoa", `${text}`),
  };
}

function makeUrls(use) {
  const asText = (value) => wellFormed(`${value}`);
  let attach; // Ties a URLSearchParams to its URL, and gives the function that replaces its pairs.

  function pairsFrom(given) {
    if (typeof given !== "object" || given === null) return use("parseQuery", `${given ?? ""}`);
    const pairs = Symbol.iterator in given ? given : Object.entries(given);
    return Array.from(pairs, (pair) => {
      const texts = Array.from(pair, asText);
      if (texts.length !== 2) throw new TypeError("Each pair of a URLSearchParams must have a name and a value.");
      return texts;
    });
  }

  class URLSearchParams {
    #pairs;
    #onChange = () => {};

    static {
      attach = (params, onChange) => {
        params.#onChange = onChange;
        return (search) => void (params.#pairs = pairsFrom(search));
      };
    }

    constructor(given) {
      this.#pairs = pairsFrom(given);
    }

    get size() {
      return this.#pairs.length;
    }

    get(name) {
      return this.#pairs.find(matching(name))?.[1] ?? null;
    }

    getAll(name) {
      return this.#pairs.filter(matching(name)).map((pair) => pair[1]);
    }

    has(name, value) {
      return this.#pairs.some(matching(name, value));
    }

    append(name, value) {
      this.#pairs.push([asText(name), asText(value)]);
      this.#onChange();
    }

    delete(name, value) {
      const matches = matching(name, value);
      this.#pairs = this.#pairs.filter((pair) => !matches(pair));
      this.#onChange();
    }

    set(name, value) {
      const matches = matching(name);
      const first = this.#pairs.find(matches);
      if (!first) return this.append(name, value);
      first[1] = asText(value);
      this.#pairs = this.#pairs.filter((pair) => pair === first || !matches(pair));
      this.#onChange();
    }

    sort() {
      this.#pairs.sort(([a], [b]) => (a > b) - (a < b));
      this.#onChange();
    }

    forEach(action, self) {
      for (const [name, value] of this) action.call(self, value, name, this);
    }

    *entries() {
      for (let i = 0; i < this.#pairs.length; i++) yield [...this.#pairs[i]];
    }

    *keys() {
      for (const [name] of this) yield name;
    }

    *values() {
      for (const [, value] of this) yield value;
    }

    [Symbol.iterator]() {
      return this.entries();
    }

    toString() {
      return use("writeQuery", this.#pairs);
    }
  }

  // A test for the pairs with this name and, if one is given, this value.
  function matching(name, value) {
    const wanted = asText(name);
    return (pair) => pair[0] === wanted && (value === undefined || pair[1] === asText(value));
  }

  class URL {
    #parts;
    #params;
    #replacePairs;

    static {
      for (const part of "href protocol username password host hostname port pathname search hash".split(" ")) {
        Object.defineProperty(this.prototype, part, {
          get() {
            return this.#parts[part];
          },
          set(value) {
            this.#change(part, `${value}`);
            if (part === "href" || part === "search") this.#replacePairs?.(this.#parts.search);
          },
          enumerable: true,
          configurable: true,
        });
      }
    }

    static parse(text, base) {
      try {
        return new URL(text, base);
      } catch (error) {
        if (error instanceof TypeError) return null;
        throw error;
      }
    }

    static canParse(text, base) {
      return URL.parse(text, base) !== null;
    }

    constructor(text, base) {
      this.#parts = use("parseUrl", `${text}`, base === undefined ? null : `${base}`);
    }

    #change(part, value) {
      this.#parts = use("changeUrl", this.#parts.href, part, value);
    }

    get origin() {
      return this.#parts.origin;
    }

    get searchParams() {
      if (!this.#params) {
        this.#params = new URLSearchParams(this.#parts.search);
        this.#replacePairs = attach(this.#params, () => this.#change("search", `${this.#params}`));
      }
      return this.#params;
    }

    toString() {
      return this.#parts.href;
    }

    toJSON() {
      return this.#parts.href;
    }
  }

  return { URL: tagged(URL), URLSearchParams: tagged(URLSearchParams) };
}

function makeCodecs(use) {
  function bytesOf(source) {
    if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
    if (source instanceof ArrayBuffer) return new Uint8Array(source);
    throw new TypeError("TextDecoder takes an ArrayBuffer or a typed array, such as a Uint8Array.");
  }

  class TextEncoder {
    get encoding() {
      return "utf-8";
    }

    encode(text = "") {
      return Uint8Array.fromBase64(use("encode", `${text}`));
    }

    encodeInto(text, target) {
      const bytes = this.encode(text);
      let written = Math.min(bytes.length, target.length);
      while (bytes[written] >> 6 === 0b10) written--; // A character is written whole or not at all.
      const fitting = bytes.subarray(0, written);
      target.set(fitting);
      return { read: new TextDecoder("utf-8", { ignoreBOM: true }).decode(fitting).length, written };
    }
  }

  // The host keeps no state, so the bytes of a stream are decoded again from its start with each chunk.
  class TextDecoder {
    #streamed = new Uint8Array();
    #charactersGiven = 0;

    constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
      this.encoding = use("encodingOf", `${label}`);
      this.fatal = !!fatal;
      this.ignoreBOM = !!ignoreBOM;
    }

    decode(source = new Uint8Array(), { stream = false } = {}) {
      const chunk = bytesOf(source);
      const bytes = new Uint8Array(this.#streamed.length + chunk.length);
      bytes.set(this.#streamed);
      bytes.set(chunk, this.#streamed.length);
      const given = this.#charactersGiven;
      this.#streamed = new Uint8Array();
      this.#charactersGiven = 0;

      const options = { fatal: this.fatal, ignoreBOM: this.ignoreBOM, stream: !!stream };
      const text = use("decode", bytes.toBase64(), this.encoding, options);
      if (stream) {
        this.#streamed = bytes;
        this.#charactersGiven = text.length;
      }
      return text.slice(given);
    }
  }

  return { TextEncoder: tagged(TextEncoder), TextDecoder: tagged(TextDecoder) };
}

// Returns `crypto`. Its ids come from the script's seed, so a replay gives the same ones.
function makeCrypto(randomWord) {
  function randomUUID() {
    const bytes = Uint8Array.from({ length: 16 }, () => randomWord() >>> 24);
    bytes[6] = (bytes[6] & 0x0f) | 0x40; // The version, 4.
    bytes[8] = (bytes[8] & 0x3f) | 0x80; // The variant.
    return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  }

  return { randomUUID };
}
