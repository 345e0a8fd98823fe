import assert from "node:assert";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { createSpaces, mcp } from "../../dist/index.js";
import type { Comparison, Line } from "../comparison.ts";
import { python } from "../machine.ts";
import { sideBySide, time } from "./side-by-side.ts";

const server = {
  command: process.execPath,
  args: [fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"))],
};

const PROGRAMS = {
  typescript: (round: number) =>
    `let right = 0; for (let n = 0; n < 1000; n++) if ((await demo.echo({ message: "${round} " + n })) === "Echo: ${round} " + n) right++; right`,
  python: (round: number) => `sum(demo.echo(message=f"${round} {n}") == f"Echo: ${round} {n}" for n in range(1000))`,
};

async function measure(): Promise<Line[]> {
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(new StdioClientTransport({ ...server, stderr: "ignore" }));
  await client.listTools();
  const directly = async (round: number): Promise<void> => {
    for (let n = 0; n < 1000; n++) {
      const { content } = await client.callTool({ name: "echo", arguments: { message: `${round} ${n}` } });
      assert.equal(Reflect.get(content[0] ?? {}, "text"), `Echo: ${round} ${n}`);
    }
  };
  await using demo = mcp(server);
  await using spaces = createSpaces({ python, pool: 0 });
  const space = await spaces.create({ tools: { demo } });

  // Both servers and the host are warmed up first, so that the language that goes first does not pay for it.
  for (let round = 0; round < 10; round++) await Promise.all([directly(round), space.run(PROGRAMS.typescript(round))]);

  const lines: Line[] = [];
  for (const language of ["typescript", "python"] as const) {
    const ours = (round: number): Promise<number> =>
      time(async () => assert.equal((await space.run(PROGRAMS[language](round), { language })).result, 1000));
    // Milliseconds for a thousand calls are microseconds for one.
    const work = `One of 1,000 MCP calls over stdio, from guest code (${language})`;
    lines.push(
      await sideBySide({
        work,
        ours,
        reference: (round) => time(() => directly(round)),
        referenceName: "the SDK client",
        factor: 1.3,
        rounds: 15,
        unit: "µs",
      }),
    );
  }
  await client.close();
  return lines;
}

export const comparison: Comparison = { name: "mcp", measure };
