// What every script can use besides its tools and the language's own library.

declare const again: <T>(call: () => T) => T;
declare const earlier: <T>(call: () => T) => T;

declare const console: {
  log(...values: unknown[]): void;
  info(...values: unknown[]): void;
  warn(...values: unknown[]): void;
  error(...values: unknown[]): void;
  debug(...values: unknown[]): void;
  trace(...values: unknown[]): void;
  dir(value?: unknown, options?: unknown): void;
  dirxml(...values: unknown[]): void;
  table(rows?: unknown, columns?: readonly string[]): void;
  assert(condition?: unknown, ...values: unknown[]): void;
  group(...label: unknown[]): void;
  groupCollapsed(...label: unknown[]): void;
  groupEnd(): void;
  count(label?: string): void;
  countReset(label?: string): void;
  time(label?: string): void;
  timeLog(label?: string, ...values: unknown[]): void;
  timeEnd(label?: string): void;
  clear(): void;
};

declare function sleep(milliseconds: number): Promise<void>;
// As on the web, any function will do, so that a promise's `resolve` can be given as it is.
declare function setTimeout(callback: (...values: never[]) => unknown, milliseconds?: number, ...values: unknown[]): number;
declare function setInterval(callback: (...values: never[]) => unknown, milliseconds?: number, ...values: unknown[]): number;
declare function clearTimeout(timer: number | null | undefined): void;
declare function clearInterval(timer: number | null | undefined): void;

declare function atob(base64: string): string;
declare function btoa(text: string): string;
declare function structuredClone<T>(value: T): T;
declare const crypto: { randomUUID(): string };

declare class URL {
  constructor(url: string | URL, base?: string | URL);
  static canParse(url: string | URL, base?: string | URL): boolean;
  static parse(url: string | URL, base?: string | URL): URL | null;
  href: string;
  readonly origin: string;
  protocol: string;
  username: string;
  password: string;
  host: string;
  hostname: string;
  port: string;
  pathname: string;
  search: string;
  readonly searchParams: URLSearchParams;
  hash: string;
  toString(): string;
  toJSON(): string;
}

declare class URLSearchParams {
  constructor(query?: string | Iterable<readonly (string | number | boolean)[]> | Record<string, string | number | boolean>);
  readonly size: number;
  get(name: string): string | null;
  getAll(name: string): string[];
  has(name: string, value?: string): boolean;
  append(name: string, value: string | number | boolean): void;
  set(name: string, value: string | number | boolean): void;
  delete(name: string, value?: string): void;
  sort(): void;
  forEach(action: (value: string, name: string, params: URLSearchParams) => void, self?: unknown): void;
  entries(): IteratorObject<[string, string], undefined>;
  keys(): IteratorObject<string, undefined>;
  values(): IteratorObject<string, undefined>;
  [Symbol.iterator](): IteratorObject<[string, string], undefined>;
  toString(): string;
}

declare class TextEncoder {
  readonly encoding: string;
  encode(text?: string): Uint8Array<ArrayBuffer>;
  encodeInto(text: string, target: Uint8Array): { read: number; written: number };
}

declare class TextDecoder {
  constructor(encoding?: string, options?: { fatal?: boolean; ignoreBOM?: boolean });
  readonly encoding: string;
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  decode(bytes?: ArrayBuffer | ArrayBufferView, options?: { stream?: boolean }): string;
}

// The rest is for the code that a check adds to a script.

// `parse` and `ask` are not declared by name, so that a script cannot pass them around as unchecked casts.
// A check turns `parse<T>(x)` into `__axonBuiltins(__axonType<T>().is).parse<T>(x)`, and reads T off `is`.
declare const __axonType: <T>() => { is: T };
declare const __axonBuiltins: (type: unknown) => {
  parse<T>(value: unknown): T;
  ask<T>(prompt: string, data?: unknown): Promise<T>;
};

// The result lacks `clean` exactly when there is an `any` somewhere in the value's type.
// Each check evaluates this afresh, so it avoids what is slow in a new checker: tuples, `Function` and `1 & T`.
declare const __axonSearch: <T>(value: T) => __axonLevel<__axonKnown<T>, "">;

// T is the union of all the types at one depth. An `any` swallows the others, which is what we look for.
// Only `any` takes both branches of the first test. `unknown extends T` would hold for `{} | null | undefined` too.
type __axonLevel<T, Depth extends string> = 1 extends (T extends never ? 1 : 0) ? {}
  : (T extends object ? 1 : 0) extends 0 ? { clean: 0 }
  : Depth extends "................................" ? { clean: 0 }
  : __axonLevel<__axonInside<T>, `${Depth}.`>;
type __axonInside<T> = T extends string | number | boolean | null | undefined ? never : __axonAt<T, __axonKeys<T>>;
// Written as one nested type, these make the compiler compare every method of Array, which is most of a check.
type __axonKeys<T> = T extends { length: infer Length } ? __axonListKeys<T, Length> : keyof T;
type __axonListKeys<T, Length> = T extends readonly unknown[]
  ? number extends Length ? number : __axonPlaces<T>
  : keyof T;
type __axonPlaces<T> = keyof T & `${number}`;
type __axonAt<T, Key> = Key extends keyof T ? __axonKnown<T[Key]> : never;
// Drops `unknown`, which would swallow the others too. Only `any` takes both branches.
type __axonKnown<T> = unknown extends T ? (T extends never ? any : never) : T;
