// For tests under scripts/engines/with-kubernetes. They act as the cluster's admin, and the backend under its own Role.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { networkInterfaces, tmpdir } from "node:os";
import { afterAll, expect } from "vitest";
import { parse } from "yaml";
import { createSpaces } from "../../src/index.ts";
import { exec, ROOT } from "../support.ts";

export const NODE = "10.244.0.1";
export const image = process.env.TEST_IMAGE;
if (!process.env.ENGINE_LOG || networkInterfaces().cni0?.[0].address !== NODE)
  throw new Error("These tests change a cluster and its firewall. Run them with `npm run test:engines`.");

const scratch = mkdtempSync(`${tmpdir()}/spaces-kubernetes-`);
afterAll(() => rmSync(scratch, { recursive: true, force: true }));
export const newFolder = () => mkdtempSync(`${scratch}/folder-`);

export async function kubectl(args, input) {
  const { code, stdout, stderr } = await exec("kubectl", args, { input: input && JSON.stringify(input) });
  expect(code, stderr).toBe(0);
  return stdout;
}

export const apply = (...items) => kubectl(["apply", "-f-"], { apiVersion: "v1", kind: "List", items });

/** Stands in for a network plugin: the rule is for what pods send. With none, they reach everything. */
export function firewall(rule) {
  const chain = "add table inet pods; add chain inet pods out { type filter hook prerouting priority 0; }";
  execFileSync("nft", [
    `${chain}; flush chain inet pods out; ${rule ? `add rule inet pods out iifname cni0 ${rule}` : ""}`,
  ]);
}

export const failureOf = (promise) =>
  promise.then(
    () => "it did not fail",
    ({ code, message }) => `${code}: ${message}`,
  );

let namespaces = 0;

/** A namespace that enforces the restricted standard, with the shipped Role. `finished` is the test's `onTestFinished`. */
export async function newNamespace(finished) {
  const name = `spaces-${++namespaces}`;
  const run = (...args) => kubectl(["-n", name, ...args]);
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await apply({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
  await run("apply", "-f", `${ROOT}deploy/kubernetes/rbac.yaml`);
  await run("wait", "--for=create", "serviceaccount/default");
  const token = await run("create", "token", "agent-spaces");

  function kubeconfig(server) {
    const config = parse(readFileSync(process.env.KUBECONFIG, "utf8"));
    config.users[0].user = { token: token.trim() };
    config.contexts[0].context.namespace = name;
    if (server) config.clusters[0].cluster.server = server;
    const path = `${newFolder()}/kubeconfig`;
    writeFileSync(path, JSON.stringify(config));
    return path;
  }
  const options = ({ kubernetes, ...rest } = {}) => ({
    backend: "kubernetes",
    image,
    pool: 0,
    ...rest,
    // The cluster may be slow, and only tests of the scheduler are in a hurry.
    kubernetes: { kubeconfig: kubeconfig(), scheduleTimeout: 60_000, ...kubernetes },
  });
  const get = async (kinds, ...args) => JSON.parse(await run("get", kinds, "-ojson", ...args)).items;
  return {
    name,
    run,
    get,
    kubeconfig,
    options,
    pods: (role = "space") => get("pods", `-lagent-spaces/role=${role}`),
    spaces(given) {
      const spaces = createSpaces(options(given));
      finished(() => spaces.close());
      return spaces;
    },
    leftovers: async () => (await run("get", "pods,jobs,pvc", "-oname")).split("\n").filter(Boolean),
  };
}

/** A way to the API server that can be cut. */
export async function gateway(finished, host = "127.0.0.1") {
  const sockets = new Set();
  const server = createServer((socket) => {
    const onward = connect(6443, "127.0.0.1");
    for (const end of [socket, onward]) {
      sockets.add(end.on("error", () => {}));
      end.once("close", () => [socket, onward].map((each) => sockets.delete(each.destroy())));
    }
    socket.pipe(onward).pipe(socket);
  });
  const open = (port) => new Promise((resolve) => server.listen(port, host, resolve));
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  await open(0);
  finished(close);
  const { port } = server.address();
  return { url: `https://${host}:${port}`, port, close, open: () => open(port) };
}
