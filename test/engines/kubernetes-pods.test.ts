// The pod's settings, what is refused, and the faults. Each test has a namespace of its own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, rmSync } from "node:fs";
import { describe, test, vi } from "vitest";
import { findBun } from "../../src/backends/bubblewrap/programs.ts";
import { KubernetesBackend } from "../../src/backends/kubernetes/backend.ts";
import { connect, createSpaces } from "../../src/index.ts";
import { Guest } from "../../src/spaces/guest/guest.ts";
import { startServer } from "../server/support.ts";
import { startPostgres } from "../store/postgres.ts";
import { exec, outputOf, python, ROOT, resultOf, runHost } from "../support.ts";
import { apply, failureOf, firewall, gateway, image, kubectl, newFolder, newNamespace } from "./kubernetes-support.ts";

firewall("reject");
vi.setConfig({ maxConcurrency: 3, testTimeout: 300_000 });

const nameOf = ({ metadata }) => metadata.name;
const onlyPod = async (namespace) => nameOf((await namespace.pods())[0]);

async function killContainer(namespace) {
  const [{ status }] = await namespace.pods();
  const id = status.containerStatuses[0].containerID.split("//")[1];
  await exec("ctr", ["tasks", "kill", "-s", "KILL", id]);
}

const evict = async (namespace, name) =>
  kubectl(["create", "--raw", `/api/v1/namespaces/${namespace.name}/pods/${name}/eviction`, "-f-"], {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name },
  });

/** The error of a run that `fault` strikes. */
async function struck(space, fault) {
  let striking;
  const run = await space.shell("echo; sleep 100", { timeout: 100_000, onStdout: () => (striking ??= fault()) });
  await striking;
  return run.error?.message;
}

describe.concurrent("a pod", () => {
  test("is confined, has the options that were given, and logs nothing", async ({ expect, onTestFinished }) => {
    const namespace = await newNamespace(onTestFinished);
    await apply({ apiVersion: "node.k8s.io/v1", kind: "RuntimeClass", metadata: { name: "plain" }, handler: "runc" });
    const tolerations = [{ key: "spaces", operator: "Exists", effect: "NoSchedule" }];
    const nodeSelector = { "kubernetes.io/hostname": "node" };
    const kubernetes = { tolerations, nodeSelector, imagePullSecrets: ["registry"], labels: { team: "a" } };
    const spaces = namespace.spaces({ runtime: "plain", kubernetes });
    const space = await spaces.create({ limits: { cpus: 0.5, memoryMb: 256, diskMb: 16 } });
    const [{ metadata, spec }, ...others] = await namespace.pods();
    expect(others).toEqual([]);
    expect(metadata.labels.team).toBe("a");
    expect(spec).toMatchObject({
      runtimeClassName: "plain",
      nodeSelector,
      tolerations: expect.arrayContaining(tolerations),
      imagePullSecrets: [{ name: "registry" }],
      containers: [{ resources: { limits: { cpu: "500m", memory: "352Mi" } } }],
    });

    expect(await outputOf(space, "grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status")).toMatch(
      /\s0+\n.*1\n.*2\n/,
    );
    expect(await outputOf(space, "id -u; stat -c '%U %a' .")).toBe(`${spec.securityContext.runAsUser}\nspace 755\n`);
    expect(
      await outputOf(space, "grep -c serviceaccount /proc/mounts; grep -zc '^KUBERNETES.*=.' /proc/1/environ; :"),
    ).toBe("0\n0\n");
    expect((await space.shell("touch /usr/a")).stderr).toContain("Read-only file system");
    await space.shell("for to in /proc/1/fd/[12] /dev/termination-log /dev/std{out,err}; do echo noise >$to; done");
    expect(await namespace.run("logs", metadata.name)).toBe("");
    expect(await failureOf(spaces.create({ limits: { processes: 64 } }))).toMatch(/^limit_unenforceable.*podPidsLimit/);
    await space.close();
    await expect.poll(namespace.leftovers).toEqual([]);
  });

  test("holds a space to its limits, and outlasts what its code kills", async ({ expect, onTestFinished }) => {
    const namespace = await newNamespace(onTestFinished);
    const limits = { memoryMb: 128, diskMb: 8, processes: 64 };
    const space = await namespace.spaces().create({ limits, files: { kept: "yes" } });
    expect((await space.run("data = b'x' * 2**29", python)).error.name).toBe("MemoryLimitError");
    expect((await space.shell("head -c 9M /dev/zero >big; s=$?; rm big; exit $s")).error.message).toContain(
      "its limit is 8 MB",
    );
    const forks = `import os, signal
made = []
try:
    while len(made) < 100: made.append(os.fork() or signal.pause())
except BlockingIOError: pass
for pid in made: os.kill(pid, 9); os.waitpid(pid, 0)
len(made)`;
    expect(await resultOf(space, forks, python)).toBeLessThan(64);
    for (const command of ["kill -INT 1; kill -KILL -1", "kill -STOP -1"]) {
      await space.shell(command, { timeout: 1000 });
      expect(await outputOf(space, "cat kept")).toBe("yes");
    }
  });

  test("is never made for what it cannot enforce", async ({ expect, onTestFinished }) => {
    const namespace = await newNamespace(onTestFinished);
    const spaces = namespace.spaces();
    const refusals = [
      [{ mounts: [{ source: newFolder(), target: "/data" }] }, /^invalid_mount.*`files`/],
      [{ policy: { commands: { deny: ["curl"] } } }, /^policy_unenforceable: policy.commands/],
      [{ policy: { files: { readOnly: ["a"] } } }, /^policy_unenforceable: policy.files/],
    ];
    for (const [options, error] of refusals) expect(await failureOf(spaces.create(options))).toMatch(error);
    expect(await failureOf(namespace.spaces({ image: undefined }).create())).toContain("needs `image`");
    expect(() => createSpaces({ kubernetes: {} })).toThrow('choose the backend "kubernetes"');
    expect(() => namespace.spaces({ kubernetes: { namespce: "a" } })).toThrow("namespace");
    expect(await namespace.leftovers()).toEqual([]);
  });
});

