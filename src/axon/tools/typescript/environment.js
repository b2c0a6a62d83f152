// How a tool's surroundings differ from plain Deno's. This has to run before anything imports `node:fs`.
import { AsyncLocalStorage } from "node:async_hooks";
import { join } from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";
import { ToolError } from "./failures.js";

export const idempotencyKeys = new AsyncLocalStorage();
const callers = new AsyncLocalStorage();
globalThis.axon = {
  context,
  idempotencyKey: () =>
    idempotencyKeys.getStore() ?? fail("There is an idempotency key only while a script is calling a tool."),
  ToolError,
};

/** Runs a tool's call for one caller. `caller` is null for a tool that is not known to read the context. */
export async function withContext(caller, call) {
  const current = { caller, isOpen: true };
  try {
    return await callers.run(current, call);
  } finally {
    // A timer or a connection that this call has left behind may go on to serve other callers.
    current.isOpen = false;
  }
}

function context() {
  const current = callers.getStore();
  if (!current?.isOpen) fail("There is a context only while a script is calling a tool.");
  if (!current.caller) fail("Call axon.context() in the tool's file, or in a TypeScript file that it imports.");
  if (current.caller.data === null) fail("This tool needs the caller's context, and none was given.");
  return current.caller;
}

// Relative paths are judged from the project's root, and calls that run at the same time share one folder.
Deno.chdir = process.chdir = () => fail("Tools cannot change the working folder. Join the paths instead.");
// A Deno that a tool starts must not look for our socket.
Deno.env.delete("DENO_PERMISSION_BROKER_PATH");
console.error = console.warn = console.log;

// Listings leave out what may not be read, or every tool that walks the project would stop at `.git`.
const fs = process.getBuiltinModule("node:fs");
const { readdirSync } = fs;
const { readDirSync } = Deno;

fs.readdirSync = list;
fs.promises.readdir = async (folder, options) => list(folder, options);
fs.readdir = (folder, ...rest) => {
  const done = rest.pop();
  fs.promises.readdir(folder, ...rest).then((found) => done(null, found), done);
};
Deno.readDirSync = (folder) => readDirSync(folder).filter((entry) => mayRead(folder, entry.name, entry.isSymlink));
Deno.readDir = async function* (folder) {
  yield* Deno.readDirSync(folder);
};

function list(folder, options) {
  if ((options?.encoding ?? options) === "buffer") return readdirSync(folder, options);
  const found = [];
  const folders = [""];
  for (const inner of folders) {
    const path = inner ? join(pathOf(folder), inner) : folder;
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      if (!mayRead(path, entry.name, entry.isSymbolicLink())) continue;
      found.push(options?.withFileTypes ? entry : join(inner, entry.name));
      if (options?.recursive && entry.isDirectory()) folders.push(join(inner, entry.name));
    }
  }
  return found;
}

function mayRead(folder, name, isLink) {
  try {
    if (isLink || name.startsWith(".")) Deno.lstatSync(`${pathOf(folder)}/${name}`);
    return true;
  } catch (error) {
    return !(error instanceof Deno.errors.NotCapable);
  }
}

function pathOf(folder) {
  return folder instanceof URL ? fileURLToPath(folder) : String(folder);
}

function fail(message) {
  throw new Error(message);
}
