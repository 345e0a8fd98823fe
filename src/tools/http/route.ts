// The way to a server: straight, or through the proxy that the host's environment names.
import http, { type ClientRequest, type RequestOptions } from "node:http";
import https from "node:https";
import net from "node:net";
import tls from "node:tls";
import { openTunnel, type ParentProxy, parentProxyFor } from "../../host-proxy.ts";
import { isAddress, type Target, unbracketed } from "../../protocol/host-rule.ts";

// An unused socket is dropped before the five seconds after which many servers drop it, perhaps under a new call.
export const POOL = { keepAlive: true, timeout: 4000 };
const TUNNEL_TIME = 30_000;

type Tunnel = { proxy: ParentProxy; target: Target };

const peer = ({ host, port }: Target) => ({
  host: unbracketed(host),
  port,
  servername: isAddress(host) ? "" : host,
});

async function dial({ proxy, target }: Tunnel): Promise<net.Socket> {
  const socket = (proxy.isSecure ? tls.connect(peer(proxy)) : net.connect(peer(proxy))).unref();
  const timer = setTimeout(() => socket.destroy(new Error("it did not answer in time")), TUNNEL_TIME).unref();
  try {
    await openTunnel(socket, proxy, target);
    return tls.connect({ ...peer(target), socket });
  } catch (error) {
    socket.destroy();
    throw new Error(`through ${proxy.host}:${proxy.port}: ${(error as Error).message}`);
  } finally {
    clearTimeout(timer);
  }
}

const agents = {
  plain: new http.Agent(POOL),
  secure: new https.Agent(POOL),
  tunnelled: Object.assign(new https.Agent(POOL), {
    createConnection: ({ tunnel }: { tunnel: Tunnel }, done: (error: Error | null, socket?: net.Socket) => void) =>
      void dial(tunnel).then((socket) => done(null, socket), done),
  }),
};

function request(isSecure: boolean, url: URL, options: RequestOptions & { tunnel?: Tunnel }): ClientRequest {
  const agent = options.agent ?? (isSecure ? agents.secure : agents.plain);
  return (isSecure ? https : http).request(url, { ...options, agent, protocol: isSecure ? "https:" : "http:" });
}

export function startRequest(url: URL, options: RequestOptions): ClientRequest {
  const isSecure = url.protocol === "https:";
  const target = { host: url.hostname, port: Number(url.port || (isSecure ? 443 : 80)) };
  const proxy = options.agent ? undefined : parentProxyFor(target, isSecure ? "https" : "http", process.env);
  if (!proxy) return request(isSecure, url, options);
  if (isSecure) return request(true, url, { ...options, agent: agents.tunnelled, tunnel: { proxy, target } });
  // Proxies commonly refuse a tunnel to any port but 443, so plain HTTP is handed over whole.
  const { host: hostname, ...others } = peer(proxy);
  const headers = { host: url.host, ...options.headers, ...proxy.headers };
  const path = url.origin + url.pathname + url.search;
  return request(proxy.isSecure, url, { ...options, ...others, hostname, path, headers });
}
