// Puts the REST API on the app: each route behind its key and its checks.
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";
import { FAIL_FAST, parse } from "../../protocol/parse.ts";
import { parseJson, readBody } from "../body.ts";
import { type App, bearerOf, type RequestContext } from "../context.ts";
import { problemResponse } from "../problems.ts";
import type { SpaceService } from "../service.ts";
import { catalogRoutes } from "./catalog.ts";
import { Idempotency } from "./idempotency.ts";
import { openApiDocument } from "./openapi.ts";
import { type Call, type Route, toResponse } from "./route.ts";
import { spaceRoutes } from "./space/index.ts";
import { spacesRoutes } from "./spaces.ts";

const noQuery = z.strictObject({});
/** A server that is stopping still takes decisions, tools' results and the like, so that runs can finish. */
const BEGINS_WORK = /\/(?:runs|shell|operations|processes)$/;
const forget = (): void => {};

export function mountRest(app: App, service: SpaceService): void {
  const idempotency = new Idempotency(service.store);

  async function carryOut(route: Route, call: Call): Promise<Response> {
    if (service.stopping.aborted && route.method === "POST" && BEGINS_WORK.test(route.path)) service.requireRunning();
    return toResponse(await route.handle(call), route.status);
  }

  async function answer(route: Route, c: RequestContext): Promise<Response> {
    const { incoming } = c.env;
    const target = incoming.url as string;
    const caller = await service.authenticate(bearerOf(c.env), c.env);
    const query =
      route.query || target.includes("?")
        ? parse(route.query ?? noQuery, c.req.query(), "query", "invalid_request")
        : {};
    const bytes = route.body && (await readBody(incoming));
    const body = route.body && bytes && parse(route.body, parseJson(bytes), "request", "invalid_options", FAIL_FAST);
    const call: Call = { c, caller, body, query, param: (name) => c.req.param(name) ?? "", remember: forget };
    const key = route.method === "POST" ? incoming.headers["idempotency-key"] : undefined;
    if (typeof key !== "string") return carryOut(route, call);
    return idempotency.answer({
      tenant: caller.tenant,
      key,
      request: [target, bytes],
      carryOut: (remember) => carryOut(route, { ...call, remember }).catch((error) => problemResponse(error, c.env)),
      replay: async (note) => toResponse(await route.replay?.(call, note), route.status),
    });
  }

  const routes = [...spacesRoutes(service), ...spaceRoutes(service), ...catalogRoutes(service)];
  for (const route of routes) app.on(route.method, route.path, (c) => answer(route, c));

  let document: object | undefined;
  app.get("/openapi.json", () => {
    document ??= openApiDocument(routes);
    return toResponse(document);
  });
  app.get("/health", () => {
    service.requireRunning();
    return toResponse({ status: "ok" });
  });
  app.notFound((c) => {
    const { path, method } = c.req;
    const allow = ["GET", "POST", "PUT", "DELETE"]
      .filter(
        (other) => other !== method && app.router.match(other, path)[0].some(([[, found]]) => found.method === other),
      )
      .join(", ");
    if (allow)
      return problemResponse(new SpaceError("method_not_allowed", `This path takes ${allow}.`), c.env, { allow });
    return problemResponse(
      new SpaceError("not_found", "No route has this path. See /openapi.json for those that do."),
      c.env,
    );
  });
}
