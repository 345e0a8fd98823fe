// Runs the examples in the docs. What an example prints stands in the comments at the ends of its lines.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { exec, ROOT } from "./support.ts";

const pages = [
  "README.md",
  "CONTRIBUTING.md",
  "SECURITY.md",
  ...readdirSync(`${ROOT}/docs`)
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const read = (page) => readFileSync(`${ROOT}/${page}`, "utf8");
const blocks = (page, language) =>
  [...read(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms"))].map(([, code]) => [page, code]);
const printed = (code, comment) => [...code.matchAll(comment)].map(([, line]) => `${line}\n`).join("");

test.each(pages.flatMap((page) => blocks(page, "js")))("the example in %s (%#)", async (_, code) => {
  expect(
    await exec(process.execPath, ["--input-type=module"], { input: code, env: { PATH: process.env.PATH } }),
  ).toEqual({ code: 0, stdout: printed(code, /; \/\/ (.*)$/gm), stderr: "" });
});

test.each(blocks("docs/cli.md", "sh"))("the commands in %s", async (_, code) => {
  const define = `agent-spaces() { "${process.execPath}" dist/cli/main.js "$@"; }`;
  expect(await exec("bash", ["--norc", "-ec", `${define}\n${code}`])).toEqual({
    code: 0,
    stdout: printed(code, / # (.*)$/gm),
    stderr: "",
  });
});

test.each(pages)("the links in %s lead somewhere", (page) => {
  const targets = [...read(page).matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(
    ([, target]) => `${ROOT}/${dirname(page)}/${target}`,
  );
  expect(targets.filter((target) => !existsSync(target))).toEqual([]);
});

test("the example of `npm start` notes the 8 o'clock trip in both languages", async () => {
  const { code, stdout } = await exec(process.execPath, ["examples/train-schedule.mjs"]);
  expect(code).toBe(0);
  expect(stdout.match(/"stdout":"Noted: .*08:00:00/g)).toHaveLength(2);
  expect(stdout).toContain("The host stored 2 notes.");
});
