import { deferred } from "../protocol/deadline.ts";
import { flushLog, log } from "../server/log.ts";
import { Origins } from "../server/origins.ts";
import { startServer } from "../server/server.ts";
import { SpaceService } from "../server/service.ts";
import { KEY_VARIABLE, settleOwnKey } from "../store/api-keys.ts";
import { type DataFlags, dataFolder } from "./data-folder.ts";
import { type SpaceFlags, withOptions } from "./open-space.ts";

type Flags = SpaceFlags &
  DataFlags & {
    host: string;
    port: number;
    allowHost?: string[];
    allowOrigin?: string[];
    python?: string;
    pool?: number;
    maxSpaces?: number;
    sleepAfter?: number;
    grace: number;
  };

export async function serve(flags: Flags): Promise<void> {
  const { host, port, allowHost = [], allowOrigin = [], python, pool, maxSpaces, sleepAfter, grace } = flags;
  const origins = new Origins(allowHost, allowOrigin);
  const data = dataFolder(flags);
  const signalled = deferred<string>();
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, signalled.resolve);

  await withOptions(flags, async (options) => {
    const service = await SpaceService.open(options, { data, python, pool, maxSpaces, sleepAfter });
    try {
      const server = await startServer(service, { host, port, origins });
      const key = await settleOwnKey(service.store.db, process.env[KEY_VARIABLE] || undefined);
      process.stdout.write(`${key ? `API key, shown only now: ${key}\n` : ""}Listening on ${server.url}\n`);
      log("info", "started", { url: server.url, data });
      log("info", "stopping", { signal: await signalled.promise });
      await server.stop(grace);
    } finally {
      await service.close();
      flushLog();
    }
  });
}
