import { existsSync, realpathSync } from "node:fs";
import { folderHolds } from "../host.ts";
import { deferred } from "../protocol/deadline.ts";
import { SpaceError } from "../protocol/errors.ts";
import { dashboardUrl } from "../server/dashboard.ts";
import { flushLog, log } from "../server/log.ts";
import { Origins } from "../server/origins.ts";
import { startServer } from "../server/server.ts";
import { SpaceService } from "../server/service.ts";
import { readOptions, settingsOf } from "../spaces/settings.ts";
import { KEY_VARIABLE, settleOwnKey } from "../store/api-keys.ts";
import { backendOf } from "./backend-flags.ts";
import { type DataFlags, dataFolder } from "./data-folder.ts";
import { type SpaceFlags, withOptions } from "./open-space.ts";

type Flags = SpaceFlags &
  DataFlags & {
    host: string;
    port: number;
    allowHost?: string[];
    allowOrigin?: string[];
    allowPackages?: boolean;
    python?: string;
    pool?: number;
    maxSpaces?: number;
    sleepAfter?: number;
    grace: number;
  };

/** A configuration that no space could start with fails here, and not at each request. */
async function checkConfiguration({ options, fleet, store }: SpaceService): Promise<void> {
  const { sandbox, mounts } = settingsOf(readOptions(options).lasting);
  const secret = [store.folder, `${store.folder}/agent-spaces.db`].map((path) => realpathSync(path));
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
  const origins = new Origins(allowHost, allowOrigin);
  const data = dataFolder(flags);
  const signals = awaitSignals();
  // A tool's stray promise must not end everyone's spaces, and nor must a log that nobody reads any more.
  process.on("unhandledRejection", (error) => log("error", "unhandled", { error: Object(error).stack }));
  process.stderr.on("error", () => {});

  await withOptions(flags, async (options) => {
    const service = await SpaceService.open(options, {
      ...backendOf(flags),
      data,
      allowPackages,
      python,
      pool,
      maxSpaces,
      sleepAfter,
    });
    try {
      await checkConfiguration(service);
      const key = await settleOwnKey(service.store.db, process.env[KEY_VARIABLE]?.trim() || undefined);
      if (key) process.stdout.write(`API key, shown only now: ${key}\n`);
      const server = await startServer(service, { host, port, origins });
      process.stdout.write(`Listening on ${server.url}\nThe dashboard is at ${dashboardUrl(server.url)}\n`);
      log("info", "started", { url: server.url, data });
      log("info", "stopping", { signal: await signals.first });
      await server.stop(signals.graceOf(grace));
    } finally {
      await service.close();
      flushLog();
    }
  });
}
