// The processes of a sandbox, as the host's /proc shows them.
import { readdirSync } from "node:fs";
import { type Member, memberOf, read, sumOf } from "../enforce/processes.ts";

/** Process id to the id of the sandbox's first process, or to 0 for a process outside every sandbox. */
let roots = new Map<number, number>();
let scannedAt = 0;

function rootOf(pid: number, known: Map<number, number>): number {
  const chain: number[] = [];
  let root: number | undefined;
  for (let at = pid; root === undefined; ) {
    root = at === 0 ? 0 : known.get(at);
    if (root !== undefined) break;
    const status = read(at, "status");
    // Its parent ended under us; it has a new one, which the next scan will find.
    if (status === "") return 0;
    chain.push(at);
    if (/^NSpid:(?:\s+\d+)+\s+1$/m.test(status)) root = at;
    at = sumOf(status, /^PPid:\s+(\d+)/gm);
  }
  for (const link of chain) known.set(link, root);
  return root;
}

/** A process never leaves its sandbox, so only new ones are read. After a pause, an id may have been reused. */
function scan(): void {
  const now = performance.now();
  if (now - scannedAt < 1) return;
  const known = now - scannedAt > 2000 ? new Map<number, number>() : roots;
  const pids = readdirSync("/proc").map(Number).filter(Boolean);
  for (const pid of pids) rootOf(pid, known);
  roots = new Map(pids.flatMap((pid) => (known.has(pid) ? [[pid, known.get(pid) ?? 0] as const] : [])));
  scannedAt = performance.now();
}

export function membersOf(init: number): Member[] {
  scan();
  return [...roots].filter(([, root]) => root === init).map(([pid]) => memberOf(pid));
}

/** The sandbox's own /proc, which lists its processes alone. */
export const procOf = (init: number): string => `/proc/${init}/root/proc`;
