// Fills a space's folders with what its guards are to be mounted on. See src/backends/docker/mounting.ts.
import { mkdirSync, writeFileSync } from "node:fs";
import { plant } from "../../../src/backends/enforce/plant.ts";
import type { Planting } from "../../../src/protocol/steward.ts";
import { readLine, stay, writeLine } from "./lines.ts";

const { seeds, standIns } = readLine<Planting>();
for (const { place, target, entries } of seeds) {
  const seed = entries.map(
    ([path, content]) => [path, content === null ? undefined : Buffer.from(content, "base64")] as const,
  );
  plant(place, target, new Map(seed), undefined);
}
if (standIns) {
  writeFileSync(`${standIns.place}/refusal`, standIns.refusal, { mode: 0o755 });
  writeFileSync(`${standIns.place}/closed-file`, "", { mode: 0 });
  mkdirSync(`${standIns.place}/closed-folder`, { mode: 0 });
}
writeLine("planted");
stay();
