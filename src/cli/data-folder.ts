// Where `serve` and `keys` keep their data.
import { existsSync, lstatSync, mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { dirname, isAbsolute, resolve } from "node:path";
import { settingsHome } from "../host.ts";
import { SpaceError } from "../protocol/errors.ts";
import { refuseIfPaired } from "../store/pairing.ts";

const DATABASE_VARIABLE = "AGENT_SPACES_DATABASE_URL";

export type DataFlags = { data?: string; database?: string };

const invalid = (problem: string, fix: string): SpaceError => new SpaceError("invalid_options", problem, fix);

function sqliteFile(url: string): string {
  // One letter is a Windows drive.
  const [, scheme = "sqlite", path = ""] = /^(?:([a-z][a-z\d+]+):(?:\/\/)?)?(.*)$/is.exec(url) ?? [];
  const fix = "Give a URL such as postgres://USER@HOST/NAME or sqlite:PATH, or leave --database out.";
  if (/\b(?:host|password|dbname)=/.test(url)) throw invalid("--database is not a URL.", fix);
  // The URL stays out of the message, since it may hold a password.
  if (!/^(?:sqlite3?|file)$/i.test(scheme)) throw invalid(`This release cannot use a ${scheme} database.`, fix);
  // An env file of Docker's keeps the quotes around a value.
  if (path.includes("://")) throw invalid("--database has a quote or other text before its URL.", fix);
  if (path === "" || path === ":memory:") throw invalid("--database names no file.", fix);
  return resolve(path);
}

/**
 * A database that lies elsewhere is linked from the folder, so the two stay a pair. With another database, a server
 * would take the folder's files for leftovers and remove them.
 */
function pair(folder: string, file: string | undefined): void {
  const place = `${folder}/agent-spaces.db`;
  const found = lstatSync(place, { throwIfNoEntry: false });
  const current = found?.isSymbolicLink() ? resolve(folder, readlinkSync(place)) : place;
  const wasServed = existsSync(`${folder}/lock`);
  if (wasServed && !existsSync(current) && !(file && existsSync(file)))
    throw invalid(
      `The database of ${folder}, ${current}, is missing.`,
      "Restore it, or name its new place with --database.",
    );
  if (file === undefined || file === current) return;
  if (existsSync(current))
    throw invalid(`${folder} has its database in ${current}.`, "Move that file, or name another --data.");
  if (!wasServed && existsSync(file))
    throw invalid(`${file} belongs to another data folder than ${folder}.`, "Name that one with --data.");
  for (const made of [folder, dirname(file)]) mkdirSync(made, { recursive: true, mode: 0o700 });
  rmSync(place, { force: true });
  symlinkSync(file, place);
}

/** Not below the working folder, which people mount into spaces. XDG has a relative path ignored. */
function defaultFolder(): string {
  const shared = process.env.XDG_DATA_HOME ?? "";
  if (isAbsolute(shared)) return `${shared}/agent-spaces`;
  const home = settingsHome();
  if (isAbsolute(home) && existsSync(home)) return `${home}/.local/share/agent-spaces`;
  throw invalid("This user has no home folder to keep the data in.", "Name a folder with --data.");
}

/** `url` is PostgreSQL's. */
export function dataOf(flags: DataFlags): { folder: string; url?: string } {
  const { data, database = process.env[DATABASE_VARIABLE]?.trim() || undefined } = flags;
  if (data === "") throw invalid("--data is empty.", "Name a folder.");
  const folder = resolve(data ?? defaultFolder());
  if (database !== undefined && /^postgres(?:ql)?:\/\//i.test(database)) return { folder, url: database };
  refuseIfPaired(folder);
  pair(folder, database === undefined ? undefined : sqliteFile(database));
  return { folder };
}
