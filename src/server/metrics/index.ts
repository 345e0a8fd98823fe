// GET /metrics: an API key's own figures, or with the metrics key, everyone's. That key opens nothing else, so a
// scraper's configuration need not hold one that runs code.
import { setImmediate as nextTurn } from "node:timers/promises";
import { hashKey, listKeys } from "../../store/api-keys.ts";
import { type App, bearerOf } from "../context.ts";
import { approvalsOf } from "../replicas/approvals.ts";
import type { SpaceService } from "../service.ts";
import { CONTENT_TYPE } from "./exposition.ts";
import { type Figures, writeMetrics } from "./families.ts";

/** No space is brought into memory for it. */
async function figuresOf(service: SpaceService, tenant: string): Promise<Figures> {
  const { fleet, store, replicas } = service;
  return {
    ...(await fleet.chronicle.totals(tenant)),
    tenant,
    spaces: await store.countSpaces(tenant),
    awake: fleet.presentOf(tenant).filter(({ info }) => info.state === "awake").length,
    pending: (await (replicas?.approvals(tenant) ?? approvalsOf(service, tenant))).length,
  };
}

export function mountMetrics(app: App, service: SpaceService): void {
  const metricsKey = process.env.AGENT_SPACES_METRICS_KEY?.trim();
  app.get("/metrics", async ({ env }) => {
    const key = bearerOf(env);
    // By their hashes, so the time that this takes says nothing of the key.
    const isOperator = key && metricsKey && hashKey(key) === hashKey(metricsKey);
    const tenants = isOperator
      ? (await listKeys(service.store.db)).filter(({ revokedAt }) => revokedAt === null).map(({ id }) => id)
      : [(await service.authenticate(key, env)).tenant];
    const figures: Figures[] = [];
    for (const tenant of tenants) {
      figures.push(await figuresOf(service, tenant));
      await nextTurn(); // SQLite never yields, and runs must go on meanwhile.
    }
    const headers = { "content-type": CONTENT_TYPE, "cache-control": "no-store" };
    return new Response(writeMetrics(figures, service.fleet.pool.warm), { headers });
  });
}
