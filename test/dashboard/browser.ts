// The system's Chromium, on the dashboard of a real server.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { expect, onTestFinished } from "vitest";

const PATIENCE = 60_000;

export function launch() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu"] });
}

/** A page that is closed when the test ends. `urls` has that of each request that it has begun. */
export async function newPage(browser, options = {}) {
  const context = await browser.newContext({ viewport: { width: 900, height: 500 }, ...options });
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  const [requests, errors] = [[], []];
  context.on("request", (request) => requests.push(request.url()));
  page.on("pageerror", (error) => errors.push(error));
  onTestFinished(async () => {
    await context.close();
    expect(errors).toEqual([]);
  });
  return Object.assign(page, { urls: requests });
}

/** Signed in, at that place. */
export async function visit(browser, server, place, options = {}) {
  const page = await newPage(browser, options);
  await page.addInitScript((key) => {
    // Only on the way in, so that signing out lasts.
    if (window === top && performance.getEntriesByType("navigation")[0]?.type === "navigate")
      sessionStorage.setItem("agent-spaces-key", key);
  }, options.key ?? server.key);
  await page.goto(`${server.url}/#/${place}`);
  await page.getByRole("navigation", { name: "Sections" }).waitFor();
  return page;
}

export const go = (page, place) => page.evaluate((hash) => location.assign(hash), `#/${place}`);

/** Has the page read the server now, to save the wait for its next turn. */
export const refresh = (page) => page.evaluate(() => dispatchEvent(new Event("refresh")));

export const eventually = (read) => expect.poll(read, { timeout: PATIENCE });

/** Waits until the text is on the page. */
export const see = (page, text) => page.getByText(text).first().waitFor();

/** Presses Tab until the element has the focus, and then the key. */
export async function reach(page, target, key) {
  await target.waitFor();
  for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
    if (presses > 80) throw new Error(`Tab does not reach ${target}.`);
    await page.keyboard.press("Tab");
  }
  if (key) await page.keyboard.press(key);
}
