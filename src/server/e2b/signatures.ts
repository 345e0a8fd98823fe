// A signed URL does not name its sandbox, so each one's token is tried. That takes no key, and so must not take the server.
import { createHash, timingSafeEqual } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { SpaceError } from "../../protocol/errors.ts";

export type Use = "read" | "write";

/** After a search in vain the next waits so many times as long, which leaves the server nine tenths of its time. */
const REST = 9;
const MAX_WAITING = 1000;

export function isSame(given: string, expected: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(expected)];
  return a.length === b.length && timingSafeEqual(a, b);
}

export class Signatures {
  readonly #tokens: () => Promise<Map<string, string | undefined>>;
  #turn: Promise<unknown> = Promise.resolve();
  #waiting = 0;

  /** `tokens` gives them by sandbox. */
  constructor(tokens: () => Promise<Map<string, string | undefined>>) {
    this.#tokens = tokens;
  }

  /** The id of the sandbox whose token signed the query. One search at a time. */
  async signer(query: Record<string, string>, use: Use): Promise<string | undefined> {
    if (!/^v1_[\w+/]{43}$/.test(query.signature ?? "")) return undefined;
    if (this.#waiting >= MAX_WAITING)
      throw new SpaceError("server_busy", "Too many signed URLs are being checked. Try again.");
    this.#waiting++;
    let startedAt = 0;
    const found = this.#turn.then(() => {
      startedAt = performance.now();
      return this.#search(query, use);
    });
    // Its caller hears of a failure.
    this.#turn = found.then((id) => (id ? undefined : sleep(REST * (performance.now() - startedAt)))).catch(() => {});
    return found.finally(() => this.#waiting--);
  }

  async #search(query: Record<string, string>, use: Use): Promise<string | undefined> {
    const { path = "", username = "", signature = "", signature_expiration: expiration } = query;
    const start = createHash("sha256").update(`${path}:${use}:${username}:`);
    const end = expiration === undefined ? "" : `:${expiration}`;
    const signed = (token: string): string => start.copy().update(`${token}${end}`).digest("base64").replace("=", "");
    for (const [id, token] of await this.#tokens()) if (token && isSame(signature, `v1_${signed(token)}`)) return id;
    return undefined;
  }
}
