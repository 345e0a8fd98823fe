// MCP servers, their OAuth and OpenAPI behind the host's proxy, which alone knows where their names lead.
import http from "node:http";
import https from "node:https";
import { connect } from "node:net";
import { expect, test } from "vitest";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import { plainServer } from "./mcp/support.ts";
import { authorityFile, identity, listen, serve } from "./network/support.ts";
import { documentOf } from "./openapi/support.ts";
import { exec, ROOT } from "./support.ts";

const PASSWORD = `Basic ${btoa("me:p@ss")}`;

async function answer(request, response) {
  const { method, url, headers } = request;
  const body = Buffer.concat(await request.toArray()).toString();
  const origin = `https://${headers.host}`;
  const endpoints = { authorization_endpoint: origin, token_endpoint: `${origin}/token` };
  const [status, json] = {
    "/spec": () => [200, documentOf({})],
    "/x": () => [200, headers.host],
    "/mcp": () => (headers.authorization === "Bearer granted" ? plainServer({ method, body }) : [401]),
    "/token": () => [200, { token_type: "Bearer", access_token: "granted" }],
    "/.well-known/oauth-authorization-server": () => [
      200,
      { issuer: origin, response_types_supported: [], ...endpoints },
    ],
  }[url]?.() ?? [404];
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(json));
}

/** Like a company's: it wants a password, and tunnels only what is not plain HTTP. */
async function proxy(scheme, plain, secure) {
  const forward = (request, response) => {
    const { "proxy-authorization": password, ...headers } = request.headers;
    if (password !== PASSWORD || !request.url.startsWith(plain.named)) return response.writeHead(407).end();
    const url = request.url.replace(plain.named, plain.url);
    const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    request.pipe(http.request(url, { method: request.method, headers }, relay));
  };
  const server = scheme === "https" ? https.createServer(identity, forward) : http.createServer(forward);
  server.on("connect", ({ url, headers }, socket) => {
    if (headers["proxy-authorization"] !== PASSWORD || !url.endsWith(`:${secure.port}`))
      return socket.end("HTTP/1.1 407 No\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(connect(secure.port, "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  return listen(server);
}

test.each([
  ["Node", "http"],
  ["Node", "https"],
  ["Bun", "http"],
])("a host on %s goes through an %s proxy", async (runtime, scheme) => {
  const [plain, secure] = [await serve("http", answer), await serve("https", answer)];
  const { host } = await proxy(scheme, plain, secure);
  const input = `import { mcp, openapi } from "${ROOT}dist/index.js";
    const call = (source, name) =>
      source.load().then(({ tools }) => tools.get(name).execute({}, { abortSignal: new AbortController().signal }));
    const api = (origin) => call(openapi({ spec: origin + "/spec" }), "op").catch(({ message }) => message);
    const oauth = { grant: "client_credentials", clientId: "a", clientSecret: "b", issuer: "${secure.named}" };
    console.log((await call(mcp({ url: "${secure.named}/mcp", oauth }), "echo")).method);
    for (const origin of ["${plain.named}", "${secure.named}", "${plain.url}"]) console.log(await api(origin));
    console.log(await api("https://impostor.example.test:${secure.port}"));
    process.env.HTTPS_PROXY = "${scheme}://me:wrong@${host}";
    console.log(await api("https://other.example.test:${secure.port}"));`;
  const address = `${scheme}://me:p%40ss@${host}`;
  const env = { HTTP_PROXY: address, HTTPS_PROXY: address, NODE_EXTRA_CA_CERTS: authorityFile() };
  const [command, ...args] = runtime === "Bun" ? [findBun(), "-"] : [process.execPath, "--input-type=module"];
  const { stdout, stderr } = await exec(command, args, { input, env });
  expect(stdout.trim().split("\n"), stderr).toEqual([
    ...["tools/call", plain.name, secure.name, plain.host],
    expect.stringMatching(/altnames/i),
    expect.stringMatching(new RegExp(`through ${host}: .*proxy answered 407`)),
  ]);
  expect(JSON.stringify([plain.requests, secure.requests])).not.toContain("proxy-authorization");
});
