// Requests from one replica to another. Each waits for "100 Continue", which only the right replica sends. So until then
// nothing has been done and no body has been spent, and the request can go to another.
import { createHash, timingSafeEqual } from "node:crypto";
import { Agent, type ClientRequest, type IncomingMessage, type OutgoingHttpHeaders, request } from "node:http";
import { deferred } from "../../protocol/deadline.ts";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import type { Lease } from "../../store/lease.ts";
import type { Replica } from "../../store/owners.ts";
import type { Sealer } from "../../store/sealer.ts";
import { bearerOf, type Exchange } from "../context.ts";

/** Names the replica that a request is meant for. It gives no right: it only keeps the request from going further. */
export const MEANT_FOR = "agent-spaces-replica";
export const MISDIRECTED = 421;

/** Shorter than a server keeps one, so that this end closes an idle connection. */
const IDLE_TIME = 30_000;

export type Head = { method: string; path: string; headers: OutgoingHttpHeaders };

/** A request that was taken, and is ready for its body. */
export type Sent = { request: ClientRequest; response: Promise<IncomingMessage> };

/** A request that was not taken. */
export class Unreached extends Error {
  /** The replica may have got its head, which is all of a request that has no body. */
  readonly wasSent: boolean;

  constructor({ address }: Replica, cause: string, wasSent = false) {
    super(`The replica at ${address ?? "no address"} cannot be reached: ${cause}.`);
    this.wasSent = wasSent;
  }
}

const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

export class Peers {
  readonly #agent = new Agent({ keepAlive: true, timeout: IDLE_TIME });
  readonly #open = new Map<ClientRequest, { id: string; sentAt: number }>();
  /** Only those who have the data's key can make it. */
  readonly #password: string;

  constructor(lease: Lease, sealer: Sealer) {
    this.#password = sealer.password("replicas");
    // A replica that is frozen keeps its connections.
    lease.on("listed", (askedAt) => {
      for (const [sent, { id, sentAt }] of this.#open)
        if (sentAt < askedAt && !lease.others.has(id)) sent.destroy(new Error("its lease has ended"));
    });
  }

  /** Rejects with `Unreached`. */
  send(to: Replica, { method, path, headers }: Head, signal: AbortSignal): Promise<Sent> {
    if (to.address === null) return Promise.reject(new Unreached(to, "it is starting"));
    const all = { ...headers, [MEANT_FOR]: to.id, expect: "100-continue" };
    const sent = request(`http://${to.address}`, { method, path, headers: all, agent: this.#agent });
    const [taken, response] = [deferred<Sent>(), deferred<IncomingMessage>()];
    const abort = (): void => void sent.destroy(signal.reason);
    let isTaken = false;
    this.#open.set(sent, { id: to.id, sentAt: performance.now() });
    signal.addEventListener("abort", abort);
    sent.on("close", () => {
      this.#open.delete(sent);
      signal.removeEventListener("abort", abort);
    });
    sent.on("continue", () => {
      isTaken = true;
      taken.resolve({ request: sent, response: response.promise });
    });
    sent.on("response", (answer) => {
      if (isTaken) return response.resolve(answer);
      const cause = answer.statusCode === MISDIRECTED ? "another answers there" : `it answered ${answer.statusCode}`;
      taken.reject(new Unreached(to, cause));
      sent.destroy();
    });
    sent.on("error", (error: NodeJS.ErrnoException) => {
      const wasSent = error.syscall !== "connect" && error.syscall !== "getaddrinfo";
      taken.reject(new Unreached(to, messageOf(error) || String(error.code), wasSent));
      response.reject(error);
    });
    if (signal.aborted) abort();
    return taken.promise;
  }

  /** To a route that only replicas may use. */
  call(to: Replica, path: string, signal: AbortSignal): Promise<Sent> {
    const headers = { host: "localhost", authorization: `Bearer ${this.#password}` };
    return this.send(to, { method: "POST", path, headers }, signal);
  }

  requireReplica(exchange: Exchange): void {
    if (!timingSafeEqual(digest(bearerOf(exchange) ?? ""), digest(this.#password)))
      throw new SpaceError("unauthorized", "Only the server's replicas may use this route.");
  }

  close(): void {
    this.#agent.destroy();
  }
}
