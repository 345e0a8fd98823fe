import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { launch, see, visit } from "../dashboard/browser.ts";
import { exec, ROOT } from "../support.ts";
import { makeStage, USERS } from "./stage.ts";

const [, EXAMPLE] = /^```js\n(.*?)^```/ms.exec(readFileSync(`${ROOT}README.md`, "utf8"));
const PRINTED = [...EXAMPLE.matchAll(/; \/\/ (.*)$/gm)].map(([, line]) => `${line}\n`).join("");

const TOOLS = `import { tool } from "agent-spaces";
const inputSchema = { type: "object", properties: { n: { type: "number" } } };
export default { double: tool({ description: "Doubles", inputSchema, execute: ({ n }) => 2 * n }) };`;

/** As docs/install.md has them. From git the package builds itself, which pnpm and Bun have to be told to allow. */
const MANAGERS = {
  npm: { add: "npm install", run: "node", cli: "npx agent-spaces", fromGit: (url) => `npm install ${url}` },
  pnpm: {
    add: "pnpm add",
    run: "node",
    cli: "pnpm agent-spaces",
    fromGit: (url) => `pnpm add --allow-build=agent-spaces@${url} ${url}`,
  },
  bun: { add: "bun add", run: "bun", cli: "bunx agent-spaces", fromGit: (url) => `bun add --trust ${url}` },
};

let stage, browser;
beforeAll(async () => {
  stage = makeStage();
  browser = await launch();
});
afterAll(async () => {
  await browser?.close();
  stage?.remove();
});

function projectOf(user, manager) {
  const options = stage.users[user].newProject(manager);
  onTestFinished(() => rmSync(options.cwd, { recursive: true }));
  async function sh(command) {
    const { code, stdout, stderr } = await exec("/bin/sh", ["-c", command], { ...options, timeout: 500_000 });
    expect(code, `${command}\n${stdout}${stderr}`).toBe(0);
    return stdout;
  }
  return { options, sh, write: (name, text) => writeFileSync(`${options.cwd}/${name}`, text) };
}

/** With no configuration but its port and folder. */
async function serve(cli, options) {
  const child = spawn("/bin/sh", ["-c", `${cli} serve --port 0 --data data`], { ...options, detached: true });
  let errors = "";
  child.stderr.on("data", (text) => (errors += text));
  const closed = once(child, "close");
  onTestFinished(async () => {
    if (child.exitCode === null) process.kill(-child.pid);
    await closed;
  });
  let key;
  for await (const line of createInterface(child.stdout)) {
    key ??= /^API key.*: (\S+)$/.exec(line)?.[1];
    const [, url] = /^Listening on (\S+)$/.exec(line) ?? [];
    if (url) return { url, key };
  }
  throw new Error(`The server did not start: ${errors}`);
}

describe.each(Object.keys(USERS))("as %s", (user) => {
  const ways = Object.keys(MANAGERS).flatMap((manager) => ["a tarball", "git"].map((source) => [manager, source]));

  test.each(ways)(
    "installed by %s from %s, it runs the example, the CLI, the server and the dashboard",
    async (manager, source) => {
      const { add, run, cli, fromGit } = MANAGERS[manager];
      const { options, sh, write } = projectOf(user, manager);
      await sh(
        source === "git" ? `${fromGit(stage.users[user].repository)} && ${add} zod` : `${add} ${stage.tarball} zod`,
      );

      write("example.mjs", EXAMPLE);
      const plain = (text) => text.replace(/[\s'",]/g, "");
      expect(plain(await sh(`${run} example.mjs`))).toBe(plain(PRINTED));

      await sh(`${cli} doctor`);
      expect(
        await sh(`${cli} run -e 'await write_file({ path: "a", content: "b" }); grep_file({ pattern: "b" })'`),
      ).toContain('"a"');
      expect(await sh(`${cli} tools "look for text" --built-ins --detail name-only`)).toContain("grep_file");

      write("agent-spaces.json", '{ /* A comment. */ "limits": { "timeout": 20000 } }');
      write("tools.mjs", TOOLS);
      expect(await sh(`${cli} run --tools tools.mjs -l python -e 'double(n=21)'`)).toBe("42\n");

      const page = await visit(browser, await serve(cli, options), "playground");
      await page.getByLabel("Code", { exact: true }).fill("`answer ` + 6 * 7");
      await page.getByRole("button", { name: "Run", exact: true }).click();
      await see(page, "answer 42");
    },
  );
});

describe("the package", () => {
  test("is clean by publint and Are the Types Wrong", async () => {
    for (const [program, ...args] of [["publint", "run", "--strict"], ["attw"]]) {
      const { code, stdout } = await exec(`${ROOT}node_modules/.bin/${program}`, [...args, stage.tarball]);
      expect(code, stdout).toBe(0);
    }
  });

  test("runs no install script, has types that need nothing more, and can be required", async () => {
    const { options, sh, write } = projectOf("an ordinary user", "npm");
    await sh(`npm install ${stage.tarball} zod`);
    const { packages } = JSON.parse(readFileSync(`${options.cwd}/package-lock.json`, "utf8"));
    expect(Object.keys(packages).filter((name) => packages[name].hasInstallScript)).toEqual([]);

    write(
      "example.mts",
      `${EXAMPLE}\nexport { connect } from "agent-spaces/client";\n// @ts-expect-error\nspace.run(1);`,
    );
    write("tsconfig.json", JSON.stringify({ compilerOptions: { strict: true, noEmit: true, module: "nodenext" } }));
    expect(await exec(`${ROOT}node_modules/.bin/tsc`, ["-p", options.cwd])).toMatchObject({ stdout: "", code: 0 });

    write("old.cjs", 'require("agent-spaces").executeCode("6 * 7").then((run) => console.log(run.result));');
    expect(await sh("node old.cjs")).toBe("42\n");
  });
});
