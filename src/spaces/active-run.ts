// A run from its start to its `Run`: its output, its calls, its deadline, and why it was stopped.
import { randomUUID } from "node:crypto";
import type { Breach } from "../backends/backend.ts";
import { Ledger } from "../gate/ledger.ts";
import { deferred } from "../protocol/deadline.ts";
import { messageOf } from "../protocol/errors.ts";
import type { Outcome, RunError, Stream } from "../protocol/messages.ts";
import type { ExecutionOptions, ResolvedLimits } from "../protocol/options.ts";
import type { Run } from "../protocol/run.ts";
import { explainFailure } from "./explain.ts";
import { Output } from "./output.ts";

export type Stop = { status: "timeout" | "cancelled" | "failed"; error: RunError };

const EXIT_CODES = { timeout: 124, cancelled: 130, failed: 1 };

export const newId = (prefix: string): string => `${prefix}_${randomUUID().replaceAll("-", "").slice(0, 20)}`;

export class ActiveRun {
  readonly id = newId("run");
  readonly ledger: Ledger;
  /** The limits that were passed while it ran. */
  readonly breaches = new Set<Breach>();
  stop: Stop | undefined;
  variablesLost = false;
  readonly limits: ResolvedLimits;
  readonly #options: ExecutionOptions;
  readonly #output: Record<Stream, Output>;
  readonly #stopped = deferred<undefined>();
  #started = performance.now();
  #timer: NodeJS.Timeout | undefined;
  #isOver = false;

  constructor(limits: ResolvedLimits, options: ExecutionOptions, parent?: Ledger) {
    this.limits = limits;
    this.#options = options;
    this.ledger = new Ledger(this.id, limits.toolCalls, parent);
    this.#output = {
      stdout: new Output(limits.outputBytes, this.#guard("onStdout")),
      stderr: new Output(limits.outputBytes, this.#guard("onStderr")),
    };
    if (options.signal?.aborted) this.#cancel();
    options.signal?.addEventListener("abort", this.#cancel);
  }

  get elapsed(): number {
    return performance.now() - this.#started;
  }

  get timeout(): number {
    return this.#options.timeout ?? this.limits.timeout;
  }

  get hasBegun(): boolean {
    return this.#timer !== undefined;
  }

  /** Starts the clock. Time spent behind another run does not count. */
  begin(): void {
    const { timeout } = this;
    this.#started = performance.now();
    this.#timer = setTimeout(() => {
      const { waitingFor } = this.ledger;
      const cause = waitingFor.length > 0 ? `, while waiting for the tool ${waitingFor.slice(0, 5).join(", ")}` : "";
      const message = `The run timed out after ${timeout} ms${cause}. Do less in one run, or raise its timeout.`;
      this.halt({ status: "timeout", error: { name: "TimeoutError", message } });
    }, timeout);
  }

  /** The promise's value, or nothing if the run is stopped first. */
  unlessStopped<Value>(promise: Promise<Value>): Promise<Value | undefined> {
    return Promise.race([this.#stopped.promise, promise]);
  }

  halt(stop: Stop): void {
    if (this.stop || this.#isOver) return;
    this.stop = stop;
    this.#stopped.resolve(undefined);
  }

  /** Aborts its tool calls. Left until its code is dead, which would otherwise catch the errors and carry on. */
  abortCalls(): void {
    this.ledger.stop(this.stop?.error.message ?? "The run has ended.");
  }

  readonly write = (stream: Stream, chunk: Buffer): void => {
    if (!this.#isOver) this.#output[stream].write(chunk);
  };

  /** Tells whoever reads the output of something that happened outside the program. */
  notify(text: string): void {
    this.write("stderr", Buffer.from(`[agent-spaces] ${text}\n`));
  }

  finish(outcome: Outcome = {}): Run {
    clearTimeout(this.#timer);
    this.#options.signal?.removeEventListener("abort", this.#cancel);
    if (this.stop) this.abortCalls();
    const [stdout, stderr] = [this.#output.stdout.end(), this.#output.stderr.end()];
    this.#isOver = true;
    const { stop, breaches, variablesLost } = this;
    const error = explainFailure({ outcome, stop: stop?.error, breaches, stderr, limits: this.limits });
    const status = stop?.status ?? (error ? "failed" : "completed");
    return {
      id: this.id,
      status,
      exitCode: status === "completed" ? 0 : (!stop && outcome.exitCode) || EXIT_CODES[status],
      ...(status === "completed" && outcome.result !== undefined && { result: outcome.result }),
      stdout,
      stderr,
      ...(error && { error }),
      ...(variablesLost && { variablesLost }),
      outputs: [],
      calls: this.ledger.takeRecords(),
      approvals: [],
      duration: this.elapsed,
    };
  }

  readonly #cancel = (): void =>
    this.halt({ status: "cancelled", error: { name: "AbortError", message: "The run was cancelled." } });

  /** A listener that throws ends its run, and must not be taken for a fault of the guest's connection. */
  #guard(name: "onStdout" | "onStderr"): ((text: string) => void) | undefined {
    const listener = this.#options[name];
    if (!listener) return undefined;
    return (text) => {
      try {
        listener(text);
      } catch (error) {
        this.halt({
          status: "failed",
          error: { name: "ListenerError", message: `${name} threw: ${messageOf(error)}` },
        });
      }
    };
  }
}
