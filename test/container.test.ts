// The parts of the container backends that need no engine. test/engines/ has the rest.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { chooseBackend } from "../src/backends/choose.ts";
import { INSTALL_COMMAND, unfitImage } from "../src/backends/container/install.ts";
import { Link } from "../src/backends/container/link.ts";
import { refuseUnenforceable } from "../src/backends/docker/checks.ts";
import { DEFAULT_IMAGE } from "../src/backends/docker/default-image.ts";
import { findEndpoint } from "../src/backends/docker/endpoint.ts";
import { withMounting } from "../src/backends/docker/mounting.ts";
import { Cluster } from "../src/backends/kubernetes/cluster.ts";
import { CONTAINER } from "../src/backends/kubernetes/exec.ts";
import { awaitRunning } from "../src/backends/kubernetes/pod-state.ts";
import { UNCONFINED } from "../src/backends/policy/confinement.ts";
import { createSpaces } from "../src/index.ts";
import { deferred } from "../src/protocol/deadline.ts";
import { FrameReader, FrameWriter } from "../src/protocol/frames.ts";
import { MAX_CHANNELS, WINDOW } from "../src/protocol/steward.ts";
import { exec, folder } from "./support.ts";

/** A link whose steward is the test. */
function scripted() {
  const [reader, heard, connections, closed] = [new FrameReader(), [], [], deferred()];
  const write = (chunk, _, done) => {
    for (const { head, size } of reader.push(chunk)) heard.push({ ...JSON.parse(head), size });
    done();
  };
  const stream = new Duplex({ read() {}, write });
  new Link(stream, { onConnection: (made) => connections.push(made), onMessage() {}, onClose: closed.resolve });
  const say = (head, body?) => {
    const frames = new FrameWriter();
    frames.add(head, body);
    stream.emit("data", frames.take());
  };
  say({ type: "open", channel: 0 });
  const sent = (channel) => heard.reduce((sum, frame) => sum + (frame.channel === channel ? frame.size : 0), 0);
  return { say, heard, sent, connections, closed: closed.promise };
}

describe("a link to a steward", () => {
  const full = [{ type: "data", channel: 0 }, new Uint8Array(WINDOW)];

  test("sends no more than it has credit for, and one connection does not hold up another", async () => {
    const { say, sent, connections } = scripted();
    say({ type: "open", channel: 1 });
    connections[0].write(Buffer.alloc(3 * WINDOW));
    connections[1].write("quick");
    await expect.poll(() => [sent(0), sent(1)]).toEqual([WINDOW, 5]);
    say({ type: "credit", channel: 0, bytes: 7 });
    await expect.poll(() => sent(0)).toBe(WINDOW + 7);
  });

  test("gives credit as its reader takes the bytes, and keeps those that came before a close", async () => {
    const { say, heard, connections } = scripted();
    say(...full);
    await new Promise(setImmediate);
    expect(heard).toEqual([]);
    const [reading, closing] = [buffer(connections[0]), once(connections[0], "close")];
    await expect.poll(() => heard).toMatchObject([{ type: "credit", bytes: WINDOW }]);
    say(...full);
    say({ type: "close", channel: 0 });
    expect((await reading).length).toBe(2 * WINDOW);
    await closing;
  });

  test("keeps what arrives a byte at a time in few pieces, and in order", async () => {
    const { say, connections } = scripted();
    const bytes = Buffer.from(Array.from({ length: 10_000 }, (_, index) => index % 251));
    for (const byte of bytes) say({ type: "data", channel: 0 }, Uint8Array.of(byte));
    const pieces = [];
    connections[0].on("data", (piece) => pieces.push(piece));
    await expect.poll(() => Buffer.concat(pieces).equals(bytes)).toBe(true);
    expect(pieces.length).toBeLessThan(1100);
  });

  test("turns away connections past its limit", async () => {
    const { say, heard, connections } = scripted();
    for (let channel = 1; channel <= MAX_CHANNELS; channel++) say({ type: "open", channel });
    await expect.poll(() => heard).toMatchObject([{ type: "close", channel: MAX_CHANNELS }]);
    expect(connections).toHaveLength(MAX_CHANNELS);
  });

  test.each([
    ["sent too much", [full, full]],
    ["too large", [[full[0], new Uint8Array(WINDOW + 1)]]],
    ["too much credit", [[{ type: "credit", channel: 0, bytes: 1 }]]],
    ["opened twice", [[{ type: "open", channel: 0 }]]],
    ["wrong shape", [[{ type: "breach", breach: "other" }]]],
  ])("ends with the violation: %s", async (violation, frames) => {
    const { say, closed } = scripted();
    for (const frame of frames) say(...frame);
    expect(await closed).toContain(violation);
  });
});

