// The host's own proxy, as its environment names it.
import { once } from "node:events";
import { request } from "node:http";
import type { Socket } from "node:net";
import { unescape as decode } from "node:querystring";
import { inRanges } from "./ip-ranges.ts";
import { isAddress, isLoopback, parseRule, type Target, unbracketed } from "./protocol/host-rule.ts";

export type Env = Record<string, string | undefined>;

export type ParentProxy = Target & { isSecure: boolean; headers: Record<string, string> };

const read = (env: Env, name: string): string | undefined => env[name] || env[name.toUpperCase()];

function isExempt({ host, port }: Target, list: string): boolean {
  const entries = list.split(/[\s,]+/);
  if (entries.includes("*") || (isAddress(host) && inRanges(entries)(unbracketed(host)))) return true;
  return entries.some((entry) => {
    const rule = parseRule(entry.replace(/^\./, ""));
    return rule && (rule.port ?? port) === port && `.${host}`.endsWith(`.${rule.host}`);
  });
}

export function parentProxyFor(target: Target, scheme: "http" | "https", env: Env): ParentProxy | undefined {
  const setting = read(env, `${scheme}_proxy`) ?? read(env, "all_proxy");
  if (!setting || isLoopback(target.host) || isExempt(target, read(env, "no_proxy") ?? "")) return undefined;
  const text = setting.includes("://") ? setting : `http://${setting}`;
  // The setting stays out of the message, since it may hold a password.
  if (!/^https?:/i.test(text) || !URL.canParse(text))
    throw new Error(`the host's proxy is not an http: or https: URL. Set ${scheme.toUpperCase()}_PROXY to one`);
  const { protocol, hostname, port, username, password } = new URL(text);
  const isSecure = protocol === "https:";
  const credentials = Buffer.from(`${decode(username)}:${decode(password)}`).toString("base64");
  return {
    host: hostname,
    port: Number(port || (isSecure ? 443 : 80)),
    isSecure,
    headers: username || password ? { "Proxy-Authorization": `Basic ${credentials}` } : {},
  };
}

/** Turns a connection to the proxy into one to the target. */
export async function openTunnel(socket: Socket, { headers }: ParentProxy, { host, port }: Target): Promise<void> {
  const path = `${host}:${port}`;
  const asked = request({
    method: "CONNECT",
    path,
    headers: { ...headers, Host: path },
    createConnection: () => socket,
  });
  const [{ statusCode }, , early] = await once(asked.end(), "connect");
  if (statusCode < 200 || statusCode > 299) throw new Error(`the host's own proxy answered ${statusCode}`);
  if (early.length > 0) socket.unshift(early);
}
