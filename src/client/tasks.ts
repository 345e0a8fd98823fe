// Does what the server asks of the caller's functions.
import type { Question, Verdict } from "../protocol/approvals.ts";
import type { FromCaller, Invocation, Task, ToCaller } from "../protocol/callers.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { Sealed } from "../protocol/values.ts";
import { ownValidator } from "../tools/schema.ts";
import { ToolFailure } from "../tools/source.ts";
import type { ToolContext } from "../tools/tool.ts";
import type { Offered } from "./offered.ts";
import { check } from "./tool-schemas.ts";

/** By handle. */
export type Held = Map<string, Offered>;

type Open = { controller: AbortController; asked: ((verdict: Verdict) => void)[] };

const NOT_HELD =
  "The process that gave this space its functions has let go of them. Give them again with get(id, { tools }).";

function failureOf(id: number, error: unknown): FromCaller {
  const { details, mayAbridge } = error instanceof ToolFailure ? error : ({} as Partial<ToolFailure>);
  const isSourceDown = (error instanceof SpaceError && error.code === "source_unavailable") || undefined;
  return { type: "error", id, message: messageOf(error), details, mayAbridge, isSourceDown };
}

export class Tasks {
  readonly #held: Held;
  readonly #send: (message: FromCaller) => void;
  readonly #open = new Map<number, Open>();

  constructor(held: Held, send: (message: FromCaller) => void) {
    this.#held = held;
    this.#send = send;
  }

  get isIdle(): boolean {
    return this.#open.size === 0;
  }

  /** Resolves once it is answered or aborted, and never rejects. */
  async take(message: ToCaller): Promise<void> {
    const { id } = message;
    if (message.type === "abort") return this.#abort(id, message.reason);
    if (message.type === "verdict") return this.#open.get(id)?.asked[message.ask]?.(message.verdict);
    const open: Open = { controller: new AbortController(), asked: [] };
    this.#open.set(id, open);
    const aborted = new Promise((resolve) => open.controller.signal.addEventListener("abort", resolve));
    const answer = await Promise.race([
      aborted,
      this.#do(message, open).then(
        (value): FromCaller => ({ type: "result", id, value: Sealed.open(value) }),
        (error) => failureOf(id, error),
      ),
    ]);
    if (open.controller.signal.aborted) return;
    this.#open.delete(id);
    try {
      this.#send(answer as FromCaller);
    } catch (error) {
      this.#send({ type: "error", id, message: `The tool ran, but its result cannot be sent. ${messageOf(error)}` });
    }
    // As on a host, whatever a handler showed for its batch is told to go away.
    if (message.type === "approve") open.controller.abort();
  }

  abortAll(reason: string): void {
    for (const id of this.#open.keys()) this.#abort(id, reason);
  }

  #abort(id: number, reason: string): void {
    const open = this.#open.get(id);
    this.#open.delete(id);
    open?.controller.abort(new SpaceError("call_refused", reason));
    for (const settle of open?.asked ?? []) settle({ approved: false, reason });
  }

  async #do(task: Task & { id: number; handle: string }, open: Open): Promise<unknown> {
    const offered = this.#held.get(task.handle);
    if (!offered) throw new Error(NOT_HELD);
    const { onApproval, embed } = offered.functions;
    if (task.type === "approve") return onApproval?.(task.requests, { signal: open.controller.signal });
    if (task.type === "embed") return Array.from((await embed?.(task.texts)) ?? [], (vector) => Array.from(vector));
    if (task.type === "load") return offered.load(task.source);
    const tool = offered.find(task.tool);
    if (task.type === "check") return check(tool.inputSchema, task.input);
    if (task.type === "migrate") return (await tool.migrate?.(task.input, task.from)) ?? task.input;

    let { input } = task;
    if (task.isUnchecked) {
      const verdict = await ownValidator(tool.inputSchema)?.(input);
      if (!verdict || verdict.issues) throw new Error("The tool's schema accepted this input, but now refuses it.");
      input = verdict.value;
    }
    const context = this.#contextOf(task, open);
    const { needsApproval } = tool;
    if (task.type === "needsApproval")
      return Boolean(typeof needsApproval === "function" ? await needsApproval(input, context) : needsApproval);
    context.abortSignal.throwIfAborted();
    let value = await tool.execute(input, context);
    // An AI SDK tool may yield interim results; the last is its answer.
    if (Object(value)[Symbol.asyncIterator] && Object(value).next) for await (value of value as AsyncIterable<unknown>);
    return value;
  }

  #contextOf({ id, toolCallId, metadata }: Invocation & { id: number }, open: Open): ToolContext {
    // After a restart of the server, its number may be another task's.
    const isOpen = (): boolean => this.#open.get(id) === open;
    const ask = (question: Question, signal?: AbortSignal): Promise<Verdict> =>
      new Promise((resolve) => {
        if (!isOpen() || signal?.aborted) return resolve({ approved: false, reason: "The call was aborted." });
        const ask = open.asked.push(resolve) - 1;
        this.#send({ type: "ask", id, ask, question });
        signal?.addEventListener("abort", () => isOpen() && this.#send({ type: "withdraw", id, ask }), { once: true });
      });
    return {
      abortSignal: open.controller.signal,
      toolCallId,
      messages: [],
      metadata: Object.freeze(metadata),
      log: (text) => void (isOpen() && this.#send({ type: "log", id, text: String(text) })),
      ask,
    };
  }
}
