// One suite for every `Spaces`: in memory, with a data folder, and on a server.
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { connect, createSpaces } from "../src/index.ts";
import { contract } from "./contract/suite.ts";
import { startServer } from "./server/support.ts";
import { PYTHON } from "./support.ts";

contract("in memory", { canSleep: false }, () => ({ spaces: createSpaces({ python: PYTHON }) }));

contract("with a data folder", { canSleep: true }, () => {
  const data = mkdtempSync(`${tmpdir()}/spaces-contract-`);
  chmodSync(data, 0o755);
  return { spaces: createSpaces({ python: PYTHON, data }), end: () => rmSync(data, { recursive: true, force: true }) };
});

contract("on a server", { canSleep: true }, async () => {
  const server = await startServer();
  return { spaces: connect(server.url, { apiKey: server.key }), end: () => server.close() };
});
