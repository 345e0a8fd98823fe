// With SCREENSHOT=docs/dashboard.png, the first test also writes the README's picture.
import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { eventually, go, launch, newPage, reach, refresh, see, visit } from "./dashboard/browser.ts";
import { ANALYSIS, TOOLS } from "./dashboard/shop.mjs";
import { KEY, keysOf, spaceOn, startServer } from "./server/support.ts";

vi.setConfig({ testTimeout: 180_000 });

let browser, server;
beforeAll(async () => {
  [browser, server] = await Promise.all([
    launch(),
    startServer({ tools: TOOLS, config: { limits: { timeout: 120_000 } } }),
  ]);
});
afterAll(() => Promise.all([browser?.close(), server?.close()]));

const get = async (path, init) => (await server.call("GET", path, undefined, init)).body;
const button = (page, name) => page.getByRole("button", { name, exact: true });

const refunds = () => readFileSync(`${server.folder}/refunds`, "utf8").split("\n").filter(Boolean).sort();
beforeEach(() => writeFileSync(`${server.folder}/refunds`, ""));

async function type(page, code) {
  await reach(page, page.getByLabel("Code", { exact: true }), "Control+a");
  await page.keyboard.insertText(code);
  await page.keyboard.press("Control+Enter");
}

test("by keyboard alone: sign in, run code, see a plot, approve a call; and nothing leaves the origin", async () => {
  expect(server.stdout).toContain(`The dashboard is at ${server.url}/\n`);
  const page = await newPage(browser, { viewport: { width: 1280, height: 820 } });
  const link = (name) => page.getByRole("link", { name });
  await page.goto(server.url);
  await reach(page, page.getByLabel("API key"));
  await page.keyboard.type("wrong\n");
  await see(page, "does not know this key");
  await page.keyboard.press("Control+a");
  await page.keyboard.type(` ${KEY} \n`);

  await reach(page, link("Open the playground"), "Enter");
  await reach(page, page.getByRole("radio", { name: "TypeScript" }), "ArrowRight");
  await type(page, ANALYSIS);
  await see(page, "south is behind its target");
  await eventually(() => page.locator("img.picture").evaluate((image) => image.naturalWidth)).toBeGreaterThan(300);

  await type(page, 'shop.refund(order=7, note="late")');
  await see(page, "Waiting for a decision");
  await reach(page, link("Its runs and files"), "Enter");
  await reach(page, link("import pandas"), "Enter");
  await reach(page, page.locator("summary", { hasText: "get_targets" }));
  expect(await page.locator(".step code").allTextContents()).toEqual([
    "shop.get_targets",
    ...Array(3).fill("shop.list_orders"),
    "write_file",
  ]);
  expect(await page.locator(".hljs-keyword").first().textContent()).toBe("import");
  await eventually(() => page.locator(".trail, h1").allTextContents()).toEqual(["Spaces / playground", "Python run"]);
  await refresh(page);
  await page.locator(".count").waitFor();
  if (process.env.SCREENSHOT)
    await page.screenshot({ path: process.env.SCREENSHOT, style: "* { outline: 0 !important }" });
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await see(page, '"region": "north"');

  await reach(page, link("approvals"), "Enter");
  await see(page, '"order": 7');
  await see(page, 'shop.refund(order=7, note="late")');
  expect(refunds()).toEqual([]);
  await reach(page, button(page, "Approve"), "Enter");
  await see(page, "Nothing waits for you");
  await eventually(refunds).toEqual(["7"]);

  await reach(page, link("overview"), "Enter");
  await see(page, "shop.list_orders");
  const chart = page.getByRole("slider", { name: "Runs over time" });
  await reach(page, chart, "Home");
  await eventually(() => chart.getAttribute("aria-valuenow")).toBe("0");

  expect(page.urls.filter((url) => !url.startsWith(`${server.url}/`))).toEqual([]);
  expect([...page.urls, page.url(), server.stderr, server.stdout].join()).not.toContain(KEY);
  await reach(page, button(page, "Sign out"), "Enter");
  await page.getByLabel("API key").waitFor();
  expect(await page.evaluate(() => localStorage.length + sessionStorage.length)).toBe(0);
});

