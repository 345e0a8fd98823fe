// Files, through E2B's own SDK and as raw uploads.
import { randomBytes } from "node:crypto";
import { request } from "node:http";
import { gzipSync } from "node:zlib";
import { FileNotFoundError, InvalidArgumentError, NotEnoughSpaceError, Sandbox } from "e2b";
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { Signatures } from "../src/server/e2b/signatures.ts";
import { headersFor, output, sandboxForTest, useServer } from "./e2b-support.ts";

const shared = useServer({ config: { limits: { diskMb: 32 } } });

let sandbox;
let files;
beforeAll(async () => {
  sandbox = await Sandbox.create();
  files = sandbox.files;
});

const FORM = { "content-type": "multipart/form-data; boundary=B" };
const part = (name, content, field = "file") =>
  `--B\r\nContent-Disposition: form-data; name="${field}"; filename="${name}"\r\n\r\n${content}`;
const post = (query, headers, body) =>
  fetch(`${shared.server.url}/files${query}`, {
    method: "POST",
    headers: { ...headersFor(sandbox), ...headers },
    body,
  });

test("content crosses whole in every form", async () => {
  const bytes = randomBytes(3_000_000);
  const blob = new Blob([bytes]);
  const writes = [
    [blob],
    [await blob.arrayBuffer()],
    [blob.stream()],
    [blob, { gzip: true }],
    [blob, { useOctetStream: true }],
  ];
  for (const [data, options] of writes) {
    await files.remove("deep");
    expect(await files.write("deep/er/a.bin", data, options)).toMatchObject({
      name: "a.bin",
      type: "file",
      path: "/home/user/deep/er/a.bin",
    });
    expect(bytes.equals(await files.read("~/deep/er/a.bin", { format: "bytes" }))).toBe(true);
  }
  for (const format of ["blob", "stream"]) {
    const read = await files.read("/home/user/deep/er/a.bin", { format, gzip: true });
    expect(bytes.equals(Buffer.from(await new Response(read).arrayBuffer()))).toBe(true);
  }
  await files.write("empty", "");
  expect(await files.read("empty")).toBe("");
  await expect(files.read("missing")).rejects.toThrow(FileNotFoundError);
  await expect(files.read("deep")).rejects.toThrow(InvalidArgumentError);
  await expect(files.write("/usr/a", "")).rejects.toThrow(/read-only/);
});

test("many files go at once, whatever their names and content", async () => {
  const pieces = (...units) => fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength: 8 });
  const [names, contents] = [
    pieces("a", " ", '"', "é", "😀", ";", "\\", "%", "\n", "'"),
    pieces("\r\n", "--", "é", "\0"),
  ];
  const given = fc.sample(fc.tuple(names, contents), { seed: 1, numRuns: 200 });
  const all = given.map(([name, data], index) => ({ path: `/home/user/many/${index}${name}`, data }));
  expect((await files.write(all)).map(({ path }) => path)).toEqual(all.map(({ path }) => path));
  expect(await Promise.all(all.map(({ path }) => files.read(path)))).toEqual(all.map(({ data }) => data));
});

