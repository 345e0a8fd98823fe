// A throwaway PostgreSQL, from Debian's package, on a unix socket.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { promisify } from "node:util";
import pg from "pg";

const INSTALLED = "/usr/lib/postgresql";
/** It refuses to run as root. */
const NOBODY = 65_534;

/** By its version on Debian, and elsewhere from PATH. */
function program(name: string): string {
  const versions = existsSync(INSTALLED) ? readdirSync(INSTALLED).map(Number) : [];
  return versions.length > 0 ? `${INSTALLED}/${Math.max(...versions)}/bin/${name}` : name;
}

/** `isDurable` makes it wait for the disk, as it would in service. End it with `close()`. */
export async function startPostgres({ isDurable = false } = {}) {
  const folder = mkdtempSync(`${tmpdir()}/spaces-postgres-`);
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(folder, user.uid, user.gid);
  const options = { cwd: folder, ...user };
  // A language's order, in which "a" comes before "B", as most servers have.
  const locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"];
  await promisify(execFile)(program("initdb"), ["-A", "trust", "-U", "postgres", "-N", "-D", "db", ...locale], options);
  let stop = async (_: NodeJS.Signals): Promise<unknown> => undefined;
  let databases = 0;

  const postgres = {
    pid: 0,
    socket: `${folder}/.s.PGSQL.5432`,
    urlOf: (name: string): string => `postgres://postgres@/${name}?host=${folder}`,

    async start(): Promise<void> {
      const settings = ["-k", folder, "-c", "listen_addresses=", "-c", `fsync=${isDurable}`];
      const child = spawn(program("postgres"), ["-D", "db", ...settings], { ...options, stdio: "pipe" });
      postgres.pid = child.pid as number;
      const exited = once(child, "exit");
      stop = (signal) => {
        child.kill(signal);
        return exited;
      };
      let log = "";
      await new Promise((resolve, reject) => {
        child.stderr.on("data", (text) => {
          log = log.slice(-2000) + text;
          if (log.includes("ready to accept connections")) resolve(undefined);
        });
        void exited.then(() => reject(new Error(`PostgreSQL did not start: ${log}`)));
      });
    },

    /** SIGINT is a fast shutdown, and SIGQUIT as good as a crash. */
    stop: (signal: NodeJS.Signals = "SIGINT") => stop(signal),

    async query(url: string, text: string) {
      const client = new pg.Client(url);
      await client.connect();
      return (await client.query(text).finally(() => client.end())).rows;
    },

    /** The URL of a new, empty database. */
    async database(settings = ""): Promise<string> {
      const name = `spaces${databases++}`;
      await postgres.query(postgres.urlOf("postgres"), `create database ${name} ${settings}`);
      return postgres.urlOf(name);
    },

    async close(): Promise<void> {
      await stop("SIGQUIT");
      rmSync(folder, { recursive: true, force: true });
    },
  };
  await postgres.start();
  return postgres;
}
