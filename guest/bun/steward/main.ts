// A container's steward. It does there what the host and guest/init.sh do for a bubblewrap sandbox: it takes the
// guest's connections, starts supervisors and watches the limits. All goes over its stdio, and it ends when that does.
import { type Frame, FrameReader, FrameWriter } from "../../../src/protocol/frames.ts";
import { GUEST_ROOT, WORKSPACE } from "../../../src/protocol/layout.ts";
import { HOME } from "../../../src/protocol/package-homes.ts";
import type { StewardSetup, ToSteward } from "../../../src/protocol/steward.ts";
import { cString, libc, POLLIN, poll, shouldRetry, writeAll } from "../libc.ts";
import { interruptOnExits, noticeExits } from "../supervisor/exits.ts";
import type { Watch } from "../supervisor/relay.ts";
import { type Child, hideFromGuest, spawn } from "../supervisor/spawn.ts";
import { Channels } from "./channels.ts";
import { addFilter, describe, dropHandlers } from "./confine.ts";
import { removeDrafts } from "./measure.ts";
import { Watchdog } from "./watchdog.ts";

const SIGKILL = 9;
const WNOHANG = 1;
/** A process that waits for a disk may take any time to die, and can do nothing more meanwhile. */
const DYING_TIME = 1000;

hideFromGuest();
dropHandlers();
interruptOnExits();

const unsent = new FrameWriter();
const send = (message: object, body?: Uint8Array): void => void unsent.add(message, body);
const reader = new FrameReader();
const scratch = Buffer.allocUnsafe(256 * 1024);
const channels = new Channels(send);
let watchdog: Watchdog | undefined;
/** `channels` is how many there had been when it started. */
let supervisor: (Child & { channels: number; complaint: string }) | undefined;

/** As process 1 it is every orphan's parent. Whether the supervisor was among those that had ended. */
function reap(): boolean {
  let wasSupervisor = false;
  for (let pid = 1; pid > 0; wasSupervisor ||= pid === supervisor?.pid) pid = libc.waitpid(-1, null, WNOHANG);
  return wasSupervisor;
}

function killAll(): void {
  for (const until = performance.now() + DYING_TIME; libc.kill(-1, SIGKILL) === 0 && performance.now() < until; ) {
    reap();
    poll([], 1);
  }
  if (supervisor) for (const end of ["stdin", "stdout", "stderr", "exit"] as const) libc.close(supervisor[end]);
  noticeExits();
  supervisor = undefined;
}

function leave(): never {
  killAll();
  process.exit(0);
}

function start(typescript: boolean): void {
  killAll();
  channels.listen();
  const argv = ["bash", "--norc", `${GUEST_ROOT}/supervise.sh`, typescript ? "typescript" : ""];
  const own = Object.entries(process.env).filter(([name]) => !name.startsWith("BUN_JSC_"));
  const env = { ...Object.fromEntries(own), PATH: `${GUEST_ROOT}/bin:${process.env.PATH}` };
  const child = spawn({ argv, cwd: "/", env });
  if (typeof child === "number") return void send({ type: "failed", complaint: `bash gave errno ${child}.` });
  supervisor = { ...child, channels: channels.count, complaint: "" };
  send({ type: "started" });
}

function readComplaint(): void {
  if (!supervisor) return;
  const count = libc.read(supervisor.stderr, scratch, scratch.length);
  if (count > 0) supervisor.complaint = (supervisor.complaint + scratch.toString("utf8", 0, count)).slice(0, 2000);
  else if (count === 0) supervisor.stderr = Math.min(libc.close(supervisor.stderr), -1);
}

function handle(message: ToSteward, frame: Frame): void {
  if ("channel" in message) channels.receive(message, frame.body);
  else if (message.type === "start") start(message.typescript);
  else if (message.type === "watch") watchdog?.watch(message.closely);
  else if (message.type === "inspect") send({ type: "inspected", threads: watchdog?.inspector.inspect() });
  else if (message.type === "measure") watchdog?.measure();
  else {
    const setup = frame.value() as StewardSetup;
    addFilter(setup);
    libc.mkdir(cString(HOME), 0o755);
    if (setup.onDisk.includes(WORKSPACE)) removeDrafts();
    watchdog = new Watchdog(setup, send);
    send({ type: "ready", places: describe(setup.places) });
  }
}

function readHost(): void {
  const count = libc.read(0, scratch, scratch.length);
  if (count === 0 || (count < 0 && !shouldRetry())) leave();
  for (const frame of reader.push(scratch.subarray(0, Math.max(count, 0)))) handle(JSON.parse(frame.head), frame);
}

for (;;) {
  // The host goes last, as what it asks for may close the other descriptors.
  const watched: Watch[] = [
    ...channels.watches(),
    [supervisor?.stderr ?? -1, POLLIN, readComplaint],
    [0, POLLIN, readHost],
  ];
  const happened = poll(
    watched.map(([fd, events]) => [fd, events]),
    watchdog?.rest,
  );
  for (const [index, [, , onReady]] of watched.entries()) if (happened[index]) onReady(happened[index]);
  if (unsent.size > 0 && !writeAll(1, unsent.take())) leave();
  if (reap()) {
    readComplaint();
    if (supervisor?.channels === channels.count) send({ type: "failed", complaint: supervisor.complaint });
    killAll();
  }
  if (watchdog?.work()) channels.listen();
  if (unsent.size > 0 && !writeAll(1, unsent.take())) leave();
}