describe.concurrent("a start that fails names the cause and leaves nothing", () => {
  const soon = { scheduleTimeout: 1000 };
  test.for([
    [
      "a missing image",
      { image: "localhost/none:1", kubernetes: { imagePullPolicy: "Never" } },
      /image "localhost\/none:1"/,
    ],
    ["an image with no Bun", { image: process.env.TEST_IMAGE_BUSYBOX }, /could not start: .*"bun".*not found/],
    ["no node", { kubernetes: { ...soon, nodeSelector: { gpu: "yes" } } }, /cannot be scheduled: .*selector/],
    ["an unknown runtime", { runtime: "none" }, /RuntimeClass "none" not found/],
    ["a runtime that the node lacks", { runtime: "absent", kubernetes: soon }, /cannot be set up: .*"absent"/],
    ["missing permissions", { kubernetes: { namespace: "default" } }, /cannot create resource "jobs".*rbac\.yaml/],
    ["an unknown context", { kubernetes: { context: "other" } }, /"other" names no cluster \(contexts: test\)/],
  ])("%s", async ([, options, error], { expect, onTestFinished }) => {
    if (options.runtime === "absent")
      await apply({
        apiVersion: "node.k8s.io/v1",
        kind: "RuntimeClass",
        metadata: { name: "absent" },
        handler: "absent",
      });
    const namespace = await newNamespace(onTestFinished);
    expect(await failureOf(namespace.spaces(options).create())).toMatch(error);
    await expect.poll(namespace.leftovers).toEqual([]);
  });

  test("no permission to exec, until it is granted", async ({ expect, onTestFinished }) => {
    const namespace = await newNamespace(onTestFinished);
    const spaces = namespace.spaces();
    await namespace.run("patch", "role/agent-spaces", "--type=json", '-p=[{"op": "remove", "path": "/rules/1"}]');
    expect(await failureOf(spaces.create())).toMatch(/refused to .*pods\/exec.*rbac\.yaml/);
    await expect.poll(namespace.leftovers).toEqual([]);
    await namespace.run("apply", "-f", `${ROOT}deploy/kubernetes/rbac.yaml`);
    expect((await spaces.status()).checks.filter(({ ok }) => !ok)).toEqual([]);
  });
});

