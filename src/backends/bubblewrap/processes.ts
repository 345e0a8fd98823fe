// The processes of a sandbox, as the host's /proc shows them.
import { readdirSync, readFileSync } from "node:fs";

export type Member = { pid: number; threads: number; bytes: number };

/** Process id to the id of the sandbox's first process, or to 0 for a process outside every sandbox. */
let roots = new Map<number, number>();
let scannedAt = 0;

function read(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return ""; // It has just ended.
  }
}

export const sumOf = (text: string, fields: RegExp): number =>
  [...text.matchAll(fields)].reduce((sum, [, value]) => sum + Number(value), 0);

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

function lastThread(pid: number): string | undefined {
  try {
    return readdirSync(`/proc/${pid}/task`).at(-1);
  } catch {
    return undefined;
  }
}

/** `bytes` is quick to read, and counts a page once for each process that shares it. */
function memberOf(pid: number): Member {
  let status = read(pid, "status");
  // A main thread that has exited shows no memory, while the others may hold any amount.
  if (/^State:\s+Z/m.test(status) && !/^Threads:\s+1$/m.test(status))
    status = read(pid, `task/${lastThread(pid)}/status`);
  const bytes = 1024 * sumOf(status, /^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)/gm);
  return { pid, bytes, threads: sumOf(status, /^Threads:\s+(\d+)/gm) };
}

export function membersOf(init: number): Member[] {
  scan();
  return [...roots].filter(([, root]) => root === init).map(([pid]) => memberOf(pid));
}

/** The process's fair share of what it holds. This walks its pages, so it is only for confirming an excess. */
export function proportionalBytes({ pid }: Member): number {
  // Where the host may not read the pages, the quick count stands; read again, as the process may have just ended.
  return 1024 * sumOf(read(pid, "smaps_rollup"), /^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)/gm) || memberOf(pid).bytes;
}

/** The sandbox's own /proc, which lists its processes alone. */
export const procOf = (init: number): string => `/proc/${init}/root/proc`;

/** Differs from the last one if the sandbox has started a process or used CPU time. Nothing where the host may not look inside. */
export function activityOf(init: number): string | undefined {
  try {
    const pids = readdirSync(procOf(init)).filter(Number);
    const timesOf = (stat: string): string[] => stat.slice(stat.lastIndexOf(")")).split(" ").slice(12, 16);
    return pids.map((pid) => [pid, timesOf(read(init, `root/proc/${pid}/stat`))]).join();
  } catch {
    return undefined;
  }
}

export function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended already.
  }
}
