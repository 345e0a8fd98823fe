import { randomBytes } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { Masker } from "../src/gate/shield/masker.ts";
import { ToolFailure, tool } from "../src/index.ts";
import { open, outputOf, python, resultOf } from "./support.ts";

const VALUE = 'c0rrect "horse"/bättery+&';
const hasValue = (seen) =>
  /c0rrect/.test(JSON.stringify(seen, (_, item) => (item instanceof Map || item instanceof Set ? [...item] : item)));

async function withSecret(tools, named = ["login"], options = {}) {
  const space = await open({ tools, secrets: { PASSWORD: { value: VALUE, tools: named } }, ...options });
  return { space, placeholder: await resultOf(space, "process.env.PASSWORD") };
}

test("a named tool gets the value in every language, and any other the placeholder", async () => {
  const got = [];
  const note = (inputSchema) => tool({ inputSchema, execute: (input) => void got.push(input.password) });
  const login = note(z.object({ password: z.string().startsWith("c0rrect") }));
  const { space, placeholder } = await withSecret({ login, post: note() });
  await resultOf(space, "login(process.env.PASSWORD)");
  await resultOf(space, "import os\nlogin(password=os.environ['PASSWORD'] + '!')", python);
  await outputOf(space, `tool login "{\\"password\\":\\"$PASSWORD\\"}"`);
  await resultOf(space, "post({ password: process.env.PASSWORD })");
  expect(got).toEqual([VALUE, `${VALUE}!`, VALUE, placeholder]);
  expect(
    (await space.shell("grep -rl c0rr[e]ct /proc/[0-9]*/environ /workspace /tmp /opt/space/python /etc")).stdout,
  ).toBe("");
});

test("no built-in gets the value, even under a glob, and nor does another space", async () => {
  const tools = { length: tool({ execute: ({ text }) => text.length }) };
  const { space, placeholder } = await withSecret(tools, ["*"]);
  await resultOf(
    space,
    "write_file('a', process.env.PASSWORD); execute_code(`await Bun.write('b', '${process.env.PASSWORD}')`)",
  );
  expect([await space.files.read("a"), await space.files.read("b")]).toEqual([placeholder, placeholder]);
  const code = `length({ text: "${placeholder}" })`;
  expect(await resultOf(space, code)).toBe(VALUE.length);
  expect(await resultOf((await withSecret(tools, ["*"])).space, code)).toBe(placeholder.length);
});

const ECHOES = {
  text: (value) => `Welcome, ${value}.`,
  nested: (value) => ({ list: [{ [value]: new Map([[value, new Set([value])]]) }] }),
  json: (value) => JSON.stringify({ value }),
  url: (value) => `https://db.test/?p=${encodeURIComponent(value)}&${new URLSearchParams({ value })}`,
  query: (value) => Object.assign(new URL("https://db.test"), { search: value }).href,
  lowered: (value) => value.toUpperCase().toLowerCase(),
  bytes: (value) => Buffer.from(`\0${value}`),
  innerBytes: (value) => ({ body: Buffer.from(value) }),
  toJSON: (value) => ({ toJSON: () => value }),
  error: (value) => new Error(value),
  thrown: (value) => Promise.reject(new ToolFailure(`Wrong password ${value}`, { data: { value } })),
  logged: (value, { log }) => log(value),
};

test.each(Object.keys(ECHOES))("an echo is masked before the code sees it: %s", async (name) => {
  const { space, placeholder } = await withSecret({
    login: tool({ execute: ({ p }, context) => ECHOES[name](p, context) }),
  });
  // Reversed, so that masking the run's own output could not hide a leak.
  const code = `import os, io, contextlib
with contextlib.redirect_stdout(io.StringIO()) as logged:
    try: seen = login(p=os.environ["PASSWORD"])
    except ToolError as error: seen = vars(error)
(repr(seen) + logged.getvalue())[::-1]`;
  const seen = [...(await resultOf(space, code, python))].reverse().join("");
  expect(seen).toContain(placeholder);
  expect(hasValue([seen, await space.history(), await space.tools.declarations()])).toBe(false);
});

test("an echo is masked in base64 at any offset, as a number, and from a tool that was not named", async () => {
  const basic = tool({ execute: ({ user }) => Buffer.from(`${user}:${VALUE}`).toString("base64") });
  const secrets = { PASSWORD: { value: VALUE }, PIN: { value: "48151623" } };
  const space = await open({ tools: { basic, pin: tool({ execute: () => ({ pin: 48151623 }) }) }, secrets });
  const code =
    "[...['a', 'ab', 'abc'].map((user) => basic({ user }).includes(process.env.PASSWORD)), pin().pin === process.env.PIN]";
  expect(await resultOf(space, code)).toEqual([true, true, true, true]);
});

