// A run from its start to its `Run`: its output, its calls, its deadline, its waits, and why it was stopped.
import type { Breach } from "../../backends/backend.ts";
import type { Phase } from "../../gate/approvals/approvals.ts";
import { Ledger } from "../../gate/ledger.ts";
import type { Tally } from "../../gate/pii/personal-data.ts";
import { Shield } from "../../gate/shield/shield.ts";
import type { Approval } from "../../protocol/approvals.ts";
import { deferred } from "../../protocol/deadline.ts";
import { messageOf } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import type { Outcome, RunError, Stream } from "../../protocol/messages.ts";
import type { ExecutionOptions, ResolvedLimits } from "../../protocol/options.ts";
import type { Run, ToolCallRecord } from "../../protocol/run.ts";
import { explainFailure } from "./explain.ts";
import { Output } from "./output.ts";
import { Outputs } from "./outputs.ts";
import { RunClock } from "./run-clock.ts";

export type Stop = { status: "timeout" | "cancelled" | "failed" | "interrupted"; error: RunError };

/** Told when a run begins to wait, and when it has stopped waiting. */
type Hold = (isWaiting: boolean) => unknown;

const EXIT_CODES = { timeout: 124, cancelled: 130, failed: 1, interrupted: 1 };
export const STOPPED =
  "The run was interrupted because its space or its host stopped. Its calls that completed are listed; one that was in progress may have had its effect.";
export const interruption = (): Stop => ({
  status: "interrupted",
  error: { name: "InterruptedError", message: STOPPED },
});
const NO_SHIELD = new Shield();

