// Watching a program while it runs, and what comes between its end and its run's end.
import { setTimeout as sleep } from "node:timers/promises";
import type { Outcome } from "../../protocol/messages.ts";
import type { Guest } from "../guest/guest.ts";
import type { GuestProcess, Supervisor } from "../guest/supervisor.ts";
import type { ActiveRun } from "./active-run.ts";
import { limitError } from "./explain.ts";

export type Ended = {
  run: ActiveRun;
  guest: Guest;
  supervisor: Supervisor;
  process: GuestProcess;
  outcome: Outcome | undefined;
};

/** What a shorter run can have taken is left to the watchdog's next look. */
const BRIEF = 15;
const KILL_TIME = 250;
const STORM_SAMPLE = 15;
const STORM_SAMPLES = 40;
/** On a busy machine, a storm can go a sample or two without a turn on a core. */
const CALM_SAMPLES = 4;

/** The limits are watched closely until the returned function is called, but not through a wait of days. */
export function watchUnlessWaiting(run: ActiveRun, { sandbox }: Guest): () => void {
  let unwatch = sandbox.watch();
  run.onHold((isWaiting) => {
    unwatch();
    unwatch = isWaiting ? () => {} : sandbox.watch();
  });
  return () => unwatch();
}

/** `:(){ :|:& };:` exits at once, with 0. If what a command left behind keeps multiplying, wait to see where it ends. */
async function followStorm({ run, guest }: Ended, limit: number): Promise<number> {
  let count = await guest.sandbox.inspect();
  for (let sample = 0, calm = 0; sample < STORM_SAMPLES && count < limit && !run.stop; sample++) {
    await sleep(STORM_SAMPLE);
    const before = count;
    count = await guest.sandbox.inspect();
    calm = count > before ? 0 : calm + 1;
    if (calm === CALM_SAMPLES) break;
  }
  return count;
}

export async function settle(ended: Ended): Promise<void> {
  const { run, guest, supervisor, process, outcome } = ended;
  const hasFailed = Boolean(outcome?.error || outcome?.exitCode);
  // The whole sandbox may have gone with the supervisor. Then that stops the run, with the true cause.
  if (process.ending?.lost && !run.stop) await run.unlessStopped(guest.supervisor().catch(() => {}));
  if (run.stop) return;
  // A program that has crashed or been killed will never read its answers.
  if (process.ending?.signal) run.abortCalls();
  else if (run.ledger.busy) await run.unlessStopped(run.ledger.settled());
  if (!hasFailed && !process.ending?.held && run.elapsed < BRIEF) return;

  // A kernel that died for want of a thread has taken its own threads out of the count.
  const nearLimit = run.limits.processes * (process.ending?.signal ? 0.6 : 0.9);
  const hadBreached = run.breaches.has("memory");
  const count = await (process.ending?.held ? followStorm(ended, nearLimit) : guest.sandbox.inspect());
  if (!hadBreached && !process.ending && run.breaches.has("memory")) {
    // The watchdog has just killed something. If it was the kernel, this run took the memory and kept it.
    const killed = await Promise.race([process.ended, sleep(KILL_TIME)]);
    if (killed) run.halt({ status: "failed", error: limitError("memory", run.limits) });
  }
  if (count < nearLimit) return;
  run.breaches.add("crowded");
  if (process.ending?.held && !hasFailed) {
    run.halt({ status: "failed", error: limitError("processes", run.limits) });
    return;
  }
  // What it leaves behind would let no later run start anything.
  await supervisor.kill(process, run.id, { spare: true });
  await sleep(STORM_SAMPLE * 2);
  // Dead children count until their parent collects them, which an idle Python never does.
  if (process.ending || (await guest.sandbox.inspect()) < nearLimit / 2) return;
  await supervisor.kill(process, run.id);
  await supervisor.confirmEnd(process);
}
