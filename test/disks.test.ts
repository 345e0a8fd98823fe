// Spaces' files in a data folder: who can reach them, what a wake keeps, the disk limit, and copies.
import { chmodSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import tar from "tar-stream";
import { describe, expect, onTestFinished, test } from "vitest";
import { refuseShowing } from "../src/backends/mounts.ts";
import { createSpaces, tool } from "../src/index.ts";
import {
  exec,
  folder,
  isRoot,
  marker,
  OWNER,
  outputOf,
  PYTHON,
  processesWith,
  python,
  resultOf,
  runHost,
} from "./support.ts";

function start(data = `${folder()}/data`, options = {}) {
  const spaces = createSpaces({ python: PYTHON, pool: 0, data: data ?? undefined, ...options });
  onTestFinished(() => spaces.close());
  return { spaces, data, disks: () => readdirSync(`${data}/disks`).map((name) => `${data}/disks/${name}`) };
}
const create = (options) => start().spaces.create(options);
const fails = (promise, code) => expect(promise).rejects.toMatchObject({ code });
const megabytes = (count) => new Uint8Array(count * 2 ** 20);

test("a wake keeps the workspace and home, with every ctime, and drops the rest of /tmp", async () => {
  const { spaces, disks } = start();
  const [source, other] = [folder(), folder()];
  const space = await spaces.create({
    files: { "keep/a.lock": "fixed", "b.key": "secret", free: "1" },
    mounts: [
      { source, target: "in/data", writable: true },
      { source: other, target: "/home/user/other" },
    ],
    policy: { files: { readOnly: ["**/*.lock", "~/.profile"], hidden: ["*.key"] }, commands: { allow: ["cat", "cp"] } },
  });
  await outputOf(space, "echo h > ~/h; echo t > /tmp/t; echo m > in/data/m; echo n > new.lock; cp /usr/bin/cat mine");
  const ctimes = async () => (await exec("find", [disks()[0], "-mindepth", "1", "-printf", "%p %C@\n"])).stdout;
  const before = await ctimes();
  await space.sleep();
  expect(await outputOf(space, "cat ~/h in/data/m keep/a.lock /home/user/free")).toBe("h\nm\nfixed1");
  expect(await ctimes()).toBe(before);
  for (const command of [
    "cat /tmp/t",
    "cat b.key",
    "echo > keep/a.lock",
    "echo > ~/.profile",
    "./mine free",
    "echo > other/x",
  ])
    expect((await space.shell(command)).status, command).toBe("failed");
  await outputOf(space, "echo > new.lock; echo > free");
});

test("a mount can be the workspace, and the home folder still lasts", async () => {
  const source = folder();
  const space = await create({ mounts: [{ source, target: "/workspace", writable: true }] });
  await outputOf(space, "echo w > w; echo h > ~/h; cp /usr/bin/cat ~/mine");
  await space.sleep();
  expect([await outputOf(space, "~/mine w ~/h"), readdirSync(source)]).toEqual(["w\nh\n", ["w"]]);
});

test("a link that a space leaves where a mount belongs is moved aside", async () => {
  const [source, outside] = [folder(), folder()];
  const space = await create({ mounts: [{ source, target: "a/b" }] });
  await outputOf(space, `mv a old; ln -s ${outside} a`);
  await space.sleep();
  expect(await outputOf(space, "stat -c %F a/b a.*")).toBe("directory\nsymbolic link\n");
  expect(readdirSync(outside)).toEqual([]);
});

test("no other user can reach a disk, even in an open data folder, and each space keeps its user", async () => {
  const { spaces, data, disks } = start(folder({ owner: process.getuid() }));
  const own = await spaces.create({ files: { a: "" } });
  await spaces.create({ files: { a: "" }, mounts: [{ source: folder(), target: "m", writable: true }] });
  const owners = () => disks().map((disk) => statSync(`${disk}/workspace/a`).uid);
  const before = owners();
  await own.sleep();
  await own.files.write("a", "again");
  expect(owners()).toEqual(before);
  for (const disk of disks()) expect(statSync(disk).mode & 0o007).toBe(0);
  if (!isRoot) return;
  expect(new Set([0, ...before]).size).toBe(3);
  const read = async (path) => (await exec("cat", [path], { uid: OWNER, gid: OWNER, cwd: "/" })).code;
  writeFileSync(`${data}/control`, "", { mode: 0o644 });
  expect(await read(`${data}/control`)).toBe(0);
  for (const disk of disks()) expect(await read(`${disk}/workspace/a`)).toBe(1);
});

test("nothing may show the data folder to a space", async () => {
  const parent = folder();
  const { spaces, data } = start(`${parent}/data`);
  await spaces.list();
  chmodSync(data, 0o755);
  mkdirSync(`${data}/inner`);
  for (const source of [parent, data, `${data}/inner`])
    await expect(spaces.create({ mounts: [{ source, target: "m" }] })).rejects.toThrow("would show the data folder");
  await start(null).spaces.create({ mounts: [{ source: parent, target: "m" }] });
  expect(() => refuseShowing("/usr/share/disks", ["/usr"], [])).toThrow("every space can read");
});

test("a disk goes with its space, whatever was left on it, and a pooled one with its sandbox", async () => {
  const outside = folder();
  writeFileSync(`${outside}/canary`, "", { mode: 0o400 });
  const { spaces, disks } = start(undefined, { pool: 1 });
  const space = await spaces.create();
  const litter = `import os\nos.symlink("${outside}", "link")\nfor _ in range(600): os.mkdir("deep-folder"); os.chdir("deep-folder")`;
  await resultOf(space, `${litter}\nos.chmod("..", 0)\nos.chmod("/workspace", 0)`, python);
  await expect.poll(async () => (await spaces.stats()).warm).toBe(1);
  expect(disks()).toHaveLength(2);
  await space.close();
  await spaces.close();
  expect([disks(), statSync(`${outside}/canary`).mode & 0o777]).toEqual([[], 0o400]);
});

test("after SIGKILL, a write that was half done has left nothing", async () => {
  const data = `${folder()}/data`;
  await runHost(`
    const { files } = await createSpaces({ data: ${JSON.stringify(data)} }).create({ files: { a: "old" } });
    for (const path of ["a", "new/b"]) await files.writeStream(path).getWriter().write("half");
    process.kill(process.pid, "SIGKILL");`);
  const { spaces, disks } = start(data);
  const [space] = await spaces.list();
  expect([await outputOf(space, "ls -A; cat a"), disks().length]).toEqual(["a\nold", 1]);
});

test("a watch keeps a space awake, and ends when it sleeps", async () => {
  const space = await create({ sleepAfter: 150 });
  const [left, watch] = [await space.files.watch(), await space.files.watch()];
  await left.return();
  await new Promise((resolve) => setTimeout(resolve, 500));
  expect((await space.info()).state).toBe("awake");
  const next = watch.next();
  await space.sleep();
  expect([(await next).done, (await space.info()).state]).toEqual([true, "asleep"]);
  await (await space.files.watch()).return();
  await expect.poll(async () => (await space.info()).state).toBe("asleep");
});

describe("the disk limit", () => {
  const limits = { diskMb: 8 };

  test("refuses a write of the host, keeps the old content, and holds after a wake", async () => {
    const space = await create({ limits, files: { a: "old", big: megabytes(6) } });
    await fails(space.files.write("a", megabytes(3)), "disk_full");
    await space.sleep();
    await fails(space.files.write("/home/user/a", megabytes(3)), "disk_full");
    expect((await space.run("write_file('a', 'x'.repeat(3e6))")).error.message).toContain("No disk space");
    expect([await space.files.read("a"), await space.files.list()]).toEqual(["old", ["a", "big"]]);
    await space.files.write("/tmp/a", megabytes(3));
    await outputOf(space, "rm big");
    await space.files.write("a", megabytes(7));
  });

  test("bounds one file at once, also one that is allocated", async () => {
    const space = await create({ limits });
    for (const command of ["head -c 20M /dev/zero > a", "bun -e 'await Bun.write(\"a\", Buffer.alloc(2e7))'"])
      expect((await space.shell(command)).error.message).toContain("limits.diskMb");
    expect((await space.shell("fallocate -n -l 50M a")).stderr).toMatch(/not supported|unsupported/);
    expect(await space.files.stat("a")).toMatchObject({ size: 8 * 2 ** 20 });
  });

  test.each([
    ["large files", "for n in 1 2 3; do head -c 5M /dev/zero > f$n; done"],
    [
      "files in a closed folder",
      "mkdir f; exec 3>f/a 4>f/b; chmod 0 f; for n in 3 4; do head -c 7M /dev/zero >&$n; done",
    ],
    ["deleted files that are open", "exec 3>a 4>~/b; rm a ~/b; for n in 3 4; do head -c 7M /dev/zero >&$n; done"],
    ["many files", "mkdir f; seq -f f/%g 11000 | xargs touch"],
  ])("stops a run with %s, and the space can clear up", async (_, command) => {
    const space = await create({ limits });
    expect((await space.shell(`${command}; sleep 20`)).error.name).toBe("DiskLimitError");
    await outputOf(space, "sleep 0.3; chmod -R u+rwx .; rm -rf f*");
    await space.files.write("a", megabytes(7));
  });

  test("stops work in the background, with nothing asked of the space", async () => {
    const space = await create({ limits });
    const time = marker();
    await outputOf(
      space,
      `sleep ${time} &>/dev/null & (sleep 1; for n in 1 2 3; do head -c 5M /dev/zero > f$n; done) &>/dev/null &`,
    );
    expect(processesWith(time)).not.toEqual([]);
    await expect.poll(() => processesWith(time), { timeout: 8000 }).toEqual([]);
    expect((await space.shell(":")).stderr).toContain("disk limit");
  });

  test("stops every run of a space that is far over it, until the host deletes files", async () => {
    const { spaces, disks } = start();
    const space = await spaces.create({ limits });
    await space.sleep();
    expect((await exec("fallocate", ["-l", "1100M", `${disks()[0]}/workspace/big`])).code).toBe(0);
    for (const command of ["sleep 9", "sleep 1; echo > a"])
      expect((await space.shell(command)).error.name).toBe("DiskLimitError");
    await space.files.delete("big");
    expect(await outputOf(space, "ls")).toBe("");
  });

  test("leaves a writable mount alone", async () => {
    const space = await create({ limits, mounts: [{ source: folder(), target: "m", writable: true }] });
    await space.files.write("m/a", megabytes(12));
    await outputOf(space, "cp m/a m/b; sleep 0.2");
    // A file that the host is writing has no name either.
    await outputOf(space, "exec 3<m/a 4<m/b; rm m/a m/b; head -c 7M /dev/zero | tee m/c m/d >/dev/null; sleep 1");
  });
});

describe.each([
  ["in memory", null],
  ["on disk", undefined],
])("a copy %s", (_, data) => {
  const LIST = "find . ~ -mindepth 1 -path ./m -prune -o -printf '%p %y %m %n %l %.14T@\\n' | sort; md5sum big";

  test("keeps modes, links, empty folders and times, in a standard tar, and leaves out mounts", async () => {
    const { spaces, data: path } = start(data);
    const source = folder();
    const space = await spaces.create({ mounts: [{ source, target: "m", writable: true }] });
    await outputOf(
      space,
      `mkdir -p empty d/${"long-é".repeat(30)} ~/.cache; head -c 3000001 /dev/urandom > big; : > d/none; echo x > $'a\\nb'; ln big hard
       ln -s /etc/passwd link; echo m > m/m; chmod 0 d/none; chmod 751 big; chmod 500 d; touch -d @1000000000.25 big d empty; find . ~ -newer big -exec touch -h -d @2000.5 {} +`,
    );
    const [from, fork] = [await space.snapshot(), await space.fork()];
    const copy = await spaces.create({ from });
    const expected = await outputOf(space, LIST);
    expect([await outputOf(fork, LIST), await outputOf(copy, LIST)]).toEqual([expected, expected]);
    await fails(copy.files.stat("m"), "file_not_found");
    if (path) expect((await exec("tar", ["-tf", `${path}/snapshots/${from}`])).stdout).toContain("workspace/d/none\n");
    await Promise.all([space, fork, copy].map((one) => one.close()));
  });

  test("keeps read-only files and leaves out hidden ones", async () => {
    const { spaces } = start(data);
    const policy = { files: { readOnly: ["*.lock", "docs/"], hidden: ["*.key", "vault/"] }, commands: { allow: [] } };
    const files = { "a.lock": "fixed", "docs/b": "text", "c.key": "secret", "vault/d": "secret", free: "1" };
    const space = await spaces.create({ files, policy });
    if (data !== null) await space.sleep();
    const [from, fork] = [await space.snapshot(), await space.fork()];
    expect(await resultOf(fork, "['a.lock', 'docs/b', 'free'].map((path) => read_file(path))")).toEqual([
      "fixed",
      "text",
      "1",
    ]);
    for (const path of ["a.lock", "docs/b"]) await fails(fork.files.write(path, "x"), "file_forbidden");
    const open = await spaces.create({ from });
    expect(await open.files.list(".", { recursive: true })).toEqual(["./a.lock", "./docs/b", "./free"]);
    await expect(spaces.create({ from, policy })).rejects.toThrow("Give its content in `files`");
    expect(await (await spaces.create({ from, policy, files })).files.read("free")).toBe("1");
    const narrower = await spaces.create({ from, policy: { files: { hidden: ["*.lock"] } } });
    await fails(narrower.files.read("a.lock"), "file_not_found");
  });
});

test("a copy is refused if it is too large, and a crafted archive writes nothing outside", async () => {
  const { spaces, data } = start();
  const space = await spaces.create({ limits: { diskMb: 4 }, files: { big: megabytes(3) } });
  const from = await space.snapshot();
  await fails(spaces.create({ from, limits: { diskMb: 2 } }), "disk_full");
  await outputOf(space, "truncate -s 4M {1..9}");
  await fails(space.snapshot(), "disk_full");

  const source = folder();
  const top = { name: "workspace", type: "directory" };
  for (const headers of [
    [top, { name: "workspace/../mnt/m/x" }],
    [top, { name: "/mnt/m/x" }],
    [top, { name: "workspace/l", type: "symlink", linkname: "/mnt/m" }, { name: "workspace/l/x" }],
    [top, { name: "workspace/null", type: "character-device" }],
  ]) {
    const archive = tar.pack();
    for (const header of headers) archive.entry(header, "");
    archive.finalize();
    writeFileSync(`${data}/snapshots/${from}`, await buffer(archive));
    await expect(spaces.create({ from, mounts: [{ source, target: "/mnt/m", writable: true }] })).rejects.toThrow(
      "damaged",
    );
  }
  expect(readdirSync(source)).toEqual([]);
});

test("a change in a writable mount stops a replay, and guards or a read-only mount do not", async () => {
  const [writable, readOnly] = [folder(), folder()];
  const space = await create({
    tools: { pay: tool({ needsApproval: true, execute: () => 1 }) },
    mounts: [
      { source: writable, target: "/mnt/w", writable: true },
      { source: readOnly, target: "r" },
    ],
    policy: { files: { hidden: ["key", "vault/"] } },
  });
  const replayAfterChanging = async (source) => {
    const { id, approvals } = await space.run("pay()");
    await space.sleep();
    writeFileSync(`${source}/a`, "");
    return space.resume(id, { [approvals[0].id]: true });
  };
  expect((await replayAfterChanging(readOnly)).status).toBe("completed");
  expect((await replayAfterChanging(writable)).error.message).toContain("/mnt/w has changed");
});
