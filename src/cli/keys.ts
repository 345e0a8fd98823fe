// `agent-spaces keys`. It opens only the database, so it works beside a running server.
import { existsSync } from "node:fs";
import { SpaceError } from "../protocol/errors.ts";
import { createKey, type KeyInfo, listKeys, revokeKey } from "../store/api-keys.ts";
import { type Database, openDatabase } from "../store/database.ts";
import { type DataFlags, dataOf } from "./data-folder.ts";
import { columns } from "./table.ts";

type Flags = DataFlags & { json?: boolean };

export async function withDatabase<Value>(
  flags: Flags,
  use: (db: Database) => Promise<Value>,
  mayMake = false,
): Promise<Value> {
  const { folder, url } = dataOf(flags);
  if (!url && !mayMake && !existsSync(`${folder}/agent-spaces.db`))
    throw new SpaceError("invalid_options", `${folder} has no database.`, "Name the server's folder with --data.");
  const db = await openDatabase(folder, url);
  return use(db).finally(() => db.destroy());
}

const print = (flags: Flags, value: unknown, text: string): void =>
  void process.stdout.write(`${flags.json ? JSON.stringify(value) : text}\n`);

function table(keys: KeyInfo[]): string {
  const day = (time: number | null): string => (time === null ? "-" : new Date(time).toISOString().slice(0, 10));
  const head = ["ID", "NAME", "SPACES", "REQUESTS/MIN", "CREATED", "REVOKED"];
  const rows = [
    head,
    ...keys.map(({ id, name, quotas, createdAt, revokedAt }) =>
      [id, name || "-", quotas.spaces ?? "-", quotas.requestsPerMinute ?? "-", day(createdAt), day(revokedAt)].map(
        String,
      ),
    ),
  ];
  return columns(rows);
}

export async function create(
  name: string,
  flags: Flags & { maxSpaces?: number; requestsPerMinute?: number },
): Promise<void> {
  if (!/^\P{C}{0,100}$/u.test(name))
    throw new SpaceError("invalid_options", "A key's name is one line of up to 100 characters.");
  const quotas = { spaces: flags.maxSpaces, requestsPerMinute: flags.requestsPerMinute };
  const made = await withDatabase(flags, (db) => createKey(db, name, quotas), true);
  const { folder, url } = dataOf(flags);
  if (!flags.json)
    process.stderr.write(`Made ${made.id} in ${url ? "PostgreSQL" : folder}. The key is shown only now.\n`);
  print(flags, made, made.key);
}

export async function list(flags: Flags): Promise<void> {
  const keys = await withDatabase(flags, listKeys);
  print(flags, keys, table(keys));
}

export async function revoke(id: string, flags: Flags): Promise<void> {
  const revoked = await withDatabase(flags, (db) => revokeKey(db, id));
  print(flags, revoked, `Revoked ${revoked.id}.`);
}
