// A connection to a server whose bytes can be passed on without a new buffer for each read.
// Collecting those buffers would otherwise be most of what a download costs the host.
import { connect, Socket } from "node:net";
import type { Writable } from "node:stream";

/** Takes bytes, and says whether to read on. Their memory is not used again until `release` is called. */
type Taker = (bytes: Buffer, release: () => void) => boolean;

const SMALL = 16 * 1024;
const LARGE = 512 * 1024;

const takers = new WeakMap<Socket, Taker>();

/** An ordinary socket, until `pour` is called on it. */
export function connectToServer(host: string, port: number): Socket {
  if (process.versions.bun) return connect({ host, port, noDelay: true }); // Bun has its own way of reading.
  const free: Buffer[] = [];
  let size = SMALL;
  const callback = (count: number, buffer: Uint8Array): boolean => {
    const whole = buffer as Buffer;
    if (count === size) size = LARGE;
    return (takers.get(socket) as Taker)(whole.subarray(0, count), () => whole.length === size && free.push(whole));
  };
  const buffer = (): Buffer => free.pop() ?? Buffer.allocUnsafeSlow(size);
  const socket = connect({ host, port, noDelay: true, onread: { buffer, callback } });
  takers.set(socket, (bytes, release) => {
    const copy = Buffer.from(bytes);
    release();
    return socket.push(copy);
  });
  return socket;
}

/** Only a real socket is sure to have finished with a buffer when it says that it has written it. */
export const canPour = (server: Socket, guest: unknown): boolean => takers.has(server) && guest instanceof Socket;

/** Writes to `sink` what the server sends from now on. Resolves after `limit` bytes, or with false if it ends first. */
export function pour(server: Socket, sink: Writable, limit = Infinity): Promise<boolean> {
  return new Promise((resolve) => {
    let [left, unwritten] = [limit, 0];
    takers.set(server, (bytes, release) => {
      if (left <= 0) return false;
      unwritten++;
      sink.write(bytes.subarray(0, left), () => {
        release();
        unwritten--;
        server.resume();
      });
      left -= bytes.length;
      if (left <= 0) resolve(true);
      return unwritten < 2;
    });
    server.once("close", () => resolve(false)).resume();
  });
}
