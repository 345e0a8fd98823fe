// A connection to a server whose bytes can be passed on without a new buffer for each read.
// Making and collecting those buffers would otherwise be most of what a download costs the host.
import { connect, type OnReadOpts, Socket } from "node:net";
import { type ConnectionOptions, connect as connectTls } from "node:tls";

/** Takes bytes, and says whether to read on. Their memory is not used again until `release` is called. */
type Taker = (bytes: Buffer, release: () => void) => boolean;

const SMALL = 16 * 1024;
const LARGE = 512 * 1024;
/** About what a write that waits takes besides its bytes. */
const WRITE_COST = 1024;

const takers = new WeakMap<Socket, Taker>();

/** Reads fill a few slabs in turn. They stay small until a read fills all that it was offered. */
function readIntoSlabs(take: Taker): OnReadOpts {
  let size = SMALL;
  const newSlab = () => ({ bytes: Buffer.allocUnsafeSlow(size), filled: 0, users: 0 });
  let slab = newSlab();
  const slabs = [slab];
  const buffer = (): Buffer => {
    if (slab.users === 0 || slab.bytes.length - slab.filled < size / 4) {
      slab = slabs.find(({ users, bytes }) => users === 0 && bytes.length === size) ?? newSlab();
      slab.filled = 0;
      if (!slabs.includes(slab)) slabs.push(slab);
    }
    return slab.bytes.subarray(slab.filled);
  };
  const callback = (count: number, offered: Uint8Array): boolean => {
    const used = slab;
    if (count === offered.length) size = LARGE;
    used.filled += count;
    used.users++;
    return take((offered as Buffer).subarray(0, count), () => used.users--);
  };
  return { buffer, callback };
}

/** An ordinary socket, until `pour` is called on it. */
export function connectToServer(host: string, port: number, tls?: ConnectionOptions): Socket {
  // Bun has its own way of reading.
  const onread = process.versions.bun ? undefined : readIntoSlabs((...read) => (takers.get(socket) as Taker)(...read));
  const options = { ...tls, host, port, onread };
  const socket: Socket = (tls ? connectTls(options) : connect(options)).setNoDelay();
  if (!onread) return socket;
  takers.set(socket, (bytes, release) => {
    const copy = Buffer.from(bytes);
    release();
    return socket.push(copy);
  });
  return socket;
}

/** Only a real socket is sure to have finished with a buffer when it says that it has written it. */
export const canPour = (server: Socket, guest: unknown): boolean => takers.has(server) && guest instanceof Socket;

/** Writes what the server sends from now on. Resolves after `limit` bytes, or with false if it ends first. */
export function pour(
  server: Socket,
  write: (bytes: Buffer, done: () => void) => void,
  limit = Infinity,
): Promise<boolean> {
  return new Promise((resolve) => {
    let [left, unwritten] = [limit, 0];
    takers.set(server, (bytes, release) => {
      if (left <= 0) return false;
      unwritten += bytes.length + WRITE_COST;
      write(bytes.subarray(0, left), () => {
        release();
        unwritten -= bytes.length + WRITE_COST;
        if (unwritten < LARGE) server.resume();
      });
      left -= bytes.length;
      if (left <= 0) resolve(true);
      return unwritten < LARGE;
    });
    server.once("close", () => resolve(false)).resume();
  });
}
