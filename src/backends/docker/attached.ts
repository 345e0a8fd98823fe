// A container that lasts as long as the connection to its stdio. So a host that is killed leaves none running.
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import type { Stdio } from "../container/container.ts";
import { type Engine, filters, unless } from "./engine.ts";

/** On all that is made in an engine. Its value says what for. */
export const LABEL = "agent-spaces";

export type ContainerSettings = {
  Image: string;
  User: string;
  /** It replaces the image's own. */
  command: string[];
  purpose: string;
  HostConfig?: object;
};

export type Attached = Stdio & { id: string; remove(): Promise<void> };

const HEADER_BYTES = 8;
const STDERR = 2;
const LAST_OUTPUT_TIME = 1000;
const MAX_COMPLAINT = 2000;
/** No start takes this many seconds. */
const ABANDONED_AFTER = 300;

/** The engine puts a header before each piece of output: which stream it is from, and its length. */
export function stdioOf(socket: Socket): Stdio {
  const stream = new Duplex({
    read: () => socket.resume(),
    write: (bytes, _, done) => void socket.write(bytes, done),
    destroy: (error, done) => {
      socket.destroy();
      done(error);
    },
  });
  let [complaint, header, left] = ["", Buffer.alloc(0), 0];
  socket.on("data", (chunk: Buffer) => {
    for (let at = 0; at < chunk.length; ) {
      if (left === 0 && header.length === HEADER_BYTES) header = Buffer.alloc(0);
      const piece = chunk.subarray(at, at + (left || HEADER_BYTES - header.length));
      at += piece.length;
      if (left === 0) {
        header = Buffer.concat([header, piece]);
        if (header.length === HEADER_BYTES) left = header.readUInt32BE(4);
        continue;
      }
      left -= piece.length;
      if (header[0] === STDERR) complaint = (complaint + piece).slice(0, MAX_COMPLAINT);
      else if (!stream.push(piece)) socket.pause();
    }
  });
  socket.on("close", () => stream.destroy()).unref();
  return { stream: stream.on("error", () => {}), complaint: () => complaint }; // "close" follows an error.
}

/** The engine keeps the stdio of an ended container open for as long as some of its input is unread. */
function closeAtExit(engine: Engine, id: string, stream: Duplex): void {
  const waiting = engine.post(`/containers/${id}/wait`, "Connection: close").unref();
  let answer = "";
  waiting.on("error", () => {}); // If the engine has gone, the stream closes too.
  waiting.on("data", (chunk) => {
    answer += chunk;
    if (/^\S+ 404|"StatusCode"/.test(answer)) setTimeout(() => stream.destroy(), LAST_OUTPUT_TIME).unref();
  });
  stream.once("close", () => waiting.destroy());
}

/** Resolves once it is gone, with its unnamed volumes. */
export async function removeContainer(engine: Engine, id: string): Promise<void> {
  await engine.ask("DELETE", `/containers/${id}?force=1&v=1`).catch(async (error) => {
    unless(404, 409)(error);
    // It may be removing itself.
    await engine.ask("POST", `/containers/${id}/wait?condition=removed`).catch(unless(404));
  });
}

export async function startAttached(engine: Engine, settings: ContainerSettings, name?: string): Promise<Attached> {
  const { command, purpose, HostConfig, ...rest } = settings;
  const { Id: id } = await engine.ask<{ Id: string }>("POST", `/containers/create${name ? `?name=${name}` : ""}`, {
    ...rest,
    Entrypoint: command,
    Cmd: [],
    WorkingDir: "/",
    Hostname: "space",
    Labels: { [LABEL]: purpose },
    Healthcheck: { Test: ["NONE"] },
    StopSignal: "SIGKILL",
    ...{ OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true },
    HostConfig: {
      AutoRemove: true,
      Init: false,
      NetworkMode: "none",
      IpcMode: "private",
      LogConfig: { Type: "none" },
      SecurityOpt: ["no-new-privileges"],
      ...HostConfig,
    },
  });
  let stdio: Stdio | undefined;
  const remove = async (): Promise<void> => {
    // If the engine is down, the container goes when that comes back.
    await removeContainer(engine, id).catch(() => {});
    stdio?.stream.destroy();
  };
  try {
    stdio = stdioOf(await engine.hijack(`/containers/${id}/attach?stream=1&stdin=1&stdout=1&stderr=1`));
    await engine.ask("POST", `/containers/${id}/start`);
    if (!stdio.stream.destroyed) closeAtExit(engine, id, stdio.stream);
    return { ...stdio, id, remove };
  } catch (error) {
    await remove();
    throw error;
  }
}

/** A container that never started does not remove itself. `now` is by the engine's clock, in seconds. */
export async function removeAbandoned(engine: Engine, now: number): Promise<void> {
  const path = `/containers/json?all=1&${filters({ label: [LABEL], status: ["created"] })}`;
  for (const { Id, Created } of await engine.ask<{ Id: string; Created: number }[]>("GET", path))
    if (now - Created > ABANDONED_AFTER) await removeContainer(engine, Id);
}
