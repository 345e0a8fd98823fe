// A process that `spawn` started: its input, its live output and its end.

import { StringDecoder } from "node:string_decoder";
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";
import { contentSchema } from "../../protocol/fields.ts";
import { InOrder } from "../../protocol/in-order.ts";
import { nameOf, SIGNALS } from "../../protocol/linux.ts";
import { tellListeners } from "../../protocol/listeners.ts";
import type { Stream, TerminalSize } from "../../protocol/messages.ts";
import { type ProcessListeners, processListeners, terminalSize } from "../../protocol/options.ts";
import { parse } from "../../protocol/parse.ts";
import type { Run } from "../../protocol/run.ts";
import type { GuestProcess, Supervisor } from "../guest/supervisor.ts";
import type { ActiveRun } from "../runs/active-run.ts";
import { keepingAlive } from "../runs/keep-alive.ts";

export type ProcessInfo = {
  /** Its run's. */
  id: string;
  /** As the space's own programs know it. */
  pid: number;
  command: string | string[];
  cwd: string;
  /** The variables that `spawn` was given. */
  env: Record<string, string>;
  hasPty: boolean;
};

/** @internal */
export type ProcessParts = {
  info: ProcessInfo;
  run: ActiveRun;
  supervisor: Supervisor;
  process: GuestProcess;
  ended: Promise<Run>;
  /** Nothing once its run has ended. */
  next(): Promise<Run> | undefined;
};

const PIECE_BYTES = 256 * 1024;
const MAX_QUEUED_BYTES = 64 * 1024 * 1024;
const END_OF_INPUT = "\x04";

const signalSchema = z.enum(Object.keys(SIGNALS) as NodeJS.Signals[]);

export class SpaceProcess implements ProcessInfo {
  declare readonly id: string;
  declare readonly pid: number;
  declare readonly command: string | string[];
  declare readonly cwd: string;
  declare readonly env: Record<string, string>;
  declare readonly hasPty: boolean;
  readonly #parts: ProcessParts;
  readonly #listeners = new Set<ProcessListeners>();
  readonly #decoders = { stdout: new StringDecoder("utf8"), stderr: new StringDecoder("utf8") };
  readonly #writes = new InOrder();
  #queuedBytes = 0;

  /** @internal */
  constructor(parts: ProcessParts) {
    Object.assign(this, parts.info);
    this.#parts = parts;
    parts.run.onOutput = (stream, bytes) => this.#tell(stream, bytes);
  }

  /** Its last `Run`. Unlike `wait()`, it passes over approvals and does not keep the host process alive. */
  get ended(): Promise<Run> {
    return this.#parts.ended;
  }

  /** The signal that killed it, if one did. */
  get signal(): NodeJS.Signals | undefined {
    return nameOf(SIGNALS, this.#parts.process.ending?.signal);
  }

  /** Resolves once its input has taken all of the data. */
  write(data: string | Uint8Array): Promise<void> {
    const bytes = Buffer.from(parse(contentSchema, data, "input"));
    if (this.#queuedBytes > MAX_QUEUED_BYTES)
      return Promise.reject(new SpaceError("call_refused", "64 MiB of input is unread. Await each write()."));
    this.#queuedBytes += bytes.length;
    return this.#inTurn(async () => {
      const { supervisor, process } = this.#parts;
      let isOpen = true;
      for (let at = 0; at < bytes.length && isOpen; at += PIECE_BYTES)
        isOpen = await supervisor.write(process, bytes.subarray(at, at + PIECE_BYTES));
      this.#queuedBytes -= bytes.length;
      if (!isOpen) throw new SpaceError("run_not_found", `Process ${this.pid} has ended, or its input is closed.`);
    });
  }

  /** Closes its input after what was written. A terminal gets Ctrl-D, and stays open. */
  end(): Promise<void> {
    const { supervisor, process } = this.#parts;
    return this.#inTurn(() => supervisor.write(process, this.hasPty ? Buffer.from(END_OF_INPUT) : undefined));
  }

  /** Signals it and all that it started, even after it has ended itself. Only SIGKILL is waited for. */
  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    const { supervisor, process, run } = this.#parts;
    await supervisor.kill(process, run.id, { signal: SIGNALS[parse(signalSchema, signal, "signal")] });
    if (signal !== "SIGKILL") return;
    await supervisor.confirmEnd(process);
    if (this.signal) await keepingAlive(this.ended);
  }

  async resize(size: TerminalSize): Promise<void> {
    if (!this.hasPty) throw new SpaceError("invalid_options", "This process has no terminal. Spawn it with pty.");
    await this.#parts.supervisor.resize(this.#parts.process, parse(terminalSize, size, "terminal size"));
  }

  /** Its `Run`, once it ends or waits for approval. */
  wait(): Promise<Run> {
    return this.#parts.next() ?? this.ended;
  }

  /** They get its output from now on, until the returned function is called. */
  listen(listeners: ProcessListeners): () => void {
    const own = parse(processListeners, listeners, "listeners");
    this.#listeners.add(own);
    return () => void this.#listeners.delete(own);
  }

  #inTurn(step: () => Promise<unknown>): Promise<void> {
    // Its own promise, unwrapped: a write that nobody awaits must not crash the host.
    return this.#writes.add(async () => void (await keepingAlive(step())));
  }

  /** No bytes mean the stream's end. */
  #tell(stream: Stream, bytes: Buffer | undefined): void {
    const text = bytes ? this.#decoders[stream].write(bytes) : this.#decoders[stream].end();
    tellListeners(this.#listeners, { stream, text, bytes }, (error) =>
      this.#parts.run.halt({ status: "failed", error }),
    );
  }
}
