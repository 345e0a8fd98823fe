// A response that is written as things happen. A program cannot be made to wait for its client, so the backlog is bounded.
import type { ServerResponse } from "node:http";
import { SpaceError } from "../../protocol/errors.ts";

const MEBIBYTE = 1024 * 1024;
const MAX_BACKLOG = 64 * MEBIBYTE;
/** Of all responses. One with a small backlog goes on even then. */
const MAX_BACKLOGS = 256 * MEBIBYTE;
const KEEP_ALIVE_INTERVAL = 5000;

const open = new Set<ServerResponse>();

function isTooFarBehind({ writableLength: backlog }: ServerResponse): boolean {
  if (backlog < MEBIBYTE) return false;
  return backlog > MAX_BACKLOG || [...open].reduce((sum, each) => sum + each.writableLength, 0) > MAX_BACKLOGS;
}

export class Live {
  readonly #outgoing: ServerResponse;
  readonly #over = new AbortController();

  constructor(outgoing: ServerResponse, contentType: string) {
    this.#outgoing = outgoing;
    outgoing.writeHead(200, { "content-type": contentType, "cache-control": "no-store", "x-accel-buffering": "no" });
    const hangUp = (): void => {
      open.delete(outgoing);
      this.stop(new SpaceError("invalid_request", "The client hung up."));
    };
    open.add(outgoing.once("close", hangUp));
    if (outgoing.destroyed) hangUp();
  }

  /** Aborts when the client hangs up or falls too far behind, or the response has ended. */
  get signal(): AbortSignal {
    return this.#over.signal;
  }

  stop(reason: Error): void {
    this.#over.abort(reason);
  }

  write(piece: string | Uint8Array): void {
    if (isTooFarBehind(this.#outgoing))
      this.stop(new SpaceError("call_refused", "The output came faster than it was read. Write it to a file."));
    if (!this.signal.aborted && !this.#outgoing.writableEnded) this.#outgoing.write(piece);
  }

  keepAlive(piece: string | Uint8Array): void {
    if (this.signal.aborted) return;
    const timer = setInterval(() => this.write(piece), KEEP_ALIVE_INTERVAL);
    this.signal.addEventListener("abort", () => clearInterval(timer));
  }

  end(last: string | Uint8Array): void {
    this.#outgoing.end(last);
  }
}
