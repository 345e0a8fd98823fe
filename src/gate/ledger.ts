import { setMaxListeners } from "node:events";
import { SpaceError } from "../protocol/errors.ts";
import type { ToolCallRecord } from "../protocol/run.ts";
import type { TracePlace } from "./call-trace.ts";
import type { Journal } from "./replay/journal.ts";
import type { Replay } from "./replay/replay.ts";

/** One call, from its admission to its answer. `fail` answers it with an error. */
export type OpenCall = { id: string; record: ToolCallRecord; started: number; fail(error: unknown): void };

/** The calls of one run. It outlives the run, since the run's background processes may go on calling. */
export class Ledger {
  readonly runId: string;
  /** An allowance that its calls use up besides its own. */
  shared: { left: number } | undefined;
  /** Set on a run that may have to be replayed, and on one that is a replay. */
  journal: Journal | undefined;
  replay: Replay | undefined;
  /** Set if the process has an OpenTelemetry SDK. */
  trace: TracePlace | undefined;
  readonly #limit: number;
  readonly #parent: Ledger | undefined;
  readonly #open = new Set<OpenCall>();
  #records: ToolCallRecord[] | undefined = [];
  #count = 0;
  #controller: AbortController | undefined;
  #stopped: SpaceError | undefined;
  #onClose: (() => void) | undefined;

  /** The calls of a run that another started count as that one's too. */
  constructor(runId: string, limit: number, parent?: Ledger) {
    this.runId = runId;
    this.#limit = limit;
    this.#parent = parent;
  }

  /** Shared by the run's calls, any number of which may listen to it. */
  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      setMaxListeners(0, this.#controller.signal);
    }
    return this.#controller.signal;
  }

  get busy(): boolean {
    return this.#open.size > 0;
  }

  /** The run that the user started: this one, or the one whose `execute_code` led to it. */
  get root(): Ledger {
    return this.#parent?.root ?? this;
  }

  get rootId(): string {
    return this.root.runId;
  }

  get openCalls(): number {
    return this.#open.size;
  }

  /** Grows whenever a call begins or ends. */
  get activity(): number {
    return 2 * this.#count - this.#open.size;
  }

  /** Copies of the calls so far that have their answers. Its own open calls would not tell of a nested run's. */
  get answered(): ToolCallRecord[] {
    return (this.#records ?? []).filter(({ duration }) => duration > 0).map((record) => ({ ...record }));
  }

  /** The tools that have not answered. */
  get waitingFor(): string[] {
    return [...new Set([...this.#open].map(({ record }) => record.tool))];
  }

  admit(tool: string, fail: OpenCall["fail"]): OpenCall {
    const record = { tool, ok: false, duration: 0 };
    this.#enter(record);
    const call = { id: `${this.runId}_${this.#count}`, record, started: performance.now(), fail };
    this.#open.add(call);
    return call;
  }

  #enter(record: ToolCallRecord): void {
    if (this.#stopped) throw this.#stopped;
    if (this.#count >= this.#limit || this.shared?.left === 0) {
      const message = `This run has made its ${this.#limit} tool calls. Make fewer, or raise limits.toolCalls.`;
      throw new SpaceError("call_refused", message);
    }
    if (this.#parent) this.#parent.#enter(record);
    if (this.shared) this.shared.left--;
    this.#count++;
    this.#records?.push(record);
  }

  has(call: OpenCall): boolean {
    return this.#open.has(call);
  }

  /** False if the call had been closed already. */
  close(call: OpenCall, ok: boolean): boolean {
    if (!this.#open.delete(call)) return false;
    call.record.ok = ok;
    call.record.duration = Math.max(performance.now() - call.started, 0.001);
    this.#onClose?.();
    return true;
  }

  /** Waits for the calls that are open now, and not for those that a background process goes on to make. */
  settled(): Promise<void> {
    const awaited = [...this.#open];
    return new Promise((resolve) => {
      this.#onClose = () => {
        while (awaited.length > 0 && !this.#open.has(awaited.at(-1) as OpenCall)) awaited.pop();
        if (awaited.length === 0) resolve();
      };
      this.#onClose();
    });
  }

  /** Aborts the open calls and refuses later ones. */
  stop(reason: string): void {
    this.#stopped ??= new SpaceError("call_refused", reason);
    if (this.busy) this.#controller?.abort(this.#stopped);
    for (const call of this.#open) call.fail(this.#stopped);
  }

  /** The calls so far, in the order in which they began. Later ones are counted, not kept. */
  takeRecords(): ToolCallRecord[] {
    const records = this.#records ?? [];
    this.#records = undefined;
    return records;
  }
}
