// One server among several. A request is answered by the replica that has its subject, and is passed on at most once.
import type { Server } from "node:http";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Approval } from "../../protocol/approvals.ts";
import type { Lease } from "../../store/lease.ts";
import type { Owners, Subject } from "../../store/owners.ts";
import { type App, bearerOf, type Exchange } from "../context.ts";
import { failureOf, jsonError } from "../e2b/errors.ts";
import { log } from "../log.ts";
import { problemResponse } from "../problems.ts";
import type { Lines } from "../rest/space/lines.ts";
import { reply } from "../rest/space/space-route.ts";
import type { SpaceService } from "../service.ts";
import { APPROVALS_PATH, allApprovals, approvalsInMemory } from "./approvals.ts";
import { forward } from "./forward.ts";
import { MEANT_FOR, MISDIRECTED, Peers } from "./peers.ts";
import { type Request as LineRequest, relay, serveRelay } from "./relay.ts";
import { lineOf, Subjects } from "./subjects.ts";
import { Whereabouts } from "./whereabouts.ts";

const LINES_PATH = "/replicas/lines";
const OF_RELAY = new RegExp(`^${LINES_PATH}/(\\w+)/([\\w-]+)$`);

type Answer = () => Response | Promise<Response>;

const isPoll = ({ incoming: { method, url = "" } }: Exchange): boolean =>
  method === "GET" && url.startsWith("/v1/callers/");

/** Its client takes it up again if it is cut off. */
const isStream = ({ incoming: { method, headers } }: Exchange): boolean =>
  method === "GET" && headers.accept?.includes("text/event-stream") === true;

export class Replicas {
  readonly #service: SpaceService;
  readonly #lease: Lease;
  readonly #peers: Peers;
  readonly #subjects: Subjects;
  readonly #whereabouts: Whereabouts;
  #lines!: Lines;

  constructor(service: SpaceService, lease: Lease, owners: Owners) {
    this.#service = service;
    this.#lease = lease;
    this.#peers = new Peers(lease, service.store.sealer);
    this.#subjects = new Subjects(service);
    this.#whereabouts = new Whereabouts(service, lease, owners);
    lease
      .on("lapsed", (_, cause) => log("error", "lease_lost", { replica: lease.id, cause }))
      .on("joined", () => log("info", "lease_taken", { replica: lease.id }))
      .on("expelled", (replicas) => log("warn", "replicas_expired", { replicas }));
  }

  /** Whether work is under way here that began after a stop did, since its subject was still in use. */
  get isBusy(): boolean {
    return this.#whereabouts.isBusy;
  }

  mount(app: App, server: Server): void {
    // Node would send "100 Continue" before it is known whether the request has come to the right place.
    server.on("checkContinue", (incoming, outgoing) => {
      if (incoming.headers[MEANT_FOR] === undefined) outgoing.writeContinue();
      server.emit("request", incoming, outgoing);
    });
    app.post(`${APPROVALS_PATH}/:tenant`, async (c) => {
      this.#peers.requireReplica(c.env);
      return reply(await approvalsInMemory(this.#service, c.req.param("tenant")));
    });
    app.post(`${LINES_PATH}/:tenant/:caller`, (c) => {
      this.#peers.requireReplica(c.env);
      serveRelay(c.env, async (...call) =>
        this.#lines.of(c.req.param("tenant"), c.req.param("caller")).request(...call),
      );
      return RESPONSE_ALREADY_SENT;
    });
  }

  /** Never rejects. */
  async route(request: Request, exchange: Exchange, answer: Answer): Promise<Response> {
    const { incoming } = exchange;
    try {
      const subject = await this.#subjectOf(request, exchange);
      if (incoming.headers[MEANT_FOR] !== undefined) return await this.#receive(subject, exchange, answer);
      return await (subject ? this.#direct(subject, exchange, answer) : answer());
    } catch (error) {
      const isE2b = "e2b-sandbox-id" in incoming.headers || "x-api-key" in incoming.headers;
      return isE2b ? jsonError(failureOf(error, exchange)) : problemResponse(error, exchange);
    }
  }

  /** The lines to clients, on whichever replica each is. */
  reach(lines: Lines): { of(tenant: string, caller: string): { request: LineRequest } } {
    this.#lines = lines;
    const of = (tenant: string, caller: string): { request: LineRequest } => ({
      request: (task, context) =>
        this.#whereabouts.reach(lineOf(tenant, caller), {
          signal: context.abortSignal,
          here: () =>
            lines
              .of(tenant, caller)
              .request(task, context)
              .finally(this.#whereabouts.hold(lineOf(tenant, caller))),
          there: async (replica) => {
            // Once the call is relayed, its abort goes as a message.
            const early = new AbortController();
            const abort = (): void => early.abort(context.abortSignal.reason);
            context.abortSignal.addEventListener("abort", abort);
            const sending = this.#peers.call(replica, `${LINES_PATH}/${tenant}/${caller}`, early.signal);
            const sent = await sending.finally(() => context.abortSignal.removeEventListener("abort", abort));
            return relay(sent, task, context);
          },
        }),
    });
    return { of };
  }

  approvals(tenant: string): Promise<Approval[]> {
    return allApprovals(this.#service, this.#peers, tenant);
  }

  close(): void {
    this.#peers.close();
  }

  async #subjectOf(request: Request, exchange: Exchange): Promise<Subject | undefined> {
    const [, tenant, caller] = OF_RELAY.exec(exchange.incoming.url ?? "") ?? [];
    if (!tenant || !caller) return this.#subjects.of(request, exchange);
    this.#peers.requireReplica(exchange);
    return lineOf(tenant, caller);
  }

  #direct(subject: Subject, exchange: Exchange, answer: Answer): Promise<Response> {
    const gone = new AbortController();
    exchange.outgoing.once("close", () => exchange.outgoing.writableFinished || gone.abort());
    return this.#whereabouts.reach(subject, {
      here: () => this.#answer(subject, exchange, answer),
      signal: gone.signal,
      admit: () => this.#service.authenticate(bearerOf(exchange), exchange),
      there: (replica) => {
        exchange.onlyListens = isPoll(exchange) || isStream(exchange);
        return forward(this.#peers, replica, exchange, gone.signal);
      },
    });
  }

  async #receive(subject: Subject | undefined, exchange: Exchange, answer: Answer): Promise<Response> {
    const { incoming, outgoing } = exchange;
    const isRelayed = OF_RELAY.test(incoming.url ?? "");
    const admit = async (): Promise<unknown> => isRelayed || this.#service.authenticate(bearerOf(exchange), exchange);
    const isMeant = incoming.headers[MEANT_FOR] === this.#lease.id && this.#lease.isHeld;
    if (!isMeant || (subject && (await this.#whereabouts.find(subject, admit))))
      return new Response(null, { status: MISDIRECTED });
    outgoing.writeContinue();
    return subject ? this.#answer(subject, exchange, answer) : answer();
  }

  /** A stream is in use until it ends, which is later than its `Response`. */
  async #answer(subject: Subject, exchange: Exchange, answer: Answer): Promise<Response> {
    exchange.onlyListens = isPoll(exchange);
    if (!exchange.outgoing.closed) exchange.outgoing.once("close", this.#whereabouts.hold(subject, exchange));
    return answer();
  }
}
