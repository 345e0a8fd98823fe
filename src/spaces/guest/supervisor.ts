// The host's end of one supervisor: starting processes in the guest, reading their output and ending them.

import { type Deferred, deferred, within } from "../../protocol/deadline.ts";
import { ERRNO, nameOf, SIGNALS } from "../../protocol/linux.ts";
import type { Exit, Spawn, Stream, SupervisorRequest, TerminalSize } from "../../protocol/messages.ts";
import type { Connection } from "./connection.ts";

/** How a process ended. `lost`: it went down with the supervisor. `errno`: it never started. */
export type Ending = Pick<Exit, "code" | "signal" | "held"> & { lost?: true; errno?: string };

export type OutputListener = (stream: Stream, chunk: Buffer) => void;

/** Guest code can stop its supervisor, so an answer is only waited for this long. */
const CONFIRM_TIME = 1000;
/** Starting a program can take far longer on a busy machine. */
const SPAWN_TIME = 10_000;
/** A wait is counted in steps, so that a host whose own thread was blocked reads the answer before it gives up. */
const STEP_TIME = 250;

let processCount = 0;

export class GuestProcess {
  readonly number = ++processCount;
  onOutput: OutputListener | undefined;
  ending: Ending | undefined;
  /** Its pid, or nothing if it could not start. */
  started: Promise<number | undefined> = Promise.resolve(undefined);
  /** Ends the write that waits, which a stopped supervisor would not. Racing `ended` would keep each write in memory. */
  refuseInput: ((ending: Ending) => void) | undefined;
  readonly #ended: Deferred<Ending> = deferred();

  constructor() {
    void this.ended.then((ending) => this.refuseInput?.(ending));
  }

  get ended(): Promise<Ending> {
    return this.#ended.promise;
  }

  end(ending: Ending): void {
    this.ending ??= ending;
    this.#ended.resolve(ending);
  }
}

export class Supervisor {
  readonly #connection: Connection;
  readonly #processes = new Map<number, GuestProcess>();

  /** Closing the connection is how a supervisor is given up; its owner then starts another. */
  constructor(connection: Connection) {
    this.#connection = connection;
    connection.onMessage = (message, frame) => {
      if (message.type === "output") this.#processes.get(message.process)?.onOutput?.(message.stream, frame.body);
      else if (message.type === "exit") this.#end(message.process, message);
      else throw new Error(`a supervisor sent "${message.type}"`);
    };
    void connection.closed.then(() => {
      for (const number of this.#processes.keys()) this.#lose(number);
    });
  }

  spawn(process: GuestProcess, spawn: Spawn): void {
    this.#processes.set(process.number, process);
    const asking = this.#connection.request({ type: "spawn", process: process.number }, spawn);
    process.started = this.#orGiveUp(asking, SPAWN_TIME).then((answer) => {
      const pid = typeof answer === "number" && Number.isInteger(answer) ? answer : 0;
      if (pid > 0) return pid;
      if (!this.#connection.isOpen) return void this.#lose(process.number);
      return void this.#end(process.number, { code: 126, signal: 0, held: false, errno: nameOf(ERRNO, -pid) ?? "EIO" });
    });
  }

  /** Resolves once the bytes are taken: with false if its input is closed. No bytes close it. */
  async write(process: GuestProcess, bytes: Uint8Array | undefined): Promise<boolean> {
    if (process.ending) return false;
    const { promise, resolve } = deferred<unknown>();
    process.refuseInput = resolve;
    this.#connection.request({ type: "input", process: process.number }, bytes).then(resolve, resolve);
    return (await promise) === true;
  }

  resize(process: GuestProcess, size: TerminalSize): Promise<void> {
    return this.#confirm({ type: "resize", process: process.number, ...size });
  }

  /** Resolves once the process's output so far has been delivered. */
  drain(process: GuestProcess): Promise<unknown> {
    return this.#connection.request({ type: "drain", process: process.number }).catch(() => {}); // Then it has ended, too.
  }

  /** Ends what `run` started under the process, and the process too unless it is to be spared. */
  kill(
    process: GuestProcess,
    run?: string,
    how: { spare?: boolean; interrupt?: boolean; signal?: number } = {},
  ): Promise<void> {
    return this.#confirm({ type: "kill", process: process.number, run, ...how });
  }

  /** Stops the process and what `run` started, and delivers their output so far; or lets them go on. */
  pause(process: GuestProcess, run: string, paused: boolean): Promise<void> {
    return this.#confirm({ type: "pause", process: process.number, run, paused });
  }

  clear(keep: GuestProcess[]): Promise<void> {
    return this.#confirm({ type: "clear", keep: keep.map(({ number }) => number) });
  }

  /** Resolves when the process has ended, by the supervisor's word or by its replacement. */
  async confirmEnd(process: GuestProcess): Promise<void> {
    await this.#orGiveUp(process.ended);
  }

  async #confirm(request: SupervisorRequest): Promise<void> {
    await this.#orGiveUp(this.#connection.request(request));
  }

  async #orGiveUp(answer: Promise<unknown>, time = CONFIRM_TIME): Promise<unknown> {
    let steps = time / STEP_TIME;
    try {
      return await within(STEP_TIME, answer, () => (--steps > 0 ? undefined : new Error("late")));
    } catch {
      this.#connection.destroy();
      return this.#connection.closed;
    }
  }

  #lose(number: number): void {
    this.#end(number, { code: 0, signal: SIGNALS.SIGKILL, held: false, lost: true });
  }

  #end(number: number, ending: Ending): void {
    this.#processes.get(number)?.end(ending);
    this.#processes.delete(number);
  }
}
