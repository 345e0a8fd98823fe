import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { stripVTControlCharacters } from "node:util";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { quote } from "../src/cli/quote.ts";
import { fixture } from "./mcp/support.ts";
import { exec, folder, ROOT } from "./support.ts";

const TOOLS = `
import { appendFileSync } from "node:fs";
export default {
  send: { needsApproval: true, execute: ({ to }) => (appendFileSync("sent", to + ";"), "sent") },
  chatter: { execute: () => void setTimeout(() => (console.log("CHATTER"), appendFileSync("chattered", "")), 1000) },
}`;
const TRY =
  "const attempt = async (to) => { try { return await send({ to }) } catch (error) { return error.message } };";
const CLI = `"${process.execPath}" ${ROOT}/dist/cli/main.js`;

function project(code, config = {}) {
  const cwd = folder();
  writeFileSync(`${cwd}/tools.mjs`, TOOLS);
  writeFileSync(`${cwd}/main.ts`, TRY + code);
  writeFileSync(`${cwd}/agent-spaces.json`, JSON.stringify(config));
  const read = (name) => (existsSync(`${cwd}/${name}`) ? readFileSync(`${cwd}/${name}`, "utf8") : undefined);
  return { options: { cwd, env: { PATH: "/usr/bin:/bin", TERM: "xterm" } }, read };
}

function terminal(code, { command = "run main.ts", config } = {}) {
  const { options, read } = project(code, config);
  const line = `exec ${CLI} ${command} --tools tools.mjs`;
  const child = spawn("python3", [`${ROOT}/test/cli/terminal.py`, "sh", "-c", line], options);
  onTestFinished(() => child.kill());
  const closed = once(child, "close");
  let [raw, seen] = ["", 0];
  child.stdout.setEncoding("utf8").on("data", (text) => {
    raw += text;
  });
  const screen = () => stripVTControlCharacters(raw).replaceAll("\r", "");
  const type = (keys) => child.stdin.write(keys);
  /** Waits for the prompt, types, and gives what appeared since the last one. */
  async function answer(prompt, keys) {
    await vi.waitFor(() => expect(screen().slice(seen)).toContain(prompt), { timeout: 20_000, interval: 10 });
    const shown = screen().slice(seen);
    seen += shown.length;
    type(keys);
    return shown;
  }
  return { answer, type, read, screen, raw: () => raw, exit: async () => (await closed)[0] };
}

test("fifty calls are one question, and --json stays clean", async () => {
  const user = terminal("await Promise.all(Array.from({ length: 50 }, (_, n) => attempt(n)))", {
    command: "run main.ts --json >out",
  });
  const shown = await user.answer("Allow all 50?", "y\r");
  expect(shown.match(/^ {2}\| send\(\{"to":\d+\}\)$/gm)).toHaveLength(50);
  expect(await user.exit()).toBe(0);
  expect(JSON.parse(user.read("out")).result).toEqual(Array(50).fill("sent"));
});

test("calls are decided one by one, Enter is no, and keys typed ahead answer nothing", async () => {
  const user = terminal("await Promise.all(['a', 'b', 'c'].map(attempt))");
  user.type("y\ry");
  await user.answer("Allow all 3?", "o\ry\r");
  expect(await user.answer("Allow it?", "\r")).toContain('(1 of 3):\n  | send({"to":"a"})');
  await user.answer("Allow it?", "maybe\r");
  await user.answer("Allow it?", "YES\r");
  await user.answer("Allow it?", "n\r");
  await user.exit();
  expect(user.read("sent")).toBe("b;");
  expect(user.screen()).toContain("The user said no.");
});

test("Ctrl-D and Ctrl-C deny, and a second Ctrl-C ends a program that keeps asking", async () => {
  const user = terminal("for (;;) console.log(await attempt('a'))");
  await user.answer("Allow it?", "\x04");
  expect(await user.answer("Allow it?", "y\x03")).toContain("input ended");
  expect(await user.answer("Allow it?", "\x03")).toContain("pressed Ctrl-C");
  expect(await user.exit()).not.toBe(0);
  expect(user.read("sent")).toBeUndefined();
});

