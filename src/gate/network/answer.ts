// Passes a server's answer back to the guest, written anew and masked. A redirect is an answer like any other.
import type { IncomingMessage, InformationEvent } from "node:http";
import { Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { ByteFilter } from "../shield/masker.ts";
import { join } from "./client.ts";
import { type Header, hasOtherCoding, headersOf, WEBSOCKET, wantsWebSocket, without } from "./headers.ts";
import type { Exchange } from "./request.ts";
import { decodersFor } from "./request-secrets.ts";
import { canPour, pour } from "./server-socket.ts";

const DOWNLOAD_BYTES = 4 * 1024 * 1024;

/** The reason and the headers, masked. */
function headOf({ secrets }: Exchange, answer: IncomingMessage | InformationEvent): [string, Header[]] {
  const mask = (text: string): string => secrets?.mask(text) ?? text;
  return [mask(answer.statusMessage ?? ""), headersOf(answer).map(([name, value]) => [mask(name), mask(value)])];
}

/** Passes on a 1xx answer, for most of which Node has no method. */
export function passInterim(exchange: Exchange, answer: IncomingMessage | InformationEvent): void {
  const { socket, httpVersion } = exchange.incoming;
  const isUpgrade = answer.statusCode === 101;
  // HTTP/1.0 has none, and a server cannot be held back from sending more.
  if (!isUpgrade && (httpVersion === "1.0" || socket.writableNeedDrain)) return;
  if (answer.statusCode === 100) return void exchange.outgoing.writeContinue();
  const [reason, headers] = headOf(exchange, answer);
  const lines = [...headers, ...(isUpgrade ? WEBSOCKET : [])].map(([name, value]) => `${name}: ${value}\r\n`);
  socket.write(`HTTP/1.1 ${answer.statusCode} ${reason}\r\n${lines.join("")}\r\n`, "latin1");
}

/** Writes the answer's head, and gives the function that sends the rest. */
export function beginAnswer(exchange: Exchange, answer: IncomingMessage): () => Promise<void> {
  const { secrets, incoming, outgoing } = exchange;
  const { statusCode = 502 } = answer;
  if (statusCode === 101) {
    if (!wantsWebSocket(incoming)) throw new Error("it changed to another protocol unasked");
    passInterim(exchange, answer);
    return () => join(incoming.socket, answer.socket);
  }
  if (hasOtherCoding(answer)) throw new Error("its answer has a Transfer-Encoding that was not asked for");
  const [reason, headers] = headOf(exchange, answer);
  const hasBody = incoming.method !== "HEAD" && statusCode !== 204 && statusCode !== 304;
  const masker = hasBody ? secrets?.bodyMasker() : undefined;
  const decoders = masker ? decodersFor(answer) : [];
  const kept = masker ? without(headers, ["content-length", "content-encoding"]) : headers;
  // Node reads a Content-Disposition that follows the length as UTF-8, and `flushHeaders` writes all of them so.
  const isLength = ([name]: Header): number => Number(name.toLowerCase() === "content-length");
  outgoing.writeHead(statusCode, reason, kept.sort((a, b) => isLength(a) - isLength(b)).flat());
  if (answer.readableLength === 0 && !answer.complete) outgoing.write("", "latin1");
  const length = Number(answer.headers["content-length"]);
  if (hasBody && decoders.length === 0 && length >= DOWNLOAD_BYTES && canPour(answer.socket, incoming.socket))
    return () => download(exchange, answer, length, masker);
  return () => pipeline([answer, ...decoders, ...(masker ? [asStream(masker)] : []), outgoing]);
}

const asStream = (filter: ByteFilter): Transform =>
  new Transform({
    transform: (chunk: Buffer, _, done) => done(null, filter.push(chunk)),
    flush: (done) => done(null, filter.end()),
  });

/** Takes the rest of a body past the parser, which copies all that it sees. That spends the server's connection. */
async function download(exchange: Exchange, answer: IncomingMessage, length: number, masker?: ByteFilter) {
  const { incoming, outgoing } = exchange;
  const [server, guest] = [answer.socket, incoming.socket];
  const write = (bytes: Buffer, done?: () => void): void => {
    // TLS gives 16 KiB at a time, and each write wakes two processes.
    if (guest.writableCorked === 0) {
      guest.cork();
      setImmediate(() => guest.uncork());
    }
    outgoing.write(masker?.push(bytes) ?? bytes, done);
  };
  while (server.read() !== null); // What has arrived already goes by the parser.
  const begun: Buffer = answer.read() ?? Buffer.alloc(0);
  write(begun);
  const isWhole = begun.length >= length || (await pour(server, write, length - begun.length));
  server.destroy();
  if (!isWhole) throw new Error("The server broke off.");
  outgoing.end(masker?.end());
}
