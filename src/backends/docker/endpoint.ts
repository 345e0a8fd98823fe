// Where the engine is, by the rules of Docker's own command, and then by where engines usually are.
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { settingsHome } from "../../host.ts";
import { messageOf, SpaceError } from "../../protocol/errors.ts";

export type Tls = { ca?: Buffer; cert?: Buffer; key?: Buffer; rejectUnauthorized: boolean };

export type Endpoint = {
  url: string;
  /** How it was found. */
  origin: string;
  address: { path: string } | { host: string; port: number };
  tls?: Tls;
};

type Env = Record<string, string | undefined>;

const ifThere = (path: string): Buffer | undefined => (existsSync(path) ? readFileSync(path) : undefined);

function tlsIn(folder: string, rejectUnauthorized: boolean): Tls {
  const [ca, cert, key] = ["ca", "cert", "key"].map((name) => ifThere(join(folder, `${name}.pem`)));
  return { ca, cert, key, rejectUnauthorized };
}

function endpointAt(url: string, origin: string, tls?: Tls): Endpoint {
  const [, scheme = "tcp", rest = ""] = /^(?:(\w+):\/\/)?(.*)$/s.exec(url) ?? [];
  if (scheme === "unix" && rest) return { url, origin, address: { path: rest } };
  if (scheme === "npipe" && rest) return { url, origin, address: { path: rest.replaceAll("/", "\\") } };
  const { hostname, port } = (URL.canParse(`tcp://${rest}`) && new URL(`tcp://${rest}`)) || {};
  if (scheme === "tcp" && hostname) {
    const host = hostname.replace(/^\[|\]$/g, "");
    return { url, origin, address: { host, port: Number(port || (tls ? 2376 : 2375)) }, tls };
  }
  throw new SpaceError(
    "isolation_unavailable",
    `Docker's address ${url}, from ${origin}, is not a unix://, npipe:// or tcp:// one.`,
    scheme === "ssh"
      ? "Forward its socket with `ssh -NL /tmp/docker.sock:/var/run/docker.sock HOST`, and set DOCKER_HOST to unix:///tmp/docker.sock."
      : "Set DOCKER_HOST to one, such as unix:///var/run/docker.sock.",
  );
}

function readJson(path: string) {
  try {
    return JSON.parse(String(ifThere(path) ?? "").trim() || "{}");
  } catch (error) {
    throw new SpaceError("isolation_unavailable", `${path} cannot be read: ${messageOf(error)}.`, "Set DOCKER_HOST.");
  }
}

function fromContext(name: string, settings: string): Endpoint {
  const id = createHash("sha256").update(name).digest("hex");
  const { Host, SkipTLSVerify } = readJson(join(settings, "contexts/meta", id, "meta.json")).Endpoints?.docker ?? {};
  if (typeof Host !== "string")
    throw new SpaceError("isolation_unavailable", `Docker has no context "${name}".`, "See `docker context ls`.");
  const keys = join(settings, "contexts/tls", id, "docker");
  const tls = existsSync(keys) || SkipTLSVerify ? tlsIn(keys, !SkipTLSVerify) : undefined;
  return endpointAt(Host, `the context "${name}"`, tls);
}

/** Docker's own, Docker Desktop's, Colima's, OrbStack's, Rancher Desktop's, rootless Docker's, and Podman's. */
function usualSockets(env: Env): string[] {
  const inHome = [
    ".docker/run",
    ".docker/desktop",
    ".colima/default",
    ".config/colima/default",
    ".orbstack/run",
    ".rd",
  ];
  const session = env.XDG_RUNTIME_DIR;
  return [
    "/var/run/docker.sock",
    ...inHome.map((folder) => join(settingsHome(), folder, "docker.sock")),
    ...(session ? [`${session}/docker.sock`, `${session}/podman/podman.sock`] : []),
    // Elsewhere that folder is not this user's alone.
    ...(process.platform === "darwin" ? [join(tmpdir(), "podman/podman-machine-default-api.sock")] : []),
    "/run/podman/podman.sock",
  ];
}

/** Nothing if there is no sign of an engine. It connects to none. */
export function findEndpoint(env: Env = process.env, sockets = usualSockets(env)): Endpoint | undefined {
  const settings = env.DOCKER_CONFIG || join(settingsHome(), ".docker");
  if (env.DOCKER_HOST) {
    const wantsTls = env.DOCKER_TLS_VERIFY || env.DOCKER_TLS;
    const tls = wantsTls ? tlsIn(env.DOCKER_CERT_PATH || settings, Boolean(env.DOCKER_TLS_VERIFY)) : undefined;
    return endpointAt(env.DOCKER_HOST, "DOCKER_HOST", tls);
  }
  const context = env.DOCKER_CONTEXT || readJson(join(settings, "config.json")).currentContext;
  if (context && context !== "default") return fromContext(context, settings);
  if (process.platform === "win32") return endpointAt("npipe:////./pipe/docker_engine", "its usual place");
  const socket = sockets.find(existsSync);
  return socket === undefined ? undefined : endpointAt(`unix://${socket}`, "its usual place");
}

/** Settings that lead nowhere are a sign too, and whoever uses the engine hears what is wrong with them. */
export function hasSignOfEngine(): boolean {
  try {
    return findEndpoint() !== undefined;
  } catch {
    return true;
  }
}
