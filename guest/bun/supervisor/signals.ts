// Kills, stops and continues the processes of a run.
import { RUN_VARIABLE } from "../../../src/protocol/layout.ts";
import { libc } from "../libc.ts";

type Process = { pid: number; parent: number; session: number; run: string | undefined };

const SIGKILL = 9;
const SIGCONT = 18;
const SIGSTOP = 19;
const RUN_PATTERN = new RegExp(`(?:^|\0)${RUN_VARIABLE}=([^\0]+)`);

function listProcesses(): Process[] {
  const fs: typeof import("node:fs") = require("node:fs");
  const read = (pid: number, file: string): string => {
    try {
      return fs.readFileSync(`/proc/${pid}/${file}`, "latin1");
    } catch {
      return ""; // It has ended, or hides its environment.
    }
  };
  const pids = fs.readdirSync("/proc").map(Number);
  return pids
    .filter((pid) => pid > 1 && pid !== process.pid)
    .map((pid) => {
      const stat = read(pid, "stat");
      const [, parent, , session] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
      return {
        pid,
        parent: Number(parent),
        session: Number(session),
        run: RUN_PATTERN.exec(read(pid, "environ"))?.[1],
      };
    });
}

/** The processes that stay stopped, by the run that waits. */
const paused = new Map<string, Set<number>>();

/** Everything is stopped while `act` chooses among the processes, so that a fork storm cannot outrun the choice. */
function withAllStopped(act: (processes: Process[]) => void): void {
  libc.kill(-1, SIGSTOP);
  let processes: Process[] = [];
  try {
    processes = listProcesses();
    act(processes);
  } finally {
    const staying = new Set([...paused.values()].flatMap((pids) => [...pids]));
    if (staying.size === 0) libc.kill(-1, SIGCONT);
    else for (const { pid } of processes) if (!staying.has(pid)) libc.kill(pid, SIGCONT);
  }
}

/** What a run started, even under `setsid` or `env -i`, and not what earlier runs left in the background. */
function membersOf(processes: Process[], leader: number | undefined, run: string | undefined): Set<number> {
  const members = new Set<number>();
  for (const { pid, session, run: owner } of processes) {
    if (owner === undefined ? session === leader : owner === run) members.add(pid);
  }
  // A set visits what is added during the loop, so this reaches every descendant.
  for (const member of members) {
    for (const { pid, parent, run: owner } of processes) {
      if (parent === member && owner === undefined) members.add(pid);
    }
  }
  return members;
}

export function killRun(leader: number | undefined, run: string | undefined, spareLeader: boolean): void {
  paused.delete(run ?? "");
  withAllStopped((processes) => {
    for (const pid of membersOf(processes, leader, run)) if (!spareLeader || pid !== leader) libc.kill(pid, SIGKILL);
  });
}

export function killAllBut(kept: (number | undefined)[]): void {
  withAllStopped((processes) => {
    for (const { pid } of processes) if (!kept.includes(pid)) libc.kill(pid, SIGKILL);
  });
}

export function pauseRun(leader: number | undefined, run: string): void {
  withAllStopped((processes) => paused.set(run, membersOf(processes, leader, run)));
}

export function continueRun(run: string): void {
  for (const pid of paused.get(run) ?? []) libc.kill(pid, SIGCONT);
  paused.delete(run);
}
