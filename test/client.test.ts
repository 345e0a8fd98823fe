// The built client as users get it, and the examples of docs/remote.md and docs/rest.md against a real server.
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import { startServer } from "./server/support.ts";
import { exec, ROOT } from "./support.ts";

let server;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());

const env = () => ({ PATH: process.env.PATH, AGENT_SPACES_API_KEY: server.key });

function examples(page, language, comment) {
  const blocks = readFileSync(`${ROOT}docs/${page}`, "utf8").matchAll(
    new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms"),
  );
  const code = Array.from(blocks, ([, block]) => block)
    .join("")
    .replaceAll("http://127.0.0.1:7878", server.url);
  const stdout = Array.from(code.matchAll(comment), ([, line]) => `${line}\n`).join("");
  expect(stdout).not.toBe("");
  return { code, stdout };
}

test("the client runs in a realm that has only web APIs, and can import only its own files", async () => {
  const program = `
    import { readFileSync } from "node:fs";
    import vm from "node:vm";
    const context = vm.createContext({
      fetch, URL, URLSearchParams, AbortController, AbortSignal, TextEncoder, TextDecoder, ReadableStream, WritableStream,
      TransformStream, crypto, performance, atob, btoa, clearTimeout, clearInterval, setInterval, setTimeout, Uint8Array,
    });
    const modules = new Map();
    function load(name) {
      if (!name.startsWith(".")) throw new Error("It imports " + name);
      const path = name === "." ? "client/index.js" : name.replace(/^[./]+/, "");
      const source = readFileSync("dist/" + path, "utf8");
      if (/\\bimport\\("/.test(source)) throw new Error(path + " imports more later");
      if (!modules.has(path)) modules.set(path, new vm.SourceTextModule(source, { context }));
      return modules.get(path);
    }
    const user = new vm.SourceTextModule(\`
      import { connect, SpaceError, tool } from ".";
      const spaces = connect("${server.url}", { apiKey: "${server.key}" });
      const space = await spaces.create({ files: { a: new Uint8Array([7]) }, tools: { flip: tool({ execute: ({ bytes }) => bytes.reverse() }) } });
      const { result } = await space.run("flip({ bytes: new Uint8Array([1, 255]) })");
      const { text } = await space.toolkit().call("execute_code", { code: "6 * 7" });
      const error = await space.files.read("none").catch((error) => error);
      export const seen = [...result, ...await space.files.readBytes("a"), text.includes("42"), error instanceof SpaceError, typeof Buffer];
    \`, { context });
    await user.link(load);
    await user.evaluate();
    console.log(user.namespace.seen.join());`;
  const flags = ["--experimental-vm-modules", "--no-warnings", "--input-type=module"];
  // It never closes its spaces, so it ends only because they keep nothing alive.
  expect(await exec(process.execPath, flags, { input: program, timeout: 20_000 })).toEqual({
    code: 0,
    stdout: "255,1,7,true,true,undefined\n",
    stderr: "",
  });
});

test.each([
  ["Node", process.execPath, ["--input-type=module"]],
  ["Bun", findBun(), ["run", "-"]],
])("the example in docs/remote.md, on %s", async (_, program, args) => {
  const { code, stdout } = examples("remote.md", "ts", /; \/\/ (.*)$/gm);
  expect(await exec(program, args, { input: code, env: env(), timeout: 20_000 })).toEqual({
    code: 0,
    stdout,
    stderr: "",
  });
});

test("the commands in docs/rest.md", async () => {
  const { code, stdout } = examples("rest.md", "sh", /^# (.*)$/gm);
  const ran = await exec("bash", ["--norc", "-ec", code], { env: env() });
  expect(ran).toEqual({ code: 0, stdout, stderr: "" });
});

test("a run can be followed from any event, and bad requests get their status", async () => {
  const space = `/v1/spaces/${(await server.call("POST", "/v1/spaces", {})).body.id}`;
  const headers = { accept: "text/event-stream" };
  const whole = await (
    await server.fetch(`${space}/shell`, { method: "POST", headers, body: '{"command":"echo a"}' })
  ).text();
  const [id] = /run_\w+/.exec(whole);
  const rest = await (
    await server.fetch(`${space}/runs/${id}`, { headers: { ...headers, "last-event-id": "2" } })
  ).text();
  expect(rest).toBe(whole.slice(whole.indexOf("id: 3\nevent: done")));
  const statusOf = async (...request) => (await server.call(...request)).status;
  expect(await statusOf("GET", `/v1/spaces/other/streams/${id}`)).toBe(404);
  expect(await statusOf("POST", `${space}/runs`, { code: 1 })).toBe(400);
  expect(await statusOf("POST", `${space}/runs`, { code: "1", timeout: 1e9 }, { headers })).toBe(403);
  expect(await statusOf("POST", `${space}/operations`, [{ type: "shell", command: "", timeout: 1e9 }])).toBe(403);
  expect(await statusOf("GET", `${space}/files/none`)).toBe(404);
  expect(await statusOf("PUT", `${space}/files/`)).toBe(400);
  expect(await statusOf("PUT", `${space}/files//tmp/50%25%20off`, "x")).toBe(204);
  expect((await server.call("GET", `${space}/files//tmp`)).body.items).toContain("/tmp/50% off");
  expect((await server.call("GET", `${space}/tools?builtIns=true&detail=name-only`)).body.items).toContain("read_file");
  expect((await server.call("GET", "/openapi.json")).body.paths).toHaveProperty(["/v1/spaces/{id}/runs/{run}/resume"]);
});

test("a space does not keep the last file that was read in memory", async () => {
  const program = `
    import { connect } from "agent-spaces/client";
    const spaces = connect("${server.url}", { apiKey: process.env.AGENT_SPACES_API_KEY });
    const space = await spaces.create({ files: { a: "text" } });
    const read = await space.files.readBytes("a").then((bytes) => new WeakRef(bytes));
    for (let tries = 0; tries < 100 && read.deref(); tries++) await new Promise(setImmediate).then(() => gc());
    console.log(read.deref() === undefined);
    await space.close();`;
  const argv = ["--expose-gc", "--input-type=module", "-e", program];
  expect(await exec(process.execPath, argv, { env: env() })).toMatchObject({ stdout: "true\n" });
});
