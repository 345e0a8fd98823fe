import dns from "node:dns/promises";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { afterEach, beforeEach, onTestFinished, vi } from "vitest";
import { Authority } from "../../src/gate/network/authority.ts";
import { NetworkProxy } from "../../src/gate/network/proxy.ts";
import { Rules } from "../../src/gate/network/rules.ts";
import { folder } from "../support.ts";

export const authority = new Authority("Test authority");
export const identity = authority.issue(["localhost", "127.0.0.1", "api.example.test", "other.example.test"]);

/** The host has no proxy, trusts the test's authority, and finds every name on loopback without asking a resolver. */
export function useLoopbackWorld() {
  beforeEach(() => {
    for (const name of Object.keys(process.env)) if (/^(?:https?|all|no)_proxy$/i.test(name)) vi.stubEnv(name, "");
    vi.stubEnv("SSL_CERT_DIR", "");
    vi.stubEnv("NODE_EXTRA_CA_CERTS", authorityFile());
    vi.spyOn(dns, "lookup").mockResolvedValue([{ address: "127.0.0.1", family: 4 }]);
  });
  afterEach(() => {
    vi.unstubAllEnvs();
    vi.restoreAllMocks();
  });
}

export function authorityFile() {
  const path = `${folder()}/authority.pem`;
  writeFileSync(path, authority.certificate);
  return path;
}

/** Starts a server on loopback, and notes what reaches it. */
export async function listen(server) {
  const sockets = new Set();
  const seen = { server, sockets, connections: 0, requests: [] };
  server.on("connection", (socket) => {
    seen.connections++;
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
  });
  server.on("request", ({ method, url, headers }) => seen.requests.push({ method, url, headers }));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const { port } = server.address();
  return Object.assign(seen, { port, host: `127.0.0.1:${port}` });
}

/** `url` is on loopback, which the relay serves. `named` goes by the proxy variables. `allow` permits both. */
export async function serve(scheme, handler = (_, response) => response.end("hello"), tls = identity) {
  const seen = await listen(scheme === "https" ? https.createServer(tls, handler) : http.createServer(handler));
  const name = `api.example.test:${seen.port}`;
  const urls = { url: `${scheme}://${seen.host}`, named: `${scheme}://${name}` };
  return Object.assign(seen, urls, { name, allow: [seen.host, name] });
}

export const allowing = (...allow) => ({ policy: { network: { allow: allow.flat() } } });

export const requestsOf = async (space) => (await space.history()).filter(({ type }) => type === "request");

/** The proxy with no space. `send` writes bytes to it, and `ask` gives all that it answers to them. */
export async function proxyFor(allow, secrets?) {
  const notices = [];
  const proxy = new NetworkProxy({
    rules: new Rules(allow),
    secrets,
    record() {},
    notify: (text) => notices.push(text),
  });
  const { port } = await listen(net.createServer((socket) => proxy.serve(socket)));
  const send = (text) => {
    const socket = net.connect(port, "127.0.0.1").setEncoding("latin1");
    const heard = { socket, text: "", closed: new Promise((done) => socket.on("close", done)) };
    socket.on("error", () => {}).on("data", (piece) => (heard.text += piece));
    socket.write(text, "latin1");
    return heard;
  };
  const ask = async (text) => {
    const heard = send(text);
    await heard.closed;
    return heard.text;
  };
  return { send, ask, notices };
}
