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

/** Everything is stopped while the victims are chosen, so that a fork storm cannot outrun the choice. */
function killChosen(choose: (processes: Process[]) => Iterable<number>): void {
  libc.kill(-1, SIGSTOP);
  try {
    for (const pid of choose(listProcesses())) libc.kill(pid, SIGKILL);
  } finally {
    libc.kill(-1, SIGCONT);
  }
}

/** Ends what a run started, even under `setsid` or `env -i`. What earlier runs left in the background lives on. */
export function killRun(leader: number | undefined, run: string | undefined, spareLeader: boolean): void {
  killChosen((processes) => {
    const victims = new Set<number>();
    for (const { pid, session, run: owner } of processes) {
      if (owner === undefined ? session === leader : owner === run) victims.add(pid);
    }
    // A set visits what is added during the loop, so this reaches every descendant.
    for (const victim of victims) {
      for (const { pid, parent, run: owner } of processes) {
        if (parent === victim && owner === undefined) victims.add(pid);
      }
    }
    if (spareLeader && leader) victims.delete(leader);
    return victims;
  });
}

export function killAllBut(kept: (number | undefined)[]): void {
  killChosen((processes) => processes.map(({ pid }) => pid).filter((pid) => !kept.includes(pid)));
}
