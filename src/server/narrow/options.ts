// The options of a space: the server's configuration, narrowed by a request.
import { foldersAbove, inWorkspace } from "../../backends/paths.ts";
import { globMatcher } from "../../protocol/glob.ts";
import { type Limits, resolveLimits } from "../../protocol/options.ts";
import { HOME } from "../../protocol/package-homes.ts";
import type { Packages } from "../../protocol/packages.ts";
import { namedPatterns, type PiiOptions } from "../../protocol/pii-options.ts";
import type { SpaceOptions } from "../../spaces/settings.ts";
import type { SpaceRequest } from "../space-request.ts";
import { atMost, type OnExcess } from "./excess.ts";
import { narrowPolicy } from "./policy.ts";

/** The most that a space gets. */
export type Ceiling = { options: SpaceOptions; sleepAfter: number; allowPackages: boolean };

const INSTALL_TIME = 300_000;

/** A limit that nobody named stays unnamed, since one that is named must be enforceable. */
function narrowLimits(server: Limits = {}, asked: Limits = {}, onExcess: OnExcess): Limits {
  const most = resolveLimits(server);
  const limits = { ...server };
  for (const [name, value] of Object.entries(asked) as [keyof Limits, number | undefined][])
    if (value !== undefined) limits[name] = atMost(`limits.${name}`, value, most[name] ?? Infinity, onExcess);
  return limits;
}

function narrowPii(
  server: PiiOptions | undefined,
  asked: PiiOptions | undefined,
  onExcess: OnExcess,
): PiiOptions | undefined {
  if (!server || !asked) return asked ?? server;
  const both = [server, asked].map((given) => (typeof given === "string" ? { mode: given } : given));
  const [floor, wanted] = both.map(({ mode }) => mode);
  if (floor === "strict" && wanted !== "strict") onExcess("pii", 'is "output", and this server requires "strict"');
  return {
    mode: [floor, wanted].includes("strict") ? "strict" : "output",
    patterns: both.flatMap(({ patterns = [] }) =>
      namedPatterns(patterns).map(([name, pattern]) => ({ name, pattern })),
    ),
    fields: both.flatMap(({ fields = [] }) => fields),
  };
}

function narrowPackages(
  { options, allowPackages }: Ceiling,
  asked: Packages | undefined,
  onExcess: OnExcess,
): Packages | undefined {
  const server = options.packages ?? {};
  if (!asked) return options.packages;
  const names = (kind: "python" | "npm"): string[] | undefined => {
    const more = asked[kind]?.filter((name) => !server[kind]?.includes(name)) ?? [];
    if (more.length === 0) return server[kind];
    if (allowPackages) return [...(server[kind] ?? []), ...more];
    onExcess(`packages.${kind}`, `has "${more[0]}", and this server was started without --allow-packages`);
    return server[kind];
  };
  const timeout = asked.timeout && atMost("packages.timeout", asked.timeout, server.timeout ?? INSTALL_TIME, onExcess);
  return { python: names("python"), npm: names("npm"), timeout: timeout ?? server.timeout };
}

/**
 * The two kinds never mix. A secret that is chosen to overlap one of the server's, in a text that holds both, would be
 * masked in its place and leave the rest of it showing.
 */
function narrowSecrets(
  { secrets }: SpaceOptions,
  asked: SpaceRequest["secrets"],
  onExcess: OnExcess,
): SpaceOptions["secrets"] {
  if (Object.keys(secrets ?? {}).length === 0) return asked;
  const [name] = Object.keys(asked ?? {});
  if (name) onExcess(`secrets.${name}`, "cannot be given, since this server gives its spaces secrets of its own");
  return secrets;
}

/** Whether the rules name a folder that the path is in. In doubt they do: a `*` here also crosses slashes. */
function inFolderOf(rules: string[] = []): (path: string) => boolean {
  const patterns = rules.map((rule) => inWorkspace(rule.replace(/^~(?=\/|$)/, HOME).replace(/(\/\*\*)+(\/\*)?$/, "")));
  const isNamed = globMatcher(patterns.flatMap((pattern) => [pattern, pattern.replace(/(\/\*\*)+\//g, "/")]));
  return (path) => foldersAbove(path).some(isNamed);
}

function narrowFiles(
  { files = {}, policy }: SpaceOptions,
  asked: SpaceRequest["files"] = {},
  onExcess: OnExcess,
): SpaceOptions["files"] {
  const taken = new Set(Object.keys(files).map((path) => inWorkspace(path)));
  const isReadOnly = inFolderOf(policy?.files?.readOnly);
  const given = Object.entries(asked).map(([path, content]) => {
    if (taken.has(inWorkspace(path)))
      onExcess("files", `has ${JSON.stringify(path)}, which this server puts there itself`);
    if (isReadOnly(inWorkspace(path)))
      onExcess("files", `has ${JSON.stringify(path)}, in a folder that this server makes read-only`);
    return [path, typeof content === "string" ? content : Buffer.from(content.base64, "base64")];
  });
  return { ...Object.fromEntries(given), ...files };
}

/** Without the request's sources, and without a skills folder. */
export function narrow(ceiling: Ceiling, request: SpaceRequest, onExcess: OnExcess): SpaceOptions {
  const server = ceiling.options;
  if (request.mounts?.length)
    onExcess("mounts", "reaches into the host, so only the server's configuration names them");
  if (request.skills) onExcess("skills", "reaches into the host, so only the server's configuration names it");
  const secrets = narrowSecrets(server, request.secrets, onExcess);
  const env = { ...server.env, ...request.env };
  for (const name of Object.keys(server.secrets ?? {})) {
    if (Object.hasOwn(env, name)) onExcess(`env.${name}`, "is the name of one of this server's secrets");
    delete env[name];
  }
  return {
    tools: server.tools,
    mounts: server.mounts,
    env,
    secrets,
    metadata: { ...request.metadata, ...server.metadata },
    from: request.from,
    expiresAfter: request.expiresAfter,
    sleepAfter: request.sleepAfter && atMost("sleepAfter", request.sleepAfter, ceiling.sleepAfter, onExcess),
    files: narrowFiles(server, request.files, onExcess),
    limits: narrowLimits(server.limits, request.limits, onExcess),
    policy: narrowPolicy(server.policy ?? {}, request.policy ?? {}, server.mounts ?? [], onExcess),
    pii: narrowPii(server.pii, request.pii, onExcess),
    packages: narrowPackages(ceiling, request.packages, onExcess),
  };
}
