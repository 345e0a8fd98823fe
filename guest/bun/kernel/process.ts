// Makes a long-lived process behave towards each run as a new one would.
import { cString, libc, writeAll } from "../libc.ts";

/** Bun's own streams write later, so their output could arrive after the run's end, or die with the process. */
function synchronousStream(fd: number): object {
  const { Writable }: typeof import("node:stream") = require("node:stream");
  const write = (chunk: Buffer, _: string, done: () => void): void => {
    writeAll(fd, chunk);
    done();
  };
  // As in Node, piping into it does not end it.
  const stream: object = Object.assign(new Writable({ write }), { fd, isTTY: false, end: () => stream });
  return stream;
}

/** Loading streams takes longer than starting Bun. A getter will not do: defining one makes Bun build its own first. */
function lazily(create: () => object): object {
  let made: object | undefined;
  const real = (): object => {
    made ??= create();
    return made;
  };
  return new Proxy(
    {},
    {
      get: (_, key) => Reflect.get(real(), key),
      set: (_, key, value) => Reflect.set(real(), key, value),
      has: (_, key) => key in real(),
      getPrototypeOf: () => Object.getPrototypeOf(real()),
    },
  );
}

/** By default Bun passes on the environment that it started with, which lacks the space's and the run's. */
function passCurrentEnvironment(name: "spawn" | "spawnSync"): void {
  const original = Bun[name] as (command: unknown, options?: object) => unknown;
  const withEnv = (options?: { env?: object }): object => ({ ...options, env: options?.env ?? process.env });
  const patched = (command: object, options?: object): unknown =>
    Array.isArray(command) ? original(command, withEnv(options)) : original(withEnv(command));
  Object.assign(Bun, { [name]: patched });
}

export function setEnvironment(env: Record<string, string>): void {
  Object.assign(process.env, env);
  // Bun looks for this one at its first TLS connection, in the C library's environment and not in its own.
  const name = "NODE_EXTRA_CA_CERTS";
  if (env[name]) libc.setenv(cString(name), cString(env[name]), 0);
}

/** Sets the variables until the returned function is called. */
export function lendEnvironment(env: Record<string, string>): () => void {
  const before = Object.keys(env).map((name) => [name, process.env[name]] as const);
  Object.assign(process.env, env);
  return () => {
    for (const [name, value] of before) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  };
}

let hasEntered = false;

/** Only once, since a program's own change of folder lasts as its variables do. */
export function enterOnce(folder: string): void {
  if (hasEntered) return;
  const fs: typeof import("node:fs") = require("node:fs");
  fs.mkdirSync(folder, { recursive: true });
  process.chdir(folder);
  hasEntered = true;
}

export function prepareProcess(): void {
  Object.assign(process, { stdout: lazily(() => synchronousStream(1)), stderr: lazily(() => synchronousStream(2)) });
  passCurrentEnvironment("spawn");
  passCurrentEnvironment("spawnSync");
}
