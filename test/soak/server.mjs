// The real server as a process of its own, and two ways to it besides `connect()`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const KEY = "soak-key-0123456789abcdef";

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** `onComplaint` gets each line of its log that is more than a note. */
export async function startServer(folder, config, flags, onComplaint) {
  writeFileSync(`${folder}/agent-spaces.json`, JSON.stringify(config));
  const args = ["serve", "--port", 0, "--data", "server", "--tools", pathOf("host.mjs"), ...flags];
  const child = spawn(process.execPath, [pathOf("../../dist/cli/main.js"), ...args], {
    cwd: folder,
    env: { ...process.env, AGENT_SPACES_API_KEY: KEY },
    stdio: ["ignore", "pipe", "pipe", "ipc"],
  });
  createInterface(child.stderr).on("line", (line) => line.includes('"level":"info"') || onComplaint(line));
  for await (const line of createInterface(child.stdout)) {
    const [, port] = /^Listening on .*:(\d+)$/.exec(line) ?? [];
    if (!port) continue;
    const introspect = async () => child.send("") && (await once(child, "message"))[0];
    return { child, port: Number(port), introspect };
  }
  throw new Error("The server did not start.");
}

/** A way to a port whose connections can all be cut at once, and that can be down. */
export async function startRelay(port) {
  const sockets = new Set();
  const server = createServer({ noDelay: true }, (client) => {
    if (relay.isDown) return client.destroy();
    const upstream = connect({ port, host: "127.0.0.1", noDelay: true });
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from.on("error", () => to.destroy()).on("close", () => sockets.delete(from)));
      from.pipe(to);
    }
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  const relay = { url: `http://127.0.0.1:${server.address().port}`, cut, isDown: false };
  return relay;
}

/** As much of `Spaces` as the episodes use, in plain HTTP. */
export function overHttp(url) {
  const send = (method, path, { headers, ...init } = {}) =>
    fetch(`${url}/v1${path}`, { method, headers: { authorization: `Bearer ${KEY}`, ...headers }, ...init });
  const call = async (method, path, json, init) => {
    const response = await send(method, path, { body: JSON.stringify(json), ...init });
    const body = JSON.parse((await response.text()) || "null");
    if (!response.ok) throw Object.assign(new Error(body.detail), { code: body.code });
    return body;
  };
  const spaceAt = (id, path = `/spaces/${id}`) => ({
    id,
    send: (method, rest, init) => send(method, path + rest, init),
    run: (code, options) => call("POST", `${path}/runs`, { code, ...options }),
    getRun: (run) => call("GET", `${path}/runs/${run}`),
    cancel: (run) => call("POST", `${path}/runs/${run}/cancel`),
    resume: (run, decisions) => call("POST", `${path}/runs/${run}/resume`, { decisions }),
    approvals: async () => (await call("GET", `${path}/approvals`)).items,
    sleep: () => call("POST", `${path}/sleep`),
    expireAfter: (expiresAfter) => call("PUT", `${path}/expiry`, { expiresAfter }),
    close: () => call("DELETE", path),
    files: { read: async (name) => (await send("GET", `${path}/files/${name}`)).text() },
  });
  return {
    create: async (options, init) => spaceAt((await call("POST", "/spaces", options, init)).id),
    list: async () => (await call("GET", "/spaces")).items,
  };
}
