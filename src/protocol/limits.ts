// Apart from the schemas, so that a sandbox can start before zod has loaded.
import type { Limits } from "./options.ts";

export type ResolvedLimits = Required<Omit<Limits, "cpus">> & Pick<Limits, "cpus">;

export function resolveLimits(given: Limits = {}): ResolvedLimits {
  return {
    timeout: given.timeout ?? 30_000,
    memoryMb: given.memoryMb ?? 1024,
    processes: given.processes ?? 256,
    cpus: given.cpus,
    diskMb: given.diskMb ?? 1024,
    outputBytes: given.outputBytes ?? 1024 * 1024,
    toolCalls: given.toolCalls ?? 100_000,
    approvalTimeout: given.approvalTimeout ?? 7 * 24 * 60 * 60 * 1000,
  };
}
