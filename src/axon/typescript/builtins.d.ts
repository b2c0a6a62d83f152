// What every script can use besides its tools and the language's own library.

declare const console: {
  log(...values: unknown[]): void;
  info(...values: unknown[]): void;
  warn(...values: unknown[]): void;
  error(...values: unknown[]): void;
};

declare const again: <T>(call: () => T) => T;
declare const earlier: <T>(call: () => T) => T;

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
type __axonLevel<T, Depth extends string> = unknown extends T ? {}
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
