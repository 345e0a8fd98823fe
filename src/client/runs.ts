// A remote space's runs: each is followed to its end, whatever happens to the connection or to the server.
import { messageOf } from "../protocol/errors.ts";
import type { ExecutionOptions } from "../protocol/options.ts";
import type { Run, RunError } from "../protocol/run.ts";
import { follow, isLost } from "./follow.ts";
import { type Api, pause, segment } from "./http.ts";

type Listeners = Omit<ExecutionOptions, "timeout">;

/** A listener that throws fails its run. */
export const failedBy = (error: RunError, { result: _, ...run }: Run): Run => ({
  ...run,
  status: "failed",
  exitCode: 1,
  approvals: [],
  error,
});

export class RemoteRuns {
  readonly #api: Api;
  /** The listeners of a run that waits go on when it is resumed, and its signal still cancels it. */
  readonly #waiting = new Map<string, Listeners & { cancel(): void }>();

  constructor(api: Api) {
    this.#api = api;
  }

  get(runId: string): Promise<Run> {
    return this.#api.json("GET", pathOf(runId));
  }

  cancel(runId: string): Promise<Run> {
    this.#forget(runId);
    return this.#api.json("POST", `${pathOf(runId)}/cancel`);
  }

  start(path: string, code: object, options: ExecutionOptions): Promise<Run> {
    const { signal, onStart, onStdout, onStderr, ...settings } = options;
    return this.#follow(path, { ...code, ...settings }, { signal, onStart, onStdout, onStderr });
  }

  resume(runId: string, decisions: unknown, given: Listeners): Promise<Run> {
    const before = this.#waiting.get(runId) ?? ({} as Listeners);
    const { signal = before.signal, onStdout = before.onStdout, onStderr = before.onStderr } = given;
    return this.#follow(`${pathOf(runId)}/resume`, { decisions }, { signal, onStdout, onStderr }, runId);
  }

  async #follow(path: string, json: object, listeners: Listeners, resumed?: string): Promise<Run> {
    let id = resumed;
    const heard = { stdout: "", stderr: "" };
    let fault: RunError | undefined;
    const tell = (name: "onStart" | "onStdout" | "onStderr", text: string): void => {
      try {
        if (!fault && text !== "") listeners[name]?.(text);
      } catch (error) {
        fault = { name: "ListenerError", message: `${name} threw: ${messageOf(error)}` };
        this.cancel(id as string).catch(() => {}); // The stream fails in the same way.
      }
    };
    const onEvent = (event: string, data: { id: string; text: string }): void => {
      if (event === "run") {
        id = data.id;
        tell("onStart", id);
      } else if (event === "stdout" || event === "stderr") {
        heard[event] += data.text;
        tell(event === "stdout" ? "onStdout" : "onStderr", data.text);
      }
    };
    let run: Run;
    try {
      run = await follow(this.#api, { path, json, signal: listeners.signal, onEvent });
    } catch (error) {
      if (!isLost(error) || id === undefined) throw error;
      run = await this.settled(id);
    }
    // A crash takes a run's output with it, but we have some. With a stream lost otherwise, there may be more than we have.
    for (const [stream, name] of [
      ["stdout", "onStdout"],
      ["stderr", "onStderr"],
    ] as const) {
      if (!resumed && run[stream].startsWith(heard[stream])) tell(name, run[stream].slice(heard[stream].length));
      if (run.status === "interrupted") run[stream] ||= heard[stream];
    }
    this.#forget(run.id);
    if (fault) return failedBy(fault, run);
    if (run.status === "waiting") this.#remember(run.id, listeners);
    return run;
  }

  /** For a run whose stream is lost. */
  async settled(runId: string): Promise<Run> {
    for (; ; await pause(250)) {
      const run = await this.get(runId);
      if (run.status !== "running") return run;
    }
  }

  #remember(runId: string, listeners: Listeners): void {
    const cancel = (): void => void this.cancel(runId).catch(() => {}); // Then it waits on, and nothing runs.
    this.#waiting.set(runId, { ...listeners, cancel });
    listeners.signal?.addEventListener("abort", cancel);
  }

  #forget(runId: string): void {
    const waiting = this.#waiting.get(runId);
    waiting?.signal?.removeEventListener("abort", waiting.cancel);
    this.#waiting.delete(runId);
  }
}

const pathOf = (runId: string): string => `/runs/${segment(runId, "run id")}`;
