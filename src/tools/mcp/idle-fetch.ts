// The built-in fetch keeps the host alive while a stream is open, and gives up on a reply after five minutes.
import { setMaxListeners } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { unmark } from "../exact-json.ts";
import { MAX_MESSAGE_BYTES, TOO_LARGE, unavailable } from "./server.ts";

export type Fetch = (address: string | URL, init?: RequestInit) => Promise<Response>;

// An unused socket is dropped before the five seconds after which many servers drop it, perhaps under a new call.
export const POOL = { keepAlive: true, timeout: 4000 };
const plain = { request: http.request, agent: new http.Agent(POOL) };
const secure = { request: https.request, agent: new https.Agent(POOL) };

async function* bodyOf(reply: IncomingMessage): AsyncGenerator<Uint8Array> {
  const isStream = reply.headers["content-type"]?.includes("event-stream");
  let size = 0;
  for await (const chunk of reply as AsyncIterable<Buffer>) {
    size = isStream && chunk.includes("\n") ? 0 : size + chunk.length;
    if (size > MAX_MESSAGE_BYTES) throw unavailable(TOO_LARGE);
    yield chunk;
  }
}

/** Follows no redirect; the SDK follows those that stay within the origin. */
export async function idleFetch(
  address: string | URL,
  { method, headers, body, signal }: RequestInit = {},
  ownAgent?: http.Agent,
): Promise<Response> {
  const url = new URL(address);
  const { request, agent } = url.protocol === "https:" ? secure : plain;
  signal?.throwIfAborted();
  if (signal) setMaxListeners(0, signal); // All the requests of a transport share one.
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    const fields = { "user-agent": "agent-spaces", ...Object.fromEntries(new Headers(headers)) };
    const sent = request(url, { agent: ownAgent ?? agent, method, headers: fields }, resolve);
    // Node's own `signal` option would raise an error on the socket, even after that has gone back to the pool.
    const abort = (): unknown => sent.destroy();
    signal?.addEventListener("abort", abort);
    sent
      .on("close", () => signal?.removeEventListener("abort", abort))
      .on("socket", (socket) => socket.unref())
      .on("error", (error: NodeJS.ErrnoException) => {
        const problem = `The connection to ${url.origin} failed (${error.message || error.code}).`;
        reject(signal?.aborted ? error : unavailable(problem, "Check the url, and that the server is running."));
      })
      .end(body instanceof Uint8Array ? body : body ? unmark(String(body)) : undefined);
  });
  const status = reply.statusCode ?? 500;
  const isEmpty = [204, 205, 304].includes(status);
  if (isEmpty) reply.resume();
  const fields = Object.entries(reply.headers).map(([name, value]): [string, string] => [name, String(value)]);
  return new Response(isEmpty ? null : bodyOf(reply), { status, statusText: reply.statusMessage, headers: fields });
}
