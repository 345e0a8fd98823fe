// The part of a plan that is the same in every backend that has mounts.
import { resolveLimits } from "../protocol/limits.ts";
import type { Plan, SandboxSpec } from "./backend.ts";
import type { CheckedMount } from "./mounts.ts";
import type { Confinement } from "./policy/confinement.ts";

/** `system` is equal for runtimes or images that make the same sandbox. */
export function commonPlan(
  system: string,
  { limits, disk }: SandboxSpec,
  mounts: CheckedMount[],
  confinement: Confinement,
): Pick<Plan, "key" | "placed" | "mounts"> {
  const { memoryMb, processes, cpus, diskMb } = resolveLimits(limits);
  const folders = mounts.map(({ source, target, writable, stats: { dev, ino, uid, gid } }) => [
    source,
    target,
    writable,
    dev,
    ino,
    uid,
    gid,
  ]);
  return {
    key: JSON.stringify([system, memoryMb, processes, cpus, diskMb, folders, confinement.key, disk]),
    placed: confinement.placed,
    mounts: mounts.map(({ target, writable }) => ({ target, writable })),
  };
}