test("entries are described, made, moved and removed under the paths that were given", async () => {
  expect([await files.makeDir("tree/sub"), await files.makeDir("tree/sub")]).toEqual([true, false]);
  await output(sandbox, "printf abc > tree/sub/a; chmod 640 tree/sub/a; ln -s sub/a tree/link");
  await expect(files.makeDir("tree/sub/a")).rejects.toThrow(InvalidArgumentError);
  expect((await files.list("/")).map(({ path }) => path)).toContain("/usr");
  expect(await files.getInfo("tree/sub/a")).toMatchObject({
    name: "a",
    path: "/home/user/tree/sub/a",
    type: "file",
    size: 3,
    mode: 0o640,
    permissions: "-rw-r-----",
    owner: "user",
    modifiedTime: expect.any(Date),
  });
  expect(await files.getInfo("/home/user")).toMatchObject({ name: "user", path: "/home/user", type: "dir" });
  expect(await files.list("tree")).toMatchObject([{ name: "link", symlinkTarget: "sub/a" }, { type: "dir" }]);
  const paths = (await files.list("/workspace/tree", { depth: 2 })).map(({ path }) => path);
  expect(paths).toEqual(["/workspace/tree/link", "/workspace/tree/sub", "/workspace/tree/sub/a"]);
  await expect(files.list("tree/sub/a")).rejects.toThrow(InvalidArgumentError);

  expect((await files.rename("tree/sub/a", "moved/b")).path).toBe("/home/user/moved/b");
  await expect(files.rename("tree/sub/a", "c")).rejects.toThrow(FileNotFoundError);
  await files.remove("tree");
  const found = await Promise.all(["tree", "moved/b", "moved/b/c"].map((path) => files.exists(path)));
  expect(found).toEqual([false, true, false]);
});

test("a watch reports changes until it is stopped", async () => {
  await files.makeDir("watched/sub");
  const events = [];
  const watch = await files.watchDir("watched", (event) => void events.push(event), {
    recursive: true,
    includeEntry: true,
  });
  await files.write("watched/sub/a", "1");
  await expect
    .poll(() => events.at(-1))
    .toMatchObject({ name: "sub/a", type: "write", entry: { path: "/home/user/watched/sub/a" } });
  await output(sandbox, "rm watched/sub/a");
  await expect.poll(() => events.map(({ type }) => type)).toEqual(["create", "write", "remove"]);
  await watch.stop();
  await expect(files.watchDir("missing", () => {})).rejects.toThrow(FileNotFoundError);
  // A space has 32 at once, so these must each be let go.
  for (let count = 0; count < 40; count++) await (await files.watchDir("watched", () => {})).stop();
});

test("a watcher can be polled, as by the synchronous Python SDK", async () => {
  const call = async (method, request) => {
    const options = { method: "POST", headers: headersFor(sandbox), body: JSON.stringify(request) };
    return (await fetch(`${shared.server.url}/filesystem.Filesystem/${method}`, options)).json();
  };
  await files.makeDir("polled");
  const watcher = await call("CreateWatcher", { path: "polled" });
  expect(await call("GetWatcherEvents", watcher)).toEqual({ events: [] });
  await output(sandbox, "mkdir polled/a polled/b");
  const events = [];
  await expect.poll(async () => events.push(...(await call("GetWatcherEvents", watcher)).events)).toBe(2);
  expect(events).toEqual(["a", "b"].map((name) => ({ name, type: "EVENT_TYPE_CREATE" })));
  expect(await call("RemoveWatcher", watcher)).toEqual({});
  expect((await call("GetWatcherEvents", watcher)).code).toBe("not_found");

  const many = await Promise.all(Array.from({ length: 34 }, () => call("CreateWatcher", { path: "polled" })));
  const made = many.filter(({ watcherId }) => watcherId);
  await Promise.all(made.map((each) => call("RemoveWatcher", each)));
  expect(made).toHaveLength(32);
});

test("wrong signatures are checked one at a time, and too many are turned away", async () => {
  let searches = 0;
  const signatures = new Signatures(() => new Promise(() => searches++));
  const check = (signature) => signatures.signer({ path: "a", signature }, "read");
  for (let count = 0; count < 1000; count++) void check(`v1_${"a".repeat(43)}`);
  await expect(check(`v1_${"a".repeat(43)}`)).rejects.toMatchObject({ code: "server_busy" });
  expect([await check("malformed"), searches]).toEqual([undefined, 1]);
});

