// The one way from guest code to a tool: count the call, find the tool, check the arguments, execute.
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { CallArguments } from "../protocol/messages.ts";
import { type Catalog, parametersOf } from "../tools/catalog.ts";
import type { Tool, ToolContext } from "../tools/tool.ts";
import type { Ledger, OpenCall } from "./ledger.ts";

export type Grant = { catalog: Catalog; metadata: ToolContext["metadata"] };

export type CallRequest = {
  name: string;
  ledger: Ledger;
  /** Parses the arguments. Throws if they are malformed. */
  readArguments(): CallArguments;
  log(text: string): void;
  /** Throws, with nothing sent, if the value cannot cross. */
  resolve(value: unknown): void;
  reject(error: SpaceError): void;
};

const has = (value: unknown, key: PropertyKey): boolean =>
  typeof value === "object" && value !== null && typeof Reflect.get(value, key) === "function";

/** An AI SDK tool may yield interim results; the last is its answer. */
async function finalValue(output: unknown): Promise<unknown> {
  let value = await output;
  if (has(value, Symbol.asyncIterator) && has(value, "next")) for await (value of value as AsyncIterable<unknown>);
  return value;
}

const toolFailure = (error: unknown): SpaceError => new SpaceError("tool_failed", messageOf(error));

/** Answered exactly once. An error reaches the guest as its message alone, never with a host stack. */
class Call {
  readonly #grant: Grant;
  readonly #request: CallRequest;
  readonly #open: OpenCall;

  constructor(grant: Grant, request: CallRequest) {
    this.#grant = grant;
    this.#request = request;
    this.#open = request.ledger.admit(request.name, (error) => this.#fail(error));
  }

  // No step waits unless it has to: promises would be a third of the time that a quick call takes.
  start(): void {
    try {
      const { name, identifier, tool } = this.#grant.catalog.find(this.#request.name);
      this.#open.record.tool = name;
      const input = parametersOf(tool).read(identifier, this.#request.readArguments());
      if (input instanceof Promise) this.#executeOnceChecked(tool, input);
      else this.#execute(tool, input);
    } catch (error) {
      this.#fail(error);
    }
  }

  #executeOnceChecked(tool: Tool<unknown>, checking: Promise<unknown>): void {
    const { signal } = this.#request.ledger;
    checking.then((input) => signal.aborted || this.#execute(tool, input), this.#open.fail);
  }

  #execute(tool: Tool<unknown>, input: unknown): void {
    const { ledger, log } = this.#request;
    const { metadata } = this.#grant;
    try {
      const output = tool.execute(input, {
        abortSignal: ledger.signal,
        toolCallId: this.#open.id,
        messages: [],
        metadata,
        log,
      });
      if (!has(output, "then") && !has(output, Symbol.asyncIterator)) this.#succeed(output);
      else
        finalValue(output).then(
          (value) => this.#succeed(value),
          (error) => this.#fail(toolFailure(error)),
        );
    } catch (error) {
      this.#fail(toolFailure(error));
    }
  }

  #succeed(output: unknown): void {
    if (!this.#request.ledger.close(this.#open, true)) return;
    try {
      this.#request.resolve(output);
    } catch (error) {
      const { record } = this.#open;
      record.ok = false;
      this.#request.reject(
        new SpaceError("invalid_value", `${record.tool} ran, but its result cannot be sent. ${messageOf(error)}`),
      );
    }
  }

  #fail(error: unknown): void {
    if (this.#request.ledger.close(this.#open, false))
      this.#request.reject(error instanceof SpaceError ? error : toolFailure(error));
  }
}

export function callTool(grant: Grant, request: CallRequest): void {
  try {
    new Call(grant, request).start();
  } catch (refusal) {
    request.reject(refusal as SpaceError);
  }
}