test("the inbox shows what is hidden in arguments and code, decides a batch, and answers a question", async () => {
  const space = await spaceOn(server);
  const { id } = await space.run(`${"// Nothing to see.\n".repeat(1000)}
    const note = "a\u202eb" + "\\u200b";
    const calls = [1, 2, 3].map((order) => shop.refund({ order, note }).catch((error) => error.message));
    [...(await Promise.all(calls)), await shop.ship()]`);
  const page = await visit(browser, server, "approvals");
  const call = (order) => page.locator(".call", { hasText: `"order": ${order}` });
  await see(page, "await shop.ship()");
  expect(await call(1).locator("pre").textContent()).toBe('{  "order": 1,  "note": "aU+202EbU+200B"}');
  expect(await page.locator(".stream mark").allTextContents()).toEqual(["U+202E"]);

  await page.getByLabel("Reason for a denial").fill("Too old.");
  await button(call(2), "Deny").click();
  await call(2).getByText("denied").waitFor();
  await page.locator(".call button[aria-disabled=false]:visible").first().waitFor();
  await page.getByLabel("Select all").check();
  await button(page, "Approve 2 selected").click();

  await page.getByLabel("speed").selectOption("express");
  expect((await get(`${space.path}/runs`)).items).toMatchObject([{ id, status: "waiting" }]);
  await page.getByLabel("Number of boxes").fill("2");
  await button(page, "Answer").click();
  await eventually(async () => (await get(`${space.path}/runs/${id}`)).result).toEqual([
    "refunded 1",
    expect.stringContaining("Too old."),
    "refunded 3",
    { speed: "express", boxes: 2 },
  ]);
  expect(refunds()).toEqual(["1", "3"]);
});

test("the inbox stays still while calls come and go, and approves long arguments only once all were shown", async () => {
  const space = await spaceOn(server);
  const refund = (order, note = "") => space.run(`await shop.refund({ order: ${order}, note: "${note}" })`);
  const cancel = ({ id }) => server.call("POST", `${space.path}/runs/${id}/cancel`);
  const first = await refund(1);
  const page = await visit(browser, server, "approvals");
  await see(page, "shop.refund({ order: 1");
  await page.getByLabel("Select all").check();
  const box = await button(page, "Approve").boundingBox();

  await refund(2, `${"x".repeat(20_000)} and the rest`);
  await cancel(first);
  await refresh(page);
  await see(page, "no longer listed");
  await see(page, "Show 1 new call");
  await page.mouse.click(box.x + box.width / 2, box.y + box.height / 2);
  expect(await page.locator(".call pre").allTextContents()).toEqual([expect.stringContaining('"order": 1')]);

  await button(page, "Show 1 new call").click();
  await see(page, "These arguments are long");
  await page.getByLabel("Select all").click();
  expect(await button(page, "Approve 0 selected").count()).toBe(1);
  await button(page, "Approve").press("Enter");
  await button(page.locator(".call"), "Next").click();
  await page.locator(".call", { hasText: "and the rest" }).waitFor();
  expect(page.urls.filter((url) => url.endsWith("/resume"))).toEqual([]);
  await button(page, "Approve").click();
  await see(page, "Nothing waits for you");
  await eventually(refunds).toEqual(["2"]);
});

test("the playground streams, stops, and applies operations", async () => {
  const page = await visit(browser, server, "playground");
  await page.getByRole("radio", { name: "Shell" }).check();
  await type(page, "echo $((6 * 7))th; sleep 600");
  await see(page, "42th");
  await button(page, "Stop").click();
  await page.locator(".status", { hasText: "cancelled" }).waitFor();

  await page.getByRole("radio", { name: "Operations" }).check();
  await button(page, "Run").click();
  await see(page, '"stdout": "42\\n"');
  await type(page, '[{ "type": "shel" }]');
  await page.getByRole("alert").getByText(/shell/).waitFor();
});

test("looking around wakes no space and leaves no search in history", async () => {
  const space = await spaceOn(server, { files: { "a b/c#d.txt": "kept" }, metadata: { user: "sleeper" } });
  await space.shell("echo one");
  await server.call("POST", `${space.path}/sleep`);
  const searches = async () => (await get("/v1/stats")).searches.total;
  const before = await searches();

  const page = await visit(browser, server, "catalog");
  await page.getByRole("searchbox").fill("pay money back");
  await see(page, "refund(input: {order: number, note: string})");
  await page.getByRole("radio", { name: "Python" }).check();
  await see(page, "def refund(");
  await go(page, "spaces");
  await page.getByLabel("Filter by name=value").fill("user=sleeper");
  await eventually(() => page.locator("tbody a").allTextContents()).toEqual(["sleeper"]);
  await page.locator("tbody a").click();
  await page.getByRole("heading", { name: "sleeper" }).waitFor();
  await page.getByText("echo one").click();
  await page.locator(".stream pre", { hasText: "one" }).waitFor();
  await go(page, `spaces/${space.id}/tools`);
  await see(page, "track_parcel");
  await page.getByRole("link", { name: "files" }).click();
  await see(page, "This space is asleep");
  expect([(await get(space.path)).state, await searches()]).toEqual(["asleep", before]);

  await button(page, "Wake it").click();
  await page.getByText("a b").click();
  await page.getByText("c#d.txt").click();
  await page.getByText("kept", { exact: true }).waitFor();
  await server.call("POST", `${space.path}/tools/search`, { query: "pay money back" });
  expect((await get(space.path)).state).toBe("awake");
  await eventually(searches).toBe(before + 1);

  page.on("dialog", (dialog) => dialog.accept());
  await button(page, "Sleep").click();
  await page.locator(".status", { hasText: "asleep" }).waitFor();
  await button(page, "Delete").click();
  await page.getByRole("heading", { name: "Spaces", exact: true }).waitFor();
  expect((await get(space.path)).code).toBe("space_not_found");
});