test("a signed URL serves its own sandbox, path, direction and time alone", async () => {
  const other = await sandboxForTest();
  await other.files.write("page.html", "other");
  const form = new FormData();
  form.append("file", new Blob(["<b>mine</b>"]), "ignored");
  const upload = await sandbox.uploadUrl("page.html", { useSignatureExpiration: 60 });
  expect((await fetch(upload, { method: "POST", body: form })).status).toBe(200);

  const url = await sandbox.downloadUrl("page.html");
  const response = await fetch(url);
  expect([await response.text(), response.headers.get("content-type")]).toEqual([
    "<b>mine</b>",
    "application/octet-stream",
  ]);
  expect((await fetch(url, { method: "HEAD" })).status).toBe(200);
  expect(await (await fetch(await other.downloadUrl("page.html"))).text()).toBe("other");
  const expired = await sandbox.downloadUrl("page.html", { useSignatureExpiration: -10 });
  const wrong = [
    upload,
    url.replace("page", "empty"),
    url.replace(/&signature.*/, ""),
    expired,
    expired.replace(/&signature_exp.*/, ""),
  ];
  for (const each of wrong) expect((await fetch(each)).status).toBe(401);
});

test.each([
  ["a part that is cut short", "", FORM, part("old", "new")],
  ["a head that is cut short", "", FORM, part("old", "").slice(0, 40)],
  ["no boundary", "", { "content-type": "multipart/form-data" }, part("old", "new")],
  ["no part", "", FORM, "text"],
  ["no body", "", FORM, ""],
  ["another field", "", FORM, `${part("old", "new", "other")}\r\n--B--\r\n`],
  ["no path", "", {}, "new"],
  ["gzip that is cut short", "?path=old", { "content-encoding": "gzip" }, gzipSync("new").subarray(0, -4)],
  ["no gzip", "?path=old", { "content-encoding": "gzip" }, "new"],
  ["another encoding", "?path=old", { "content-encoding": "br" }, "new"],
])("an upload with %s is refused, and the old content stays", async (_, query, headers, body) => {
  await files.write("old", "old");
  const response = await post(query, headers, body);
  expect([response.status, (await response.json()).code]).toEqual([400, 400]);
  expect(await files.read("old")).toBe("old");
});

test("an upload that is cut or damaged anywhere gets an answer", async () => {
  const whole = `${part("cut/a", "one")}\r\n${part("x", "two", "other")}\r\n${part("cut/b", "three")}\r\n--B--\r\n`;
  const edit = fc.tuple(
    fc.nat(whole.length),
    fc.nat(whole.length),
    fc.constantFrom("", "\r\n", "\r\n--B", "--B--", '"'),
  );
  const statuses = new Set();
  for (const [from, count, put] of fc.sample(edit, { seed: 1, numRuns: 200 })) {
    const response = await post("", FORM, whole.slice(0, from) + put + whole.slice(from + count));
    statuses.add(response.status);
    await response.text();
  }
  expect(statuses).toEqual(new Set([200, 400]));
});

test.each([
  ["raw", {}, "x"],
  ["multipart", FORM, part("old", "x")],
])("a client that vanishes in a %s upload leaves nothing", async (_, headers, start) => {
  await files.write("old", "old");
  const options = { method: "POST", headers: { ...headersFor(sandbox), ...headers } };
  const cutOff = () =>
    shared.server.stderr.concat(shared.server.stdout).match(/"path":"\/files".*"cutOff"/g)?.length ?? 0;
  const before = cutOff();
  const call = request(`${shared.server.url}/files?path=old`, options).on("error", () => {});
  await new Promise((resolve) => call.write(start + "x".repeat(20_000_000), resolve));
  call.destroy();
  await expect.poll(cutOff).toBe(before + 1);
  expect(await files.read("old")).toBe("old");
  // The disk has no room for both.
  await expect
    .poll(() => files.write("large", "x".repeat(20_000_000)).catch(() => {}), { timeout: 5000 })
    .toBeDefined();
  await files.remove("large");
});

test("an upload past the disk's limit says so, also if it only inflates to that", async () => {
  const zeros = new Blob([Buffer.alloc(40_000_000)]);
  for (const options of [{}, { gzip: true }])
    await expect(files.write("huge", zeros, options)).rejects.toThrow(NotEnoughSpaceError);
  expect(await files.exists("huge")).toBe(false);
});
