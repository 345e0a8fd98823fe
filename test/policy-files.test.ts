import { execFileSync } from "node:child_process";
import {
  chmodSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { folder, isRoot, OWNER, open, outputOf, python, resultOf, sleep } from "./support.ts";

/** A host folder with these files; `more` adds what is not a plain file. */
function project(files, more = () => {}) {
  const source = folder();
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(`${source}/${path}`), { recursive: true });
    writeFileSync(`${source}/${path}`, content);
  }
  more(source);
  if (isRoot) execFileSync("chown", ["-hR", `${OWNER}:${OWNER}`, source]);
  return source;
}

const over = (source, files, options) =>
  open({ mounts: [{ source, target: "/workspace", writable: true }], policy: { files }, ...options });

/** Those of the commands that succeed. */
async function passing(space, commands) {
  const found = [];
  for (const command of commands) if ((await space.shell(command)).exitCode === 0) found.push(command);
  return found;
}

const writes = (paths) => paths.map((path) => `echo >> ${path}`);

const CHANGES = [
  "echo more >> a/b/kept.txt",
  "chmod 777 a/b/kept.txt",
  "ln -s a/b/kept.txt soft && echo >> soft",
  "ln a/b/kept.txt hard",
  "echo new > new && mv new a/b/kept.txt",
  "rm a/b/kept.txt",
  "touch docs/new",
  "rm -r docs",
  "mv a/b a/c",
  "mv a z",
];
const KEPT = { "a/b/kept.txt": "kept", "docs/guide.md": "guide", "free.txt": "" };

test.each([
  ["in a mount", (files) => over(project(KEPT), files)],
  ["given in `files`", (files) => open({ files: KEPT, policy: { files } })],
  [
    "under an allow list",
    (files) => open({ files: KEPT, policy: { files, commands: { allow: ["chmod", "ln", "mv", "rm", "touch"] } } }),
  ],
])("a read-only path %s keeps its content and its place", async (_, make) => {
  expect(await passing(await make(), CHANGES)).toEqual(CHANGES);
  const space = await make({ readOnly: ["a/b/kept.txt", "/workspace/docs"] });
  expect(await passing(space, CHANGES)).toEqual([]);
  await expect(space.files.write("a/b/kept.txt", "x")).rejects.toThrow(/policy\.files/);
  await expect(space.files.delete("a/b/kept.txt")).rejects.toThrow(/policy\.files/);
  expect([await space.files.read("a/b/kept.txt"), await space.files.read("docs/guide.md")]).toEqual(["kept", "guide"]);
  await outputOf(space, "echo >> free.txt && touch a/b/beside");
});

test("a hidden path cannot be read by any name, mount or door", async () => {
  const secrets = { ".env": "KEY=canary", "app/.env.local": "canary", "keys/id": "canary", "real.txt": "canary" };
  const source = project({ ...secrets, "open.txt": "open" }, (source) => {
    linkSync(`${source}/keys/id`, `${source}/hard`);
    symlinkSync(".env", `${source}/soft`);
    symlinkSync("real.txt", `${source}/.env.linked`);
  });
  const mounts = [
    { source, target: "/workspace", writable: true },
    { source, target: "/mnt/again" },
  ];
  const reads = [...Object.keys(secrets), "hard", "soft", "/mnt/again/.env", "/mnt/again/keys/id"].map(
    (path) => `grep canary ${path}`,
  );
  reads.push("bun -p process.env.KEY | grep canary", "chmod 700 keys .env", "mv app moved", "rm .env");
  const before = readdirSync(source, { recursive: true });
  const space = await open({ mounts, policy: { files: { hidden: ["**/.env*", "keys"] } } });
  expect(await passing(space, reads)).toEqual([]);
  await expect(space.files.read(".env")).rejects.toThrow(/hidden by policy\.files/);
  expect((await space.files.grep("canary|open")).map(({ file }) => file)).toEqual(["open.txt"]);
  expect(await space.files.list(undefined, { recursive: true })).not.toContain("keys/id");
  expect(await resultOf(space, "process.env.KEY ?? 'unset'")).toBe("unset");
  expect(await space.shell("bun -p 1")).toMatchObject({ stdout: "1\n", stderr: "" });
  expect((await space.run("open('.env').read()", python)).error.message).toContain("Permission denied");
  expect(readdirSync(source, { recursive: true })).toEqual(before);
  expect(await passing(await open({ mounts }), reads)).toEqual(reads);
});

