import { expect, test } from "vitest";
import { serverForTest } from "./server/support.ts";

test("a space outlives the server", async () => {
  const server = await serverForTest();
  const { body: space, status } = await server.call("POST", "/v1/spaces", { metadata: { user: "ann" } });
  expect(status, JSON.stringify(space)).toBe(201);
  await server.restart();
  expect((await server.call("GET", `/v1/spaces/${space.id}`)).body).toMatchObject({ metadata: { user: "ann" } });
  expect((await server.call("GET", "/openapi.json")).status).toBe(200);
  expect((await server.call("PUT", "/v1/spaces")).status).toBe(405);
});
