// The HTTP server: what happens to every request before and after its door, and how it all stops.
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { ownPorts } from "../gate/network/own-ports.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { joinRequest } from "../telemetry/api.ts";
import { type App, bearerOf, type Exchange } from "./context.ts";
import { mountDashboard } from "./dashboard.ts";
import { mountE2b } from "./e2b/index.ts";
import type { Caller } from "./keyring.ts";
import { log } from "./log.ts";
import type { McpRoute } from "./mcp/http.ts";
import { mountMetrics } from "./metrics/index.ts";
import type { Origins } from "./origins.ts";
import { problemResponse } from "./problems.ts";
import { mountRest } from "./rest/mount.ts";
import type { SpaceService } from "./service.ts";

export type ServerOptions = { host: string; port: number; origins: Origins };
/** `stop` lets the open requests finish until `deadline` aborts. */
export type RunningServer = { url: string; stop(deadline: AbortSignal): Promise<void> };

const HEADERS_TIME = 10_000;
/** Longer than the common load balancers keep an idle connection, so that they are the ones to close it. */
const KEEP_ALIVE_TIME = 65_000;
const STALL_TIME = 60_000;
const MAX_EXCHANGES = 8192;
const LAST_WORDS_TIME = 1000;

function logExchange({ incoming, outgoing, caller, fault, replica }: Exchange, startedAt: number): void {
  const isForeseen = fault === undefined || fault instanceof SpaceError;
  log(outgoing.statusCode === 500 ? "error" : "info", "request", {
    method: incoming.method,
    // A query may hold a signature.
    path: incoming.url?.split("?", 1)[0]?.slice(0, 300),
    status: outgoing.headersSent ? outgoing.statusCode : undefined,
    duration: Math.round((performance.now() - startedAt) * 10) / 10,
    key: caller?.tenant,
    replica,
    cutOff: !outgoing.writableFinished || incoming.socket.destroyed || undefined,
    // Its message may quote the request.
    code: fault instanceof SpaceError ? fault.code : undefined,
    error: isForeseen ? undefined : ((fault as Error).stack ?? messageOf(fault)),
  });
}

/** A long run is silent too, so only a client that owes a body or does not read is cut off. */
function cutOffIfStalled({ incoming, outgoing }: Exchange): void {
  if ((!incoming.complete && incoming.readableLength === 0) || outgoing.writableLength > 0) outgoing.destroy();
}

/** Node does not tell a response that is queued behind another when its connection ends. */
function closeWithConnection({ incoming: { socket }, outgoing }: Exchange): void {
  const close = (): void => void outgoing.emit("close");
  socket.setMaxListeners(0).once("close", close);
  outgoing.once("socket", () => socket.off("close", close));
}

function preflight({ incoming }: Exchange): Response {
  const headers = {
    "access-control-allow-methods": "GET, POST, PUT, PATCH, DELETE",
    "access-control-allow-headers": incoming.headers["access-control-request-headers"] ?? "",
    "access-control-max-age": "600",
  };
  return new Response(null, { status: 204, headers });
}

async function listen(server: Server, { host, port }: ServerOptions): Promise<AddressInfo> {
  try {
    await once(server.listen({ host, port, backlog: 4096 }), "listening");
    return server.address() as AddressInfo;
  } catch (error) {
    throw new SpaceError(
      "invalid_options",
      `Cannot listen on ${host}:${port}: ${messageOf(error)}.`,
      "Name another --port or --host.",
    );
  }
}

async function until(isDone: () => boolean, deadline: AbortSignal): Promise<void> {
  while (!isDone() && !deadline.aborted) await sleep(20);
}

function mountMcp(app: App, service: SpaceService): void {
  const routes = new WeakMap<Caller, McpRoute>();
  app.all("/mcp", async (c) => {
    const caller = await service.authenticate(bearerOf(c.env), c.env);
    const { McpRoute } = await import("./mcp/http.ts");
    const route = routes.get(caller) ?? new McpRoute(service, caller);
    routes.set(caller, route);
    return route.answer(c);
  });
}

export async function startServer(service: SpaceService, options: ServerOptions): Promise<RunningServer> {
  const { exchanges, replicas } = service;
  const app: App = new Hono();
  app.onError((error, c) => problemResponse(error, c.env));
  mountE2b(app, service);
  mountMcp(app, service);
  mountMetrics(app, service);
  mountDashboard(app);
  mountRest(app, service);

  function answer(request: Request, exchange: Exchange): Response | Promise<Response> {
    const { incoming, outgoing } = exchange;
    const startedAt = performance.now();
    exchanges.add(exchange);
    outgoing.on("timeout", () => cutOffIfStalled(exchange));
    outgoing.on("close", () => exchanges.delete(exchange) && logExchange(exchange, startedAt));
    if (!outgoing.socket) closeWithConnection(exchange);
    try {
      const foreign = options.origins.check(incoming.headers);
      if (foreign) {
        outgoing
          .setHeader("access-control-allow-origin", foreign)
          .setHeader("access-control-expose-headers", "*")
          .setHeader("vary", "origin");
        if (incoming.method === "OPTIONS") return preflight(exchange);
      }
      if (!server.listening) service.requireRunning();
      if (exchanges.size > MAX_EXCHANGES) throw new SpaceError("server_busy", "Too many requests are open. Try again.");
      const answerHere = () => joinRequest(incoming.headers, () => app.fetch(request, exchange));
      return replicas ? replicas.route(request, exchange, answerHere) : answerHere();
    } catch (error) {
      return problemResponse(error, exchange);
    }
  }

  const server: Server = createServer(
    // No limit on a whole request, since a large file takes its time.
    {
      headersTimeout: HEADERS_TIME,
      requestTimeout: 0,
      keepAliveTimeout: KEEP_ALIVE_TIME,
      connectionsCheckingInterval: 1000,
    },
    getRequestListener((request, exchange) => answer(request, exchange as Exchange)),
  ).setTimeout(STALL_TIME);
  replicas?.mount(app, server);
  const { address, port } = await listen(server, options);
  ownPorts.add(port);

  async function stop(deadline: AbortSignal): Promise<void> {
    const open = [...exchanges];
    const areAnswered = (): boolean => open.every((exchange) => exchange.onlyListens || !exchanges.has(exchange));
    service.beginStopping();
    await until(() => areAnswered() && !replicas?.isBusy, deadline);
    server.close();
    await service.close();
    // Those who wait for a run now hear that it was interrupted.
    await until(areAnswered, AbortSignal.timeout(LAST_WORDS_TIME));
    server.closeAllConnections();
    replicas?.close();
  }
  return { url: `http://${address.includes(":") ? `[${address}]` : address}:${port}`, stop };
}
