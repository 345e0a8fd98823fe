import { existsSync, realpathSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { folderHolds } from "../host.ts";
import { deferred } from "../protocol/deadline.ts";
import { SpaceError } from "../protocol/errors.ts";
import { dashboardUrl } from "../server/dashboard.ts";
import { flushLog, log } from "../server/log.ts";
import { Origins } from "../server/origins.ts";
import { addressOf } from "../server/replicas/address.ts";
import { startServer } from "../server/server.ts";
import { SpaceService } from "../server/service.ts";
import { readOptions, settingsOf } from "../spaces/settings.ts";
import { KEY_VARIABLE, settleOwnKey } from "../store/api-keys.ts";
import type { Sharing } from "../store/store.ts";
import { backendOf } from "./backend-flags.ts";
import { type DataFlags, dataOf } from "./data-folder.ts";
import { type SpaceFlags, withOptions } from "./open-space.ts";

type Flags = SpaceFlags &
  DataFlags & {
    host: string;
    port: number;
    allowHost?: string[];
    allowOrigin?: string[];
    allowPackages?: boolean;
    historyAge?: number;
    historyEvents?: number;
    python?: string;
    pool?: number;
    maxSpaces?: number;
    sleepAfter?: number;
    grace: number;
    advertise?: string;
    lease?: number;
  };

/** A configuration that no space could start with fails here, and not at each request. */
async function checkConfiguration({ options, fleet, store }: SpaceService): Promise<void> {
  const { sandbox, mounts } = settingsOf(readOptions(options).lasting);
  const secret = [store.folder, `${store.folder}/agent-spaces.db`].filter(existsSync).map((path) => realpathSync(path));
  for (const source of mounts
    .map((mount) => mount.source)
    .filter(existsSync)
    .map((path) => realpathSync(path))) {
    if (secret.some((path) => folderHolds(source, path) || folderHolds(path, source)))
      throw new SpaceError(
        "invalid_mount",
        `The mount of ${source} would show the server's data to every space.`,
        "Name a --data folder outside it.",
      );
  }
  await fleet.backend.plan({ ...sandbox, initialFiles: options.files });
}

function sharingOf({ advertise, lease }: Flags, database: string | undefined): Sharing | undefined {
  if (advertise !== undefined) addressOf("http://localhost", advertise);
  if (database !== undefined) return { database, lease };
  if (advertise === undefined && lease === undefined) return undefined;
  throw new SpaceError(
    "invalid_options",
    "--advertise and --lease are for replicas.",
    "Name their PostgreSQL with --database.",
  );
}

/** A database often starts beside its servers. False if they are told to stop first. */
async function awaitDatabase(url: string, stopping: Promise<unknown>): Promise<boolean> {
  const { absenceOf } = await import("../store/postgres.ts");
  for (let told: string | undefined; ; ) {
    const cause = await absenceOf(url);
    if (cause === undefined) return true;
    if (cause !== told) log("error", "waiting_for_database", { cause });
    told = cause;
    if (await Promise.race([stopping, sleep(1000)])) return false;
  }
}

/** The first signal begins the stop, and a second ends the grace. */
function awaitSignals(): { first: Promise<string>; graceOf(time: number): AbortSignal } {
  const [first, second] = [deferred<string>(), new AbortController()];
  let count = 0;
  for (const name of ["SIGINT", "SIGTERM"])
    process.on(name, () => (count++ === 0 ? first.resolve(name) : second.abort()));
  const graceOf = (time: number): AbortSignal => {
    setTimeout(() => second.abort(), time).unref();
    return second.signal;
  };
  return { first: first.promise, graceOf };
}

export async function serve(flags: Flags): Promise<void> {
  const {
    host,
    port,
    allowHost = [],
    allowOrigin = [],
    allowPackages,
    python,
    pool,
    maxSpaces,
    sleepAfter,
    grace,
  } = flags;
  const retention = { maxAge: flags.historyAge, maxEvents: flags.historyEvents };
  const origins = new Origins(allowHost, allowOrigin);
  const { folder: data, url: database } = dataOf(flags);
  const sharing = sharingOf(flags, database);
  const signals = awaitSignals();
  // A tool's stray promise must not end everyone's spaces, and nor must a log that nobody reads any more.
  process.on("unhandledRejection", (error) => log("error", "unhandled", { error: Object(error).stack }));
  process.stderr.on("error", () => {});
  if (database && !(await awaitDatabase(database, signals.first))) return flushLog();

  await withOptions(flags, async (options) => {
    const service = await SpaceService.open(options, {
      ...backendOf(flags),
      data,
      sharing,
      retention,
      allowPackages,
      python,
      pool,
      maxSpaces,
      sleepAfter,
    });
    try {
      await checkConfiguration(service);
      const { db, lease } = service.store;
      const key = await settleOwnKey(db, process.env[KEY_VARIABLE]?.trim() || undefined, Boolean(lease?.others.size));
      if (key) process.stdout.write(`API key, shown only now: ${key}\n`);
      const server = await startServer(service, { host, port, origins });
      const address = lease && addressOf(server.url, flags.advertise);
      if (address)
        await lease
          .advertise(address)
          .catch((error) => server.stop(AbortSignal.abort()).then(() => Promise.reject(error)));
      process.stdout.write(`Listening on ${server.url}\nThe dashboard is at ${dashboardUrl(server.url)}\n`);
      log("info", "started", { url: server.url, data, replica: lease?.id, address });
      log("info", "stopping", { signal: await signals.first });
      await server.stop(signals.graceOf(grace));
    } finally {
      await service.close();
      flushLog();
    }
  });
}
