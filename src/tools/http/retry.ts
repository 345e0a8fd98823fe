// Sends a request again when the server says that it is too busy to have run it.
import { setTimeout as sleep } from "node:timers/promises";
import type { Fetch } from "./host-fetch.ts";

const MAX_RETRIES = 3;
/** A longer wait is left to the caller, whose run has a time limit. */
const MAX_WAIT_SECONDS = 10;

export const isSafe = (method: string): boolean => ["GET", "HEAD", "OPTIONS", "QUERY"].includes(method);

/** In seconds. The header gives those, or a date. */
export function retryAfterOf(headers: Headers): number | undefined {
  const text = headers.get("retry-after") ?? "";
  const seconds = /^[\d.]+$/.test(text) ? Number(text) : Math.ceil((Date.parse(text) - Date.now()) / 1000);
  return Number.isFinite(seconds) ? Math.max(0, seconds) : undefined;
}

/** A 503 may come from a gateway after the work was done, so it counts only for a request that changes nothing. */
export function withRetries(fetch: Fetch): Fetch {
  return async (address, init = {}) => {
    for (let retries = 0; ; retries++) {
      const response = await fetch(address, init);
      const { status, headers } = response;
      if (status !== 429 && !(status === 503 && headers.has("retry-after") && isSafe(init.method ?? "GET")))
        return response;
      // The chance spreads out calls that were refused together.
      const seconds = retryAfterOf(headers) ?? 2 ** retries * (0.25 + Math.random() / 2);
      if (retries === MAX_RETRIES || seconds > MAX_WAIT_SECONDS) return response;
      await response.body?.cancel();
      await sleep(seconds * 1000, undefined, { signal: init.signal ?? undefined, ref: false });
    }
  };
}
