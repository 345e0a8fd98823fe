// The least that a server on the same framework can do: it answers JSON with itself.
import { serve } from "@hono/node-server";
import { Hono } from "hono";

const app = new Hono().post("/", async (c) => c.json(await c.req.json()));
serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) =>
  console.log(`Listening on http://127.0.0.1:${port}`),
);
