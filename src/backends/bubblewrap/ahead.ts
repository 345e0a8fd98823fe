// The sandbox that a command starts while it loads, before anyone listens to it.
import type { Duplex } from "node:stream";
import { deferred, within } from "../../protocol/deadline.ts";
import type { Hints, Plan, Sandbox, SandboxEvents } from "../backend.ts";

type Ahead = { key: string; hints: Hints; sandbox: Promise<Sandbox>; streams: Duplex[]; taker?: SandboxEvents };

const PATIENCE = 5000;

let ahead: Ahead | undefined;
let works: Promise<boolean> | undefined;

export function startAhead({ key, start }: Plan, hints: Hints): void {
  const cameUp = deferred<boolean>();
  const withdraw = (): void => {
    cameUp.resolve(false);
    if (ahead === own) discard();
  };
  const events: SandboxEvents = {
    onConnection(stream) {
      cameUp.resolve(true);
      if (own.taker) own.taker.onConnection(stream);
      else own.streams.push(stream.on("error", withdraw));
    },
    onBreach: (breach) => own.taker?.onBreach(breach),
    onEnd: (error) => (own.taker ? own.taker.onEnd(error) : withdraw()),
  };
  const own: Ahead = { key, hints, sandbox: start(events, hints), streams: [] };
  own.sandbox.catch(withdraw);
  ahead = own;
  works = cameUp.promise;
}

/** Whether one was started and came up, which shows that bubblewrap works here. */
export async function hasWorkedAhead(): Promise<boolean> {
  // A sandbox does not keep the process alive, but this wait does.
  return works !== undefined && within(PATIENCE, works, () => new Error("late")).catch(() => false);
}

function discard(): void {
  for (const stream of ahead?.streams ?? []) stream.destroy();
  // Whoever starts the next one hears of a failure.
  ahead?.sandbox.then((sandbox) => sandbox.destroy()).catch(() => {});
  ahead = undefined;
}

/** One that does not fit is ended. A kernel that was not wanted may have started with the wrong variables. */
export function takeAhead(key: string, hints: Hints, events: SandboxEvents): Promise<Sandbox> | undefined {
  if (ahead?.key !== key || (ahead.hints.typescript && !hints.typescript)) return void discard();
  const own = ahead;
  ahead = undefined;
  own.taker = events;
  for (const stream of own.streams.splice(0)) events.onConnection(stream);
  return own.sandbox;
}
