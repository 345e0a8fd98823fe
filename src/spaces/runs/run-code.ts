// Runs TypeScript or Python in a kernel, and cleans up after a program that does not end by itself.

import { within } from "../../protocol/deadline.ts";
import { messageOf } from "../../protocol/errors.ts";
import { type Outcome, outcome as outcomeSchema, type Program } from "../../protocol/messages.ts";
import type { Run } from "../../protocol/run.ts";
import type { Catalog } from "../../tools/catalog.ts";
import { Disconnected } from "../guest/connection.ts";
import type { Guest } from "../guest/guest.ts";
import type { Kernels } from "../guest/kernels.ts";
import type { Service } from "../guest/service.ts";
import type { ActiveRun } from "./active-run.ts";
import { outcomeOf, withNote } from "./explain.ts";
import { loadRewriter } from "./rewriter.ts";
import { settle, watchUnlessWaiting } from "./settle.ts";
import { teach } from "./teach.ts";
import { declarationsFor, teachTypes } from "./type-check.ts";

export type CodeJob = {
  run: ActiveRun;
  guest: Guest;
  kernels: Kernels;
  catalog: Catalog;
  code: string;
  /** The code as its writer knows it, with personal data as tokens. */
  written: string;
  fresh: boolean;
  check: boolean;
} & Pick<Program, "cwd" | "env" | "cell">;

/** How long Python has to unwind after an interrupt. If it does, its variables are kept. */
const INTERRUPT_TIME = 200;
const MAX_GRACE = 1000;
const LOST = "The variables of earlier runs were lost; files are kept.";

async function compile({ kernels, catalog, code, fresh, check, run }: CodeJob): Promise<Program | Outcome> {
  const grace = Math.min(MAX_GRACE, run.timeout / 4);
  if (kernels.language === "python") return { code, grace };
  const { rewriteRun, SourceError } = await loadRewriter();
  try {
    const { source, free, isAnnotated, leavesCallbacks, ...rewritten } = rewriteRun(
      code,
      catalog.has,
      fresh ? undefined : kernels.memory,
    );
    const program = leavesCallbacks ? { ...rewritten, grace } : rewritten;
    return check ? { ...program, check: { source, free, isAnnotated, ...declarationsFor(source, catalog) } } : program;
  } catch (error) {
    if (!(error instanceof SourceError))
      return { error: { name: "SyntaxError", message: `The code cannot be read: ${messageOf(error)}` } };
    const { message, line } = error;
    return {
      error: {
        name: "SyntaxError",
        message,
        line,
        traceback: `SyntaxError: ${message}${line ? `\n    at <code>:${line}` : ""}`,
      },
    };
  }
}

/** The kernel's answer, or nothing if it has gone. */
async function ask(
  { run, kernels, fresh, cwd, env, cell }: CodeJob,
  kernel: Service,
  program: Program,
): Promise<Outcome | undefined> {
  try {
    const connection = await kernel.connection();
    if (run.stop) return {};
    if (fresh) kernel.expectAnother();
    program.setup = kernels.setupFor(connection);
    if (cwd) program.cwd = cwd;
    if (cell) program.cell = cell;
    if (env) program.env = env;
    const answer = await connection.request({ type: "run", run: run.id, last: fresh }, program);
    if (fresh) connection.destroy();
    return outcomeSchema.parse(answer);
  } catch (error) {
    if (error instanceof Disconnected) return undefined;
    return {
      error: { name: "ResultError", message: `The result cannot be returned. ${messageOf(error).slice(0, 300)}` },
    };
  }
}

/** JavaScript cannot be interrupted, and its timers would outlive the run, so that kernel always goes. */
async function stopProgram(
  { run, kernels, fresh }: CodeJob,
  kernel: Service,
  answer: Promise<Outcome | undefined>,
): Promise<void> {
  const { supervisor } = kernel;
  if (kernels.language === "python" && !fresh) {
    await supervisor.kill(kernel, run.id, { spare: true, interrupt: true });
    const outcome = await within(INTERRUPT_TIME, answer, () => new Error("late")).catch(() => undefined);
    if (outcome?.error?.line && run.stop) Object.assign(run.stop.error, { line: outcome.error.line });
    if (outcome && !outcome.unsettled) {
      await supervisor.kill(kernel, run.id, { spare: true });
      return;
    }
  }
  await supervisor.kill(kernel, run.id);
  await supervisor.confirmEnd(kernel);
}

