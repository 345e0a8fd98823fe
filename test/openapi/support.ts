import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { Entry } from "../../src/tools/entry.ts";
import { openapi } from "../../src/tools/openapi/openapi.ts";

export const fixture = (name) => fileURLToPath(new URL(name, import.meta.url));

export const reply =
  (status, body, headers = { "content-type": "application/json" }) =>
  (_, response) =>
    response.writeHead(status, headers).end(body);

/** A loopback server that records its requests, and is closed when the test ends. */
export async function serve(answer = reply(200, "{}")) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const bytes = Buffer.concat(await request.toArray());
    requests.push({ method, url, headers, bytes, text: bytes.toString() });
    answer(request, response);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  onTestFinished(close);
  return { url: `http://127.0.0.1:${server.address().port}`, requests, last: () => requests.at(-1), close };
}

/** Loads a source. `call` checks its input as the gate does. */
export async function load(options) {
  const { tools, problems } = await openapi(options).load();
  const call = async (name, input = {}, abortSignal = new AbortController().signal) => {
    const tool = tools.get(name);
    return tool.execute(await new Entry(name, name, tool, "source").read([[input]]), { abortSignal });
  };
  return { tools, problems, call };
}

export const json = (schema) => ({ content: { "application/json": { schema } } });
export const ref = (name) => ({ $ref: `#/components/schemas/${name}` });

/** A document with one operation, named `op`. */
export const documentOf = (operation, { path = "/x", method = "post", schemas, ...root } = {}) => ({
  openapi: "3.0.3",
  paths: { [path]: { [method]: { operationId: "op", ...operation } } },
  components: { schemas },
  ...root,
});

/** One operation against a recording server. `send` gives the request that arrived. */
export async function operation(definition, { answer, options, ...layout } = {}) {
  const server = await serve(answer);
  const { tools, problems, call } = await load({
    spec: documentOf(definition, layout),
    baseUrl: server.url,
    ...options,
  });
  const op = (input, signal) => call("op", input, signal);
  return { server, problems, tool: tools.get("op"), op, send: (input) => op(input).then(server.last) };
}

export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a failure, and got ${value}`)),
    (error) => error,
  );
