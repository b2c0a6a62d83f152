// What every script can use besides its tools and the language's own library.

declare const console: {
  log(...values: unknown[]): void;
  info(...values: unknown[]): void;
  warn(...values: unknown[]): void;
  error(...values: unknown[]): void;
};

declare const again: <T>(call: () => T) => T;

// The rest is for the code that a check adds to a script.

// `parse` and `ask` are not declared by name, so that a script cannot pass them around as unchecked casts.
// A check turns `parse<T>(x)` into `__axonBuiltins(__axonType<T>().is).parse<T>(x)`, and reads T off `is`.
declare const __axonType: <T>() => { is: T };
declare const __axonBuiltins: (type: unknown) => {
  parse<T>(value: unknown): T;
  ask<T>(prompt: string, data?: unknown): Promise<T>;
};

// A call to this lacks an argument exactly when there is an `any` somewhere in the value's type.
declare const __axonNoAny: <T>(value: T, ...missing: __axonHasAny<[T]>) => void;

// Searches level by level. Each type sits in a box, or `unknown` would swallow its neighbours in the union.
type __axonHasAny<Boxes extends [unknown], Depth extends 0[] = []> = [Boxes] extends [never] ? []
  : 0 extends 1 & Boxes[0] ? [never]
  : Depth["length"] extends 24 ? []
  : __axonHasAny<__axonOpen<Boxes>, [...Depth, 0]>;
type __axonOpen<Box extends [unknown]> = Box extends unknown ? __axonInside<Box[0]> : never;
type __axonInside<T> = T extends string | number | boolean | null | undefined ? never
  : T extends readonly unknown[] ? (number extends T["length"] ? [T[number]] : __axonBoxes<T, keyof T & `${number}`>)
  : T extends Function ? never
  : __axonBoxes<T, keyof T>;
type __axonBoxes<T, Key extends keyof T> = Key extends unknown ? [T[Key]] : never;
