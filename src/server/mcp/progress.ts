// A call's progress: the last line that its program printed, and a sign of life that keeps a client from timing out.
import type { ServerContext } from "@modelcontextprotocol/server";
import { wellFormed } from "../../toolkit/shorten.ts";

const TICK = 250;
const HEARTBEAT = 5000;
const MAX_MESSAGE = 200;

export type Progress = { onStdout(text: string): void; stop(): void };

export function reportProgress({ mcpReq }: ServerContext): Progress {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return { onStdout() {}, stop() {} };
  let [tail, isFresh, progress, sentAt] = ["", false, 0, performance.now()];
  const timer = setInterval(() => {
    if (!isFresh && performance.now() - sentAt < HEARTBEAT) return;
    [isFresh, sentAt] = [false, performance.now()];
    const message =
      tail
        .trim()
        .split(/[\r\n]/)
        .at(-1) || "Running";
    // The cut may have split a character, and clients in Python and Rust refuse half of one.
    const params = { progressToken, progress: ++progress, message: wellFormed(message) };
    // If the client has gone, the call is being cancelled.
    mcpReq.notify({ method: "notifications/progress", params }).catch(() => {});
  }, TICK);
  return {
    onStdout(text) {
      [tail, isFresh] = [(tail + text).slice(-MAX_MESSAGE), true];
    },
    stop: () => clearInterval(timer),
  };
}
