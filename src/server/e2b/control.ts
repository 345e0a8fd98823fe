// The control plane: making, finding, pausing, copying and killing sandboxes, with the API key.
import { availableParallelism } from "node:os";
import { z } from "zod";
import { parse } from "../../protocol/parse.ts";
import type { SpaceInfo } from "../../protocol/queries.ts";
import { parseJson, readBody, readJson } from "../body.ts";
import type { App, RequestContext } from "../context.ts";
import type { Caller } from "../keyring.ts";
import { Idempotency } from "../rest/idempotency.ts";
import { cursorAt, pageFrom, pageOf, pageQuery } from "../rest/paging.ts";
import type { SpaceService } from "../service.ts";
import { read } from "./connect.ts";
import { createSchema, lifecycleOf, refuseMemory, spaceRequestFor, timeoutSchema } from "./create-request.ts";
import { failureOf, jsonError, refusal, unsupported } from "./errors.ts";
import type { Kept, Sandbox, Sandboxes } from "./sandboxes.ts";
import { endOf, isPaused } from "./timeouts.ts";

/** The SDKs turn their features on by this. */
const ENVD_VERSION = "0.6.4";
/** `getHost` makes names under this, which would otherwise be E2B's own. */
const DOMAIN = "gethost-is-not-supported.invalid";
const FAR_FUTURE = Date.UTC(9999, 0);

const UNSUPPORTED: [paths: string[], what: string, instead: string][] = [
  [["/sandboxes/:id/metrics", "/sandboxes/metrics"], "a sandbox's metrics", "Run a command such as ps or du."],
  [["/sandboxes/:id/network"], "changing a sandbox's network", "Give network to create()."],
  [["/templates/*", "/v2/templates/*", "/v3/templates/*"], "templates", "Prepare a sandbox, and make a snapshot."],
  [["/volumes/*", "/volumecontent/*"], "volumes", "Use mounts in the server's configuration."],
  [["/secrets/*"], "E2B's secrets", "Use secrets in the server's configuration."],
];

const timeoutBody = z.object({ timeout: timeoutSchema });
const forkBody = timeoutBody.extend({ count: z.int().min(1).max(20).default(1) });
const pauseBody = z.object({ memory: z.boolean().optional() });
const snapshotBody = pauseBody.extend({ name: z.string().optional() });

const paging = z.object({ limit: pageQuery.shape.limit, nextToken: z.string().optional() });
const snapshotQuery = paging.extend({ sandboxID: z.string().optional(), name: z.string().optional() });
const listQuery = paging.extend({
  metadata: z.string().default(""),
  state: z.string().default("running,paused"),
  template: z.string().optional(),
  startedAfter: z.coerce.date().optional(),
  order: z.enum(["asc", "desc"]).default("desc"),
});

const bodyOf = async <Schema extends z.ZodType>(c: RequestContext, schema: Schema): Promise<z.output<Schema>> =>
  read(schema, await readJson(c.env.incoming));

const stateOf = (info: SpaceInfo, kept: Kept): string => (isPaused(info, kept) ? "paused" : "running");
const snapshotOf = (id: string) => ({ snapshotID: id, names: [] });

/** A query string of its own, whose names and values are encoded once more. */
function metadataIn(filter: string): Record<string, string> {
  try {
    return Object.fromEntries(Array.from(new URLSearchParams(filter), (pair) => pair.map(decodeURIComponent)));
  } catch {
    throw refusal("The metadata filter is not percent-encoded.");
  }
}

/** `show` gives nothing for an item that is left out. It is asked only as far as the page goes. */
async function paged<Item extends { id: string; createdAt: number }>(
  all: Item[],
  { limit, nextToken, order = "desc" }: z.output<typeof paging> & { order?: string },
  show: (item: Item) => Promise<object | undefined> | object,
): Promise<Response> {
  const place = ({ id, createdAt }: Item) => ({ id, createdAt: order === "asc" ? createdAt : FAR_FUTURE - createdAt });
  const found: { item: Item; shown: object }[] = [];
  for (const item of pageFrom(all, { limit: Infinity, cursor: nextToken }, place).items) {
    const shown = await show(item);
    if (shown && found.push({ item, shown }) > limit) break;
  }
  const { items, next } = pageOf(found, limit, ({ item }) => cursorAt(place(item)));
  return Response.json(
    items.map(({ shown }) => shown),
    { headers: next ? { "x-next-token": next } : {} },
  );
}

const isPausedNow = async (sandbox: Sandbox): Promise<boolean> => isPaused(await sandbox.space.info(), sandbox);

/** Copying a paused sandbox wakes it. */
async function copying<Copy>(sandbox: Sandbox, copy: () => Promise<Copy>): Promise<Copy> {
  const made = await copy();
  if (await isPausedNow(sandbox)) await sandbox.space.sleep();
  return made;
}