describe.concurrent("a space that is not stored", () => {
  test("ends with the cause when its pod does, and the next one works", async ({ expect, onTestFinished }) => {
    const namespace = await newNamespace(onTestFinished);
    const spaces = namespace.spaces();
    // On cgroup v2 the kernel ends the whole container once it has killed one process for memory.
    async function exhaust() {
      const hog = "kill -STOP -1; python3 -c 'data = b\"x\" * 2**29'; :";
      await namespace.run("exec", await onlyPod(namespace), "--", "bash", "-c", hog);
      await killContainer(namespace);
    }
    const faults = [
      [async () => evict(namespace, await onlyPod(namespace)), /was evicted: Eviction API/],
      [() => namespace.run("delete", "pod", "-lagent-spaces/role=space"), /was deleted/],
      [() => killContainer(namespace), /killed from outside, by signal 9/],
      [exhaust, /ran out of memory/],
    ];
    for (const [fault, cause] of faults) {
      const space = await spaces.create({ limits: { memoryMb: 128, diskMb: 8 } });
      expect(await struck(space, fault)).toMatch(cause);
      expect(await failureOf(space.run("1"))).toMatch(cause);
      await expect.poll(namespace.leftovers).toEqual([]);
    }
  });

  test("keeps its files through a short outage of the API server", async ({ expect, onTestFinished }) => {
    const namespace = await newNamespace(onTestFinished);
    const api = await gateway(onTestFinished);
    const spaces = namespace.spaces({ kubernetes: { kubeconfig: namespace.kubeconfig(api.url) } });
    const [kept, closed] = await Promise.all([spaces.create({ files: { kept: "yes" } }), spaces.create()]);
    api.close();
    expect(await failureOf(spaces.create())).toMatch(/API server at https:.* cannot be reached: .*ECONNREFUSED/);
    await closed.close();
    await api.open();
    await expect.poll(async () => (await kept.shell("cat kept")).stdout).toBe("yes");
    await expect.poll(namespace.pods).toHaveLength(1);
  });
});

