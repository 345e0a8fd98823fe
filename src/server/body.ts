// Reads a request's body within bounds of size, depth and time.
import type { IncomingMessage } from "node:http";
import { SpaceError } from "../protocol/errors.ts";

const MEBIBYTE = 1024 * 1024;
export const MAX_BODY = 16 * MEBIBYTE;
/** Of all the bodies that are still arriving. A small one is taken even then, so that what runs can be served. */
const MAX_ARRIVING = 256 * MEBIBYTE;
const SMALL_BODY = 64 * 1024;
const MAX_DEPTH = 128;
const BODY_TIME = 60_000;

let arriving = 0;

export function readBody(incoming: IncomingMessage, limit = MAX_BODY): Promise<Buffer> {
  const tooLarge = (): SpaceError =>
    new SpaceError("request_too_large", `The body is larger than ${limit} bytes. Upload large files by themselves.`);
  if (Number(incoming.headers["content-length"]) > limit) return Promise.reject(tooLarge());
  const cutOff = (): SpaceError => new SpaceError("invalid_request", "The connection ended before the body did.");
  if (incoming.destroyed) return Promise.reject(cutOff());
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const finish = (error?: SpaceError): void => {
      clearTimeout(timer);
      arriving -= size;
      incoming.off("data", take).off("end", finish).off("close", onClose);
      if (error) reject(error);
      else resolve(chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks));
    };
    const take = (chunk: Buffer): void => {
      chunks.push(chunk);
      size += chunk.length;
      arriving += chunk.length;
      if (size > limit) finish(tooLarge());
      else if (arriving > MAX_ARRIVING && size > SMALL_BODY)
        finish(new SpaceError("server_busy", "Too many large requests are arriving at once. Try again."));
    };
    const onClose = (): void => finish(cutOff());
    const timer = setTimeout(
      () => finish(new SpaceError("request_timeout", `The body took more than ${BODY_TIME / 1000} s to arrive.`)),
      BODY_TIME,
    );
    incoming.on("data", take).on("end", finish).on("close", onClose);
  });
}

const [QUOTE, BACKSLASH, OPEN, CLOSE] = [0x22, 0x5c, 0x7b, 0x7d];

/** What parses may still overflow the stack of whatever walks it. */
function isTooDeep(bytes: Buffer): boolean {
  let depth = 0;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    if (byte === QUOTE) for (at++; at < bytes.length && bytes[at] !== QUOTE; ) at += bytes[at] === BACKSLASH ? 2 : 1;
    // One bit tells a bracket from a brace.
    else if ((byte | 0x20) === CLOSE) depth--;
    else if ((byte | 0x20) === OPEN && ++depth > MAX_DEPTH) return true;
  }
  return false;
}

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** No body is `{}`. The content type is not looked at, since `curl -d` names a wrong one. */
export function parseJson(bytes: Buffer): unknown {
  if (bytes.length === 0) return {};
  if (isTooDeep(bytes)) throw new SpaceError("invalid_request", `The body is nested more than ${MAX_DEPTH} deep.`);
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (error) {
    throw new SpaceError("invalid_request", `The body is not JSON in UTF-8: ${(error as Error).message}.`);
  }
}

export const readJson = async (incoming: IncomingMessage, limit?: number): Promise<unknown> =>
  parseJson(await readBody(incoming, limit));
