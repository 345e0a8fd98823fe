// The one way from guest code to a tool: count the call, find the tool, check the arguments, execute.
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { CallArguments } from "../protocol/messages.ts";
import { type Catalog, parametersOf } from "../tools/catalog.ts";
import type { ToolContext } from "../tools/tool.ts";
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

const isAsyncIterable = (value: unknown): value is AsyncIterable<unknown> =>
  typeof value === "object" && value !== null && Symbol.asyncIterator in value;

/** An AI SDK tool may yield interim results; the last is its answer. */
async function lastOf(results: AsyncIterable<unknown>): Promise<unknown> {
  let last: unknown;
  for await (last of results);
  return last;
}

async function execute(
  { catalog, metadata }: Grant,
  request: CallRequest,
  call: OpenCall,
  toolCallId: string,
): Promise<unknown> {
  const { name, identifier, tool } = catalog.find(request.name);
  call.record.tool = name;
  let input = parametersOf(tool).read(identifier, request.readArguments());
  if (input instanceof Promise) {
    input = await input;
    call.signal.throwIfAborted();
  }
  const context: ToolContext = {
    get abortSignal() {
      return call.signal;
    },
    toolCallId,
    messages: [],
    metadata,
    log: request.log,
  };
  try {
    const output = await tool.execute(input, context);
    return isAsyncIterable(output) && typeof Reflect.get(output, "next") === "function" ? await lastOf(output) : output;
  } catch (error) {
    throw new SpaceError("tool_failed", messageOf(error));
  }
}

/** Answers the request exactly once. An error reaches the guest as its message alone, never with a host stack. */
export function callTool(grant: Grant, request: CallRequest): void {
  const { ledger } = request;
  let call: OpenCall;
  try {
    call = ledger.admit(request.name);
  } catch (refusal) {
    request.reject(refusal as SpaceError);
    return;
  }
  const reject = (error: unknown): void =>
    request.reject(error instanceof SpaceError ? error : new SpaceError("tool_failed", messageOf(error)));
  const fail = (error: unknown): void => {
    if (ledger.close(call, false)) reject(error);
  };
  const succeed = (output: unknown): void => {
    if (!ledger.close(call, true)) return;
    try {
      request.resolve(output);
    } catch (error) {
      call.record.ok = false;
      reject(
        new SpaceError("invalid_value", `${call.record.tool} ran, but its result cannot be sent. ${messageOf(error)}`),
      );
    }
  };
  call.onAbort = fail;
  execute(grant, request, call, `${ledger.runId}_${ledger.count}`).then(succeed, fail);
}
