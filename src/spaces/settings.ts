// A space's options, checked, and sorted by how long they last.

import { resolve } from "node:path";
import type { z } from "zod";
import type { SandboxSpec } from "../backends/backend.ts";
import { Secrets } from "../gate/shield/secrets.ts";
import { Shield } from "../gate/shield/shield.ts";
import { SpaceError } from "../protocol/errors.ts";
import { resolveLimits, spaceOptions } from "../protocol/options.ts";
import { parse } from "../protocol/parse.ts";
import { instructionsFor } from "../toolkit/instructions.ts";
import { Catalog } from "../tools/catalog.ts";
import type { Embed } from "../tools/search/search-index.ts";
import type { Tools } from "../tools/tool.ts";
import { refuseMisspelt } from "../tools/tool-rules.ts";

export type SpaceOptions = Omit<z.input<typeof spaceOptions>, "tools" | "embed"> & { tools?: Tools; embed?: Embed };

/** What cannot be stored, and is given again after a restart. */
export type Functions = Pick<SpaceOptions, "tools" | "embed" | "onApproval">;

/** What serves only a space's start. */
export type Start = Pick<SpaceOptions, "files" | "from" | "expiresAfter">;

export type Lasting = Omit<SpaceOptions, keyof Functions | keyof Start>;

export const functionsSchema = spaceOptions.pick({ tools: true, embed: true, onApproval: true });

export function readOptions(options: SpaceOptions): { lasting: Lasting; functions: Functions; start: Start } {
  const { tools, embed, onApproval, files, from, expiresAfter, ...lasting } = parse(
    spaceOptions,
    options,
    "space options",
  );
  const twice = Object.keys(lasting.secrets ?? {}).find((name) => Object.hasOwn(lasting.env ?? {}, name));
  if (twice) throw new SpaceError("invalid_options", `${twice} is in both env and secrets. Take it out of env.`);
  // The host's working folder may be another when the space wakes.
  if (lasting.mounts) lasting.mounts = lasting.mounts.map((mount) => ({ ...mount, source: resolve(mount.source) }));
  if (lasting.skills) lasting.skills = resolve(lasting.skills);
  return { lasting, functions: { tools, embed, onApproval } as Functions, start: { files, from, expiresAfter } };
}

export type Settings = ReturnType<typeof settingsOf>;

export function settingsOf(given: Lasting) {
  const { mounts = [], env = {}, limits = {}, metadata = {}, policy = {}, packages = {} } = given;
  const sandbox: SandboxSpec = { mounts, limits, commands: policy.commands, files: policy.files };
  return {
    given,
    sandbox,
    mounts,
    env,
    policy,
    packages,
    metadata: Object.freeze(metadata),
    limits: resolveLimits(limits),
  };
}

/** What a model is told of a space with these settings. */
export const briefingOf = ({ given, limits, policy, mounts, packages }: Settings, catalog: Catalog) =>
  instructionsFor({
    catalog,
    limits,
    policy,
    mounts,
    packages,
    secrets: Object.keys(given.secrets ?? {}),
    hasPii: given.pii !== undefined,
  });

export async function shieldOf({ secrets, pii }: Lasting, placeholders?: Record<string, string>): Promise<Shield> {
  const personal = pii && new (await import("../gate/pii/personal-data.ts")).PersonalData(pii);
  return new Shield(secrets && new Secrets(secrets, placeholders), personal);
}

/** The tools that the policy leaves, once their sources have answered. */
export async function catalogOf(tools: Tools | undefined, { policy = {}, secrets = {} }: Lasting): Promise<Catalog> {
  const given = Catalog.of(tools);
  const catalog = given.restrictedTo(policy.tools);
  await catalog.load();
  for (const list of ["deny", "ask"] as const)
    refuseMisspelt(`policy.tools.${list}`, policy.tools?.[list], given.entries);
  for (const [name, secret] of Object.entries(secrets))
    refuseMisspelt(`secrets.${name}.tools`, secret.tools, given.entries);
  return catalog;
}