test("the engine is found by DOCKER_HOST, then the context, then the usual sockets", () => {
  const settings = folder();
  const find = (env = {}) => findEndpoint({ DOCKER_CONFIG: settings, ...env }, [`${settings}/a`, `${settings}/b`]);
  expect(find()).toBeUndefined();
  writeFileSync(`${settings}/b`, "");
  expect(find().address).toEqual({ path: `${settings}/b` });

  const id = createHash("sha256").update("far").digest("hex");
  for (const part of [`meta/${id}`, `tls/${id}/docker`]) mkdirSync(`${settings}/contexts/${part}`, { recursive: true });
  writeFileSync(`${settings}/contexts/meta/${id}/meta.json`, '{"Endpoints": {"docker": {"Host": "tcp://[::1]"}}}');
  writeFileSync(`${settings}/contexts/tls/${id}/docker/ca.pem`, "authority");
  writeFileSync(`${settings}/config.json`, '\uFEFF{"currentContext": "far"}\r\n');
  const tls = { ca: Buffer.from("authority"), rejectUnauthorized: true };
  expect(find()).toMatchObject({ address: { host: "::1", port: 2376 }, tls });
  expect(find({ DOCKER_CONTEXT: "default" }).origin).toBe("its usual place");
  expect(() => find({ DOCKER_CONTEXT: "other" })).toThrow('no context "other"');

  expect(find({ DOCKER_HOST: "npipe:////./pipe/engine" }).address).toEqual({ path: "\\\\.\\pipe\\engine" });
  expect(find({ DOCKER_HOST: "localhost:80" })).toMatchObject({
    address: { host: "localhost", port: 80 },
    tls: undefined,
  });
  expect(() => find({ DOCKER_HOST: "ssh://me@far.test" })).toThrow("ssh -NL");
});

test("a limit that the engine has no cgroup for is refused, if it was asked for", () => {
  const check = (limits, info) => () => refuseUnenforceable({ limits, mounts: [] }, info);
  expect(check({ cpus: 1 }, { MemoryLimit: true })).toThrow("cannot enforce limits.cpus");
  expect(check({ cpus: 1 }, { CpuCfsQuota: true })).not.toThrow();
});

/** A server that gives each request what `answer` does: a body, or a status, a body and headers. */
async function mock(address, answer) {
  const server = createServer((request, response) => {
    const given = answer(request);
    const [status, body, headers] = Array.isArray(given) ? given : [200, given];
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
  });
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(address), "listening");
  return server;
}

/** Gives the paths that it is asked for. */
async function mockEngine(answers) {
  const [path, asked] = [`${folder()}/engine.sock`, []];
  await mock({ path }, ({ url }) => asked.push(url) && (answers[url.replace(/^\/v[\d.]+|\?.*/g, "")] ?? { Id: "1" }));
  vi.stubEnv("DOCKER_HOST", `unix://${path}`);
  onTestFinished(() => vi.unstubAllEnvs());
  return asked;
}

const planOn = (options, limits = {}) => chooseBackend({ image: "mine", ...options }).plan({ mounts: [], limits });

test.each([
  ["1.12", "1.41", "1.41"],
  ["1.44", "1.56", "1.51"],
  ["1.60", "1.100", "1.60"],
])("an engine with the API's versions %s to %s is asked in %s", async (MinAPIVersion, ApiVersion, chosen) => {
  const asked = await mockEngine({ "/version": { MinAPIVersion, ApiVersion }, "/info": { OSType: "windows" } });
  await expect(planOn()).rejects.toThrow("Docker runs windows containers");
  expect(asked).toEqual(["/version", `/v${chosen}/info`]);
});