export function mountControl(app: App, service: SpaceService, sandboxes: Sandboxes): void {
  const { limits } = service;
  const idempotency = new Idempotency(service.store);

  /** A handler that gives nothing has answered 204. */
  function route(method: string, path: string, handle: (c: RequestContext, caller: Caller) => Promise<unknown>): void {
    app.on(method, path, async (c) => {
      try {
        const answer = await handle(c, await service.authenticate(c.req.header("x-api-key"), c.env));
        return answer instanceof Response ? answer : new Response(null, { status: 204 });
      } catch (error) {
        return jsonError(failureOf(error, c.env, 404));
      }
    });
  }

  type Handler = (sandbox: Sandbox, c: RequestContext, caller: Caller) => Promise<unknown>;
  const sandboxRoute = (method: string, path: string, handle: Handler): void =>
    route(method, path, async (c, caller) => handle(await sandboxes.find(caller, c.req.param("id") ?? ""), c, caller));

  const basics = (id: string, { template }: Kept) => ({
    sandboxID: id,
    templateID: template,
    clientID: "",
    envdVersion: ENVD_VERSION,
    domain: DOMAIN,
  });

  const withTokens = async (caller: Caller, sandbox: Sandbox) => ({
    ...basics(sandbox.space.id, sandbox),
    envdAccessToken: await sandboxes.token(caller, sandbox.space.id, sandbox, "x-access-token"),
    trafficAccessToken: await sandboxes.token(caller, sandbox.space.id, sandbox, "e2b-traffic-access-token"),
  });

  const detail = (info: SpaceInfo, kept: Kept) => ({
    ...basics(info.id, kept),
    startedAt: new Date(info.createdAt),
    endAt: new Date(endOf(info, kept) ?? FAR_FUTURE),
    state: stateOf(info, kept),
    metadata: info.metadata,
    cpuCount: Math.ceil(limits.cpus ?? availableParallelism()),
    memoryMB: limits.memoryMb,
    diskSizeMB: limits.diskMb,
    lifecycle: { onTimeout: kept.pauses ? "pause" : "kill", autoResume: kept.resumesFor !== undefined },
  });

  route("POST", "/v2/sandboxes", async (c, caller) => {
    const body = await readBody(c.env.incoming);
    const create = read(createSchema, parseJson(body));
    const request = spaceRequestFor(create);
    const make = async (): Promise<Response> => {
      const sandbox = await sandboxes.create(caller, request, create.templateID, lifecycleOf(create));
      return Response.json(await withTokens(caller, sandbox), { status: 201 });
    };
    const key = c.req.header("idempotency-key");
    if (key === undefined) return make();
    const carryOut = (): Promise<Response> => make().catch((error) => jsonError(failureOf(error, c.env, 404)));
    return idempotency.answer({ tenant: caller.tenant, key, request: [c.req.path, body], carryOut, replay: carryOut });
  });

  route("GET", "/v2/sandboxes", async (c, caller) => {
    const query = parse(listQuery, c.req.query(), "query", "invalid_request");
    const { state, template, startedAfter } = query;
    return paged(await service.list(caller, { metadata: metadataIn(query.metadata) }), query, async (info) => {
      const kept = info.createdAt >= Number(startedAfter ?? 0) && (await sandboxes.kept(info.id));
      if (!kept || !state.split(",").includes(stateOf(info, kept))) return undefined;
      return (template ?? kept.template) === kept.template ? detail(info, kept) : undefined;
    });
  });

  route("GET", "/snapshots", async (c, caller) => {
    const query = parse(snapshotQuery, c.req.query(), "query", "invalid_request");
    const all = await service.viewOf(caller).snapshots();
    const found = all.filter(
      ({ id, spaceId }) => (query.sandboxID ?? spaceId) === spaceId && (query.name ?? id) === id,
    );
    return paged(found, query, ({ id }) => snapshotOf(id));
  });

  route("DELETE", "/templates/:id{snapshot_.*}", (c, caller) =>
    service.viewOf(caller).deleteSnapshot(c.req.param("id") ?? ""),
  );

  for (const [paths, what, instead] of UNSUPPORTED)
    for (const path of paths) route("ALL", path, () => Promise.reject(unsupported(what, instead)));

  sandboxRoute("GET", "/sandboxes/:id", async (sandbox) => Response.json(detail(await sandbox.space.info(), sandbox)));

  sandboxRoute("DELETE", "/sandboxes/:id", ({ space }) => space.close());

  sandboxRoute("POST", "/v2/sandboxes/:id/connect", async (sandbox, c, caller) => {
    const { timeout } = await bodyOf(c, timeoutBody);
    const end = endOf(await sandbox.space.info(), sandbox) ?? 0;
    if (end < Date.now() + timeout) await sandboxes.setTimeout(sandbox, timeout);
    return Response.json(await withTokens(caller, sandbox));
  });

  sandboxRoute("POST", "/sandboxes/:id/timeout", async (sandbox, c) => {
    const { timeout } = await bodyOf(c, timeoutBody);
    if (await isPausedNow(sandbox)) throw refusal("The sandbox is paused. Resume it with connect().");
    await sandboxes.setTimeout(sandbox, timeout);
  });

  sandboxRoute("POST", "/sandboxes/:id/pause", async (sandbox, c) => {
    refuseMemory((await bodyOf(c, pauseBody)).memory);
    if (await isPausedNow(sandbox))
      return jsonError({ status: 409, message: "The sandbox is paused already.", headers: {} });
    await sandbox.space.expireAfter(null);
    return sandbox.space.sleep();
  });

  sandboxRoute("POST", "/sandboxes/:id/snapshots", async (sandbox, c) => {
    const { name, memory } = await bodyOf(c, snapshotBody);
    refuseMemory(memory);
    if (name) throw unsupported("names for snapshots", "Keep its snapshotId.");
    return Response.json(snapshotOf(await copying(sandbox, () => sandbox.space.snapshot())), { status: 201 });
  });

  sandboxRoute("POST", "/sandboxes/:id/fork", async (parent, c, caller) => {
    const { timeout, count } = await bodyOf(c, forkBody);
    const forks = [];
    while (forks.length < count) {
      try {
        const fork = await copying(parent, () => sandboxes.fork(caller, parent, timeout));
        forks.push({ sandbox: await withTokens(caller, fork) });
      } catch (error) {
        const { status, message } = failureOf(error, c.env, 404);
        forks.push({ error: { code: status, message } });
      }
    }
    return Response.json(forks, { status: 201 });
  });
}
