// On Deno's side: the web's parsers and codecs, which web.js uses from inside a capsule.
// They keep no state and reach nothing. Only strings cross in either direction.

const URL_PARTS = "href origin protocol username password host hostname port pathname search hash".split(" ");

const partsOf = (url) => Object.fromEntries(URL_PARTS.map((part) => [part, url[part]]));

const SERVICES = {
  __proto__: null,

  parseUrl: (text, base) => partsOf(new URL(text, base ?? undefined)),

  changeUrl(href, part, value) {
    const url = new URL(href);
    if (URL_PARTS.includes(part)) url[part] = value;
    return partsOf(url);
  },

  parseQuery: (text) => [...new URLSearchParams(text)],

  writeQuery: (pairs) => new URLSearchParams(pairs).toString(),

  atob: (text) => atob(text),

  btoa: (text) => btoa(text),

  encode: (text) => new TextEncoder().encode(text).toBase64(),

  encodingOf: (label) => new TextDecoder(label).encoding,

  decode(base64, encoding, options) {
    return new TextDecoder(encoding, options).decode(Uint8Array.fromBase64(base64), options);
  },
};

// Takes `[name, ...arguments]` as JSON, and returns `{ value }` or `{ error: [name, message] }` as JSON.
export function serve(request) {
  if (typeof request !== "string") return "";
  try {
    const [name, ...values] = JSON.parse(request);
    return JSON.stringify({ value: SERVICES[name](...values) });
  } catch (error) {
    return JSON.stringify({ error: [error.name, error.message] });
  }
}
