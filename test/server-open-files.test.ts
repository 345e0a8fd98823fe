import { expect, test } from "vitest";
import { serverForTest } from "./server/support.ts";

// The tools are loaded before the server opens its data.
const tools = `import { execFileSync } from "node:child_process";
execFileSync("prlimit", ["--pid", String(process.pid), "--nofile=320:320"]);
export default { one: tool({ execute: () => 1 }) };`;

test("under a low limit on open files, the server refuses more spaces and serves those that it has", async () => {
  const server = await serverForTest({ tools });
  const made = [];
  do made.push(await server.call("POST", "/v1/spaces", {}));
  while (made.at(-1).status === 201 && made.length < 50);

  const refused = made.pop();
  expect([refused.status, refused.body.code, refused.headers.has("retry-after")]).toEqual([
    503,
    "too_many_spaces",
    true,
  ]);
  expect(made).toHaveLength(16);
  const results = made.flatMap(({ body }) =>
    ["typescript", "python"].map(async (language) => {
      const { status } = await server.call("PUT", `/v1/spaces/${body.id}/files/${language}`, "text");
      const run = await server.call("POST", `/v1/spaces/${body.id}/runs`, { code: "one()", language });
      return [status, run.body.result];
    }),
  );
  expect(await Promise.all(results)).toEqual(Array(32).fill([204, 1]));
  expect(server.stderr).toMatch(/few_open_files.*ulimit -n/);
});
