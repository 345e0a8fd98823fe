// Each way into a space, as its users would take it. All read the same configuration and tools module.
import assert from "node:assert";
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { Run, Space, Spaces } from "../../../dist/index.js";
import { python } from "../../machine.ts";
import { Served } from "../server/served.ts";

/** A space, seen through a door. What the door has no feature for is missing. */
export type Entered = {
  /** TypeScript, to its result as text. */
  run(code: string): Promise<string>;
  /** Gives stdout. */
  shell(command: string): Promise<string>;
  /** These two give a text that names the best matches. */
  searchTools(query: string): Promise<string>;
  searchSkills(query: string): Promise<string>;
  list?(path: string): Promise<unknown[]>;
  /** Writes a file, and reads it back. */
  roundTrip?(path: string, bytes: Uint8Array<ArrayBuffer>): Promise<Uint8Array>;
  /** It keeps no variables from run to run. */
  forgets?: true;
  /** It gives only the two ends of a long text. */
  shortens?: true;
};

/** Disposing of it closes its spaces. One without `makesSpaces` has the same space, or none, behind each `enter`. */
export type Door = AsyncDisposable & { enter(): Promise<Entered>; makesSpaces?: true };

const CLI = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));
const flagsFor = (folder: string) => ["--config", `${folder}/agent-spaces.json`, "--tools", `${folder}/tools.mjs`];
const serve = (folder: string): Promise<Served> => new Served(flagsFor(folder)).start();
const closing = (what: AsyncDisposable) => ({ [Symbol.asyncDispose]: async () => what[Symbol.asyncDispose]() });

function completed(run: Run): Run {
  if (run.status !== "completed") assert.fail(`${run.status}: ${run.error?.message}`);
  return run;
}

const entered = (space: Space): Entered => ({
  run: async (code) => String(completed(await space.run(code)).result),
  shell: async (command) => completed(await space.shell(command)).stdout,
  searchTools: async (query) => JSON.stringify(await space.tools.search(query)),
  searchSkills: async (query) => JSON.stringify(await space.skills.search(query)),
  list: (path) => space.files.list(path),
  roundTrip: (path, bytes) => space.files.write(path, bytes).then(() => space.files.readBytes(path)),
});

async function library(folder: string): Promise<Door> {
  const { createSpaces, loadConfig } = await import("../../../dist/index.js");
  const config = await loadConfig(`${folder}/agent-spaces.json`);
  const options = { ...config, tools: (await import(`${folder}/tools.mjs`)).default };
  const spaces = createSpaces({ python });
  return { ...closing(spaces), makesSpaces: true, enter: () => spaces.create(options).then(entered) };
}

async function cli(folder: string): Promise<Door> {
  const command = async (...args: string[]): Promise<string> =>
    (await promisify(execFile)(process.execPath, [CLI, ...args, ...flagsFor(folder)], { maxBuffer: 2 ** 30 })).stdout;
  const run = async (code: string): Promise<string> => (await command("run", "-e", code)).trimEnd();
  return {
    async [Symbol.asyncDispose]() {},
    enter: async () => ({
      run,
      shell: (line) => command("run", "-l", "bash", "-e", line),
      searchTools: (query) => command("tools", query),
      searchSkills: (query) => command("skills", "search", query),
      list: async (path) => JSON.parse(await run(`list_files(${JSON.stringify(path)})`)),
      forgets: true,
    }),
  };
}

async function rest(folder: string): Promise<Door> {
  const server = await serve(folder);
  const headers = { authorization: `Bearer ${server.key}` };
  async function enter(): Promise<Entered> {
    const space = await server.create();
    return {
      run: async (code) => String(completed(await server.post(`${space}/runs`, { code })).result),
      shell: async (command) => completed(await server.post(`${space}/shell`, { command })).stdout,
      searchTools: (query) => server.send("POST", `${space}/tools/search`, JSON.stringify({ query })),
      searchSkills: (query) => server.send("POST", `${space}/skill-search`, JSON.stringify({ query })),
      list: async (path) => (await server.post<{ items: string[] }>(`${space}/fs/list`, { path })).items,
      async roundTrip(path, body) {
        const url = `${server.url}${space}/files/${path}`;
        assert((await fetch(url, { method: "PUT", headers, body })).ok);
        return (await fetch(url, { headers })).bytes();
      },
    };
  }
  return { ...closing(server), makesSpaces: true, enter };
}

async function remote(folder: string): Promise<Door> {
  const { connect } = await import("../../../dist/client/index.js");
  const server = await serve(folder);
  const spaces: Spaces = connect(server.url, { apiKey: server.key });
  return { ...closing(server), makesSpaces: true, enter: () => spaces.create().then(entered) };
}

async function mcp(folder: string): Promise<Door> {
  const { Client } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args: [CLI, "mcp", ...flagsFor(folder)] }),
  );
  await client.listTools();
  async function call(name: string, input: Record<string, string>): Promise<string> {
    const { content, isError } = await client.callTool({ name, arguments: input });
    const text: string = Reflect.get(content[0] ?? {}, "text");
    if (isError) assert.fail(text);
    return text;
  }
  return {
    [Symbol.asyncDispose]: () => client.close(),
    enter: async () => ({
      // Advice for the model may follow the result.
      run: async (code) => (await call("execute_code", { code })).split("\n", 1).join(),
      shell: (code) => call("execute_code", { code, language: "bash" }),
      searchTools: (keyword) => call("search_tools", { keyword }),
      searchSkills: (keyword) => call("search_skills", { keyword }),
      shortens: true,
    }),
  };
}

async function e2b(folder: string): Promise<Door> {
  const server = await serve(folder);
  const { url, key } = server;
  // Before the SDK is loaded, so that it has no address but this server's.
  Object.assign(process.env, { E2B_API_URL: url, E2B_SANDBOX_URL: url, E2B_DOMAIN: "localhost", E2B_API_KEY: key });
  const { Sandbox } = await import("@e2b/code-interpreter");
  async function enter(): Promise<Entered> {
    const sandbox = await Sandbox.create();
    async function run(code: string): Promise<string> {
      const { text, error } = await sandbox.runCode(code, { language: "typescript" });
      if (error) assert.fail(error.value);
      return String(text);
    }
    return {
      run,
      shell: async (command) => (await sandbox.commands.run(command)).stdout,
      searchTools: (query) => run(`search_tools(${JSON.stringify(query)})`),
      searchSkills: (query) => run(`search_skills(${JSON.stringify(query)})`),
      list: (path) => sandbox.files.list(path),
      roundTrip: (path, { buffer }) =>
        sandbox.files.write(path, buffer).then(() => sandbox.files.read(path, { format: "bytes" })),
    };
  }
  return { ...closing(server), makesSpaces: true, enter };
}

/** By the word that selects each, in the order of the report's columns. */
export const doors: Record<string, { title: string; open(folder: string): Promise<Door>; onBun?: true }> = {
  node: { title: "Library", open: library },
  bun: { title: "Library on Bun", open: library, onBun: true },
  cli: { title: "CLI", open: cli },
  rest: { title: "REST", open: rest },
  connect: { title: "`connect()`", open: remote },
  mcp: { title: "MCP", open: mcp },
  e2b: { title: "E2B", open: e2b },
};
