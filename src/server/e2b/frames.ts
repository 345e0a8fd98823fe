// The messages of a Connect stream. Each is a flag, a length, and JSON.
import { SpaceError } from "../../protocol/errors.ts";
import { MAX_BODY, parseJson } from "../body.ts";
import { refusal } from "./errors.ts";

const HEAD_BYTES = 5;
export const [MESSAGE, LAST] = [0, 2];

/** Of all the frames that are still arriving. A small one is taken even then. */
const MAX_ARRIVING = 16 * MAX_BODY;
const SMALL_FRAME = 64 * 1024;

let arriving = 0;

export function frame(flag: number, message: object): Buffer {
  const json = JSON.stringify(message);
  const bytes = Buffer.allocUnsafe(HEAD_BYTES + Buffer.byteLength(json));
  bytes.writeUInt32BE(bytes.write(json, HEAD_BYTES), bytes.writeUInt8(flag));
  return bytes;
}

export const notFramed = (): SpaceError => refusal("The body must be one whole, uncompressed Connect frame a message.");

function lengthIn(head: Buffer): number {
  if (head[0] !== MESSAGE) throw notFramed();
  const length = head.readUInt32BE(1);
  if (length <= MAX_BODY) return length;
  throw new SpaceError("request_too_large", `A message is larger than ${MAX_BODY} bytes. Send it in pieces.`);
}

export async function* messagesIn(body: AsyncIterable<Buffer> | Buffer[]): AsyncGenerator<unknown> {
  let held: Buffer[] = [];
  let size = 0;
  /** Of the message whose head has been read. */
  let length: number | undefined;
  try {
    for await (const piece of body) {
      held.push(piece);
      size += piece.length;
      arriving += piece.length;
      if (arriving > MAX_ARRIVING && size > SMALL_FRAME)
        throw new SpaceError("server_busy", "Too many large messages are arriving at once. Try again.");
      for (let wanted = length ?? HEAD_BYTES; size >= wanted; wanted = length ?? HEAD_BYTES) {
        const bytes = held.length === 1 ? (held[0] as Buffer) : Buffer.concat(held);
        held = [bytes.subarray(wanted)];
        size -= wanted;
        arriving -= wanted;
        length = length === undefined ? lengthIn(bytes) : undefined;
        if (length === undefined) yield parseJson(bytes.subarray(0, wanted));
      }
    }
    if (size > 0 || length !== undefined) throw notFramed();
  } finally {
    arriving -= size;
  }
}
