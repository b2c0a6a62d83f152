/** What Axon gives a TypeScript tool. It is a global, so a tool imports nothing. */
declare namespace axon {
  /** Whom a tool works for. */
  interface Context<Data = unknown> {
    /** What the caller gave as the context. Axon does not check it against `Data`. */
    readonly data: Data;
    /** The tenant of the run. */
    readonly tenant: string;
    /** The session of the run, if it was given one. */
    readonly session: string | null;
    /** The id of the run. A request has none. */
    readonly run: string | null;
  }

  /** Returns whom the call in progress works for. It throws if the caller gave no context. */
  function context<Data = unknown>(): Context<Data>;

  /** Returns a string that identifies the call in progress, for an API that takes an idempotency key. */
  function idempotencyKey(): string;

  /** The error by which a tool says that it did nothing. */
  class ToolError extends Error {}
}