test("a build that fails after the status 200 gives its cause, and the command to run", async () => {
  await mockEngine({
    "/info": { OSType: "linux" },
    [`/images/${DEFAULT_IMAGE}/json`]: [404, { message: "No such image" }],
    "/build": { errorDetail: { message: "toomanyrequests: log in" } },
  });
  await expect(planOn({ backend: "docker", image: undefined })).rejects.toThrow(/built: toomanyrequests.*docker build/);
});

test("what Podman would ignore is refused, and on cgroup v2 its controllers decide", async () => {
  const runtimes = { DefaultRuntime: "crun", Runtimes: { crun: {}, runsc: {} } };
  const cgroups = { CgroupVersion: "2", MemoryLimit: true, PidsLimit: true, CpuCfsQuota: false };
  await mockEngine({
    "/info": { OSType: "linux", BuildahVersion: "1.39", ...runtimes, ...cgroups },
    "/libpod/info": { host: { cgroupControllers: ["cpu", "memory"] } },
  });
  await expect(planOn({ runtime: "runsc" })).rejects.toThrow('Podman cannot enforce the runtime "runsc"');
  await expect(planOn({}, { processes: 50 })).rejects.toThrow("cannot enforce limits.processes");
  await expect(planOn({ runtime: "crun" }, { cpus: 1 })).rejects.toThrow("Podman 4.9 or later");
});

test("a cluster is asked again when it is busy or a quota was raced for, and its lists are read to the end", async () => {
  const busy = [429, { message: "Too many requests" }, { "retry-after": "0" }];
  const raced = [
    409,
    { message: 'Operation cannot be fulfilled on resourcequotas "all": the object has been modified' },
  ];
  const pod = (name) => ({ apiVersion: "v1", kind: "Pod", metadata: { name } });
  const page = (name, next) => ({ ...pod(), kind: "PodList", metadata: { continue: next }, items: [pod(name)] });
  const answers = [];
  const server = await mock({ host: "127.0.0.1", port: 0 }, ({ url }) => {
    if (url === "/api/v1") return { resources: [{ kind: "Pod", name: "pods", namespaced: true }] };
    return answers.shift() ?? (url.includes("continue=more") ? page("b") : page("a", "more"));
  });
  const kubeconfig = `${folder()}/config`;
  const clusters = [
    { name: "a", cluster: { server: `http://127.0.0.1:${server.address().port}`, "insecure-skip-tls-verify": true } },
  ];
  writeFileSync(kubeconfig, JSON.stringify({ clusters, contexts: [{ name: "a", context: { cluster: "a" } }] }));
  const cluster = await Cluster.open({ kubeconfig, context: "a" });

  answers.push(busy, raced, [503, {}, { "retry-after": "0" }], pod("made"));
  expect(await cluster.create("Pod", "made", {})).toMatchObject(pod("made"));
  answers.push([403, { message: "exceeded quota: all" }]);
  await expect(cluster.create("Pod", "more", {})).rejects.toThrow("raise the namespace's quota");
  answers.push(...Array(11).fill(busy));
  await expect(cluster.read("Pod", "made")).rejects.toThrow("Too many requests. Try again.");
  expect(await cluster.list("Pod")).toMatchObject([pod("a"), pod("b")]);
  server.close().closeAllConnections();
  await expect(cluster.list("Pod")).rejects.toThrow(/cannot be reached: connect ECONNREFUSED/);
});

