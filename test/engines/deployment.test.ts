// The server's image, built from deploy/Dockerfile, under the Compose file and under the manifests.
import { execFileSync } from "node:child_process";
import { cpSync, writeFileSync } from "node:fs";
import { createServer, connect as dial } from "node:net";
import { beforeAll, expect, onTestFailed, onTestFinished, test, vi } from "vitest";
import { connect } from "../../src/index.ts";
import { startPostgres } from "../store/postgres.ts";
import { exec, folder, python, ROOT, resultOf } from "../support.ts";
import { KEY, output, runOver } from "./deployment/support.ts";
import { apply, firewall, gateway, kubectl, NODE } from "./kubernetes-support.ts";

const { DOCKER_HOST, TEST_IMAGE, TEST_NODE_IMAGES } = process.env;

beforeAll(async () => {
  await output("docker", "load", "--input", TEST_NODE_IMAGES);
  // The client may lack the buildx plugin.
  vi.stubEnv("DOCKER_BUILDKIT", "0");
  const bases = ["--build-arg=NODE_IMAGE=localhost/node:run", "--build-arg=BUILD_IMAGE=localhost/node:build"];
  await output("docker", "build", "--file=deploy/Dockerfile", ...bases, "--tag=agent-spaces", ".");
}, 900_000);

test("Compose runs code in containers beside the server, and keeps keys and files when it is made anew", async () => {
  const compose = (...args) => output("docker-compose", "--file=deploy/compose.yaml", ...args);
  const inside = (...command) => compose("exec", "-T", "server", ...command);
  await expect(compose("config")).rejects.toThrow("AGENT_SPACES_API_KEY");
  vi.stubEnv("AGENT_SPACES_API_KEY", KEY);
  vi.stubEnv("AGENT_SPACES_FLAGS", `--image ${TEST_IMAGE}`);
  vi.stubEnv("DOCKER_SOCKET", new URL(DOCKER_HOST).pathname);
  onTestFinished(() => compose("down", "--volumes"));
  // The published port is on the engine's own loopback.
  const curl = (...args) => output("docker", "run", "--rm", "--network=host", TEST_IMAGE, "curl", ...args);

  await compose("up", "--no-build", "--wait");
  const space = await runOver(curl, "http://127.0.0.1:7878").inNewSpace();
  expect(
    await space("import os; open('kept', 'w').write('yes'); os.path.exists('/var/run/docker.sock')", "python"),
  ).toBe(false);
  await inside("agent-spaces", "keys", "create", "second");

  await compose("down");
  await expect.poll(() => output("docker", "ps", "--all", "--quiet")).toBe("");
  await compose("up", "--no-build", "--wait");
  expect(await space("read_file('kept')")).toBe("yes");
  expect(await inside("agent-spaces", "keys", "list")).toContain("second");
}, 300_000);

/** A new database's URL, as a pod reaches it. */
async function databaseForPods() {
  const postgres = await startPostgres();
  const server = createServer((socket) => {
    const onward = dial(postgres.socket).on("error", () => socket.destroy());
    socket.on("error", () => onward.destroy());
    socket.pipe(onward).pipe(socket);
  }).listen(5432, NODE);
  onTestFinished(() => postgres.close().then(() => void server.close()));
  return `postgres://postgres@${NODE}/postgres`;
}

/** What a user changes, and the API server's address, since this cluster has no Service addresses. */
function overlay(apiPort) {
  const place = folder();
  cpSync(`${ROOT}deploy/kubernetes`, `${place}/base`, { recursive: true });
  const env = [
    { name: "KUBERNETES_SERVICE_HOST", value: NODE },
    { name: "KUBERNETES_SERVICE_PORT", value: String(apiPort) },
  ];
  const patch = env.map((value) => ({ op: "add", path: "/spec/template/spec/containers/0/env/-", value }));
  const literals = [`SPACE_IMAGE=${TEST_IMAGE}`];
  const kustomization = {
    resources: ["base"],
    images: [{ name: "registry.example.com/agent-spaces", newName: "localhost/server" }],
    configMapGenerator: [{ name: "agent-spaces", namespace: "agent-spaces", behavior: "merge", literals }],
    patches: [{ target: { kind: "Deployment" }, patch: JSON.stringify(patch) }],
  };
  writeFileSync(`${place}/kustomization.yaml`, JSON.stringify(kustomization));
  return place;
}

function sharedVolume() {
  const onNode = { key: "kubernetes.io/hostname", operator: "In", values: ["node"] };
  const spec = {
    capacity: { storage: "20Gi" },
    accessModes: ["ReadWriteMany"],
    local: { path: folder() },
    nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [onNode] }] } },
  };
  return { apiVersion: "v1", kind: "PersistentVolume", metadata: { name: "shared" }, spec };
}

test("the manifests give two replicas that answer for one space, which outlasts its owner", async () => {
  const own = (...args) => kubectl(["--namespace=agent-spaces", ...args]);
  const replicas = async () => JSON.parse(await own("get", "pods", "-ojson")).items;
  execFileSync("sh", ["-ec", "docker tag agent-spaces $0; docker save $0 | ctr images import -", "localhost/server:1"]);
  await apply(sharedVolume());
  const applied = await exec("kubectl", ["apply", "-k", overlay((await gateway(onTestFinished, NODE)).port)]);
  expect(applied).toMatchObject({ code: 0, stderr: "" });
  onTestFailed(async () =>
    console.error(await own("logs", "-lapp.kubernetes.io/name", "--tail=30"), await own("get", "events")),
  );

  // The replicas wait for their Secret, by when the firewall knows them from spaces.
  await expect.poll(async () => (await replicas()).filter(({ status }) => status.podIP)).toHaveLength(2);
  const pods = await replicas();
  firewall(`ip saddr != { ${pods.map(({ status }) => status.podIP)} } reject`);
  const secret = { "database-url": await databaseForPods(), "api-key": KEY, "data-key": "data-key-0123456789abcdef" };
  const literals = Object.entries(secret).map(([name, value]) => `--from-literal=${name}=${value}`);
  await own("create", "secret", "generic", "agent-spaces", ...literals);
  await expect.poll(() => own("get", "deployment", "-ojsonpath={..readyReplicas}"), { timeout: 180_000 }).toBe("2");
  await expect.poll(() => own("get", "endpointslices", "-ojsonpath={..conditions.ready}")).toBe("true true");

  const [first, second] = pods.map(({ status }) => connect(`http://${status.podIP}:7878`, { apiKey: KEY }));
  const made = await first.create();
  expect(await resultOf(made, "n = open('kept', 'w').write('yes'); n", python)).toBe(3);
  const space = await second.get(made.id);
  expect(await resultOf(space, "n", python)).toBe(3);
  expect((await fetch(`http://${pods[0].status.podIP}:7878/openapi.json`)).status).toBe(200);

  await own("delete", "pod", pods[0].metadata.name, "--wait=false");
  await expect
    .poll(async () => (await replicas()).map(({ metadata }) => metadata.uid))
    .not.toContain(pods[0].metadata.uid);
  expect(await resultOf(space, "read_file('kept')")).toBe("yes");

  const may = async (namespace, ...what) =>
    (
      await exec("kubectl", [
        "auth",
        "can-i",
        ...what,
        "-n",
        namespace,
        "--as=system:serviceaccount:agent-spaces:agent-spaces",
      ])
    ).code === 0;
  expect([
    await may("spaces", "create", "pods"),
    await may("agent-spaces", "create", "pods"),
    await may("agent-spaces", "get", "secrets"),
  ]).toEqual([true, false, false]);
}, 600_000);