export class ActiveRun {
  readonly id: string;
  readonly ledger: Ledger;
  readonly limits: ResolvedLimits;
  readonly timeout: number;
  /** It has no deadline unless it was given one, and is not taken for the cause of what happens meanwhile. */
  readonly isSpawned: boolean;
  /** The limits that were passed while it ran. */
  readonly breaches = new Set<Breach>();
  /** The personal data that was hidden in what it gave. */
  readonly tally: Tally = {};
  readonly outputs = new Outputs((text) => this.#shield.textsToModel(text, this.tally));
  stop: Stop | undefined;
  phase: Phase = "running";
  hasBegun = false;
  variablesLost = false;
  ranFresh = false;
  /** Has the last word on its `Run`. */
  amend: ((run: Run) => Run) | undefined;
  readonly #onStart: ExecutionOptions["onStart"];
  #options: ExecutionOptions = {};
  readonly #shield: Shield;
  readonly #clock: RunClock;
  readonly #output: Record<Stream, Output>;
  readonly #stopped = deferred<undefined>();
  readonly #holds: Hold[] = [];
  #held: Promise<unknown> | undefined;
  #lastNotice: string | undefined;
  #isOver = false;

  /** Its `Run` goes to the code of a `parent` run, or else through a shield to the caller. */
  constructor(
    limits: ResolvedLimits,
    options: ExecutionOptions & { isSpawned: boolean },
    reader: Ledger | Shield,
    id = newId("run"),
  ) {
    this.id = id;
    this.#onStart = options.onStart;
    this.limits = limits;
    this.isSpawned = options.isSpawned;
    this.timeout = options.timeout ?? (this.isSpawned ? Infinity : limits.timeout);
    this.ledger = new Ledger(this.id, limits.toolCalls, reader instanceof Ledger ? reader : undefined);
    this.#shield = reader instanceof Shield ? reader : NO_SHIELD;
    this.#clock = new RunClock(this.timeout, () => this.#timeOut(), !this.isSpawned);
    const output = (name: "onStdout" | "onStderr"): Output =>
      new Output(limits.outputBytes, (text) => this.#tell(name, text), this.#shield.streamToModel(this.tally));
    this.#output = { stdout: output("onStdout"), stderr: output("onStderr") };
    this.listen(options);
  }

  get elapsed(): number {
    return this.#clock.elapsed;
  }

  /** Gets all of its output as it comes, masked but not cut. */
  set onOutput(listener: (stream: Stream, chunk: Buffer | undefined) => void) {
    for (const stream of ["stdout", "stderr"] as const) this.#output[stream].tap = (chunk) => listener(stream, chunk);
  }

  /** Each of the options takes the place of the one that it had. */
  listen({ signal, onStdout, onStderr }: ExecutionOptions): void {
    const before = this.#options;
    if (signal) before.signal?.removeEventListener("abort", this.cancel);
    if (signal?.aborted) this.cancel();
    signal?.addEventListener("abort", this.cancel);
    this.#options = {
      signal: signal ?? before.signal,
      onStdout: onStdout ?? before.onStdout,
      onStderr: onStderr ?? before.onStderr,
    };
  }

  announce(): void {
    this.#tell("onStart", this.id);
  }

  /** Starts the clock. Time spent behind another run does not count. */
  begin(): void {
    this.hasBegun = true;
    if (this.phase === "running") this.#clock.start();
  }

  onHold(hold: Hold): void {
    this.#holds.push(hold);
    if (this.phase === "waiting") hold(true);
  }

  /** Resolves once its program has stopped, if that is what the phase means. */
  enter(phase: Phase, wasRefused = false): Promise<unknown> | undefined {
    if (this.#isOver || this.stop) return undefined;
    if (phase !== "running") this.#clock.stop();
    // A program that retries what a rule denies at once never stops, so it must be able to time out.
    else if (this.hasBegun) this.#clock.start(wasRefused && this.phase === "asking");
    this.#setPhase(phase);
    return this.#held;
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
    // A client that retries would repeat it.
    if (text === this.#lastNotice) return;
    this.#lastNotice = text;
    this.write("stderr", Buffer.from(`[agent-spaces] ${text}\n`));
  }

  /** The `Run` of one that waits. */
  soFar(approvals: Approval[]): Run {
    const hide = ({ input, question, ...ids }: Approval): Approval => ({
      ...ids,
      input: this.#shield.toModel(input, this.tally),
      ...(question && { question: this.#shield.textsToModel(question, this.tally) }),
    });
    const { stdout, stderr } = this.#output;
    return {
      id: this.id,
      status: "waiting",
      exitCode: null,
      stdout: stdout.soFar,
      stderr: stderr.soFar,
      ...this.#rest(this.ledger.answered),
      approvals: approvals.map(hide),
    };
  }

  finish(outcome: Outcome = {}): Run {
    this.#clock.stop();
    this.#options.signal?.removeEventListener("abort", this.cancel);
    if (this.stop) this.abortCalls();
    const [stdout, stderr] = [this.#output.stdout.end(), this.#output.stderr.end()];
    this.#isOver = true;
    this.#setPhase("running");
    const { stop, breaches, tally } = this;
    const error = explainFailure({ outcome, stop: stop?.error, breaches, stderr, limits: this.limits });
    const status = stop?.status ?? (error ? "failed" : "completed");
    const result = status === "completed" ? this.#shield.toModel(outcome.result, tally) : undefined;
    return {
      id: this.id,
      status,
      exitCode: status === "completed" ? 0 : (!stop && outcome.exitCode) || EXIT_CODES[status],
      ...(result !== undefined && { result }),
      stdout,
      stderr,
      ...(error && { error: this.#shield.textsToModel(error, tally) }),
      ...this.#rest(this.ledger.takeRecords()),
      approvals: [],
    };
  }

  #rest(calls: ToolCallRecord[]): Pick<Run, "variablesLost" | "ranFresh" | "outputs" | "calls" | "duration"> {
    const { variablesLost, ranFresh } = this;
    return {
      ...(variablesLost && { variablesLost }),
      ...(ranFresh && { ranFresh }),
      outputs: [...this.outputs.list],
      // A name that is no tool's is the guest's own text.
      calls: this.#shield.isIdle ? calls : calls.map((call) => (call.ok ? call : this.#shield.textsToModel(call))),
      duration: this.elapsed,
    };
  }

  #setPhase(phase: Phase): void {
    const isWaiting = phase === "waiting";
    const hasChanged = isWaiting !== (this.phase === "waiting");
    this.phase = phase;
    if (hasChanged) this.#held = Promise.all(this.#holds.map((hold) => hold(isWaiting)));
  }

  #timeOut(): void {
    const { waitingFor } = this.ledger;
    const cause = waitingFor.length > 0 ? `, while waiting for the tool ${waitingFor.slice(0, 5).join(", ")}` : "";
    const message = `The run timed out after ${this.timeout} ms${cause}. Do less in one run, or raise its timeout.`;
    this.halt({ status: "timeout", error: { name: "TimeoutError", message } });
  }

  readonly cancel = (): void =>
    this.halt({ status: "cancelled", error: { name: "AbortError", message: "The run was cancelled." } });

  /** A listener that throws ends its run, and must not be taken for a fault of the guest's connection. */
  #tell(name: "onStart" | "onStdout" | "onStderr", text: string): void {
    try {
      (name === "onStart" ? this.#onStart : this.#options[name])?.(text);
    } catch (error) {
      this.halt({ status: "failed", error: { name: "ListenerError", message: `${name} threw: ${messageOf(error)}` } });
    }
  }
}
