import assert from "node:assert";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import type { Comparison, Line } from "../comparison.ts";
import { python } from "../machine.ts";
import { sideBySide, type Timed, time } from "./side-by-side.ts";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const MEMORY = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-memory/dist/index.js"));

type Ask = (client: Client) => Promise<void>;

const lists =
  (name: string): Ask =>
  async (client) =>
    assert((await client.listTools()).tools.some((tool) => tool.name === name));

const calls =
  (name: string, input: Record<string, unknown>, expected: RegExp): Ask =>
  async (client) => {
    await lists(name)(client);
    assert.match(Reflect.get((await client.callTool({ name, arguments: input })).content[0] ?? {}, "text"), expected);
  };

async function measure(): Promise<Line[]> {
  const cwd = mkdtempSync(`${tmpdir()}/agent-spaces-bench-`);
  // The same Python as in the other rows.
  const env = { PATH: `${dirname(python)}:${process.env.PATH}`, MEMORY_FILE_PATH: `${cwd}/memory.jsonl` };
  const memory = { command: process.execPath, args: [MEMORY], env };
  writeFileSync(`${cwd}/alone.json`, "{}");
  writeFileSync(`${cwd}/in-front.json`, JSON.stringify({ mcpServers: { memory } }));

  const fromStart =
    (args: string[], ask: Ask): Timed =>
    async () => {
      const client = new Client({ name: "bench", version: "1" });
      const transport = new StdioClientTransport({ ...memory, args, cwd, stderr: "ignore" });
      return time(() => client.connect(transport).then(() => ask(client))).finally(() => client.close());
    };
  const readGraph = calls("read_graph", {}, /entities/);
  const cases = [
    ["the first tools/list", "alone.json", lists("execute_code"), lists("read_graph")],
    ["the first execute_code result", "alone.json", calls("execute_code", { code: "6 * 7" }, /42/), readGraph],
    [
      "the first execute_code result, in front of the memory server",
      "in-front.json",
      calls("execute_code", { code: "memory.read_graph()" }, /entities/),
      readGraph,
    ],
  ] as const;

  const lines: Line[] = [];
  try {
    for (const [work, config, ours, theirs] of cases) {
      lines.push(
        await sideBySide({
          work: `\`agent-spaces mcp\`, from its start to ${work}`,
          ours: fromStart([MAIN, "mcp", "--config", config], ours),
          reference: fromStart([MEMORY], theirs),
          referenceName: "the memory server",
          factor: 1.5,
          rounds: 12,
        }),
      );
    }
    return lines;
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

export const comparison: Comparison = { name: "mcp-server", measure };
