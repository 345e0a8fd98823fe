// Runs the programs that the host sends, already rewritten by src/rewrite/program.ts, in one global scope.
import { RUN_VARIABLE, WORKSPACE } from "../../../src/protocol/layout.ts";
import type { KernelRequest, Outcome, Program } from "../../../src/protocol/messages.ts";
import { defineDisplay } from "../display.ts";
import { wasQuiet } from "../quiet.ts";
import { Client } from "../tools/client.ts";
import { installLoader } from "../tools/loader.ts";
import { mapPromises, ToolPromise } from "../tools/promises.ts";
import { defineGlobal, ToolRuntime } from "../tools/runtime.ts";
import { typeCheck } from "./check.ts";
import { describeError } from "./describe-error.ts";
import { importModule, noteLoaded, requireModule } from "./modules.ts";
import { finishPendingWork, forgetPendingWork, track, tracking } from "./pending-work.ts";
import { enterOnce, lendEnvironment, prepareProcess, setEnvironment } from "./process.ts";

type Body = (require: unknown, module: object, exports: object, filename: string, dirname: string) => Promise<unknown>;

const globals = globalThis as Record<string, unknown>;
const { eval: evaluateGlobally } = globalThis;
/** What programs have declared under names that the platform needs. */
const shadows = new Map<string, unknown>();

let source = "";
let runs = 0;
let failRun: ((thrown: unknown) => void) | undefined;
const result = { value: undefined as unknown, assigned: false };

const helpers = {
  import: importModule,
  meta: { main: true, dir: WORKSPACE, dirname: WORKSPACE, url: `file://${WORKSPACE}/code.ts`, env: process.env },
  /** Makes the names that a program declares assignable, whatever Bun had under them. */
  declare(names: string[]): void {
    for (const name of names) if (name !== "result") defineGlobal(name, globals[name]);
  },
  recall: (name: string): unknown => (shadows.has(name) ? shadows.get(name) : globals[name]),
  keep: (name: string, value: unknown): unknown => shadows.set(name, value),
  track,
  tracking,
  /** Adds a line of the program to an error's stack. */
  here(error: unknown, line: number): unknown {
    if (typeof error === "object" && error)
      Reflect.set(error, "stack", `${Reflect.get(error, "stack")}\n    at <code>:${line}`);
    return error;
  },
  named: (value: object, name: string): object => Object.defineProperty(value, "name", { value: name }),
};

function watchResult(): void {
  const set = (value: unknown): void => {
    result.value = value;
    result.assigned = true;
  };
  Object.defineProperty(globalThis, "result", { get: () => result.value, set });
}

/** Loading a program as a module gives it all of Bun's TypeScript, with errors at their original lines. */
function installRunLoader(): void {
  Bun.plugin({
    name: "runs",
    setup(build) {
      build.onResolve({ filter: /./, namespace: "run" }, ({ path }) => ({ path, namespace: "run" }));
      build.onLoad({ filter: /./, namespace: "run" }, () => ({ contents: source, loader: "ts" }));
    },
  });
}

function load({ code, generic }: Program, file: string): Body {
  try {
    // Most programs have no types, and this takes a third of the time. But JavaScript would misread `f<T>(x)`.
    if (!generic) return evaluateGlobally(`(${code})\n//# sourceURL=${file}`);
  } catch {
    // It is TypeScript, or has a fault that the transpiler describes better.
  }
  source = `module.exports = ${code}`;
  const body = require(file);
  delete require.cache[file];
  return body;
}

async function evaluate(client: Client, program: Program, file: string): Promise<unknown> {
  const body = load(program, file);
  const module = { exports: {} };
  const require = Object.assign((specifier: string) => requireModule(specifier), { main: module });
  const returned = await body(require, module, module.exports, `${WORKSPACE}/code.ts`, WORKSPACE);
  await finishPendingWork(client, program.grace);
  const value = result.assigned && !program.cell ? await result.value : returned;
  const forgotten = ToolPromise.forgotten();
  if (forgotten) throw forgotten;
  return value;
}

async function execute(client: Client, program: Program, file: string): Promise<Outcome> {
  result.assigned = false;
  process.exitCode = 0;
  forgetPendingWork();
  ToolPromise.forgotten();
  try {
    if (program.cwd) enterOnce(program.cwd);
    const error = program.check && (await typeCheck(program.check));
    if (error) return { error };
    const crashed = new Promise<never>((_, reject) => {
      failRun = reject;
    });
    const value = await Promise.race([evaluate(client, program, file), crashed]);
    return { result: value, exitCode: Number(process.exitCode ?? 0) & 0xff };
  } catch (thrown) {
    return { error: describeError(thrown, file) };
  } finally {
    failRun = undefined;
    // A later run was rewritten without knowing which variables hold promises, so it gets their values.
    for (const name of program.holders ?? []) {
      globals[name] = mapPromises(globals[name], (promise) => (promise.succeeded ? promise.force() : promise));
    }
  }
}

/** `onLast` is called once the run that the host marked as the last has been answered. */
export function serveRuns(processNumber: () => number, onLast?: () => void): void {
  let queue = Promise.resolve();
  const client = new Client((message, frame) => {
    const program = frame.value() as Program;
    queue = queue.then(() => answer(message as KernelRequest & { id: number }, program));
  });
  const runtime = new ToolRuntime(client, helpers);
  defineDisplay(client);

  async function answer({ id, run, last }: KernelRequest & { id: number }, program: Program): Promise<void> {
    const { setup } = program;
    if (setup) {
      setEnvironment(setup.env);
      if (setup.tools) runtime.define(setup.tools);
    }
    const restore = program.env && lendEnvironment(program.env);
    client.run = process.env[RUN_VARIABLE] = run;
    const file = `run:${++runs}.cts`;
    const outcome = await execute(client, program, file);
    restore?.();
    try {
      client.socket.send({ type: "reply", id }, { ...outcome, quiet: wasQuiet() });
    } catch (thrown) {
      const { message } = describeError(thrown, file);
      client.socket.send(
        { type: "reply", id },
        { error: { name: "ResultError", message: `The result cannot be returned. ${message}` } },
      );
    }
    if (last) onLast?.();
  }

  const onCrash = (thrown: unknown): void => {
    const { traceback = "" } = describeError(thrown, `run:${runs}.cts`);
    const isEarlierRuns = traceback.includes("<earlier code>") && !traceback.includes("<code>");
    if (failRun && !isEarlierRuns) failRun(thrown);
    else console.error(`[agent-spaces] Background work of an earlier run failed. ${traceback || thrown}`);
  };
  process.on("uncaughtException", onCrash);
  process.on("unhandledRejection", onCrash);
  prepareProcess();
  watchResult();
  installRunLoader();
  installLoader(client, runtime, noteLoaded);
  // An empty program first: a kernel that was started early has this time to spare.
  void execute(client, { code: "async () => {}" }, "run:0.cts").then(() => {
    wasQuiet();
    client.socket.greet({ role: "service", process: processNumber() });
  });
}
