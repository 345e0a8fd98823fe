// `agent-spaces stats`. Of a data folder it opens only the database, so it works beside a running server.
import { connect } from "../client/spaces.ts";
import { SpaceError } from "../protocol/errors.ts";
import type { HistoryStats } from "../protocol/stats.ts";
import { summarize } from "../spaces/history/summarize.ts";
import type { Spaces } from "../spaces/interface.ts";
import { KEY_VARIABLE, OWN_KEY } from "../store/api-keys.ts";
import { StoredHistory } from "../store/history.ts";
import type { DataFlags } from "./data-folder.ts";
import { describeStats } from "./describe-stats.ts";
import { withDatabase } from "./keys.ts";

export type Flags = DataFlags & { period?: number; keyId?: string; json?: boolean };

const invalid = (problem: string, fix: string): SpaceError => new SpaceError("invalid_options", problem, fix);

export async function withServer<Value>(
  url: string,
  { data, database, keyId }: Flags,
  use: (spaces: Spaces) => Promise<Value>,
): Promise<Value> {
  if ((data ?? database ?? keyId) !== undefined)
    throw invalid("--data, --database and --key-id are for a data folder.", "Leave them out, or the URL.");
  if (!/^https?:\/\//i.test(url))
    throw invalid(
      `"${url}" is not a server's URL.`,
      "Write it as http://127.0.0.1:7878, or name a folder with --data.",
    );
  const apiKey = process.env[KEY_VARIABLE];
  if (!apiKey) throw invalid("The server needs a key.", `Put one in ${KEY_VARIABLE}.`);
  const spaces = connect(url, { apiKey, retryFor: 0 });
  return use(spaces).finally(() => spaces.close());
}

export function tenantAmong(tenants: string[], asked: string | undefined): string {
  if (asked === undefined ? tenants.length <= 1 : tenants.includes(asked)) return asked ?? tenants[0] ?? OWN_KEY;
  const problem = asked === undefined ? "Several keys have a history here." : `The key "${asked}" has no history here.`;
  const choices = tenants.sort().slice(0, 20).join(", ");
  throw invalid(problem, choices ? `Give --key-id one of: ${choices}.` : "No other has one either.");
}

function ofFolder({ period, keyId, ...flags }: Flags): Promise<HistoryStats> {
  return withDatabase(flags, async (db) => {
    const history = new StoredHistory(db);
    return summarize(history, tenantAmong(await history.tenants(), keyId), { period, maxAge: Infinity });
  });
}

export async function stats(url: string | undefined, flags: Flags): Promise<void> {
  const found = await (url === undefined
    ? ofFolder(flags)
    : withServer(url, flags, (spaces) => spaces.stats({ period: flags.period })));
  process.stdout.write(`${flags.json ? JSON.stringify(found) : describeStats(found)}\n`);
}
