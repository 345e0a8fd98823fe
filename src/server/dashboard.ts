// Serves the dashboard's files. They hold no data: the page asks for a key, and reads everything from the REST API.
import { readdir, readFile } from "node:fs/promises";
import { extname } from "node:path";
import { etag } from "hono/etag";
import { DASHBOARD_BUILD } from "../package-files.ts";
import type { App, RequestContext } from "./context.ts";

const MEDIA_TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
  ".woff2": "font/woff2",
};

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  // The frame of an HTML result inherits this policy, and a styled table needs its styles.
  "style-src 'self' 'unsafe-inline'",
  "img-src 'self' data:",
  "font-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types dompurify",
];

const HEADERS = {
  "content-security-policy": POLICY.join("; "),
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cache-control": "no-cache",
};

async function send(c: RequestContext, name: string): Promise<Response> {
  if (!(await readdir(DASHBOARD_BUILD)).includes(name)) return c.notFound();
  const headers = { ...HEADERS, "content-type": MEDIA_TYPES[extname(name)] ?? "text/plain; charset=utf-8" };
  return new Response(await readFile(`${DASHBOARD_BUILD}/${name}`), { headers });
}

export function mountDashboard(app: App): void {
  app.get("/", etag(), (c) => send(c, "index.html"));
  app.get("/dashboard/:name", etag(), (c) => send(c, c.req.param("name")));
}

/** A browser cannot open the address that stands for all of a machine's. */
export const dashboardUrl = (serverUrl: string): string =>
  `${serverUrl.replace(/\/\/(?:0\.0\.0\.0|\[::\]):/, "//localhost:")}/`;
