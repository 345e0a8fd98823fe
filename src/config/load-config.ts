import { basename, dirname, resolve } from "node:path";
import { z } from "zod";
import { spaceOptions } from "../protocol/options.ts";
import { isRecord } from "../protocol/record.ts";
import { type OpenApiOptions, openapi } from "../tools/openapi/openapi.ts";
import { type Listing, ToolSource } from "../tools/source.ts";
import { ConfigFile, type Path } from "./config-file.ts";
import { mcpServer } from "./mcp-servers.ts";
import { readText } from "./read-text.ts";
import { expand, type Scope } from "./variables.ts";

const CLIENT_SETTINGS = new Set([".claude.json", "claude_desktop_config.json", "settings.json"]);

const settings = spaceOptions.omit({ tools: true, embed: true, onApproval: true });
const entries = z.record(z.string(), z.unknown()).optional();
const inputs = z.array(z.object({ id: z.string(), default: z.string().optional() })).optional();

const configSchema = z.strictObject({
  ...settings.shape,
  // Checked once their variables are filled in.
  policy: z.unknown().optional(),
  secrets: z.unknown().optional(),
  mcpServers: entries,
  openapi: entries,
  // VS Code's, and its older form.
  servers: entries,
  inputs,
  mcp: z.object({ servers: entries, inputs }).optional(),
  // What else stands in files that people point at whole.
  $schema: z.unknown().optional(),
  globalShortcut: z.unknown().optional(),
  preferences: z.unknown().optional(),
});

export type Config = z.output<typeof settings> & { tools: Record<string, ToolSource> };

function openapiSource(entry: unknown, scope: Scope, path: Path): ToolSource {
  // A document that is written in place may hold `${…}` of its own.
  const { spec, ...rest } = scope.file.check(z.looseObject({ spec: z.unknown() }), entry, path);
  const place = typeof spec === "string" ? String(expand(spec, scope, [...path, "spec"])) : undefined;
  const options = {
    ...(expand(rest, scope, path) as object),
    spec: place === undefined ? spec : /^https?:/i.test(place) ? place : resolve(scope.workspace, place),
  };
  return scope.file.within(path, () => openapi(options as OpenApiOptions));
}

/** Stands for an entry that could not be read, and gives the cause to whoever wants its tools. */
class FaultySource extends ToolSource {
  readonly listing = undefined;
  readonly #fault: unknown;

  constructor(fault: unknown) {
    super();
    this.#fault = fault;
  }

  load(): Promise<Listing> {
    return Promise.reject(this.#fault);
  }

  async close(): Promise<void> {}
}

/** A client's own settings may have any key, and its `env` and `files` are not meant for a space. */
function oursIn(value: unknown, name: string): unknown {
  if (!CLIENT_SETTINGS.has(basename(name)) || !isRecord(value)) return value;
  const { mcpServers, servers, inputs, mcp, policy } = value;
  return { mcpServers, servers, inputs, mcp, policy };
}

/** With `keepsGoing`, a fault in one source's entry makes only that source unavailable. */
export async function loadConfig(name: string, { keepsGoing = false } = {}): Promise<Config> {
  const file = new ConfigFile(name, await readText(name, "invalid_config"));
  const config = file.check(configSchema, oursIn(file.value, name));
  // An editor keeps its file one folder below the project.
  const folder = dirname(resolve(name));
  const workspace = /^\.(?:vscode|cursor)$/.test(basename(folder)) ? dirname(folder) : folder;
  const scope = { file, workspace, inputs: [...(config.inputs ?? []), ...(config.mcp?.inputs ?? [])] };

  const sections = [
    [["mcpServers"], config.mcpServers, mcpServer],
    [["servers"], config.servers, mcpServer],
    [["mcp", "servers"], config.mcp?.servers, mcpServer],
    [["openapi"], config.openapi, openapiSource],
  ] as const;
  const tools = new Map<string, ToolSource>();
  for (const [section, given = {}, makeSource] of sections) {
    for (const [key, entry] of Object.entries(given)) {
      let source: ToolSource | undefined;
      try {
        source = makeSource(entry, scope, [...section, key]);
      } catch (error) {
        if (!keepsGoing) throw error;
        source = new FaultySource(error);
      }
      if (source && tools.has(key)) throw file.fault([...section, key], "another source has this name. Rename one.");
      if (source) tools.set(key, source);
    }
  }

  const { files, limits, metadata, pii, packages } = config;
  const policy = file.check(settings.shape.policy, expand(config.policy, scope, ["policy"]), ["policy"]);
  const secrets = file.check(settings.shape.secrets, expand(config.secrets, scope, ["secrets"]), ["secrets"]);
  const env = expand(config.env, scope, ["env"]) as Config["env"];
  const mounts = (expand(config.mounts, scope, ["mounts"]) as Config["mounts"])?.map((mount) => ({
    ...mount,
    source: resolve(workspace, mount.source),
  }));
  const skills = config.skills && resolve(workspace, String(expand(config.skills, scope, ["skills"])));
  const options = { files, mounts, packages, skills, env, limits, metadata, policy, secrets, pii };
  return { tools: Object.fromEntries(tools), ...options };
}