async function execute(job: CodeJob, kernel: Service, program: Program): Promise<Outcome | undefined> {
  const { run, guest } = job;
  const { supervisor } = kernel;
  const answer = ask(job, kernel, program);
  run.onHold((isWaiting) => supervisor.pause(kernel, run.id, isWaiting));
  let outcome = await run.unlessStopped(answer);
  if (outcome) {
    if (!outcome.quiet) await run.unlessStopped(supervisor.drain(kernel));
  } else if (!run.stop) {
    // The connection closed. Usually the process is ending; if it only closed its socket, it is of no more use.
    await within(INTERRUPT_TIME * 5, run.unlessStopped(kernel.ended), () => new Error("late")).catch(() =>
      supervisor.kill(kernel),
    );
    await supervisor.confirmEnd(kernel);
    outcome = kernel.ending && outcomeOf(kernel.ending, `The ${job.kernels.language} kernel`);
  }
  await settle({ run, guest, supervisor, process: kernel, outcome });
  if (run.stop) await stopProgram(job, kernel, answer);
  return outcome;
}

async function inKernel(job: CodeJob): Promise<Outcome | undefined> {
  const { run, kernels, fresh } = job;
  // The kernel starts while the code is being read.
  const acquiring = kernels.acquire(fresh);
  const [kernel, compiled] = await Promise.all([run.unlessStopped(acquiring), compile(job)]);
  if (!kernel) {
    if (fresh)
      acquiring.then(
        (unused) => kernels.releaseFresh(unused),
        () => {},
      );
    return undefined;
  }
  if (!fresh && kernels.holder?.ending) {
    kernels.holder = undefined;
    run.variablesLost = true;
    run.notify(`The ${kernels.language} kernel ended after the last run, and was started again. ${LOST}`);
  }
  kernel.onOutput = run.write;
  try {
    if (!("code" in compiled)) return compiled;
    if (!fresh) kernels.holder = kernel;
    return await execute(job, kernel, compiled);
  } finally {
    kernel.onOutput = undefined;
    if (fresh) kernels.releaseFresh(kernel);
  }
}

/** A TypeScript stack has no source in it, and the reader may not have the code at hand. */
function withSourceLines(traceback: string, code: string): string {
  const lines = code.split("\n");
  return traceback.replace(
    /^ {4}at .*<code>:(\d+)\)?$/gm,
    (frame, line) => `${frame}\n      ${lines[line - 1]?.trim().slice(0, 200) ?? ""}`,
  );
}

export async function runCode(job: CodeJob): Promise<Run> {
  const { run, kernels, catalog, code, fresh } = job;
  const turns = kernels.turns[fresh ? "fresh" : "standing"];
  const turn = turns.take();
  const hasTurn = turn ? await run.unlessStopped(turn) : true;
  if (run.stop) {
    void Promise.resolve(turn ?? true).then((isTaken) => isTaken && turns.end());
    return run.finish();
  }
  if (!hasTurn) {
    run.ranFresh = true;
    run.notify(`This ran fresh, with no variables: a run that waits for approval holds those of ${kernels.language}.`);
    return runCode({ ...job, fresh: true });
  }
  run.onHold((isWaiting) => (fresh ? turns.lend(isWaiting) : turns.stall(isWaiting)));
  const unwatch = watchUnlessWaiting(run, job.guest);
  try {
    run.begin();
    const outcome = await inKernel(job).catch(
      (error): Outcome => ({ error: { name: "SpaceError", message: messageOf(error) } }),
    );
    if (outcome?.error) {
      const { traceback } = outcome.error;
      outcome.error =
        outcome.error.name === "TypeCheckError"
          ? teachTypes(outcome.error, code, catalog)
          : teach(outcome.error, code, kernels.language, catalog);
      if (traceback && kernels.language === "typescript")
        outcome.error.traceback = withSourceLines(traceback, job.written);
    }
    const lostNow = !fresh && kernels.holder?.ending !== undefined && !job.guest.failure;
    if (lostNow) {
      kernels.holder = undefined;
      run.variablesLost = true;
    }
    if (lostNow && !run.stop && !outcome?.error && !outcome?.exitCode)
      run.notify(`The ${kernels.language} kernel exited. ${LOST}`);
    const finished = run.finish(outcome);
    if (lostNow && finished.error) finished.error = withNote(finished.error, LOST);
    return finished;
  } finally {
    unwatch();
    turns.end();
  }
}
