// What a space on Docker can and cannot do.
import { execFileSync } from "node:child_process";
import { chownSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { allowing, serve, useLoopbackWorld } from "../network/support.ts";
import { folder, OWNER, outputOf, python, resultOf } from "../support.ts";
import { containers, docker, leftOver, refusalOf, spacesOn } from "./docker-support.ts";

const MIB = 2 ** 20;

// The first to be registered runs last, after the spaces are closed.
beforeEach(({ onTestFinished }) =>
  onTestFinished(() => vi.waitFor(async () => expect(await leftOver()).toEqual([]), 60_000)),
);

/** A folder with a repository, a secret and a program in it. */
function project() {
  const source = folder();
  mkdirSync(`${source}/.git`);
  const files = { ".git/config": "mine", ".env": "canary", "notes.txt": "old", "run.sh": "#!/bin/sh\necho ran" };
  for (const [name, text] of Object.entries(files)) writeFileSync(`${source}/${name}`, text, { mode: 0o755 });
  for (const name of [".git", ...Object.keys(files)]) chownSync(`${source}/${name}`, OWNER, OWNER);
  return source;
}

/** Those of the commands that succeed. */
async function allowedOf(space, commands) {
  const lines = commands.map((command, index) => `(${command}) >/dev/null 2>&1 && echo ${index}`);
  return (await outputOf(space, `${lines.join("\n")}; :`)).split("\n").flatMap((index) => commands[index] ?? []);
}

test("a space's container has no network, privileges, writable root or log, and has its limits", async () => {
  const space = await spacesOn().create({ limits: { memoryMb: 100, diskMb: 10, processes: 50, cpus: 0.5 } });
  const [{ Config, HostConfig, Mounts, LogPath }] = JSON.parse(await docker("inspect", ...(await containers())));
  expect({ User: Config.User, Mounts, LogPath }).toEqual({ User: "1000:1000", Mounts: [], LogPath: "" });
  expect(HostConfig).toMatchObject({
    NetworkMode: "none",
    CapDrop: ["ALL"],
    CapAdd: null,
    Privileged: false,
    SecurityOpt: ["no-new-privileges"],
    ReadonlyRootfs: true,
    LogConfig: { Type: "none" },
    Memory: 162 * MIB,
    MemorySwap: 162 * MIB,
    PidsLimit: 50,
    CpuQuota: 50_000,
  });
  const status = await outputOf(
    space,
    "grep -E '^(CapBnd|NoNewPrivs|Seccomp_filters)' /proc/self/status; ls /sys/class/net",
  );
  expect(status).toMatch(/^CapBnd:\t0+\nNoNewPrivs:\t1\nSeccomp_filters:\t2\n(?!.*eth)/s);
  const writes = ["/workspace/a", "/tmp/a", "~/a", "/home/user/b", "/a", "/opt/space/a", "/opt/space/kernel.cjs"];
  const tries = [...writes.map((path) => `touch ${path}`), "ls /proc/1/fd/"];
  expect(await allowedOf(space, tries)).toEqual(tries.slice(0, 4));
});

describe.each([["runc"], ["runsc"]])("under %s", (runtime) => {
  test("memory, disk and time are limited, and the space lives on with its files", async () => {
    const space = await spacesOn({ runtime }).create({
      limits: { memoryMb: 200, diskMb: 200 },
      files: { kept: "yes" },
    });
    const hog = "import time\nheld = b'x' * 300 * 2**20\ntime.sleep(25)";
    expect((await space.run(hog, python)).error.name).toBe("MemoryLimitError");
    expect(await resultOf(space, "len(b'x' * 50 * 2**20)", python)).toBe(50 * MIB);
    expect((await space.shell("head -c 201M /dev/zero > big")).error.message).toContain("disk is full");
    expect((await space.shell("rm big; kill -STOP -1; sleep 99", { timeout: 500 })).status).toBe("timeout");
    // gVisor does not shield process 1.
    if (runtime === "runc")
      await outputOf(space, "for signal in TERM INT SEGV ABRT KILL STOP; do kill -$signal 1; done");
    expect((await space.shell("kill -9 -1; sleep 99")).error.name).toBe("KilledError");
    expect(await outputOf(space, "cat kept")).toBe("yes");
  });

  test("too many processes are stopped", async () => {
    const space = await spacesOn({ runtime }).create({ limits: { processes: 24, timeout: 100_000 } });
    expect(await outputOf(space, "for i in {1..4}; do sleep 0.1 & done; wait; echo fine")).toBe("fine\n");
    expect((await space.shell("for i in {1..30}; do sleep 99 & done; wait")).error.name).toBe("ProcessLimitError");
    expect(await resultOf(space, "1 + 1")).toBe(2);
  });

  test("mounts are used as their owner, and a repository in one is protected", async () => {
    const [source, other] = [project(), project()];
    const mounts = [
      { source, target: "/workspace/a/project", writable: true },
      { source: other, target: "/mnt/data" },
    ];
    const tries = [
      "echo new > a/project/notes.txt && touch a/project/made a/beside",
      "cat /mnt/data/notes.txt",
      "echo mine > a/project/.git/config",
      "mv a/project/.git a/project/moved",
      "touch /mnt/data/made",
    ];
    const spaces = spacesOn({ runtime });
    expect(await allowedOf(await spaces.create({ mounts }), tries)).toEqual(tries.slice(0, 2));
    expect([readFileSync(`${source}/notes.txt`, "utf8"), statSync(`${source}/made`).uid]).toEqual(["new\n", OWNER]);
    const lifted = await spaces.create({ mounts, policy: { files: { writable: ["a/project/.git"] } } });
    expect(await allowedOf(lifted, tries)).toEqual(tries.slice(0, 4));
  });

  test("file policy covers mounts, the image and the space's own files, also after a sleep", async () => {
    const options = {
      mounts: [{ source: project(), target: "/mnt/project", writable: true }],
      files: { "conf/fixed.json": "{}", secret: "canary" },
    };
    const tries = [
      "touch conf/new && grep -q {} conf/fixed.json",
      "cat /mnt/project/.env",
      "cat secret",
      "test -d /etc/ssl/certs",
      "echo >> conf/fixed.json",
      "mv conf other",
    ];
    const files = { readOnly: ["conf/*.json"], hidden: ["secret", "/mnt/project/.env", "/etc/ssl"] };
    const inMemory = spacesOn({ runtime });
    expect(await allowedOf(await inMemory.create(options), tries)).toEqual(tries);
    expect(await allowedOf(await inMemory.create({ ...options, policy: { files } }), tries)).toEqual([tries[0]]);
    const lasting = await spacesOn({ runtime, data: folder() }).create({ ...options, policy: { files } });
    await lasting.sleep();
    expect(await allowedOf(lasting, tries)).toEqual([tries[0]]);
    await lasting.close();
  });

  test("command policy covers the image's programs, and an allow list all that is brought in", async () => {
    const mount = { source: project(), target: "/mnt/project" };
    const copy = (to) => `cp /usr/bin/cp ${to} && ${to} --version`;
    const tries = [
      "cp --version && python3 -c 1 && bun -e 1",
      "sed --version",
      ...["/workspace/c", "/tmp/c", "/dev/shm/c"].map(copy),
      "/mnt/project/run.sh",
      "python3 -c 'import os; os.memfd_create(\"a\")'",
      "curl --version",
    ];
    const spaces = spacesOn({ runtime });
    const under = (commands, writable?) => spaces.create({ mounts: [{ ...mount, writable }], policy: { commands } });
    expect(await allowedOf(await under(undefined), tries)).toEqual(tries);
    expect(await allowedOf(await under({ deny: ["curl"] }), tries)).toEqual(tries.slice(0, -1));
    const commands = { allow: ["cp"] };
    if (runtime === "runsc") expect(await refusalOf(under(commands))).toMatch(/^policy_unenforceable.*project noexec/);
    const limited = await (runtime === "runsc" ? spaces.create({ policy: { commands } }) : under(commands));
    expect(await allowedOf(limited, tries)).toEqual([tries[0]]);
    expect(await refusalOf(under({ allow: [] }, true))).toMatch(/^policy_unenforceable.*writable mount/);
    expect(existsSync(`${mount.source}/notes.txt`)).toBe(true);
  });

  test("a terminal works", async () => {
    const space = await spacesOn({ runtime }).create();
    const process = await space.spawn("stty size; read line; echo got $line", { pty: { cols: 90, rows: 30 } });
    await process.write("it\n");
    expect((await process.wait()).stdout).toMatch(/30 90.*got it/s);
  });
});

test("with a data folder the disk is limited by counting, and the space can clear up", async () => {
  const space = await spacesOn({ data: folder() }).create({ limits: { diskMb: 8 } });
  expect(await refusalOf(space.files.write("big", new Uint8Array(9 * MIB)))).toMatch(/^disk_full/);
  const fill = "mkdir d; for i in 1 2 3; do head -c 5M /dev/zero > d/$i; done; chmod 0 d; sleep 25";
  expect((await space.shell(fill)).error.name).toBe("DiskLimitError");
  await outputOf(space, "chmod 700 d; rm -r d");
  await space.files.write("small", new Uint8Array(5 * MIB));
  await space.close();
});

describe("through the gate", () => {
  useLoopbackWorld();

  test("a space reaches only allowed hosts, with secrets that it never holds", async () => {
    const body = Buffer.alloc(20 * MIB, "x");
    const [allowed, other] = [await serve("https", (_, response) => response.end(body)), await serve("http")];
    const secrets = { TOKEN: { value: "canary-value", hosts: [allowed.name] } };
    const space = await spacesOn().create({ ...allowing(allowed.allow), secrets });
    expect(await outputOf(space, `curl -s -H "Authorization: $TOKEN" ${allowed.named} | wc -c`)).toBe(
      `${body.length}\n`,
    );
    expect(allowed.requests[0].headers.authorization).toBe("canary-value");
    expect(await allowedOf(space, [`curl -f ${other.named}`, `curl -f --noproxy '*' ${other.url}`])).toEqual([]);
    expect(other.connections).toBe(0);
  });

  test("packages are installed", async () => {
    const cwd = folder();
    const manifest = { name: "tiny", version: "1.0.0" };
    mkdirSync(`${cwd}/package`);
    writeFileSync(`${cwd}/package/package.json`, JSON.stringify(manifest));
    writeFileSync(`${cwd}/package/index.js`, "module.exports = 8");
    const tarball = execFileSync("tar", ["cz", "package"], { cwd });
    const registry = await serve("https", ({ url }, response) => {
      const versions = { "1.0.0": { ...manifest, dist: { tarball: `${registry.named}/tiny.tgz` } } };
      response.end(
        url === "/tiny" ? JSON.stringify({ name: "tiny", "dist-tags": { latest: "1.0.0" }, versions }) : tarball,
      );
    });
    for (const name of Object.keys(process.env)) if (/^npm_config_/i.test(name)) vi.stubEnv(name, undefined);
    vi.stubEnv("NPM_CONFIG_USERCONFIG", "/dev/null");
    vi.stubEnv("npm_config_registry", registry.named);
    expect(await resultOf(await spacesOn().create({ packages: { npm: ["tiny"] } }), "require('tiny')")).toBe(8);
  });
});