describe.concurrent("a stored space", () => {
  test("in a pod outlasts an outage and its container, and says when its files are gone", async (context) => {
    const { expect, onTestFinished } = context;
    const namespace = await newNamespace(onTestFinished);
    const api = await gateway(onTestFinished);
    const spaces = namespace.spaces({ data: newFolder(), kubernetes: { kubeconfig: namespace.kubeconfig(api.url) } });
    const space = await spaces.create({ files: { kept: "yes" } });
    expect(await struck(space, api.close)).toMatch(/API server .* cannot be reached/);
    await api.open();
    expect(await struck(space, () => killContainer(namespace))).toMatch(/killed from outside.*files are kept/);
    expect(await outputOf(space, "cat kept; sleep 777 &>/dev/null &")).toBe("yes");

    const pod = await onlyPod(namespace);
    const sleepers = async () => (await namespace.run("exec", pod, "--", "ps", "-eoargs")).includes("sleep 777");
    await expect.poll(sleepers).toBe(true);
    await space.sleep();
    expect(await sleepers()).toBe(false);

    // A node that restarts keeps the pod and empties its memory.
    await namespace.run("exec", pod, "--", "find", "/workspace", "/opt/space-disk", "-mindepth", "1", "-delete");
    expect(await failureOf(space.run("1"))).toMatch(/^data_unavailable: .*come back empty/);
    await namespace.run("delete", "pod", pod);
    expect(await failureOf(space.files.list())).toMatch(
      /^data_unavailable: .*files are gone.*was deleted.*storageClass/,
    );
    await space.close();
    await expect.poll(namespace.leftovers).toEqual([]);
  });

  test("in a volume outlasts its pod and its host, and sleeps with no pod", async ({ expect, onTestFinished }) => {
    const namespace = await newNamespace(onTestFinished);
    const matchExpressions = [{ key: "kubernetes.io/hostname", operator: "Exists" }];
    await apply({
      apiVersion: "v1",
      kind: "PersistentVolume",
      metadata: { name: "one" },
      spec: {
        storageClassName: "local",
        capacity: { storage: "1Gi" },
        accessModes: ["ReadWriteOnce"],
        local: { path: newFolder() },
        nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
      },
    });
    const options = { data: newFolder(), kubernetes: { storageClass: "local" } };
    const first = namespace.spaces(options);
    const space = await first.create({ limits: { diskMb: 8 }, files: { kept: "yes" } });
    await outputOf(space, "echo home >~/kept");
    expect(await failureOf(space.files.write("big", new Uint8Array(9 << 20)))).toMatch(/^disk_full/);
    expect(await struck(space, async () => evict(namespace, await onlyPod(namespace)))).toMatch(
      /evicted.*files are kept/,
    );
    expect(await outputOf(space, "cat kept")).toBe("yes");
    await first.close();
    await expect.poll(namespace.leftovers).toEqual([expect.stringMatching(/^persistentvolumeclaim/)]);

    const found = await namespace.spaces(options).get(space.id);
    expect(await outputOf(found, "cat kept ~/kept")).toBe("yeshome\n");
    await found.close();
    await expect.poll(namespace.leftovers).toEqual([]);
  });

  test("is taken from an older host by its disk's name, and swept only by its own folder", async (context) => {
    const { expect, onTestFinished } = context;
    const namespace = await newNamespace(onTestFinished);
    const older = await namespace.spaces({ data: newFolder() }).create({ files: { kept: "yes" } });
    const name = await onlyPod(namespace);
    const [backend, folder] = [new KubernetesBackend(namespace.options()), newFolder()];
    async function start(disk) {
      const guest = await Guest.start(await backend.plan({ mounts: [], limits: {}, disk }), {}, []);
      onTestFinished(() => guest.destroy());
      return guest;
    }
    let newer;
    expect(await struck(older, async () => (newer = await start({ folder, name })))).toMatch(
      /taken over by another host/,
    );
    await older.sleep();
    const seen = await namespace.run("exec", name, "--", "bash", "-c", "cat /workspace/kept; ps -eoargs");
    expect(seen).toMatch(/^yes.*supervisor\.cjs/s);
    expect(seen).not.toContain("sleep 100");
    expect(newer.failure).toBeUndefined();

    const [named, orphan] = await Promise.all([start({ folder }), start({ folder }), start({ folder })]);
    const [kept, swept] = [await named.sandbox.claimDisk(), await orphan.sandbox.claimDisk()];
    const before = (await namespace.pods()).map(nameOf);
    await backend.removeDisks(folder, { except: [kept] });
    expect(before).toHaveLength(4);
    expect((await namespace.pods()).map(nameOf)).toEqual(before.filter((pod) => pod !== swept));
  });

  test("that is closed in a copy of a data folder loses its pod only if the original is gone", async (context) => {
    const { expect, onTestFinished } = context;
    const namespace = await newNamespace(onTestFinished);
    const [data, copy, restored] = [newFolder(), newFolder(), newFolder()];
    const original = namespace.spaces({ data });
    const { id } = await original.create();
    const name = await onlyPod(namespace);
    await original.close();
    for (const other of [copy, restored]) cpSync(data, other, { recursive: true });

    const second = namespace.spaces({ data: copy });
    await (await second.get(id)).close();
    await (await second.create()).close();
    await expect.poll(async () => (await namespace.pods()).map(nameOf)).toEqual([name]);
    rmSync(`${data}/disks`, { recursive: true });
    await (await namespace.spaces({ data: restored }).get(id)).close();
    await expect.poll(() => namespace.pods()).toEqual([]);
  });

  test("alone is left when its host is killed and none returns", async ({ expect, onTestFinished }) => {
    const namespace = await newNamespace(onTestFinished);
    const options = namespace.options({ pool: 1, kubernetes: { collectAfter: 15_000 } });
    const data = newFolder();
    const program = `import { createSpaces } from "agent-spaces";
      const options = ${JSON.stringify(options)};
      await createSpaces({ ...options, pool: 0 }).create();
      const spaces = createSpaces({ ...options, data: "${data}" });
      const { id } = await spaces.create({ files: { kept: "yes" } });
      while ((await spaces.stats()).warm === 0) await new Promise((resolve) => setTimeout(resolve, 100));
      console.log(id);
      process.stdin.resume();`;
    const host = spawn(process.execPath, ["--input-type=module", "-e", program], {
      cwd: ROOT,
      stdio: ["pipe", "pipe", "inherit"],
    });
    onTestFinished(() => void host.kill("SIGKILL"));
    const [printed] = await Promise.race([once(host.stdout, "data"), once(host, "exit")]);
    const id = String(printed).trim();
    expect(host.exitCode).toBeNull();
    const deadlines = async () => (await namespace.get("jobs")).map(({ spec }) => spec.activeDeadlineSeconds > 15);
    await expect.poll(deadlines).toEqual([true, true]);
    expect(await namespace.pods()).toHaveLength(3);
    host.kill("SIGKILL");
    await expect.poll(namespace.leftovers).toEqual([expect.stringMatching(/^pod\/agent-spaces-space/)]);
    expect(await (await namespace.spaces({ data }).get(id)).files.read("kept")).toBe("yes");
  });
});

