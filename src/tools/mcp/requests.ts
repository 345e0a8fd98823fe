// The two things that we ask of a server. The SDK's own checks are skipped: they would refuse a whole list for one
// malformed tool, and throw away the result of a tool that has already run.
import type { Client, RequestOptions, StandardSchemaV1, Tool } from "@modelcontextprotocol/client";
import { isRecord } from "../../protocol/record.ts";
import { traceFields } from "../../telemetry/api.ts";
import { unavailable } from "../source.ts";
import { isSessionRefusal } from "./http-server.ts";
import type { Definition } from "./listings.ts";
import type { Call } from "./questions.ts";
import { BROKE_OFF } from "./server.ts";

/** The SDK always sets a timer, and this is the longest. It also keeps the host alive while a request is in flight. */
export const NO_TIMEOUT = 2 ** 31 - 1;
// Node drops its list of the timers of one length with the last of them, and making it again is a tenth of a quick call.
setTimeout(() => {}, NO_TIMEOUT).unref();
const MAX_PAGES = 10_000;
const MAX_TOOLS = 100_000;

type Fields = Record<string, unknown>;
type CallParams = { name: string; arguments: Fields };

const UNCHECKED: StandardSchemaV1<unknown, Fields> = {
  "~standard": { version: 1, vendor: "agent-spaces", validate: (value) => ({ value: value as Fields }) },
};

/** Whether arguments are copied into headers, as the current revision demands over HTTP. */
export const usesHeaders = (client: Client): boolean =>
  Boolean(client.transport?.hasPerRequestStream) && client.getProtocolEra() === "modern";

/** `ttl` is how long the server says that all of its pages stay fresh. */
export async function listTools(
  client: Client,
  options: RequestOptions,
): Promise<{ definitions: unknown[]; ttl: number }> {
  const listed: unknown[] = [];
  let ttl = Infinity;
  const cursors = new Set<string>();
  let params: Fields = {};
  while (cursors.size < MAX_PAGES) {
    const page = await client.request({ method: "tools/list", params }, UNCHECKED, options);
    const { tools, nextCursor: cursor, ttlMs } = page;
    if (!Array.isArray(tools)) throw unavailable("The MCP server answered tools/list with no list of tools.");
    if (listed.length + tools.length > MAX_TOOLS) break;
    for (const tool of tools) listed.push(tool);
    ttl = Math.min(ttl, Number(ttlMs) || 0);
    // A cursor that comes round again has nothing new behind it.
    if (typeof cursor !== "string" || cursors.has(cursor)) return { definitions: listed, ttl };
    cursors.add(cursor);
    params = { cursor };
  }
  throw unavailable(`The MCP server lists more than ${MAX_TOOLS} tools or ${MAX_PAGES} pages. Have it offer fewer.`);
}

/** A task can be cancelled only by its id, so a call that is cancelled still waits a little for that. */
function startTask(client: Client, call: Fields, { signal, ...options }: RequestOptions): Promise<Fields> {
  signal?.throwIfAborted();
  const late = new AbortController();
  const giveUp = (): void => void setTimeout(() => late.abort(), 5000).unref();
  signal?.addEventListener("abort", giveUp);
  return client
    .request({ method: "tools/call", params: { ...call, task: {} } }, UNCHECKED, { ...options, signal: late.signal })
    .finally(() => signal?.removeEventListener("abort", giveUp));
}

/** In revision 2025-11-25 a tool may insist on being started as a task, whose result is then asked for. */
async function callAsTask(client: Client, call: Fields, options: RequestOptions): Promise<Fields> {
  const started = await startTask(client, call, options);
  if (!isRecord(started.task)) return started;
  const params = { taskId: started.task.taskId };
  try {
    return await client.request({ method: "tasks/result", params }, UNCHECKED, options);
  } catch (error) {
    // The tool has been started, so it must not be sent again on a new session.
    throw isSessionRefusal(error) ? unavailable(BROKE_OFF) : error;
  } finally {
    // Nobody is left to hear whether it could be cancelled.
    if (options.signal?.aborted)
      client.request({ method: "tasks/cancel", params }, UNCHECKED, { timeout: 1000 }).catch(() => {});
  }
}

export function callTool(client: Client, definition: Definition, given: CallParams, call: Call): Promise<Fields> {
  const trace = traceFields();
  const params = trace ? { ...given, _meta: trace } : given;
  const { name, inputSchema, execution } = definition;
  const signal = call.context.abortSignal;
  // Only the transport sees `relatedRequestId`.
  const options = { signal, timeout: NO_TIMEOUT, allowInputRequired: true, relatedRequestId: call.id };
  // Only `callTool` makes those headers.
  if (usesHeaders(client))
    return client.callTool(params, { ...options, toolDefinition: { name, inputSchema } as Tool });
  if (execution?.taskSupport === "required" && client.getServerCapabilities()?.tasks?.requests?.tools?.call)
    return callAsTask(client, params, options);
  return client.request({ method: "tools/call", params }, UNCHECKED, options);
}
