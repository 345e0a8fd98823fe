// The little of Docker's Engine API that is needed.
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import net, { type Socket } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import tls from "node:tls";
import { within } from "../../protocol/deadline.ts";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import type { Endpoint } from "./endpoint.ts";

/** The newest version of the API that this was run against. */
const KNOWN_VERSION = "1.51";
const ANSWER_TIME = 60_000;
const KEEP_ALIVE_TIME = 15_000;

/** The engine's own answer that it will not do something. */
export class Refusal extends SpaceError {
  readonly status: number;
  readonly reason: string;

  constructor(status: number, reason: string) {
    super("isolation_unavailable", `Docker refused: ${reason.replace(/\.?\s*$/, ".")}`);
    this.status = status;
    this.reason = reason;
  }
}

/** For `catch`: nothing, in place of a refusal with one of these statuses. */
export const unless =
  (...statuses: number[]) =>
  (error: unknown): undefined => {
    if (!(error instanceof Refusal && statuses.includes(error.status))) throw error;
  };

export const filters = (wanted: Record<string, string[]>): string =>
  `filters=${encodeURIComponent(JSON.stringify(wanted))}`;

function reasonIn(body: string): string {
  try {
    return String(JSON.parse(body).message);
  } catch {
    return body.slice(0, 500);
  }
}

/** That one, or the nearest that the engine speaks. */
function versionFor({ MinAPIVersion = "1.0", ApiVersion = KNOWN_VERSION }: Record<string, string>): string {
  const versions = [MinAPIVersion, KNOWN_VERSION, ApiVersion];
  return versions.sort((a, b) => Number(a.split(".")[1]) - Number(b.split(".")[1]))[1] as string;
}

export class Engine {
  readonly endpoint: Endpoint;
  /** What paths begin with, once the engine has told its versions. */
  #prefix = "";

  constructor(endpoint: Endpoint) {
    this.endpoint = endpoint;
  }

  ask<Answer>(method: string, path: string, body?: object): Promise<Answer> {
    const signal = AbortSignal.timeout(ANSWER_TIME);
    return this.#request(method, path, body, signal).then(async (response) => {
      const answer = await text(response).catch((error) => Promise.reject(this.#unreachable(error)));
      return answer ? JSON.parse(answer) : undefined;
    });
  }

  /** An answer that is a line of JSON at a time. */
  async *follow<Line>(method: string, path: string, body?: Buffer, signal?: AbortSignal): AsyncGenerator<Line> {
    const response = await this.#request(method, path, body, signal);
    try {
      for await (const line of createInterface({ input: response })) if (line.trim()) yield JSON.parse(line);
    } catch (error) {
      throw this.#unreachable(error);
    } finally {
      response.destroy();
    }
  }

  /** A request on a bare connection. Bun's client can neither upgrade one nor keep it from holding the process. */
  post(path: string, headers: string): Socket {
    const { address, tls: keys } = this.endpoint;
    const socket = keys ? tls.connect({ ...address, ...keys }) : net.connect(address);
    if ("port" in address) socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_TIME);
    socket.write(`POST ${this.#prefix}${path} HTTP/1.1\r\nHost: docker\r\nContent-Length: 0\r\n${headers}\r\n\r\n`);
    return socket;
  }

  /** A connection that the engine has turned into a raw stream. */
  async hijack(path: string): Promise<Socket> {
    const socket = this.post(path, "Connection: Upgrade\r\nUpgrade: tcp");
    // Nothing follows the head, as a container is attached to before it starts.
    const reading = new Promise<string>((resolve, reject) => {
      let head = "";
      const onData = (chunk: Buffer): void => {
        head += chunk;
        if (!head.includes("\r\n\r\n")) return;
        socket.off("data", onData);
        resolve(head);
      };
      socket.on("data", onData).on("error", reject);
      socket.once("close", () => reject(new Error("it closed the connection")));
    });
    const head = await within(ANSWER_TIME, reading, () => new Error("it took too long")).catch((error) => {
      socket.destroy();
      throw this.#unreachable(error);
    });
    const status = Number(head.split(" ")[1]);
    if (status === 101 || status === 200) return socket;
    socket.destroy();
    throw new Refusal(status, reasonIn(head.slice(head.indexOf("\r\n\r\n") + 4)));
  }

  async #request(method: string, path: string, body?: object, signal?: AbortSignal): Promise<IncomingMessage> {
    if (path !== "/version") this.#prefix ||= `/v${versionFor(await this.ask("GET", "/version"))}`;
    const { address, tls: keys } = this.endpoint;
    const place = "path" in address ? { socketPath: address.path } : address;
    const versioned = this.#prefix + path;
    const headers = body && { "Content-Type": Buffer.isBuffer(body) ? "application/x-tar" : "application/json" };
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      (keys ? https : http)
        .request({ ...place, ...keys, method, path: versioned, headers, signal, agent: false }, resolve)
        .on("error", (error) => reject(this.#unreachable(error)))
        .end(Buffer.isBuffer(body) ? body : JSON.stringify(body)),
    );
    const { statusCode = 500 } = response;
    if (statusCode < 300) return response;
    throw new Refusal(statusCode, reasonIn(await text(response).catch(messageOf)));
  }

  #unreachable(error: unknown): SpaceError {
    const { url, origin } = this.endpoint;
    const { code = "" } = error as NodeJS.ErrnoException;
    const cause = code === "ABORT_ERR" ? "it took too long" : messageOf(error).trim();
    const fix =
      code === "EACCES"
        ? "Give this user access to it, as by the group `docker`."
        : /CERT|SSL|TLS|SIGNATURE/.test(code)
          ? "Check the certificates in DOCKER_CERT_PATH, or those of the context."
          : "Start Docker, or set DOCKER_HOST to an engine that runs.";
    return new SpaceError("isolation_unavailable", `Docker does not answer at ${url}, from ${origin}: ${cause}.`, fix);
  }
}
