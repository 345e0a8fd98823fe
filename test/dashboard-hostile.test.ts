// What guests and tools' authors write, in the dashboard. "Elsewhere" is a server of this test, on loopback.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { afterAll, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { eventually, go, launch, newPage, see, visit } from "./dashboard/browser.ts";
import { spaceOn, startServer } from "./server/support.ts";

vi.setConfig({ testTimeout: 150_000 });

let browser, server, elsewhere, url, connections, TEXT, HTML, SVG;
const RUNS = "top.ran = true";

beforeAll(async () => {
  elsewhere = createServer((request, response) => {
    const frames = `<iframe src="${server.url}/"></iframe><iframe src="${server.url}/health"></iframe>`;
    const [type, body] = {
      "/text": ["text/html", TEXT],
      "/html": ["text/html", HTML],
      "/svg": ["image/svg+xml", SVG],
      "/frames": ["text/html", frames],
    }[request.url] ?? ["text/plain", ""];
    response.writeHead(200, { "content-type": type, connection: "close" }).end(body);
  }).on("connection", () => connections++);
  await once(elsewhere.listen(0, "127.0.0.1"), "listening");
  url = `http://127.0.0.1:${elsewhere.address().port}`;
  TEXT = `<img src=x onerror="${RUNS}">`;
  HTML = `<p style="color: rgb(1, 2, 3); background: url(${url}/a)">Rich</p><script>${RUNS}</script>${TEXT}
    <img src="${url}/b"><link rel="preconnect" href="${url}"><link rel="stylesheet" href="${url}/c"><iframe src="${url}/d"></iframe>
    <style>@import "${url}/e";</style><a href="${url}/f" target="_top">Link</a><video src="${url}/g"></video>
    <form action="${url}/h"><button>Send</button></form><meta http-equiv="refresh" content="60; ${url}/i">`;
  SVG = `<svg xmlns="http://www.w3.org/2000/svg" width="50" height="50" onload="${RUNS}"><image href="${url}/j"/>
    <foreignObject><link xmlns="http://www.w3.org/1999/xhtml" rel="preconnect" href="${url}"/></foreignObject></svg>`;
  const tools = `
    const many = Array.from({ length: 1000 }, (_, at) => ["tool_" + at, tool({ description: "Number " + at, execute: () => at })]);
    export default {
      odd: tool({ description: ${JSON.stringify(TEXT)}, needsApproval: true, execute: () => {} }),
      denied: tool({ execute: () => {} }),
      many: Object.fromEntries(many),
    };`;
  const config = { limits: { timeout: 120_000 }, policy: { tools: { deny: ["denied"] } } };
  [browser, server] = await Promise.all([launch(), startServer({ tools, config })]);
});
beforeEach(() => {
  connections = 0;
});
afterAll(() => Promise.all([browser?.close(), server?.close(), elsewhere.close()]));

const hasRun = (page) => page.evaluate(() => window.ran === true);
const isLoaded = (image) => eventually(() => image.evaluate(({ naturalWidth }) => naturalWidth)).toBe(50);

test("a guest's text, HTML, SVG and files neither run nor load anything", async () => {
  const files = { [TEXT]: TEXT, "page.html": HTML, "picture.svg": SVG };
  const space = await spaceOn(server, { files, metadata: { [TEXT]: TEXT } });
  const [text, html, svg] = [TEXT, HTML, SVG].map((each) => JSON.stringify(each));
  const shown = await space.run(
    `console.log(${text}); display(${html}, "text/html"); display(${svg}); throw new Error(${text})`,
  );
  await space.run(`await odd({ note: ${text} })`);
  await server.call("POST", "/v1/skills", { name: "odd", code: `// ${TEXT}\n1`, description: TEXT });

  // Without the policy first, so that it hides no fault of the layers beneath it.
  let page;
  for (const bypassCSP of [true, false]) {
    await page?.close();
    page = await visit(browser, server, "spaces", { bypassCSP });
    connections = 0;
    const places = ["spaces", "approvals", `spaces/${space.id}`, "catalog/odd", `spaces/${space.id}/files`, "skills"];
    for (const place of bypassCSP ? places : []) {
      await go(page, place);
      await page.locator(`.side [aria-current=page][href="#/${place.split("/")[0]}"]`).waitFor();
      await see(page, "<img src=x onerror=");
      expect(await page.locator("main img").count()).toBe(0);
    }
    await go(page, `spaces/${space.id}/files/picture.svg`);
    await isLoaded(page.locator(".card > .picture"));
    await go(page, `spaces/${space.id}/runs/${shown.id}`);
    await isLoaded(page.locator("figure .picture"));
    const frame = page.frameLocator("iframe");
    expect(await frame.getByText("Rich").evaluate((line) => getComputedStyle(line).color)).toBe("rgb(1, 2, 3)");
    await frame.getByText("Link").click();
    await frame.getByText("Send").click();
    // Even a script that got past the sanitizer does not run in the frame.
    const smuggle = (frame, code) =>
      frame.contentDocument.body.append(Object.assign(document.createElement("script"), { text: code }));
    if (bypassCSP) await page.locator("iframe").evaluate(smuggle, RUNS);
    expect(await hasRun(page)).toBe(false);
    if (bypassCSP) {
      await page.evaluate(() => document.body.append(Object.assign(document.createElement("iframe"), { id: "open" })));
      await page.locator("#open").evaluate(smuggle, RUNS);
      expect(await hasRun(page)).toBe(true);
      await eventually(() => connections).toBeGreaterThan(0);
    } else expect([connections, page.url()]).toEqual([0, `${server.url}/#/spaces/${space.id}/runs/${shown.id}`]);
  }

  // The control: served as they are, all three do run.
  for (const path of ["text", "html", "svg"]) {
    await page.goto(`${url}/${path}`);
    await eventually(() => hasRun(page)).toBe(true);
  }
});

