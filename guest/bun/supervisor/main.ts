// The supervisor starts and ends the space's processes and carries their output and their connections to the host.
// It is one blocking loop, so "all output so far" has an exact meaning, and a slow host slows the writer.
import type { HostMessage, RelaySetup, Spawn, Stream } from "../../../src/protocol/messages.ts";
import { HostSocket } from "../host-socket.ts";
import { libc, POLLHUP, POLLIN, POLLOUT, poll, shouldRetry } from "../libc.ts";
import { markTaken } from "../quiet.ts";
import { noticeExits } from "./exits.ts";
import { Relay, type Watch } from "./relay.ts";
import { continueRun, killAllBut, killRun, pauseRun, terminals } from "./signals.ts";
import { type Child, hideFromGuest, inherit, spawn } from "./spawn.ts";
import { resize } from "./terminal.ts";

/** `writer` is the request that waits for `input` to be taken. */
type Watched = Child & { id: number; input: Uint8Array; keepsInput?: boolean; writer?: number };

const SIGINT = 2;
/** A terminal gives 4 KiB at a time, and holds about 68. */
const TERMINAL_READS = 32;
const STREAMS = ["stdout", "stderr"] as const;

hideFromGuest();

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
  if (end === "stdin") answerWriter(child);
  if (end === "exit") terminals.delete(child.pid);
  if (child.exit < 0 && child.stdout < 0 && child.stderr < 0) children.delete(child.id);
}

function answerWriter(child: Watched): void {
  if (child.writer !== undefined) host.queue({ type: "reply", id: child.writer }, child.stdin >= 0);
  child.writer = undefined;
}

/** Whether there was anything. */
function forward(child: Watched, stream: Stream): boolean {
  if (child[stream] < 0) return false;
  const count = libc.read(child[stream], scratch, scratch.length);
  // A terminal ends with an error.
  if (count === 0 || (count < 0 && !shouldRetry())) close(child, stream);
  // After the exit, what background processes write is dropped. Closing the pipe would kill them.
  if (count > 0 && child.exit >= 0)
    host.queue({ type: "output", process: child.id, stream }, scratch.subarray(0, count));
  return count > 0;
}

function drain(child: Watched): void {
  for (const stream of STREAMS) forward(child, stream);
  if (terminals.has(child.pid)) for (let left = TERMINAL_READS; left > 0 && forward(child, "stdout"); ) left--;
}

/** The same without being asked, which a kernel must be able to tell. */
function take(child: Watched, stream: Stream): void {
  if (!terminals.has(child.pid) && child.exit >= 0) markTaken(child[stream]);
  forward(child, stream);
}

function feed(child: Watched, events = 0): void {
  const count = child.input.length > 0 ? libc.write(child.stdin, child.input, child.input.length) : 0;
  // A terminal that nothing holds stays full.
  if (count < 0 && shouldRetry() && !(events & POLLHUP)) return;
  child.input = count < 0 ? new Uint8Array() : child.input.subarray(count);
  if (child.input.length > 0) return;
  if (count < 0 || !child.keepsInput) close(child, "stdin");
  else answerWriter(child);
}

function takeInput(child: Watched, writer: number, input: Uint8Array | undefined): void {
  child.writer = writer;
  if (input) child.input = input;
  else child.keepsInput = false;
  feed(child);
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

/** Gives the pid, or the errno negated. */
function start(id: number, request: Spawn): number {
  const child = (request.early && early.pop()) || spawn(request);
  if (typeof child === "number") return -child;
  const watched = { ...child, id, input: Buffer.from(request.stdin ?? ""), keepsInput: request.keepsInput };
  if (request.pty) terminals.add(child.pid);
  children.set(id, watched);
  feed(watched);
  return child.pid;
}

function handle(message: HostMessage, value: unknown): void {
  if (!("id" in message)) return;
  const child = "process" in message ? children.get(message.process) : undefined;
  const reply = (answer: unknown): void => host.queue({ type: "reply", id: message.id }, answer);
  if (message.type === "dial") return void relay.dial(message.port, message.ticket, reply);
  if (message.type === "input" && child) return void takeInput(child, message.id, value as Uint8Array | undefined);
  if (message.type === "resize" && child) resize(child.stdin, message);
  let answer: number | string | undefined;
  if (message.type === "listen") answer = relay.setUp(value as RelaySetup);
  if (message.type === "spawn") answer = start(message.process, value as Spawn);
  if (message.type === "clear")
    killAllBut([...message.keep.map((id) => children.get(id)), ...early].map((kept) => kept?.pid));
  if (message.type === "kill") {
    if (message.interrupt && child && child.exit >= 0) libc.kill(child.pid, SIGINT);
    killRun(child?.pid, message.run, message.spare === true, message.signal);
  }
  if (message.type === "pause") message.paused ? pauseRun(child?.pid, message.run) : continueRun(message.run);
  if (child) drain(child);
  reply(answer);
}

for (;;) {
  const watched: Watch[] = [[host.fd, POLLIN, () => host.read()], ...relay.watches()];
  for (const child of children.values()) {
    watched.push(
      [child.stdout, POLLIN, () => take(child, "stdout")],
      [child.stderr, POLLIN, () => take(child, "stderr")],
      [child.input.length > 0 ? child.stdin : -1, POLLOUT, (events) => feed(child, events)],
      [child.exit, POLLIN, () => reap(child)],
    );
  }
  const happened = poll(
    watched.map(([fd, events]) => [fd, events]),
    noticeExits(),
  );
  for (const [index, [, , onReady]] of watched.entries()) if (happened[index]) onReady(happened[index]);
  do {
    for (const [message, value] of requests.splice(0)) handle(message, value);
    host.flush();
  } while (requests.length > 0);
}
