// The real server, from the build, as a process of its own.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
export const KEY = "test-key-0123456789abcdef";

/**
 * `config` is the content of its agent-spaces.json, and `tools` the source of its tools module, in which `tool` and
 * `fs` are imported. The server runs in `folder`. Replicas share a `data` and a `database`. End it with `close()`.
 */
export async function startServer(given = {}) {
  const folder = mkdtempSync(`${tmpdir()}/spaces-server-`);
  chmodSync(folder, 0o755);
  let options = given;
  let exited = Promise.resolve([]);

  const server = {
    folder,
    data: given.data ?? `${folder}/data`,
    database: given.database,
    key: KEY,
    url: "",
    port: 0,
    stdout: "",
    stderr: "",
    child: undefined,

    /** Starts it again, on the same port. `changes` replace the options of the last start. */
    async start(changes = {}) {
      options = { ...options, ...changes };
      const { config = {}, tools, args = [], env = {} } = options;
      writeFileSync(`${folder}/agent-spaces.json`, JSON.stringify(config));
      const library = new URL("../../dist/index.js", import.meta.url);
      if (tools)
        writeFileSync(`${folder}/tools.mjs`, `import fs from "node:fs"; import { tool } from "${library}";\n${tools}`);
      const flags = [
        "--port",
        server.port,
        "--data",
        server.data,
        ...(args.includes("--image") ? [] : ["--python", "/usr/bin/python3"]),
        ...(tools ? ["--tools", "tools.mjs"] : []),
        ...args,
      ];
      const child = spawn(process.execPath, [CLI, "serve", ...flags.map(String)], {
        cwd: folder,
        env: { ...process.env, AGENT_SPACES_API_KEY: KEY, AGENT_SPACES_DATABASE_URL: options.database, ...env },
        stdio: ["ignore", "pipe", "pipe"],
      });
      Object.assign(server, { child, stdout: "", stderr: "" });
      exited = once(child, "exit");
      child.stderr.on("data", (text) => (server.stderr += text));
      options.onSpawn?.(server);
      server.url = await new Promise((resolve, reject) => {
        child.stdout.on("data", (text) => {
          server.stdout += text;
          const [, url] = /Listening on (\S+)\n/.exec(server.stdout) ?? [];
          if (url) resolve(url);
        });
        child.on("close", (code) => reject(new Error(`The server exited with ${code}: ${server.stderr}`)));
      });
      server.port = Number(new URL(server.url).port);
      return server;
    },

    /** Gives its exit code. */
    async kill(signal = "SIGKILL") {
      server.child.kill(signal);
      return (await exited)[0];
    },

    /** SIGKILL, then a new start. */
    async restart(changes) {
      await server.kill();
      return server.start(changes);
    },

    /** `fetch` with the key. A `key` of null sends none. */
    fetch(path, { key = server.key, headers, ...init } = {}) {
      return fetch(server.url + path, {
        ...init,
        headers: { ...(key && { authorization: `Bearer ${key}` }), ...headers },
      });
    },

    /** JSON in, and `{ status, headers, body }` out. */
    async call(method, path, body, init) {
      const response = await server.fetch(path, { method, body: JSON.stringify(body), ...init });
      const text = await response.text();
      return { status: response.status, headers: response.headers, body: text ? JSON.parse(text) : undefined };
    },

    async close() {
      await server.kill("SIGTERM");
      rmSync(folder, { recursive: true, force: true });
    },
  };
  return server.start().catch((error) => server.close().then(() => Promise.reject(error)));
}

/** A server that is closed when the test ends. */
export async function serverForTest(options) {
  const server = await startServer(options);
  onTestFinished(() => server.close());
  return server;
}

/** `agent-spaces keys …` on a server's data folder, with what it printed. */
export async function keysOf(server, ...args) {
  const { stdout } = await promisify(execFile)(process.execPath, [
    CLI,
    "keys",
    ...args,
    "--data",
    server.data,
    "--json",
    ...(server.database ? ["--database", server.database] : []),
  ]);
  return JSON.parse(stdout);
}

/** A new space's path, and ways to run code in it. */
export async function spaceOn(server, options = {}, init = {}) {
  const { status, body } = await server.call("POST", "/v1/spaces", options, init);
  if (status !== 201) throw new Error(`No space was made: ${JSON.stringify(body)}`);
  const path = `/v1/spaces/${body.id}`;
  const run = async (code, more) => (await server.call("POST", `${path}/runs`, { code, ...more }, init)).body;
  return { id: body.id, path, run, shell: (command) => run(command, { language: "bash" }) };
}
