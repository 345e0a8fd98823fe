import { execFileSync } from "node:child_process";
import {
  chmodSync,
  chownSync,
  lchownSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import { createSpaces } from "../src/index.ts";
import { exec, folder, isRoot, OWNER, open, outputOf, PYTHON, python, resultOf, runHost, sleep } from "./support.ts";

function owned(path, mode) {
  mkdirSync(path, { mode });
  if (isRoot) chownSync(path, OWNER, OWNER);
  return path;
}

const refusal = (message) => ({ code: "invalid_mount", message: expect.stringMatching(message) });

test("a mount is read-only by default", async () => {
  const source = folder();
  writeFileSync(`${source}/a.txt`, "hello");
  const space = await open({ mounts: [{ source, target: "data" }] });
  expect(await space.files.read("/workspace/data/a.txt")).toBe("hello");
  expect((await space.shell("touch data/b")).stderr).toContain("Read-only");
  await expect(space.files.write("data/a.txt", "x")).rejects.toThrow(/read-only/);
});

test("with Bun as the host, a mount is checked down to folders whose names are not UTF-8", async () => {
  const source = folder();
  writeFileSync(`${source}/é.key`, "secret");
  const options = { mounts: [{ source, target: "data" }], policy: { files: { hidden: ["data/é*"] } } };
  const program = `const open = () => createSpaces({ pool: 0 }).create(${JSON.stringify(options)});
    console.log((await (await open()).shell("ls data; cat data/*")).stdout);
    Bun.spawnSync(["bash", "-c", "cd ${source}; mkdir $'\\\\xff'; mkfifo $'\\\\xff/pipe'"]);
    await open().catch((error) => console.log(error.message));`;
  const { stdout } = await runHost(program, { runtime: [findBun()] });
  expect(stdout).toMatch(/^é.key\n\n.*\uFFFD\/pipe is a socket or named pipe/);
});

test("a writable one is used as its owner, even below a closed folder", async () => {
  const source = owned(`${folder({ owner: 0, mode: 0o700 })}/--bind it's`, 0o700);
  const space = await open({ mounts: [{ source, target: "/mnt/a b", writable: true }] });
  await outputOf(space, "echo hi > '/mnt/a b/made'");
  expect([readFileSync(`${source}/made`, "utf8"), statSync(`${source}/made`).uid]).toEqual(["hi\n", OWNER]);
});

test("as the workspace, it gets nothing that the code did not write", async () => {
  const source = folder();
  writeFileSync(`${source}/lib.py`, "n = 1");
  const space = await open({ mounts: [{ source, target: "/workspace", writable: true }] });
  await resultOf(space, "import lib", python);
  await resultOf(space, "1");
  await outputOf(space, "bun -e 1; python3 -c 'import lib'");
  expect(readdirSync(source)).toEqual(["lib.py"]);
  await expect(
    open({ mounts: [{ source, target: "/workspace", writable: true }], limits: { diskMb: 5 } }),
  ).rejects.toMatchObject({ code: "limit_unenforceable" });
});

test("a writable folder may lie in a read-only mount, but no mount in a writable one", async () => {
  const source = folder();
  const inner = { source: owned(`${source}/out`), target: "/mnt/p/out", writable: true };
  const space = await open({ mounts: [inner, { source, target: "/mnt/p" }] });
  expect((await space.shell("touch /mnt/p/out/a && ! touch /mnt/p/b")).exitCode).toBe(0);
  await expect(open({ mounts: [inner, { source, target: "/mnt/p", writable: true }] })).rejects.toMatchObject(
    refusal(/inside the writable mount/),
  );
});

test("a root-owned folder is readable only where others may read it, and never writable", async () => {
  await expect(
    open({ mounts: [{ source: "/usr/share/misc", target: "/mnt/a", writable: true }] }),
  ).rejects.toMatchObject(refusal(/chown/));
  await expect(
    open({ mounts: [{ source: folder({ owner: 0, mode: isRoot ? 0o700 : 0o300 }), target: "/mnt/a" }] }),
  ).rejects.toMatchObject(refusal(/chmod/));
  const source = folder({ owner: 0 });
  writeFileSync(`${source}/open`, "open", { mode: 0o644 });
  writeFileSync(`${source}/closed`, "closed", { mode: isRoot ? 0o660 : 0o000 });
  const run = await (await open({ mounts: [{ source, target: "/mnt/a" }] })).shell("cat /mnt/a/open /mnt/a/closed");
  expect(run).toMatchObject({ stdout: "open", stderr: expect.stringContaining("Permission denied") });
});

test("a folder that a space could have swapped for a link is refused", async () => {
  const source = folder();
  symlinkSync(folder(), `${source}/out`);
  if (isRoot) lchownSync(`${source}/out`, OWNER, OWNER);
  await expect(open({ mounts: [{ source: `${source}/out`, target: "/mnt/a", writable: true }] })).rejects.toMatchObject(
    refusal(/symbolic link/),
  );
});

test("a folder that was replaced is not served from the pool", async () => {
  const parent = folder();
  const mounts = [{ source: owned(`${parent}/data`), target: "data" }];
  await open({ mounts });
  await sleep(200);
  renameSync(`${parent}/data`, `${parent}/old`);
  writeFileSync(`${owned(`${parent}/data`)}/new`, "");
  expect(await (await open({ mounts })).files.list("data")).toEqual(["data/new"]);
});

test("what cannot be mounted is refused with the cause", async () => {
  const source = folder();
  writeFileSync(`${source}/file`, "");
  const withPipe = folder();
  execFileSync("mkfifo", [`${owned(`${withPipe}/deep`)}/pipe`]);
  for (const [mounts, message] of [
    [[{ source: `${source}/none`, target: "a" }], /does not exist/],
    [[{ source: `${source}/file`, target: "a" }], /not a folder/],
    [[{ source: withPipe, target: "a" }], /deep\/pipe is a socket or named pipe/],
    [
      [
        { source, target: "a" },
        { source, target: "/workspace/a/" },
      ],
      /another mount/,
    ],
    ...["/", "/usr/lib", "/opt", "../proc", "/tmp"].map((target) => [[{ source, target }], /needs .* for itself/]),
  ]) {
    await expect(open({ mounts })).rejects.toMatchObject(refusal(message));
  }
  await expect(open({ mounts: [{ source, target: "a\0--bind" }] })).rejects.toThrow(/NUL/);
});

test("the folder of other spaces' sockets, and one that hides what it holds, are refused", async () => {
  await expect(open({ mounts: [{ source: tmpdir(), target: "a" }] })).rejects.toMatchObject(refusal(/other spaces/));
  const source = folder();
  const hidden = owned(`${source}/hidden`);
  execFileSync("mkfifo", [`${hidden}/pipe`]);
  chmodSync(hidden, 0o311);
  await expect(open({ mounts: [{ source, target: "a" }] })).rejects.toMatchObject(refusal(/socket/));
  chmodSync(hidden, 0o755);
});

test.each(["/workspace", "its own path"])(
  "in a writable mount at %s, what the host runs stays read-only",
  async (at) => {
    const source = folder();
    execFileSync(PYTHON, ["-m", "venv", "--without-pip", `${owned(`${source}/app`)}/.venv`]);
    execFileSync("ln", ["-sfn", "lib", `${source}/app/.venv/lib64`]);
    execFileSync("chown", ["-R", String(OWNER), source]);
    const spaces = createSpaces({ python: `${source}/app/.venv/bin/python`, pool: 0 });
    onTestFinished(() => spaces.close());
    const target = at === "/workspace" ? at : source;
    const space = await spaces.create({ mounts: [{ source, target, writable: true }] });
    for (const change of [
      "touch app/.venv/lib/a.pth",
      "rm app/.venv/bin/python",
      "rm app/.venv/lib64",
      "echo >> app/.venv/pyvenv.cfg",
      "mv app/.venv app/old",
      "mv app old",
    ]) {
      expect((await space.shell(`cd ${target}; ${change}`)).stderr).toMatch(/Read-only|busy/);
    }
    await outputOf(space, `cd ${target}; touch made app/made`);
    expect(await resultOf(space, "import sys\nsys.prefix", python)).toBe(`${source}/app/.venv`);
  },
);

test.each([
  ["an environment that is a link", "ln -s envs/a .venv", ".venv/bin/python", ".venv"],
  ["a link further along the way", "ln -s envs chosen; ln -s $PWD/chosen/a $1/venv", "$1/venv/bin/python", "chosen"],
  ["a link to the program", "ln -s envs/a/bin/python python", "python", "python"],
])("a writable mount is refused if the host's Python is reached through %s", async (_, link, given, named) => {
  const [source, elsewhere] = [folder(), folder()];
  const script = `${PYTHON} -m venv --without-pip envs/a; ${link}; chown -Rh ${OWNER} .`;
  execFileSync("sh", ["-ec", script, "sh", elsewhere], { cwd: source });
  const create = (path, writable) => {
    const spaces = createSpaces({ python: resolve(source, path), pool: 0 });
    onTestFinished(() => spaces.close());
    return spaces.create({ mounts: [{ source, target: "/workspace", writable }] });
  };
  const linked = given.replace("$1", elsewhere);
  await expect(create(linked, true)).rejects.toThrow(`symbolic link ${source}/${named}, which a space could replace`);
  await create(linked, false);
  await create("envs/a/bin/python", true);
});

test("a link by which the host imports this library cannot be replaced", async () => {
  const [source, worktree] = [folder(), folder()];
  symlinkSync(resolve(import.meta.dirname, ".."), `${owned(`${source}/node_modules`)}/agent-spaces`);
  const space = await open({ mounts: [{ source, target: "/workspace", writable: true }] });
  for (const change of ["rm node_modules/agent-spaces", "mv node_modules old"])
    expect((await space.shell(change)).stderr).toMatch(/Read-only|busy/);

  symlinkSync(`${source}/node_modules`, `${worktree}/node_modules`);
  await expect(open({ mounts: [{ source: worktree, target: "/workspace", writable: true }] })).rejects.toThrow(
    `symbolic link ${worktree}/node_modules, which a space could replace`,
  );
});

test("--mount reads ~ where no shell has, as when an MCP client starts the command", async () => {
  const HOME = folder();
  writeFileSync(`${owned(`${HOME}/notes`)}/a.txt`, "hello");
  const args = ["dist/cli/main.js", "run", "-l", "bash", "-e", "cat data/a.txt", "--mount", "~/notes:data"];
  expect(await exec(process.execPath, args, { env: { PATH: "/usr/bin:/bin", HOME } })).toMatchObject({
    stdout: "hello",
  });
});