test("a failing tool is flagged, and an offered skill can be saved", async () => {
  const space = await spaceOn(server);
  for (let count = 0; count < 6; count++) {
    await space.run('await shop.get_targets(); (await shop.list_orders({ region: "north" })).length');
    await space.run("await shop.track_parcel()");
  }
  const page = await visit(browser, server, "overview");
  await page
    .locator(".notice", { hasText: /shop.track_parcel failed in 6 of its last 6 calls.*did not answer/ })
    .waitFor();
  await page.locator(".offer summary").first().click();
  await page.getByLabel("Name of the skill").first().fill("orders");
  await button(page, "Save as a skill").first().click();
  await page.locator(".pane .status", { hasText: "ok" }).waitFor();
  expect((await get(`${space.path}/skills/orders`)).tools).toEqual(["shop.get_targets", "shop.list_orders"]);
});

test("a long program that waits is given whole, with tokens for its personal data", async () => {
  async function programWith(options) {
    const space = await spaceOn(server, options);
    const { id } = await space.run(`${"// Padding.\n".repeat(2000)}shop.refund({ order: 1, note: "ann@example.com" })`);
    const { code } = await get(`${space.path}/runs/${id}/program`);
    await server.call("DELETE", space.path);
    return code.slice(-50);
  }
  expect(await programWith({})).toContain('note: "ann@example.com"');
  expect(await programWith({ pii: "output" })).toContain('note: "[EMAIL_1]"');
});

// Last, since it stops the server.
test("lists are newest first; another key sees nothing; a revoked key and a stopped server are explained", async () => {
  const [older, space] = [await spaceOn(server), await spaceOn(server)];
  for (const code of ["echo 1", "echo 2", `#${"x".repeat(400)}`]) await space.shell(code);
  const first = await get(`${space.path}/runs?limit=2`);
  const rest = await get(`${space.path}/runs?limit=2&cursor=${first.next}`);
  expect([...first.items, ...rest.items].map(({ code }) => code)).toEqual([`#${"x".repeat(299)}…`, "echo 2", "echo 1"]);
  const program = `/runs/${first.items[0].id}/program`;
  expect([(await get(space.path + program)).code.length, rest.next]).toEqual([401, null]);
  expect((await get(older.path + program)).code).toBe("run_not_found");
  const newest = await get("/v1/spaces?order=desc&limit=1");
  const second = await get(`/v1/spaces?order=desc&limit=1&cursor=${newest.next}`);
  expect([newest.items[0].id, second.items[0].id]).toEqual([space.id, older.id]);

  await server.call("POST", "/v1/skills", { name: "mine", code: "1" });
  const { key, id } = await keysOf(server, "create", "other");
  expect([(await get("/v1/skills/mine")).code, (await get("/v1/skills", { key })).items]).toEqual(["1", []]);
  expect((await get(space.path + program, { key })).code).toBe("space_not_found");
  expect((await server.call("DELETE", "/v1/skills/mine")).status).toBe(204);

  const page = await visit(browser, server, `spaces/${space.id}`, { key });
  await see(page, "This space is not here");
  await keysOf(server, "revoke", id);
  await see(page, "no longer accepts your key");

  await page.getByLabel("API key").fill(KEY);
  await page.keyboard.press("Enter");
  await see(page, "echo 2");
  await server.kill("SIGTERM");
  await refresh(page);
  await eventually(() => page.locator(".notice").count()).toBe(2);
  expect(await page.getByRole("alert").allTextContents()).toEqual([
    expect.stringContaining(`The connection to ${server.url} failed`),
  ]);
  await see(page, "echo 2");
});
