// A background process of a remote space. Its output is fetched only while something listens.
import { fromBase64 } from "../protocol/base64.ts";
import { contentSchema } from "../protocol/fields.ts";
import { InOrder } from "../protocol/in-order.ts";
import { tellListeners } from "../protocol/listeners.ts";
import type { Stream } from "../protocol/messages.ts";
import { type ProcessListeners, processListeners, type SpawnOptions } from "../protocol/options.ts";
import { parse } from "../protocol/parse.ts";
import type { Run, RunError } from "../protocol/run.ts";
import type { ProcessInfo } from "../spaces/api/process.ts";
import type { SpaceProcess } from "../spaces/interface.ts";
import { follow, isLost, Reading } from "./follow.ts";
import { type Api, asContent, pause } from "./http.ts";
import { failedBy, type RemoteRuns } from "./runs.ts";

/** Keeps the caller's functions at hand while the work lasts. */
export type During = <Value>(work: () => Promise<Value>) => Promise<Value>;

type Parts = { api: Api; runs: RemoteRuns; during: During };
/** `lastEvent` is where its stream stands. */
type Described = ProcessInfo & { lastEvent: number };
type Ending = Run & Pick<SpaceProcess, "signal">;

const PIECE_BYTES = 4 * 1024 * 1024;
const GAP = "[agent-spaces] Some output is missing here, because it came faster than it was read.\n";

export class RemoteProcess implements SpaceProcess {
  declare readonly id: string;
  declare readonly pid: number;
  declare readonly command: string | string[];
  declare readonly cwd: string;
  declare readonly env: Record<string, string>;
  declare readonly hasPty: boolean;
  signal: SpaceProcess["signal"];
  readonly #parts: Parts;
  readonly #listeners = new Set<ProcessListeners>();
  readonly #inOrder = new InOrder();
  /** Where its stream stands, for as long as no time has passed. */
  #lastEvent: number | undefined;
  #following: { stop: AbortController; opened: Promise<unknown>; done: Promise<void> } | undefined;
  #ended: Promise<Run> | undefined;
  #fault: RunError | undefined;

  static async spawn(parts: Parts, command: string | string[], options: SpawnOptions): Promise<SpaceProcess> {
    const { signal, stdin, onStart, onStdout, onStderr, onData, ...settings } = options;
    signal?.throwIfAborted();
    const json = { command, stdin: stdin && asContent(stdin), ...settings };
    const described = await parts.during(() => parts.api.once<Described>("/processes", json));
    const spawned = new RemoteProcess(parts, { ...described, lastEvent: 0 });
    const cancel = (): void => void parts.runs.cancel(spawned.id).catch(() => {}); // Then wait() fails too.
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    onStart?.(spawned.id);
    if (onStdout || onStderr || onData) spawned.listen({ onStdout, onStderr, onData });
    return spawned;
  }

  static async list(parts: Parts): Promise<SpaceProcess[]> {
    const { items } = await parts.api.json<{ items: Described[] }>("GET", "/processes");
    return items.map((described) => new RemoteProcess(parts, described));
  }

  private constructor(parts: Parts, { lastEvent, ...info }: Described) {
    Object.assign(this, info);
    this.#parts = parts;
    this.#lastEvent = lastEvent;
    void pause(0).then(() => {
      this.#lastEvent = undefined;
    });
  }

  get ended(): Promise<Run> {
    this.#ended ??= this.#await(true);
    return this.#ended;
  }

  write(data: string | Uint8Array): Promise<void> {
    const checked = parse(contentSchema, data, "input");
    const bytes = typeof checked === "string" ? new TextEncoder().encode(checked) : new Uint8Array(checked);
    return this.#inOrder.add(async () => {
      for (let at = 0; at < bytes.length; at += PIECE_BYTES)
        await this.#tell("input", { data: asContent(bytes.subarray(at, at + PIECE_BYTES)) });
    });
  }

  end(): Promise<void> {
    return this.#inOrder.add(() => this.#tell("input", { end: true }));
  }

  kill(signal?: SpaceProcess["signal"]): Promise<void> {
    return this.#tell("kill", { signal });
  }

  resize(size: Parameters<SpaceProcess["resize"]>[0]): Promise<void> {
    return this.#tell("resize", size);
  }

  wait(): Promise<Run> {
    return this.#await(false);
  }

  listen(listeners: ProcessListeners): () => void {
    const own = parse(processListeners, listeners, "listeners");
    this.#listeners.add(own);
    this.#following ??= this.#follow();
    return () => {
      if (!this.#listeners.delete(own) || this.#listeners.size > 0) return;
      this.#following?.stop.abort();
      this.#following = undefined;
      this.#lastEvent = undefined;
    };
  }

  /** What it causes must not overtake a listener that was added before it. */
  async #tell(action: string, json: object): Promise<void> {
    await this.#following?.opened;
    await this.#parts.api.once(`/processes/${this.id}/${action}`, json);
  }

  async #await(untilEnd: boolean): Promise<Run> {
    const { api, runs, during } = this.#parts;
    const waiting = { path: `/processes/${this.id}/wait`, json: { untilEnd }, onEvent: () => {} };
    const { signal, ...run } = await during(() =>
      follow<Ending>(api, waiting).catch((error) =>
        isLost(error) ? (runs.settled(this.id) as Promise<Ending>) : Promise.reject(error),
      ),
    );
    this.signal = signal;
    if (run.status !== "waiting") await this.#following?.done;
    return this.#fault ? failedBy(this.#fault, run) : run;
  }

  #follow() {
    const { api, during } = this.#parts;
    const stop = new AbortController();
    const decoder = () => new TextDecoder("utf-8", { ignoreBOM: true });
    const decoders = { stdout: decoder(), stderr: decoder() };
    const onEvent = (event: Stream | "gap", { text = GAP, base64 }: { text?: string; base64?: string }): void => {
      const stream = event === "gap" ? "stderr" : event;
      const bytes = base64 === undefined ? new TextEncoder().encode(text) : fromBase64(base64);
      this.#hear(stream, decoders[stream].decode(bytes, { stream: true }), bytes);
    };
    const place = async (): Promise<number> =>
      this.#lastEvent ?? (await api.json<Described>("GET", `/processes/${this.id}`)).lastEvent;
    const opened = place().catch(() => undefined); // It has ended, or the server is gone, which wait() reports.
    const read = async (after: number | undefined): Promise<void> => {
      if (after !== undefined)
        await during(() => new Reading(onEvent as never, after).toEnd(api, this.id, stop.signal));
      for (const stream of ["stdout", "stderr"] as const) this.#hear(stream, decoders[stream].decode());
    };
    return { stop, opened, done: opened.then(read).catch(() => {}) }; // The same.
  }

  #hear(stream: Stream, text: string, bytes?: Uint8Array): void {
    tellListeners(this.#listeners, { stream, text, bytes }, (error) => {
      if (!this.#fault) this.#parts.runs.cancel(this.id).catch(() => {}); // Then wait() fails too.
      this.#fault ??= error;
    });
  }
}