test("system paths and initial files can be hidden, and a missing path in memory is reserved", async () => {
  const commands = [
    "cat /etc/passwd",
    "ls /usr/share/misc",
    "/usr/bin/uname",
    "cat secret",
    "echo > later",
    "mkdir -p /tmp/out/a",
  ];
  const files = { secret: "canary" };
  expect(await passing(await open({ files }), commands)).toEqual(commands);
  const hidden = ["/etc/passwd", "/usr/share/misc", "/bin/uname", "secret", "/root/.ssh"];
  const space = await open({ files, policy: { files: { hidden, readOnly: ["later", "/tmp/out/", "/usr"] } } });
  expect(await passing(space, commands)).toEqual([]);
});

test("the whole workspace can be read-only, with a mount in it", async () => {
  const mounts = [{ source: project({ "b.txt": "b" }), target: "deep/data", writable: true }];
  const space = await open({ mounts, files: { "a.txt": "a" }, policy: { files: { readOnly: ["."] } } });
  expect(await outputOf(space, "cat a.txt deep/data/b.txt")).toBe("ab");
  expect(await passing(space, writes(["a.txt", "new", "deep/data/b.txt", "/tmp/new"]))).toEqual(writes(["/tmp/new"]));
});

test("what the host would execute is read-only by default, until `writable` lifts it", async () => {
  const settings = [
    ".vscode/tasks.json",
    "app/.claude/settings.json",
    ".mcp.json",
    ".envrc",
    ".bashrc",
    "agent-spaces.json",
  ];
  const ofGit = [".git/config", ".git/hooks/new", "hooks/pre-push", "scripts/check.sh"];
  const nested = ["sub/.git", "store/sub/config", "vendor/lib/.git/config"];
  const source = project(
    {
      ...Object.fromEntries(
        [...settings, ...nested, "hooks/pre-push", "scripts/check.sh", ".git/hooks/a"].map((path) => [path, ""]),
      ),
      ".git/config": "[core]\r\n\thooksPath = hooks\r\n",
      "sub/.git": "gitdir: ../store/sub\n",
    },
    (source) => symlinkSync("../../scripts/check.sh", `${source}/.git/hooks/pre-commit`),
  );
  const all = writes([...settings, ...ofGit, ...nested]);
  const space = await over(source);
  expect(await passing(space, [...all, "mv .git old", "mv vendor old"])).toEqual([]);
  await outputOf(space, "touch new app/new scripts/new");
  expect(await passing(await over(source, { writable: [".git"] }), all)).toEqual(writes(ofGit));
  expect(
    await passing(await over(source, { writable: [".vscode/tasks.json"] }), [...all, "touch .vscode/new"]),
  ).toEqual([all[0]]);
  expect(await passing(await over(source, { writable: ["."] }), all)).toEqual(all);
});

test("a warm sandbox is not used once its mount or its files have changed", async () => {
  const source = project({});
  const policy = { hidden: [".env*"] };
  const place = (path) => {
    writeFileSync(`${source}/new`, "canary");
    chmodSync(`${source}/new`, 0o666);
    renameSync(`${source}/new`, `${source}/${path}`);
  };
  await over(source, policy);
  for (const [path, command] of [
    [".env", "cat .env"],
    [".env", "cat .env"],
    [".envrc", "cat .envrc"],
    [".git", "echo >> .git"],
  ]) {
    await sleep(150);
    place(path);
    expect(await passing(await over(source, policy), [command])).toEqual([]);
  }
  for (const content of ["one", "two"]) {
    const space = await open({ files: { a: content }, policy: { files: { readOnly: ["a"] } } });
    expect(await space.files.read("a")).toBe(content);
    await sleep(150);
  }
});

