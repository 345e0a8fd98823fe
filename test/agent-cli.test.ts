import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { PNG } from "./models/images.ts";
import { stubModel } from "./models/stub.ts";
import { exec, folder, ROOT } from "./support.ts";

const runs = (code) => ({ calls: [{ name: "execute_code", input: { code } }] });

/** Every provider's address is the stub's. */
async function setUp(replies, keys = {}, root = ROOT) {
  const { baseURL, requests } = await stubModel(replies);
  const cwd = folder();
  writeFileSync(`${cwd}/tools.mjs`, 'export default { pay: { needsApproval: true, execute: () => "receipt 7" } }');
  const env = { PATH: "/usr/bin:/bin", TERM: "xterm", OPENAI_BASE_URL: baseURL, ANTHROPIC_BASE_URL: baseURL, ...keys };
  const command = [`${root}/dist/cli/main.js`, "agent", "--tools", "tools.mjs"];
  const run = (args, input) => exec(process.execPath, [...command, ...args], { cwd, env, input });
  return { run, command, options: { cwd, env }, baseURL, requests };
}

test.each([
  ["OPENAI_API_KEY", "input"],
  ["ANTHROPIC_API_KEY", "max_tokens"],
])("%s chooses the provider; the answer goes to stdout and the work to stderr", async (key, field) => {
  const { run, requests } = await setUp([{ ...runs("6 * 7"), text: "One moment." }, "It is 42."], { [key]: "test" });
  const { code, stdout, stderr } = await run(["Six", "sevens?"]);
  expect({ code, stdout }).toEqual({ code: 0, stdout: "It is 42.\n" });
  expect(stderr).toMatch(/One moment.*6 \* 7.*\| 42\n20 tokens in, 10 out/s);
  expect(requests[0]).toHaveProperty(field);
});

test("an image that the code displays is saved, and its path printed", async () => {
  const { run } = await setUp([runs(`display(Buffer.from("${PNG}", "base64"))`), "Drawn."], { OPENAI_API_KEY: "test" });
  const [path, answer] = (await run(["Draw."])).stdout.split("\n");
  expect([readFileSync(path, "base64"), answer]).toEqual([PNG, "Drawn."]);
});

test("a compatible server needs no key; the prompt may be on stdin, and the step limit fails the command", async () => {
  const { run, baseURL, requests } = await setUp(['[{"type":"shell","command":"echo hi"}]']);
  const flags = ["--base-url", baseURL, "-m", "local", "--mode", "protocol", "--max-steps", "1", "--json"];
  const { code, stdout } = await run(flags, "Greet.");
  expect([code, JSON.parse(stdout)]).toMatchObject([1, { status: "max_steps", runs: [{ stdout: "hi\n" }] }]);
  expect(requests[0].messages.at(-1).content).toContain("Greet.");
});

test.each([
  [[], "OPENAI_API_KEY or ANTHROPIC_API_KEY"],
  [["-m", "claude-x"], "ANTHROPIC_API_KEY is not set"],
  [["--base-url", "localhost:1"], "--base-url an address"],
])("%j names what is missing", async (flags, words) => {
  const { run } = await setUp([]);
  expect(await run([...flags, "Go."])).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(words) });
});

test("without the optional packages the command loads, and says what to install", async () => {
  const root = folder();
  for (const part of ["dist", "package.json"]) cpSync(`${ROOT}/${part}`, `${root}/${part}`, { recursive: true });
  mkdirSync(`${root}/node_modules`);
  const link = (name) => symlinkSync(`${ROOT}/node_modules/${name}`, `${root}/node_modules/${name}`);
  for (const name of readdirSync(`${ROOT}/node_modules`)) if (name !== "ai" && name !== "@ai-sdk") link(name);
  const { run } = await setUp([], { OPENAI_API_KEY: "test" }, root);
  expect((await run(["Go."])).stderr).toContain("npm install ai @ai-sdk/openai\n");
  const program = `import { createAgent } from "agent-spaces";
    await createAgent({ model: { doGenerate() {} }, space: { toolkit() {} } }).respond("Go.")`;
  expect((await exec(process.execPath, ["--input-type=module"], { cwd: root, input: program })).stderr).toContain(
    "npm install ai\n",
  );
});

test("a conversation asks for approvals, survives Ctrl-C, and shows no control codes of the model's", async () => {
  const replies = [
    runs('write_file("kept", pay())'),
    "Paid.\x1b]52;c;AAAA\x07",
    runs("await Bun.sleep(25000)"),
    runs('read_file("kept")'),
    "Still here.",
  ];
  const { command, options, requests } = await setUp(replies, { OPENAI_API_KEY: "test" });
  const child = spawn("python3", [`${ROOT}/test/cli/terminal.py`, process.execPath, ...command], options);
  onTestFinished(() => child.kill());
  const closed = once(child, "close");
  let [screen, seen] = ["", 0];
  child.stdout.setEncoding("utf8").on("data", (text) => {
    screen += text;
  });
  async function answer(prompt, keys) {
    await vi.waitFor(() => expect(screen.slice(seen)).toMatch(prompt), { timeout: 15_000, interval: 10 });
    seen = screen.length;
    child.stdin.write(keys);
  }
  await answer(/> /, "Pay.\r");
  await answer(/Allow it\?/, "y\r");
  await answer(/Paid\..*> /s, "Sleep.\r");
  await answer(/Bun.sleep/, "\x03");
  await answer(/Stopped\..*> /s, "And now?\r");
  await answer(/Still here\..*> /s, "\x04");
  expect((await closed)[0]).toBe(0);
  expect(JSON.stringify(requests[3])).toMatch(/Pay\..*cancelled.*And now\?/);
  expect(requests[4].input.at(-1).output).toMatch(/variables of earlier runs were lost.*\nResult: receipt 7$/);
  expect(screen).toContain("]52;");
  expect(screen).not.toContain("\x1b]52;");
});
