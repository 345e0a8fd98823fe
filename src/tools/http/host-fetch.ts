// The one `fetch` of MCP and OpenAPI. The built-in one ignores the host's proxy, keeps the host alive while a stream is
// open, and gives up on a reply after five minutes.
import { setMaxListeners } from "node:events";
import type { Agent, IncomingMessage } from "node:http";
import { pipeline, type Readable } from "node:stream";
import zlib from "node:zlib";
import { unmark } from "../exact-json.ts";
import { unavailable } from "../source.ts";
import { startRequest } from "./route.ts";

export type Fetch = (address: string | URL, init?: RequestInit) => Promise<Response>;

export const MAX_MESSAGE_BYTES = 256 * 2 ** 20;
export const TOO_LARGE = "The server sent a message of more than 256 MiB. Ask it for less at a time.";

function decoded(reply: IncomingMessage): Readable {
  const coding = reply.headers["content-encoding"]?.toLowerCase() ?? "";
  if (!/^(?:(?:x-)?gzip|deflate|br)$/.test(coding)) return reply;
  // Flushing lets a body be empty, as that of a HEAD is.
  const decoder =
    coding === "br"
      ? zlib.createBrotliDecompress({ finishFlush: zlib.constants.BROTLI_OPERATION_FLUSH })
      : zlib.createUnzip({ finishFlush: zlib.constants.Z_SYNC_FLUSH });
  return pipeline(reply, decoder, () => {}); // The decoder's reader hears of a failure.
}

function bodyOf(reply: IncomingMessage, isStream: () => boolean): ReadableStream<Uint8Array> {
  const chunks: AsyncIterator<Buffer> = decoded(reply)[Symbol.asyncIterator]();
  let size = 0;
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) return controller.close();
      const endsEvent = isStream() && (value.includes("\n\n") || value.includes("\n\r\n"));
      size = endsEvent ? 0 : size + value.length;
      if (size <= MAX_MESSAGE_BYTES) return controller.enqueue(value);
      reply.destroy();
      throw unavailable(TOO_LARGE);
    },
    cancel: () => void reply.destroy(),
  });
}

function toResponse(reply: IncomingMessage, url: URL): Response {
  const { statusCode: status = 0, statusMessage: statusText } = reply;
  if (status < 200 || status > 599) {
    reply.destroy();
    throw unavailable(`${url.origin} answered ${status}, which is no status of HTTP.`);
  }
  const isEmpty = [204, 205, 304].includes(status);
  if (isEmpty) reply.resume();
  const headers = Object.entries(reply.headers).map(([name, value]): [string, string] => [name, String(value)]);
  let isStream = reply.headers["content-type"]?.includes("event-stream") ?? false;
  const response = new Response(isEmpty ? null : bodyOf(reply, () => isStream), { status, statusText, headers });
  // What is read whole is one message, even if it calls itself a stream of them.
  const whole = (read: () => Promise<unknown>): PropertyDescriptor => ({
    value: () => {
      isStream = false;
      return read.call(response);
    },
  });
  // Hono's server replaces the global Response with one whose methods cannot be assigned to.
  return Object.defineProperties(response, { text: whole(response.text), json: whole(response.json) });
}

/** Follows no redirect, and does not keep the host alive. An `agent` makes its own way to the server. */
export async function hostFetch(address: string | URL, init: RequestInit = {}, agent?: Agent): Promise<Response> {
  const url = new URL(address);
  const { method, body, signal } = init;
  signal?.throwIfAborted();
  if (signal) setMaxListeners(0, signal); // All the requests of a transport share one.
  const content = body instanceof Uint8Array ? body : body ? unmark(String(body)) : undefined;
  const headers = {
    "user-agent": "agent-spaces",
    ...Object.fromEntries(new Headers(init.headers)),
    // Node would send the body of a GET or a DELETE with nothing to mark its end.
    ...(content && { "content-length": Buffer.byteLength(content) }),
  };
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    const fail = ({ message, code }: NodeJS.ErrnoException): void => {
      const problem = `The connection to ${url.origin} failed (${message || code}).`;
      reject(unavailable(problem, "Check the url, and that the server is running."));
    };
    const sent = startRequest(url, { method, headers, agent });
    // Node's own `signal` option would raise an error on the socket, even after that has gone back to the pool.
    const abort = (): void => {
      reject(signal?.reason);
      sent.destroy();
    };
    signal?.addEventListener("abort", abort);
    sent
      .on("response", resolve)
      .on("socket", (socket) => socket.unref())
      .on("error", fail)
      .on("upgrade", resolve)
      .on("close", () => signal?.removeEventListener("abort", abort))
      .end(content);
  });
  return toResponse(reply, url);
}