test.concurrent.for([
  ["Node", undefined],
  ["Bun", [findBun()]],
])("a host on %s that has warm pods exits by itself", async ([, runtime], { expect, onTestFinished }) => {
  const options = (await newNamespace(onTestFinished)).options({ pool: 1, image: process.env.TEST_IMAGE_MINIMAL });
  const program = `const space = await createSpaces(${JSON.stringify(options)}).create();
    await space.files.write("big", new Uint8Array(4e6));
    console.log((await space.files.readBytes("big")).length + " bytes");`;
  expect(await runHost(program, { runtime })).toEqual({ code: 0, stdout: "4000000 bytes\n", stderr: "" });
});

test("a replica takes over a killed one's space, with its files and its approval", async (context) => {
  const { expect, onTestFinished } = context;
  const namespace = await newNamespace(onTestFinished);
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const kubernetes = JSON.stringify(namespace.options().kubernetes);
  async function replica(shared) {
    const server = await startServer({
      ...shared,
      tools: "export default { pay: tool({ needsApproval: true, execute: () => 'paid' }) };",
      args: ["--backend", "kubernetes", "--image", image, "--kubernetes", kubernetes, "--pool", 0],
    });
    onTestFinished(() => server.close());
    return server;
  }
  const shared = { data: newFolder(), database: await postgres.database() };
  const [first, second] = await Promise.all([replica(shared), replica(shared)]);
  const space = await connect(first.url, { apiKey: first.key }).create({ files: { kept: "yes" } });
  const waiting = await space.run("[pay(), read_file('kept')]");
  expect(waiting.status).toBe("waiting");
  const pod = await onlyPod(namespace);

  await first.kill();
  const found = await vi.waitFor(() => connect(second.url, { apiKey: second.key }).get(space.id), 60_000);
  const [{ id }] = await found.approvals();
  expect(await found.resume(waiting.id, { [id]: true })).toMatchObject({ result: ["paid", "yes"] });
  expect((await namespace.pods()).map(nameOf)).toEqual([pod]);
  await found.close();
  expect(await namespace.pods()).toEqual([]);
});
