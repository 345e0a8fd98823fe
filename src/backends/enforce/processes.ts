// What /proc tells of a process.
import { readdirSync, readFileSync } from "node:fs";

export type Member = { pid: number; threads: number; bytes: number };

export function read(pid: number, file: string, proc = "/proc"): string {
  try {
    return readFileSync(`${proc}/${pid}/${file}`, "utf8");
  } catch {
    return ""; // It has just ended.
  }
}

export const sumOf = (text: string, fields: RegExp): number =>
  [...text.matchAll(fields)].reduce((sum, [, value]) => sum + Number(value), 0);

function lastThread(pid: number): string | undefined {
  try {
    return readdirSync(`/proc/${pid}/task`).at(-1);
  } catch {
    return undefined;
  }
}

/** `bytes` is quick to read, and counts a page once for each process that shares it. */
export function memberOf(pid: number): Member {
  let status = read(pid, "status");
  // A main thread that has exited shows no memory, while the others may hold any amount.
  if (/^State:\s+Z/m.test(status) && !/^Threads:\s+1$/m.test(status))
    status = read(pid, `task/${lastThread(pid)}/status`);
  // gVisor gives only the total.
  const fields = status.includes("RssAnon") ? /^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)/gm : /^VmRSS:\s+(\d+)/gm;
  const bytes = 1024 * sumOf(status, fields);
  return { pid, bytes, threads: sumOf(status, /^Threads:\s+(\d+)/gm) };
}

/** The process's fair share of what it holds. This walks its pages, so it is only for confirming an excess. */
export function proportionalBytes({ pid }: Member): number {
  // Where the host may not read the pages, the quick count stands; read again, as the process may have just ended.
  return 1024 * sumOf(read(pid, "smaps_rollup"), /^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)/gm) || memberOf(pid).bytes;
}

/** Differs from the last one if the sandbox has started a process or used CPU time. Nothing where the host may not look inside. */
export function activityOf(proc: string, ignored?: number): string | undefined {
  try {
    const pids = readdirSync(proc).filter((name) => Number(name) && Number(name) !== ignored);
    const timesOf = (stat: string): string[] => stat.slice(stat.lastIndexOf(")")).split(" ").slice(12, 16);
    return pids.map((pid) => [pid, timesOf(read(Number(pid), "stat", proc))]).join();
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
