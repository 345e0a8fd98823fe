// The parts of the container backends that need no engine. test/engines/ has the rest.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { chooseBackend } from "../src/backends/choose.ts";
import { Link } from "../src/backends/container/link.ts";
import { refuseUnenforceable } from "../src/backends/docker/checks.ts";
import { findEndpoint } from "../src/backends/docker/endpoint.ts";
import { withMounting } from "../src/backends/docker/mounting.ts";
import { UNCONFINED } from "../src/backends/policy/confinement.ts";
import { createSpaces } from "../src/index.ts";
import { deferred } from "../src/protocol/deadline.ts";
import { FrameReader, FrameWriter } from "../src/protocol/frames.ts";
import { MAX_CHANNELS, WINDOW } from "../src/protocol/steward.ts";
import { folder } from "./support.ts";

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

test("what Podman would ignore is refused", async () => {
  const path = `${folder()}/podman.sock`;
  const info = { OSType: "linux", BuildahVersion: "1.39", DefaultRuntime: "crun", Runtimes: { crun: {}, runsc: {} } };
  const answer = (request, response) => response.end(JSON.stringify(request.url === "/info" ? info : { Id: "1" }));
  const server = createServer(answer).listen(path);
  onTestFinished(() => {
    server.close();
    vi.unstubAllEnvs();
  });
  await once(server, "listening");
  vi.stubEnv("DOCKER_HOST", `unix://${path}`);
  const plan = (runtime) => chooseBackend({ image: "mine", runtime }).plan({ mounts: [], limits: {} });
  await expect(plan("runsc")).rejects.toThrow('Podman cannot enforce the runtime "runsc"');
  await expect(plan("crun")).rejects.toThrow("Podman 4.9 or later");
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