test("a space ends rather than show a hidden file that the host has replaced", async () => {
  const source = project({ ".env": "canary" });
  for (const read of [
    (space) => space.shell("cat .env"),
    (space) => space.files.read(".env"),
    (space) => space.run("await Bun.file('.env').text()"),
  ]) {
    const space = await over(source, { hidden: [".env"] });
    writeFileSync(`${source}/.env`, "canary, edited in place");
    expect(await passing(space, ["cat .env", "true"])).toEqual(["true"]);
    writeFileSync(`${source}/new`, "canary");
    renameSync(`${source}/new`, `${source}/.env`);
    const outcome = await read(space).then(JSON.stringify, String);
    expect(outcome).toContain("could no longer hide it");
    expect(outcome).not.toContain("canary");
  }
});

test("a space ends rather than write a read-only file that the host has replaced", async () => {
  for (const path of ["agent-spaces.json", "rules.md"]) {
    const source = project({ [path]: "", ".git/config": "", new: "saved" });
    const space = await over(source, { readOnly: ["*.md"] });
    writeFileSync(`${source}/${path}`, "edited in place");
    writeFileSync(`${source}/.git/index`, "");
    expect(await passing(space, [`echo >> ${path}`, "true"])).toEqual(["true"]);
    renameSync(`${source}/new`, `${source}/${path}`);
    expect(await space.shell(`echo >> ${path}`).then(JSON.stringify, String)).toContain("could no longer guard it");
    expect(readFileSync(`${source}/${path}`, "utf8")).toBe("saved");
  }
});

test("all that is in a folder is the folder, with what it gains later", async () => {
  const commands = ["out", "keys", "docs"].map((name) => `mkdir -p ${name} && echo > ${name}/new`);
  const files = { "docs/a": "" };
  expect(await passing(await open({ files }), commands)).toEqual(commands);
  const policy = { readOnly: ["out/**", "docs/**/*"], hidden: ["keys/**"] };
  expect(await passing(await open({ files, policy: { files: policy } }), commands)).toEqual([]);
  expect(await passing(await over(project(files), policy), commands)).toEqual(commands.slice(0, 2));
});

test("a closed folder does not shelter a file from a pattern", async () => {
  const source = project({ "shut/.env": "canary" });
  chmodSync(`${source}/shut`, 0);
  const command = "chmod 755 shut; cat shut/.env";
  expect(await passing(await over(source, { hidden: ["**/.env"] }), [command])).toEqual([]);
  chmodSync(`${source}/shut`, 0o755);
  expect(await passing(await over(source), [command])).toEqual([command]);
});

test("a policy that cannot hold fails at creation, and leaves the folder as it was", async () => {
  const source = project({ "a.txt": "a" }, (source) => symlinkSync("a.txt", `${source}/link`));
  for (const [files, code, message, options] of [
    [{ hidden: [".env"] }, "policy_unenforceable", /does not exist.*"\.env\*"/],
    [{ readOnly: ["new/file"] }, "policy_unenforceable", /does not exist/],
    [{ readOnly: ["link"] }, "policy_unenforceable", /symbolic link/],
    [{ hidden: ["*.key"] }, "policy_unenforceable", /not on the host yet/, { files: { "a.key": "" } }],
    [{ hidden: [`${source}/a.txt`] }, "invalid_policy", /on the host.*"\/workspace\/a\.txt"/s],
    [{ readOnly: [`${source}/**/*.txt`] }, "invalid_policy", /on the host/],
    [{ hidden: ["*.{pem,key}"] }, "invalid_policy", /only \* and \*\*/],
    [{ readOnly: ["a.txt"], writable: ["a.txt"] }, "invalid_policy", /only a default protection/],
    [{ writable: ["/usr/bin"] }, "invalid_policy", /only a default protection/],
    ...[".", "/", "/usr/bin", "/lib", "/proc/1", "/opt/space/bin", "/tmp"].map((path) => [
      { hidden: [path] },
      "invalid_policy",
      /the space needs/,
    ]),
  ])
    await expect(over(source, files, options)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
  expect([readdirSync(source), readFileSync(`${source}/a.txt`, "utf8")]).toEqual([["a.txt", "link"], "a"]);
});
