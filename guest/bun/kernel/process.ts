// Makes a long-lived process behave towards each run as a new one would.
import { writeAll } from "../libc.ts";

/** Bun's own streams write later, so their output could arrive after the run's end, or die with the process. */
function makeOutputSynchronous(name: "stdout" | "stderr", fd: number): void {
  let stream: unknown;
  const create = (): unknown => {
    const { Writable }: typeof import("node:stream") = require("node:stream");
    const write = (chunk: Buffer, _: string, done: () => void): void => {
      writeAll(fd, chunk);
      done();
    };
    // As in Node, piping into it does not end it.
    return Object.assign(new Writable({ write }), { fd, isTTY: false, end: () => stream });
  };
  const get = (): unknown => {
    stream ??= create();
    return stream;
  };
  Object.defineProperty(process, name, { get, configurable: true });
}

/** By default Bun passes on the environment that it started with, which lacks the space's and the run's. */
function passCurrentEnvironment(name: "spawn" | "spawnSync"): void {
  const original = Bun[name] as (command: unknown, options?: object) => unknown;
  const withEnv = (options?: { env?: object }): object => ({ ...options, env: options?.env ?? process.env });
  const patched = (command: object, options?: object): unknown =>
    Array.isArray(command) ? original(command, withEnv(options)) : original(withEnv(command));
  Object.assign(Bun, { [name]: patched });
}

export function prepareProcess(): void {
  makeOutputSynchronous("stdout", 1);
  makeOutputSynchronous("stderr", 2);
  passCurrentEnvironment("spawn");
  passCurrentEnvironment("spawnSync");
}
