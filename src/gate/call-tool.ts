// The one way from guest code to a tool: count the call, find the tool, check the arguments, execute.
import { type ErrorCode, messageOf, SpaceError } from "../protocol/errors.ts";
import type { CallArguments, CallFailure } from "../protocol/messages.ts";
import type { CallingSpace } from "../tools/built-ins.ts";
import type { Catalog } from "../tools/catalog.ts";
import type { Entry } from "../tools/entry.ts";
import { ToolFailure } from "../tools/source.ts";
import type { Tool, ToolContext } from "../tools/tool.ts";
import type { Ledger, OpenCall } from "./ledger.ts";

export type Grant = { catalog: Catalog; metadata: ToolContext["metadata"] };

export type Refusal = CallFailure & { code: ErrorCode };

export type CallRequest = {
  name: string;
  ledger: Ledger;
  /** The bytes that the arguments take. */
  size: number;
  /** Parses the arguments. Throws if they are malformed. */
  readArguments(): CallArguments;
  log(text: string): void;
  /** For a built-in tool. */
  space(): CallingSpace;
  /** Throws, with nothing sent, if the value cannot cross. */
  resolve(value: unknown): void;
  reject(refusal: Refusal): void;
};

const LARGE_ARGUMENTS = 16 * 1024;

const has = (value: unknown, key: PropertyKey): boolean =>
  typeof value === "object" && value !== null && typeof Reflect.get(value, key) === "function";

/** An AI SDK tool may yield interim results; the last is its answer. */
async function finalValue(output: unknown): Promise<unknown> {
  let value = await output;
  if (has(value, Symbol.asyncIterator) && has(value, "next")) for await (value of value as AsyncIterable<unknown>);
  return value;
}

const refusalOf = (error: unknown): Refusal => ({
  code: error instanceof SpaceError ? error.code : "tool_failed",
  message: messageOf(error),
});

/** Answered exactly once. An error reaches the guest as its message alone, never with a host stack. */
class Call {
  readonly #grant: Grant;
  readonly #request: CallRequest;
  readonly #open: OpenCall;

  constructor(grant: Grant, request: CallRequest) {
    this.#grant = grant;
    this.#request = request;
    this.#open = request.ledger.admit(request.name, (error) => this.#fail(refusalOf(error)));
  }

  // No step waits unless it has to: promises would be a third of the time that a quick call takes.
  start(): void {
    const { catalog } = this.#grant;
    const { name } = this.#request;
    this.#attempt(() => {
      const entry = catalog.find(name);
      if (entry) this.#check(entry);
      else this.#after(catalog.findLoading(name), (loaded) => this.#check(loaded));
    });
  }

  #check(entry: Entry): void {
    this.#open.record.tool = entry.name;
    const input = entry.read(this.#request.readArguments(), this.#request.size > LARGE_ARGUMENTS);
    if (input instanceof Promise) this.#after(input, (checked) => this.#execute(entry, checked));
    else this.#execute(entry, input);
  }

  #execute(entry: Entry, input: unknown): void {
    const { ledger, log, space } = this.#request;
    const context = {
      abortSignal: ledger.signal,
      toolCallId: this.#open.id,
      messages: [],
      metadata: this.#grant.metadata,
      log,
      ask: async () => ({ approved: false }),
    };
    try {
      const output = entry.isBuiltIn
        ? entry.tool.execute(input as never, context, space())
        : (entry.tool as Tool<unknown>).execute(input, context);
      if (!has(output, "then") && !has(output, Symbol.asyncIterator)) this.#succeed(entry, output);
      else
        finalValue(output).then(
          (value) => this.#succeed(entry, value),
          (error) => this.#toolFailed(entry, error),
        );
    } catch (error) {
      this.#toolFailed(entry, error);
    }
  }

  #succeed(entry: Entry, output: unknown): void {
    if (!this.#request.ledger.close(this.#open, true)) return;
    try {
      this.#request.resolve(output);
    } catch (error) {
      this.#open.record.ok = false;
      this.#request.reject({
        code: "invalid_value",
        message: `${entry.name} ran, but its result cannot be sent. ${messageOf(error)}`,
      });
      return;
    }
    entry.observe(output);
  }

  #toolFailed(entry: Entry, error: unknown): void {
    const isDown = error instanceof SpaceError && error.code === "source_unavailable";
    const namespace = isDown ? this.#grant.catalog.namespaceOf(entry.name) : undefined;
    if (namespace) this.#fail(refusalOf(namespace.unavailable(messageOf(error))));
    else if (entry.isBuiltIn) this.#fail(refusalOf(error));
    else
      this.#fail({
        code: "tool_failed",
        message: messageOf(error),
        details: error instanceof ToolFailure ? error.details : undefined,
      });
  }

  /** Takes the next step once a value is there, unless the call has been aborted meanwhile. */
  #after<Value>(waiting: Promise<Value>, next: (value: Value) => void): void {
    const { signal } = this.#request.ledger;
    waiting.then((value) => signal.aborted || this.#attempt(() => next(value)), this.#open.fail);
  }

  #attempt(step: () => void): void {
    try {
      step();
    } catch (error) {
      this.#fail(refusalOf(error));
    }
  }

  #fail(refusal: Refusal): void {
    if (this.#request.ledger.close(this.#open, false)) this.#request.reject(refusal);
  }
}

export function callTool(grant: Grant, request: CallRequest): void {
  try {
    new Call(grant, request).start();
  } catch (refusal) {
    request.reject(refusalOf(refusal));
  }
}