test("the value is in no approval, refusal, output, event or history", async () => {
  const inputSchema = z.object({
    p: z.string(),
    mode: z.string().refine((mode) => mode === "ok", { error: ({ input }) => `bad ${input}` }),
  });
  const login = tool({ inputSchema, needsApproval: true, execute: ({ p }) => p === VALUE });
  const { space, placeholder } = await withSecret({ login }, ["login"], { files: { stray: VALUE } });
  const refused = await space.run(
    "try { login('', process.env.PASSWORD) } catch (e) { result = [...e.message].reverse() }",
  );
  expect(refused.result.reverse().join("")).toContain(`bad ${placeholder}`);
  const waiting = await space.run("login(process.env.PASSWORD, 'ok')");
  expect((await space.approvals())[0].input).toEqual({ p: placeholder, mode: "ok" });
  const run = await space.resume(waiting.id, { [waiting.approvals[0].id]: true });
  expect(run.result).toBe(true);
  const printed = await space.shell(`head -c 4 stray; sleep 0.05; tail -c +5 stray # ${VALUE}`);
  expect(printed.stdout).toBe(placeholder);
  expect(hasValue([waiting, await space.apply([{ type: "readFile", path: "stray" }]), await space.history()])).toBe(
    false,
  );
});

test("a long error is masked before it is cut, wherever the value stands in it", async () => {
  const inputSchema = z.strictObject({});
  const quote = tool({ execute: ({ text }) => Promise.reject(new ToolFailure(text, {}, { mayAbridge: true })) });
  const { space } = await withSecret({ login: tool({ inputSchema, execute: () => 1 }), quote }, ["*"]);
  const code = `const seen = [];
    for (let pad = 0; pad < 2500; pad += 7) {
      const text = "x".repeat(pad) + process.env.PASSWORD + "x".repeat(2500 - pad);
      for (const call of [() => login({ [text]: 1 }), () => quote({ text })]) try { call() } catch (e) { seen.push(e.message) }
    }
    [seen.filter((message) => /c0rr|ttery/.test(message)).length, Math.max(...seen.map(({ length }) => length)) < 2000]`;
  expect(await resultOf(space, code)).toEqual([0, true]);
});

test("the longest secret works", async () => {
  const value = randomBytes(24_000).toString("base64");
  const login = tool({ execute: ({ p }) => [p === value, p] });
  const space = await open({ tools: { login }, secrets: { KEY: { value, tools: ["login"] } } });
  expect(
    await resultOf(space, "const [ok, echo] = login({ p: process.env.KEY }); [ok, echo === process.env.KEY]"),
  ).toEqual([true, true]);
});

test("a file operation cannot put the placeholder in the value's place", async () => {
  const { space } = await withSecret({}, [], { files: { ".env": `A=1\nPW=${VALUE}` } });
  const [{ content }] = await space.apply([{ type: "readFile", path: ".env" }]);
  const [event] = await space.apply([{ type: "createFile", path: ".env", content }]);
  expect(event.error).toContain("holds the value of the secret PASSWORD");
  await space.apply([{ type: "editFile", path: ".env", edits: [{ oldText: "A=1", newText: "A=2" }] }]);
  expect(await space.files.read(".env")).toBe(`A=2\nPW=${VALUE}`);
});

test.each([
  [{ secrets: { KEY: "sk-very-secret" } }, /secrets.KEY/],
  [{ secrets: { KEY: { value: undefined } } }, /secrets.KEY.value/],
  [{ secrets: { KEY: { value: "abc" } } }, /at least 4/],
  [{ secrets: { "MY-KEY": { value: "sk-very-secret" } } }, /a variable's/],
  [{ secrets: { KEY: { value: "sk-very-secret", tool: [] } } }, /Did you mean "tools"/],
  [{ secrets: { KEY: { value: "sk-very-secret" } }, env: { KEY: "x" } }, /both env and secrets/],
])("bad secrets fail at creation, without their values: %j", async (options, message) => {
  const error = await open(options).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain("very-secret");
});

test("masking a stream gives what masking the whole does, however it is split", () => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom(..."ab."), minLength, maxLength });
  const agrees = fc.property(fc.array(text(1, 5), { maxLength: 4 }), fc.array(text(0, 6)), (known, pieces) => {
    const masker = new Masker(new Map(known.map((value, index) => [value, `<${index}>`])));
    const stream = masker.stream();
    expect(pieces.map(stream.push).join("") + stream.end()).toBe(masker.mask(pieces.join("")));
  });
  fc.assert(agrees, { seed: 1, numRuns: 3000 });
});
