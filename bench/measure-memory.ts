import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { type Host, startHost } from "./host.ts";
import type { Contestant, Figure, Row } from "./types.ts";

type Counts = { from: number; to: number };

/**
 * The slope between two counts of open sandboxes, which leaves out what they all share.
 * Those `inHost` have no processes of their own, so their host is measured, at counts that suit their size.
 */
export function memoryGrowth(counts: Counts, inHost: Partial<Record<Contestant, Counts>>): Row["measure"] {
  return async (row, lanes) => {
    const figures: Figure[] = [];
    // One lane at a time: PSS divides a shared page among all who map it, other lanes included.
    for (const lane of lanes) {
      await using host = await startHost(row, lane);
      const { from, to } = inHost[lane.contestant] ?? counts;
      const pids = (): number[] => (lane.contestant in inHost ? [host.pid] : descendants(host.pid));
      const before = await mebibytesAfter(host, from, pids);
      const after = await mebibytesAfter(host, to - from, pids);
      figures.push({ ...lane, value: (after - before) / (to - from) });
    }
    return figures;
  };
}

async function mebibytesAfter(host: Host, samples: number, pids: () => number[]): Promise<number> {
  for (let i = 0; i < samples; i++) await host.sample();
  // Until the newest is idle.
  await sleep(500);
  const kibibytes = pids().map((pid) => readField(`/proc/${pid}/smaps_rollup`, "Pss"));
  return kibibytes.reduce((sum, size) => sum + size, 0) / 1024;
}

export function descendants(root: number): number[] {
  const pids = readdirSync("/proc").map(Number).filter(Number.isInteger);
  const children = Map.groupBy(pids, (pid) => readField(`/proc/${pid}/status`, "PPid"));
  const below = (pid: number): number[] => (children.get(pid) ?? []).flatMap((child) => [child, ...below(child)]);
  return below(root);
}

export function readField(path: string, field: string): number {
  try {
    return Number(readFileSync(path, "utf8").match(new RegExp(`^${field}:\\s*(\\d+)`, "m"))?.[1] ?? 0);
  } catch (error) {
    // A process that has ended counts for nothing. One that cannot be read must not.
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ESRCH") return 0;
    throw error;
  }
}