test("a start waits for a node that limits its pulls, and not for an image that is missing", async () => {
  const waiting = (reason, message) => ({ waiting: { reason, message } });
  const start = (...states) => {
    const status = () => ({ podIP: "10.0.0.1", containerStatuses: [{ name: CONTAINER, state: states.shift() }] });
    const patience = { scheduleTimeout: Infinity, startTimeout: 20_000 };
    return awaitRunning({ read: async () => ({ status: status() }) }, "pod", patience);
  };
  const backOff = waiting("ImagePullBackOff", 'Back-off pulling image "a"');
  const pod = await start(waiting("ErrImagePull", "pull QPS exceeded"), backOff, { running: {} });
  expect(pod.status.containerStatuses[0].state).toEqual({ running: {} });
  await expect(start(backOff, waiting("ErrImagePull", "not found"))).rejects.toThrow("(ErrImagePull): not found");
  const withCause = waiting("ImagePullBackOff", 'Back-off pulling image "a": ErrImagePull: not found');
  await expect(start(withCause)).rejects.toThrow("cannot get the image");
});

test("Podman gets folders in memory in its own terms, and none without a size", async () => {
  const layout = {
    ...{ isPodman: true, image: { volumes: [] }, user: { uid: 7, gid: 7 }, confinement: UNCONFINED },
    ...{ tmpfs: new Map([["/workspace", 9]]), disk: new Map(), mounts: [] },
  };
  expect(await withMounting(undefined, layout, async ({ Tmpfs }) => Tmpfs)).toEqual({
    "/workspace": "size=9,U,notmpcopyup,mode=755,nosuid,nodev,exec",
    "/run": "ro",
    "/var/tmp": "ro",
  });
  const deep = { ...layout, mounts: [{ source: "/a", target: "/workspace/in/a" }] };
  await expect(withMounting(undefined, deep, async () => {})).rejects.toThrow("Podman cannot enforce limits.diskMb");
});

describe("a data folder that another backend has used", () => {
  test("keeps that one's records through a sweep, and loses only unfinished disks", async () => {
    const disks = folder();
    for (const name of ["docker", "own", "unfinished"]) mkdirSync(`${disks}/${name}`);
    for (const file of ["docker/volumes.json", "own/disk.json", "kubernetes.id"])
      writeFileSync(`${disks}/${file}`, "{}");
    await chooseBackend({ backend: "bubblewrap" }).removeDisks(disks, { except: [] });
    expect(readdirSync(disks).sort()).toEqual(["docker", "kubernetes.id"]);
  });

  test.each([
    ["bubblewrap", "a/disk.json", { image: "mine" }],
    ["docker", "a/volumes.json", { backend: "bubblewrap" }],
    ["kubernetes", "agent-spaces-volume-1/none", { backend: "bubblewrap" }],
  ])("names %s as the way to a space's files", async (maker, file, options) => {
    const disk = { folder: folder(), name: file.split("/")[0] };
    mkdirSync(`${disk.folder}/${disk.name}`);
    writeFileSync(`${disk.folder}/${file}`, "{}");
    await expect(chooseBackend(options).plan({ mounts: [], limits: {}, disk })).rejects.toMatchObject({
      code: "data_unavailable",
      fix: `They are untouched: start the host with the backend "${maker}".`,
    });
  });
});

test("options that a backend would have to ignore are refused", () => {
  expect(() => createSpaces({ backend: "bubblewrap", runtime: "runsc" })).toThrow("Bubblewrap has no");
  expect(() => createSpaces({ image: "mine", python: "python3" })).toThrow("a container cannot use");
  expect(() => createSpaces({ image: "../containers" })).toThrow("name of an image");
});

test.each([
  ["0.8.1", true],
  ["1.4.12", true],
  ["1.5.0", false],
  ["1.10.0", false],
  ["2.0.0", false],
])("whether an image with Bun %s is refused as too old: %s", async (version, isRefused) => {
  const bin = folder();
  writeFileSync(`${bin}/bun`, `#!/bin/sh\necho ${version}`, { mode: 0o755 });
  const env = { PATH: `${bin}:${process.env.PATH}` };
  const { code, stderr } = await exec(INSTALL_COMMAND[0], INSTALL_COMMAND.slice(1), { env });
  expect(code !== 0).toBe(isRefused);
  if (isRefused) expect(unfitImage("mine", stderr).message).toMatch(/mine, bun is older than 1.5. Replace it/);
});