test("a download is plain bytes, even if its URL is opened", async () => {
  const content = `<script>document.title = "ran"</script>`;
  const space = await spaceOn(server, { files: { "page.html": content } });
  const page = await visit(browser, server, `spaces/${space.id}/files/page.html`, { bypassCSP: true });
  const [saved] = await Promise.all([page.waitForEvent("download"), page.getByText("Download").click()]);
  expect([saved.suggestedFilename(), readFileSync(await saved.path(), "utf8")]).toEqual(["page.html", content]);

  const open = (address) => page.evaluate((address) => location.assign(address), address);
  await Promise.all([page.waitForEvent("download"), open(saved.url())]);
  expect(await page.title()).toContain("Agent Spaces");
  await open(await page.evaluate((text) => URL.createObjectURL(new Blob([text], { type: "text/html" })), content));
  await page.waitForFunction(() => document.title === "ran");
});

test("the page's policy refuses markup, other origins and being framed", async () => {
  async function attempt(page) {
    await page.goto(server.url);
    const succeeded = await page.evaluate(async (url) => {
      const tries = [
        async () => document.body.insertAdjacentHTML("beforeend", "<b></b>"),
        () => fetch(url, { mode: "no-cors" }),
        () =>
          new Promise((onload, onerror) =>
            document.body.append(Object.assign(document.createElement("script"), { src: url, onload, onerror })),
          ),
      ];
      return (await Promise.allSettled(tries.map((each) => each()))).map(({ status }) => status === "fulfilled");
    }, `${url}/x`);
    return succeeded;
  }
  const page = await newPage(browser);
  expect(await attempt(page)).toEqual([false, false, false]);
  expect(await attempt(await newPage(browser, { bypassCSP: true }))).toEqual([true, true, true]);

  await page.goto(`${url}/frames`);
  const urls = page
    .mainFrame()
    .childFrames()
    .map((frame) => frame.url());
  expect(urls).toEqual(["chrome-error://chromewebdata/", `${server.url}/health`]);
  expect((await server.fetch("/dashboard/..%2Findex.js")).status).toBe(404);
  expect((await server.fetch("/v1/catalog/denied")).status).toBe(404);
});

test("the page stays small with huge output and a thousand calls, tools and files", async () => {
  const space = await spaceOn(server);
  const run = await space.run(
    `await Promise.all(Array.from({ length: 1000 }, () => many.tool_1()));
    for (let at = 0; at < 1000; at++) await Bun.write("file-" + at, "");
    console.log("line\\n".repeat(200_000));
    display("<p>x</p>".repeat(30_000), "text/html");
    Array.from({ length: 200_000 }, (_, at) => at)`,
  );
  expect(run.error).toBeUndefined();
  const page = await visit(browser, server, `spaces/${space.id}/runs/${run.id}`);
  // A row has at least four elements, so a whole list would not pass.
  async function expectSmall() {
    const [elements, characters] = await page.evaluate(() => [
      document.querySelectorAll("*").length,
      document.body.textContent.length,
    ]);
    expect([elements < 2000, characters < 100_000]).toEqual([true, true]);
  }
  await see(page, "1,000 tool calls");
  await page.locator(".step").first().waitFor();
  await expectSmall();
  expect(await page.locator("iframe").count()).toBe(0);
  await page.locator(".stream").first().getByText("Next").click();
  await see(page, "Part 2 of 51");

  await go(page, `spaces/${space.id}/files`);
  await see(page, "1,000 items");
  await expectSmall();
  await page.getByLabel("Filter by name").fill("999");
  await see(page, "file-999");

  await go(page, "catalog");
  await see(page, "many.tool_49");
  await expectSmall();
  await page.getByText("Next").click();
  await see(page, "many.tool_99");
});
