import type { Sample } from "./types.ts";

export async function timed(work: () => Promise<unknown>): Promise<Sample> {
  const started = performance.now();
  const answer = await work();
  return { answer, milliseconds: performance.now() - started };
}
