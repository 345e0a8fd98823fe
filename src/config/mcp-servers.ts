// One entry of `mcpServers`, in the shapes that people paste from Claude, Cursor and VS Code.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { parseEnv } from "node:util";
import { z } from "zod";
import type { McpOptions } from "../tools/mcp/mcp.ts";
import { mcp } from "../tools/mcp/mcp.ts";
import type { ToolSource } from "../tools/source.ts";
import type { Path } from "./config-file.ts";
import { isOwnEntry } from "./own-entry.ts";
import { expand, type Scope } from "./variables.ts";

const text = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const texts = z
  .record(z.string(), text.nullable())
  .transform(
    (record) =>
      Object.fromEntries(Object.entries(record).filter(([, value]) => value !== null)) as Record<string, string>,
  );
const transportName = z
  .string()
  .transform((name) => name.toLowerCase().replace(/^streamable[-_]?/, ""))
  .pipe(z.enum(["stdio", "http", "sse"]));

/** These concern the other client alone. A key that would restrict tools is not among them: ignoring it would widen. */
const IGNORED = [
  "name",
  "description",
  "autoApprove",
  "alwaysAllow",
  "trust",
  "timeout",
  "dev",
  "gallery",
  "version",
  "source",
];

const serverSchema = z.strictObject({
  ...Object.fromEntries(IGNORED.map((key) => [key, z.unknown().optional()])),
  type: transportName.optional(),
  transport: transportName.optional(),
  command: z.string().min(1).optional(),
  args: z.array(text).optional(),
  env: texts.optional(),
  envFile: z.string().optional(),
  cwd: z.string().optional(),
  url: z.string().optional(),
  serverUrl: z.string().optional(),
  httpUrl: z.string().optional(),
  headers: texts.optional(),
  oauth: z.unknown().optional(),
  connectTimeout: z.number().optional(),
  disabled: z.boolean().optional(),
  enabled: z.boolean().optional(),
});

function readEnvFile(name: string, { file, workspace }: Scope, path: Path): Record<string, string> {
  try {
    return parseEnv(new TextDecoder().decode(readFileSync(resolve(workspace, name)))) as Record<string, string>;
  } catch (error) {
    throw file.fault(
      [...path, "envFile"],
      `${name} cannot be read (${(error as NodeJS.ErrnoException).code}). Create it, or leave envFile out.`,
    );
  }
}

/** Nothing if the server is turned off, or is this program. */
export function mcpServer(entry: unknown, scope: Scope, path: Path): ToolSource | undefined {
  const { disabled, enabled } = Object(entry);
  if (disabled === true || enabled === false || isOwnEntry(entry, scope.workspace)) return undefined;
  const { file, workspace } = scope;
  const server = file.check(serverSchema, expand(entry, scope, path), path);
  const { command, args, env, envFile, cwd = ".", headers, oauth } = server;
  const url = server.url ?? server.serverUrl ?? server.httpUrl;
  const kind = server.type ?? server.transport;
  const isStdio = kind ? kind === "stdio" : command !== undefined;
  if (isStdio ? !command || (url && !kind) : !url)
    throw file.fault(path, 'a server needs either "command" or "url", to fit its type.');

  const options = isStdio
    ? {
        command,
        args,
        cwd: resolve(workspace, cwd),
        env: { ...(envFile && readEnvFile(envFile, scope, path)), ...env },
      }
    : { url, headers, oauth, transport: kind };
  return file.within(path, () => mcp({ ...options, connectTimeout: server.connectTimeout } as McpOptions));
}
