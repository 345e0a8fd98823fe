// Kills, stops and continues the processes of a run.
import { RUN_VARIABLE } from "../../../src/protocol/layout.ts";
import { libc } from "../libc.ts";

type Status = { pid: number; parent: number; session: number; state: string; hasTerminal: boolean };
type Process = Status & { run: string | undefined };

const SIGKILL = 9;
const SIGCONT = 18;
const SIGSTOP = 19;
const RUN_PATTERN = new RegExp(`(?:^|\0)${RUN_VARIABLE}=([^\0]+)`);
/** How long processes have to stop. */
const STOP_TIME = 200;

const fs = (): typeof import("node:fs") => require("node:fs");

function read(pid: number, file: string): string {
  try {
    return fs().readFileSync(`/proc/${pid}/${file}`, "latin1");
  } catch {
    return ""; // It has ended, or hides its environment.
  }
}

function statusOf(pid: number): Status {
  const stat = read(pid, "stat");
  const [state = "", parent, , session, terminal] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return { pid, parent: Number(parent), session: Number(session), state, hasTerminal: Number(terminal) > 0 };
}

function idsIn(folder: string): number[] {
  try {
    return fs()
      .readdirSync(folder)
      .map(Number)
      .filter((id) => id > 1 && id !== process.pid);
  } catch {
    return []; // It has ended.
  }
}

function listProcesses(): Process[] {
  return idsIn("/proc").map((pid) => ({ ...statusOf(pid), run: RUN_PATTERN.exec(read(pid, "environ"))?.[1] }));
}

/** Where Linux keeps the parent of a vfork. Its child is already born, and it cannot stop while that child is stopped. */
const AFTER_VFORK = /^(kernel_clone|_?do_fork|wait_for_vfork_done)\b/;

const mayBeForking = (thread: number): boolean =>
  /[RD]/.test(statusOf(thread).state) && !AFTER_VFORK.test(read(thread, "wchan"));

/** A thread finishes a fork before it stops. The child is born stopped, and would stay so if it were not listed. */
function waitForForks(): void {
  const until = performance.now() + STOP_TIME;
  for (const thread of idsIn("/proc").flatMap((pid) => idsIn(`/proc/${pid}/task`)))
    while (mayBeForking(thread) && performance.now() < until) libc.yield();
}

/** A shell that saw its job stop would take the terminal back, so each parent stops first. Gives what Ctrl-Z had stopped. */
function stopShells(): Process[] {
  const attached = listProcesses().filter(({ hasTerminal }) => hasTerminal);
  const parents = new Set(attached.map(({ parent }) => parent));
  const until = performance.now() + STOP_TIME;
  for (const { pid } of attached.filter(({ pid }) => parents.has(pid))) {
    libc.kill(pid, SIGSTOP);
    while (/[RS]/.test(statusOf(pid).state) && performance.now() < until) libc.yield();
  }
  return attached.filter(({ state }) => state === "T");
}

/** The processes that stay stopped, by the run that waits. */
const paused = new Map<string, Set<number>>();

/** The processes that were started with a terminal. */
export const terminals = new Set<number>();

/** Everything is stopped while `act` chooses among the processes, so that a fork storm cannot outrun the choice. */
function withAllStopped(act: (processes: Process[]) => void): void {
  const continuesAll = paused.size === 0 && terminals.size === 0;
  const suspended = terminals.size > 0 ? stopShells() : [];
  libc.kill(-1, SIGSTOP);
  let processes: Process[] = [];
  try {
    if (!continuesAll) waitForForks();
    processes = listProcesses();
    act(processes);
  } finally {
    const staying = new Set([...paused.values()].flatMap((pids) => [...pids]));
    for (const { pid } of suspended) staying.add(pid);
    if (continuesAll) libc.kill(-1, SIGCONT);
    // Children first, or a shell would find its job stopped.
    else for (const { pid } of processes.reverse()) if (!staying.has(pid)) libc.kill(pid, SIGCONT);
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

export function killRun(
  leader: number | undefined,
  run: string | undefined,
  spareLeader: boolean,
  signal = SIGKILL,
): void {
  let members: number[] = [];
  const send = (): void => {
    for (const pid of members) libc.kill(pid, signal);
  };
  if (signal === SIGKILL) paused.delete(run ?? "");
  withAllStopped((processes) => {
    members = [...membersOf(processes, leader, run)].filter((pid) => !spareLeader || pid !== leader);
    if (signal === SIGKILL) send();
  });
  // Going on would undo a signal that stops.
  if (signal !== SIGKILL) send();
}

/** Its parent is process 1, or a container's steward. */
export function killAllBut(kept: (number | undefined)[]): void {
  withAllStopped((processes) => {
    for (const { pid } of processes) if (!kept.includes(pid) && pid !== process.ppid) libc.kill(pid, SIGKILL);
  });
}

export function pauseRun(leader: number | undefined, run: string): void {
  paused.set(run, new Set());
  withAllStopped((processes) => paused.set(run, membersOf(processes, leader, run)));
}

export function continueRun(run: string): void {
  for (const pid of [...(paused.get(run) ?? [])].reverse()) libc.kill(pid, SIGCONT);
  paused.delete(run);
}
