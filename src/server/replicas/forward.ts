// Passes a request on as it came, with its key and its Host, so that the next replica checks all of it again.
import type { IncomingHttpHeaders } from "node:http";
import { pipeline } from "node:stream/promises";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { messageOf } from "../../protocol/errors.ts";
import type { Replica } from "../../store/owners.ts";
import type { Exchange } from "../context.ts";
import { type Peers, Unreached } from "./peers.ts";

const OF_CONNECTION = new Set(["connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"]);

const passed = (headers: IncomingHttpHeaders): IncomingHttpHeaders =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !OF_CONNECTION.has(name)));

/** As a proxy says it. It is no problem of the API's, so `connect()` sends the request again with its key. */
function lost({ address }: Replica, error: unknown): Response {
  const text = `The replica at ${address} stopped answering, so the request may have had its effect: ${messageOf(error)}\n`;
  return new Response(text, { status: 502, headers: { connection: "close" } });
}

/** Rejects with `Unreached` if it is safe to try another replica. */
export async function forward(peers: Peers, to: Replica, exchange: Exchange, signal: AbortSignal): Promise<Response> {
  const { incoming, outgoing } = exchange;
  const { method = "GET", url: path = "/" } = incoming;
  const isChunked = "transfer-encoding" in incoming.headers;
  const hasBody = isChunked || Number(incoming.headers["content-length"]) > 0;
  const headers = { ...passed(incoming.headers), ...(isChunked && { "transfer-encoding": "chunked" }) };
  if (!hasBody) headers["content-length"] = "0";
  try {
    const { request, response } = await peers.send(to, { method, path, headers }, signal);
    incoming.pipe(request);
    const answer = await response;
    exchange.replica = to.id;
    outgoing.writeHead(answer.statusCode as number, answer.statusMessage, passed(answer.headers));
    if (answer.headers["content-length"] === undefined) outgoing.flushHeaders();
    // A failure cuts the connection, which is all that can be said by now.
    await pipeline(answer, outgoing).catch(() => {});
    // The answer came before the whole body had gone.
    if (!request.writableEnded) {
      incoming.unpipe(request).resume();
      request.destroy();
    }
    return RESPONSE_ALREADY_SENT;
  } catch (error) {
    if (error instanceof Unreached && !(error.wasSent && method === "POST" && !hasBody)) throw error;
    return lost(to, error);
  }
}
