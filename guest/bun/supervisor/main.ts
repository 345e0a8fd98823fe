// The supervisor starts and ends the space's processes and carries their output and their connections to the host.
// It is one blocking loop, so "all output so far" has an exact meaning, and a slow host slows the writer.
import type { HostMessage, RelaySetup, Spawn, Stream } from "../../../src/protocol/messages.ts";
import { HostSocket } from "../host-socket.ts";
import { libc, POLLIN, POLLOUT, poll, shouldRetry } from "../libc.ts";
import { markTaken } from "../quiet.ts";
import { Relay, type Watch } from "./relay.ts";
import { continueRun, killAllBut, killRun, pauseRun } from "./signals.ts";
import { type Child, inherit, spawn } from "./spawn.ts";

type Watched = Child & { id: number; input: Uint8Array };

const PR_SET_DUMPABLE = 4;
const SIGINT = 2;
const STREAMS = ["stdout", "stderr"] as const;

// Guest code has the same user, and could otherwise open this process's memory and descriptors.
libc.prctl(PR_SET_DUMPABLE, 0);

const children = new Map<number, Watched>();
const requests: [HostMessage, unknown][] = [];
const host = new HostSocket((message, frame) => requests.push([message, frame.value()]));
host.greet({ role: "supervisor" });
const early = process.argv.slice(2).map((pid) => inherit(Number(pid)));
// No pipe holds more than this, so one read empties it.
const scratch = Buffer.allocUnsafe(1024 * 1024);
const relay = new Relay(scratch);

function close(child: Watched, end: Stream | "stdin" | "exit"): void {
  if (child[end] >= 0) libc.close(child[end]);
  child[end] = -1;
  if (child.exit < 0 && child.stdout < 0 && child.stderr < 0) children.delete(child.id);
}

function forward(child: Watched, stream: Stream): void {
  if (child[stream] < 0) return;
  const count = libc.read(child[stream], scratch, scratch.length);
  if (count === 0) close(child, stream);
  // After the exit, what background processes write is dropped. Closing the pipe would kill them.
  if (count > 0 && child.exit >= 0)
    host.queue({ type: "output", process: child.id, stream }, scratch.subarray(0, count));
}

function drain(child: Watched): void {
  for (const stream of STREAMS) forward(child, stream);
}

/** The same without being asked, which a kernel must be able to tell. */
function take(child: Watched, stream: Stream): void {
  markTaken(child[stream]);
  forward(child, stream);
}

function feed(child: Watched): void {
  const count = child.input.length > 0 ? libc.write(child.stdin, child.input, child.input.length) : 0;
  if (count < 0 && shouldRetry()) return;
  child.input = count < 0 ? new Uint8Array() : child.input.subarray(count);
  if (child.input.length === 0) close(child, "stdin");
}

function reap(child: Watched): void {
  const written = new Int32Array(1);
  libc.waitpid(child.pid, written, 0);
  const [status = 0] = written;
  drain(child);
  drain(child); // The second read finds the end of a pipe that nothing else holds.
  const held = child.stdout >= 0 || child.stderr >= 0;
  host.queue({ type: "exit", process: child.id, code: (status >> 8) & 0xff, signal: status & 0x7f, held });
  close(child, "stdin");
  close(child, "exit");
}

/** Gives the errno if the process could not start. */
function start(id: number, request: Spawn): number | undefined {
  const child = (request.early && early.pop()) || spawn(request);
  if (typeof child === "number") return child;
  const watched = { ...child, id, input: Buffer.from(request.stdin ?? "") };
  children.set(id, watched);
  feed(watched);
  return undefined;
}

function handle(message: HostMessage, value: unknown): void {
  if (!("id" in message)) return;
  const child = "process" in message ? children.get(message.process) : undefined;
  let answer: number | string | undefined;
  if (message.type === "listen") answer = relay.setUp(value as RelaySetup);
  if (message.type === "spawn") answer = start(message.process, value as Spawn);
  if (message.type === "clear") killAllBut(message.keep.map((id) => children.get(id)?.pid));
  if (message.type === "kill") {
    if (message.interrupt && child && child.exit >= 0) libc.kill(child.pid, SIGINT);
    killRun(child?.pid, message.run, message.spare === true);
  }
  if (message.type === "pause") message.paused ? pauseRun(child?.pid, message.run) : continueRun(message.run);
  if (child) drain(child);
  host.queue({ type: "reply", id: message.id }, answer);
}

for (;;) {
  const watched: Watch[] = [[host.fd, POLLIN, () => host.read()], ...relay.watches()];
  for (const child of children.values()) {
    watched.push(
      [child.stdout, POLLIN, () => take(child, "stdout")],
      [child.stderr, POLLIN, () => take(child, "stderr")],
      [child.stdin, POLLOUT, () => feed(child)],
      [child.exit, POLLIN, () => reap(child)],
    );
  }
  const happened = poll(watched.map(([fd, events]) => [fd, events]));
  for (const [index, [, , onReady]] of watched.entries()) if (happened[index]) onReady();
  do {
    for (const [message, value] of requests.splice(0)) handle(message, value);
    host.flush();
  } while (requests.length > 0);
}