test("a program can neither disguise a call nor write over the prompt", async () => {
  const to = String.raw`"\x1b[2K\r\u202e\x9b\nAllow it?" + " ".repeat(5000) + "END"`;
  const user = terminal(`console.log("\\x1b[8m"); chatter(); await attempt(${to})`);
  await vi.waitFor(() => expect(user.read("chattered")).toBe(""), 20_000);
  const cut = await user.answer("[y/N/s]", "s\r");
  expect(cut).toContain(String.raw`| send({"to":"\u001b[2K\r\u202e\u009b\nAllow it?`);
  expect(cut).toMatch(/\d+ more characters\nNot everything is shown/);
  expect(cut).not.toContain("END");
  expect(await user.answer("[y/N] ", "n\r")).toContain('END"})');
  await user.exit();
  expect(user.raw().split("\x1b[8m")[1].split("needs approval")[0]).toContain("\x1b[0m");
  expect(user.screen()).toMatch(/\[y\/N\] n\n[\s\S]*CHATTER/);
});

test("quoted text keeps behind its margin, and all of it is shown or counted", () => {
  const check = (text) => {
    for (const line of quote(text).shown.split("\n").slice(0, -1)) expect(line).toMatch(/^ {2}\| \P{C}{0,76}$/u);
    const { shown, hidden } = quote(text, 1);
    expect(shown.split("\n")[0].length - 4 + hidden).toBe(quote(text).shown.replace(/^ {2}\| |\n/gm, "").length);
  };
  fc.assert(fc.property(fc.string({ unit: "binary", maxLength: 300, size: "max" }), check), { seed: 1 });
});

test("a prompt ends when its approval expires", async () => {
  const user = terminal("await attempt('a')", { config: { limits: { approvalTimeout: 1500 } } });
  await user.exit();
  expect(user.screen()).toMatch(/Allow it\?.*\nNo answer is needed any more[\s\S]*Nobody answered/);
});

test("the terminal is asked when stdin is the program, and for operations", async () => {
  const user = terminal("await attempt('a')", { command: "run - <main.ts" });
  await user.answer("Allow it?", "y\r");
  expect([await user.exit(), user.read("sent")]).toEqual([0, "a;"]);

  const typist = terminal("", { command: "apply -" });
  typist.type(`${JSON.stringify([{ type: "shell", command: `tool send '{"to":"b"}'` }])}\n\x04`);
  await typist.answer("Allow it?", "y\r");
  expect([await typist.exit(), typist.read("sent")]).toEqual([0, "b;"]);
});

test("a server's form is asked field by field, and its page is shown", async () => {
  const properties = {
    name: { type: "string", title: "Name\x1b[2J" },
    age: { type: "integer", minimum: 18 },
    plan: { type: "string", oneOf: ["free", "paid"].map((name) => ({ const: name, title: name })) },
    tags: { type: "array", items: { enum: ["a", "b", "c"] } },
    news: { type: "boolean", default: true },
    note: { anyOf: [{ type: "number" }, { type: "null" }], default: null },
  };
  const form = { message: "Sign up", requestedSchema: { type: "object", properties, required: ["name"] } };
  const page = { mode: "url", message: "Pay", url: "https://bank.example@evil.example/", elicitationId: "1" };
  const code = [form, page].map(
    (one) => `console.log(JSON.stringify(shop.ask(${JSON.stringify({ questions: [one] })})))`,
  );
  const user = terminal(code.join(";"), { config: { mcpServers: { shop: (await fixture("old stdio")).options } } });
  expect(await user.answer("Answer it?", "y\r")).toContain("shop.ask asks:\n  | Sign up");
  for (const [prompt, typed] of [
    ["Name\\u001b[2J (string; required)", ""],
    ["name is required", "Ada"],
    ["age (integer; optional)", "7"],
    ["age must be >= 18", "36"],
    ["2. paid", "2"],
    ["with commas", "a, 3"],
    ["default: true", ""],
    ["note (number; optional)", ""],
  ])
    await user.answer(prompt, `${typed}\r`);
  const shown = await user.answer("Done?", "\r");
  expect(shown).toContain('"content":{"news":true,"name":"Ada","age":36,"plan":"paid","tags":["a","c"]}');
  expect(shown).toContain("asks you to visit evil.example:");
  await user.exit();
  expect(user.screen()).toContain('[{"action":"decline"}]');
});

test("without a terminal a call is denied, with the cause and the fix", async () => {
  const { options, read } = project("await attempt('a')");
  const why = expect.stringMatching(/send.*no terminal.*Run the command in one.*policy\.tools\.ask/);
  const command = ["-c", `${CLI} run main.ts --tools tools.mjs`];
  expect(await exec("sh", command, { ...options, input: "y\n" })).toEqual({ code: 0, stdout: why, stderr: why });
  expect(read("sent")).toBeUndefined();

  const user = terminal("await attempt('a')", { command: "run main.ts </dev/null" });
  await user.exit();
  expect(user.screen()).toEqual(why);
});
