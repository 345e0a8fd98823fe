import {
  chmodSync,
  copyFileSync,
  linkSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { expect, test } from "vitest";
import { commandRules } from "../src/backends/policy/command-rules.ts";
import { SpaceTree } from "../src/backends/policy/space-tree.ts";
import { tool } from "../src/index.ts";
import { folder, open, outputOf, python, resultOf } from "./support.ts";

const LOADER = process.arch === "x64" ? "/lib64/ld-linux-x86-64.so.2" : "/lib/ld-linux-aarch64.so.1";
const HELPER = "/usr/lib/git-core/git-sh-i18n--envsubst";
const limited = (commands, options) => open({ ...options, policy: { commands } });
const copy = (from, to) => `python3 -c 'import shutil; shutil.copy("${from}", "${to}")'`;

/** `uname` prints Linux, so each of these does if it starts. */
const WAYS = [
  "uname",
  "echo | uname | (read -r line; echo $line)",
  'echo "$(uname)"',
  "/usr/bin/uname",
  "cd /usr/lib && ../bin/uname",
  "exec -a ls uname",
  "env uname",
  "sh -c uname",
  `${LOADER} /usr/bin/uname`,
  `${copy("/usr/bin/uname", "/tmp/copy")}; /tmp/copy || ${LOADER} /tmp/copy`,
  `python3 -c 'import os; os.symlink("/usr/bin/uname", "link")'; ./link`,
  `python3 -c 'import subprocess; subprocess.run("uname")'`,
  `bun -e 'Bun.spawnSync(["uname"], { stdout: "inherit" })'`,
  "bun -e 'await Bun.$`uname`'",
];

async function started(space, commands) {
  const found = [];
  for (const command of commands) if ((await space.shell(command)).stdout.includes("Linux")) found.push(command);
  return found;
}

test("with no policy, every way starts the program", async () => {
  expect(await started(await open(), WAYS)).toEqual(WAYS);
});

test.each([
  { deny: ["uname"] },
  { deny: ["/bin/una*"] },
  { allow: ["ls"] },
  { allow: ["ls", "uname"], deny: ["uname"] },
])("under %j none does, and the error names the policy", async (commands) => {
  const space = await limited(commands);
  expect(await started(space, WAYS)).toEqual([]);
  expect(await space.shell("uname")).toMatchObject({
    exitCode: 126,
    stderr: expect.stringMatching(/^uname is not allowed by policy\.commands\./),
  });
  expect(await outputOf(space, "ls -d /usr")).toBe("/usr\n");
});

test("under an allow list, a program that is brought in does not start", async () => {
  const source = folder();
  copyFileSync("/usr/bin/uname", `${source}/brought`);
  const options = {
    mounts: [
      { source, target: "/mnt/in" },
      { source: folder(), target: "/mnt/out", writable: true },
    ],
  };
  const ways = [
    "/mnt/in/brought",
    `${LOADER} /mnt/in/brought`,
    ...["/workspace", "/tmp", "/dev/shm", "/mnt/out"].map(
      (to) => `${copy("/mnt/in/brought", `${to}/a`)}; ${to}/a || ${LOADER} ${to}/a`,
    ),
  ];
  const fromMemory = `python3 -c 'import os; fd = os.memfd_create("a"); os.write(fd, open("/mnt/in/brought", "rb").read()); os.execve(fd, ["a"], {})'`;
  const free = await open(options);
  expect(await started(free, ways)).toEqual(ways);
  // With no cgroup, no space has memfd_create.
  expect(JSON.stringify(await free.shell(fromMemory))).toMatch(/Linux|not implemented/);
  expect(await started(await limited({ allow: ["brought"] }, options), [...ways, fromMemory])).toEqual([]);
  expect(await started(await limited({ allow: ["/mnt/in/brought"] }, options), ways)).toEqual(ways.slice(0, 2));
  expect(await started(await limited({ allow: ["/mnt/in/**"] }, options), ways)).toEqual(ways.slice(0, 2));
  for (const entry of ["brought", "/mnt/in/**"])
    expect(await started(await limited({ deny: [entry] }, options), ways)).toEqual([]);
  await expect(limited({ deny: [`${source}/brought`] }, options)).rejects.toThrow(/on the host/);
});

test("an allowed program in a writable mount cannot be changed into another", async () => {
  const source = folder();
  writeFileSync(`${source}/build`, "#!/usr/bin/env bash\necho built\n", { mode: 0o777 });
  chmodSync(`${source}/build`, 0o777);
  const space = await limited({ allow: ["./build"] }, { mounts: [{ source, target: "/workspace", writable: true }] });
  expect(await space.shell("./build; echo >> build")).toMatchObject({
    stdout: "built\n",
    stderr: expect.stringContaining("Read-only"),
  });
});

test("the space's own runtimes work with nothing allowed", async () => {
  const tools = { double: tool({ description: "Doubles.", execute: ({ n }) => n * 2 }) };
  const space = await limited({ allow: [] }, { tools, files: { "a.txt": "needle" }, limits: { diskMb: 1 } });
  expect(await resultOf(space, "await tools.double({ n: 1 })")).toBe(2);
  expect(await resultOf(space, "import os; os.system('exit 0')", python)).toBe(0);
  expect(await outputOf(space, `tool double '{"n": 2}'; python3 -c 'print(5)'; bun -p 6`)).toBe("4\n5\n6\n");
  expect(await space.files.grep("needle")).toHaveLength(1);
  await expect(space.files.write("big", new Uint8Array(2 ** 21))).rejects.toMatchObject({ code: "disk_full" });
});

test("a program keeps its helpers and its other names; other programs off PATH are refused", async () => {
  const space = await limited({ allow: ["git", "awk", "not-installed"] });
  await outputOf(
    space,
    `git init -q && git -c user.name=a -c user.email=a@a.test commit -qm a --allow-empty && ${HELPER} a </dev/null`,
  );
  expect((await space.shell("git remote-https")).stderr).toContain("remote-curl");
  expect(await outputOf(space, `${realpathSync("/usr/bin/awk")} 'BEGIN { print 1 }'`)).toBe("1\n");
  for (const commands of [{ allow: [] }, { deny: ["git"] }]) {
    const other = await limited(commands);
    for (const path of [HELPER, "/usr/lib/git-core/git"]) {
      expect((await other.shell(path)).stderr).toContain("not allowed by policy.commands");
      expect(await other.files.read(path)).not.toContain("ELF");
    }
  }
});

test("a policy that cannot hold fails at creation", async () => {
  for (const [commands, code, message] of [
    [{ deny: ["python3"] }, "policy_unenforceable", /itself runs on/],
    [{ deny: ["/bin/bash"] }, "policy_unenforceable", /itself runs on/],
    [{ allow: ["./mine"] }, "policy_unenforceable", /Mount the program's folder/],
    ...["git push", "rm -rf /", "/usr/bin/git push", "cat /etc/*"].map((line) => [
      { deny: [line] },
      "invalid_policy",
      /cannot limit its arguments/,
    ]),
    [{ deny: ["{curl,wget}"] }, "invalid_policy", /only \* and \*\*/],
    [{ deny: ["/usr/bin"] }, "invalid_policy", /"\/usr\/bin\/\*"/],
  ])
    await expect(limited(commands)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
});

test("links and copies are one program, and a file of many programs is taken whole or not at all", async () => {
  const source = realpathSync(folder());
  const bin = `${source}/bin`;
  mkdirSync(bin);
  for (const name of ["one", "copy"]) writeFileSync(`${bin}/${name}`, readFileSync("/usr/bin/uname"), { mode: 0o755 });
  linkSync(`${bin}/one`, `${bin}/hard`);
  copyFileSync("/usr/bin/true", `${bin}/busybox`);
  for (const name of ["ls", "wget"]) symlinkSync("busybox", `${bin}/${name}`);
  const tree = new SpaceTree([{ kind: "system", source, target: "/usr", writable: false }], new Map());
  const refused = async (commands) =>
    (await commandRules(commands, tree, [])).map((rule) => rule.source.slice(bin.length + 1)).sort();
  expect(await refused({ deny: ["one"] })).toEqual(["copy", "hard", "one"]);
  expect(await refused({ allow: ["one"] })).toEqual(["busybox"]);
  expect(await refused({ deny: ["wget", "busybox"] })).toEqual(["busybox"]);
  for (const commands of [{ allow: ["ls"] }, { deny: ["wget"] }])
    await expect(refused(commands)).rejects.toThrow(/a part of busybox/);
});
