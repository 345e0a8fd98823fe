// A process in a pod, with its stdio. Unlike an attached container's, nothing that it writes reaches the pod's log.
import type { Socket } from "node:net";
import { Duplex, PassThrough, Writable } from "node:stream";
import type { V1Status } from "@kubernetes/client-node";
import { deferred, within } from "../../protocol/deadline.ts";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import type { Stdio } from "../container/container.ts";
import { type Cluster, REQUEST_TIME } from "./cluster.ts";

export const CONTAINER = "space";
const ACTION = "run a command in a Pod (pods/exec)";
const STDIN = Buffer.of(0);
const MAX_TEXT = 2000;
const PING_INTERVAL = 10_000;
const MISSED_PINGS = 2;

type WebSocket = Awaited<ReturnType<InstanceType<Cluster["client"]["Exec"]>["exec"]>>;

/** `ended` has nothing if the connection broke first. */
type Process = Stdio & { ended: Promise<V1Status | undefined> };

async function connect(cluster: Cluster, opening: Promise<WebSocket>): Promise<WebSocket> {
  try {
    return await within(REQUEST_TIME, opening, () => new Error(`no answer in ${REQUEST_TIME / 1000} s`));
  } catch (error) {
    opening.then((late) => late.terminate()).catch(() => {}); // It is reported here.
    const status = Number(/server response: (\d+)/.exec(messageOf(error))?.[1]) || undefined;
    throw cluster.failure(ACTION, status, status === 403 ? "Forbidden" : messageOf(error));
  }
}

/** Load balancers drop a silent connection, and one whose other end has vanished would stay open for good. */
function keepAlive(socket: WebSocket): void {
  let missed = 0;
  const timer = setInterval(() => (missed++ < MISSED_PINGS ? socket.ping() : socket.terminate()), PING_INTERVAL);
  timer.unref();
  for (const sign of ["pong", "message"]) socket.on(sign, () => (missed = 0));
  socket.once("close", () => clearInterval(timer));
}

export async function exec(cluster: Cluster, pod: string, command: string[]): Promise<Process> {
  const ended = deferred<V1Status | undefined>();
  let complaint = "";
  let socket: WebSocket | undefined;
  const sink = (take: (chunk: Buffer) => unknown): Writable =>
    new Writable({
      write(chunk, _, done) {
        take(chunk);
        done();
      },
    });
  // The client's own streams have no back pressure in either direction.
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => socket?.resume(),
    // A failure to send also closes the socket.
    writev: (chunks, done) => socket?.send(Buffer.concat([STDIN, ...chunks.map(({ chunk }) => chunk)]), () => done()),
    destroy(error, done) {
      socket?.terminate();
      done(error);
    },
  });
  const stdout = sink((chunk) => stream.push(chunk) || socket?.pause());
  const stderr = sink((chunk) => (complaint += chunk.toString("utf8", 0, Math.max(MAX_TEXT - complaint.length, 0))));
  const executor = new cluster.client.Exec(cluster.config);
  const [{ namespace }, stdin] = [cluster, new PassThrough()];
  socket = await connect(
    cluster,
    executor.exec(namespace, pod, CONTAINER, command, stdout, stderr, stdin, false, ended.resolve),
  );
  (socket as { _socket?: Socket })._socket?.unref();
  keepAlive(socket);
  socket.once("close", () => ended.resolve(undefined));
  void ended.promise.then(() => stream.push(null));
  return { stream, complaint: () => complaint, ended: ended.promise };
}

/** What a short command prints. Rejects unless it has ended well. */
export async function outputOf(cluster: Cluster, pod: string, command: string[], time = REQUEST_TIME): Promise<string> {
  const { stream, complaint, ended } = await exec(cluster, pod, command);
  const failure = (reason: string): Error =>
    new SpaceError(
      "isolation_unavailable",
      `${command[0]} failed in the pod ${pod}: ${reason.trim()}.`,
      "Check that the image has bash and bun on its PATH, and that the pod's node is well.",
    );
  let output = "";
  stream.on("data", (chunk) => (output = (output + chunk).slice(0, MAX_TEXT)));
  try {
    const closed = new Promise((resolve) => stream.once("end", resolve));
    const [status] = await within(time, Promise.all([ended, closed]), () => failure("it did not end in time"));
    if (status?.status !== "Success") throw failure(complaint() || (status?.message ?? "the connection broke"));
    return output.trim();
  } finally {
    stream.destroy();
  }
}
