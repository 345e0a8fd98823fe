import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { createSpaces } from "../../src/index.ts";
import { contract } from "../contract/suite.ts";
import { image } from "./docker-support.ts";

for (const [name, runtime] of [["Docker"], ["gVisor", "runsc"]]) {
  const options = { backend: "docker", image, runtime, pool: 1 };
  contract(`on ${name}, in memory`, { canSleep: false }, () => ({ spaces: createSpaces(options) }));

  contract(`on ${name}, with a data folder`, { canSleep: true }, () => {
    const data = mkdtempSync(`${tmpdir()}/spaces-contract-`);
    return { spaces: createSpaces({ ...options, data }), end: () => rmSync(data, { recursive: true }) };
  });
}
