// The client scenarios of MCP's own conformance suite, which runs on Bun.
import { expect, test } from "vitest";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import { HERE, installed } from "./mcp/support.ts";
import { exec, folder } from "./support.ts";

function conformance(...selection) {
  const client = ["client", "--command", `${process.execPath} test/mcp/conformance-client.mjs`, "--timeout", "60000"];
  const args = ["--preload", `${HERE}/loopback.mjs`, installed("conformance"), ...client, ...selection];
  return exec(findBun(), args, { env: { PATH: process.env.PATH, XDG_STATE_HOME: folder() } });
}

test("the scenarios pass", { timeout: 90_000 }, async () => {
  const { stdout, stderr } = await conformance("--suite", "all");
  const marked = (mark) =>
    [...stdout.matchAll(new RegExp(`^${mark} (\\S+):`, "gm"))]
      .map(([, name]) => name)
      .filter((name) => name !== "sse-retry");
  expect(marked("✗")).toEqual([]);
  expect(marked("✓")).toHaveLength(25);
  // Its verdicts ignore how the client ended. Ours must give up only on the two servers that deserve it.
  expect(stderr.match(/^\w*Error: .*/gm).sort()).toEqual([
    expect.stringContaining("does not match expected"),
    expect.stringContaining("Insufficient scope"),
  ]);
});

// Alone, because it measures a delay, which the others would stretch.
test("the scenario sse-retry passes", async () => {
  const { code, stderr } = await conformance("--scenario", "sse-retry");
  expect(code, stderr).toBe(0);
  expect(stderr).toContain("Passed: 3/3");
});
