import type { Mount, ResolvedLimits } from "../protocol/options.ts";
import type { Policy } from "../protocol/policy.ts";
import type { Catalog } from "../tools/catalog.ts";

/** What a model needs to know of a space. */
export type Facts = {
  catalog: Catalog;
  limits: ResolvedLimits;
  policy: Policy;
  mounts: Mount[];
  /** The names of the variables that hold secrets. */
  secrets: string[];
  hasPii: boolean;
  packages: { python?: string[]; npm?: string[] };
};

export function instructionsFor(_facts: Facts): string {
  return "";
}
