import { resolveLimits } from "../../protocol/options.ts";
import type { SpaceOptions } from "../../spaces/settings.ts";
import { instructionsFor } from "../../toolkit/instructions.ts";
import { createToolkit, type ToolkitSpace } from "../../toolkit/toolkit.ts";
import { Catalog } from "../../tools/catalog.ts";
import type { Description } from "./door.ts";

/** What a space with these options would offer. It starts their sources, but no sandbox. */
export async function describe(options: SpaceOptions): Promise<Description> {
  const { tools, limits, policy = {}, mounts = [], packages = {}, secrets = {}, pii } = options;
  const catalog = Catalog.of(tools).restrictedTo(policy.tools);
  await catalog.load();
  const facts = { catalog, policy, mounts, packages, secrets: Object.keys(secrets), hasPii: pii !== undefined };
  const briefing = instructionsFor({ ...facts, limits: resolveLimits(limits) });
  // Only a call would use the space.
  return createToolkit({} as ToolkitSpace, briefing);
}
