import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import dns from "node:dns/promises";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import net from "node:net";
import { describe, expect, test, vi } from "vitest";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import { Network } from "../src/spaces/guest/network.ts";
import { allowing, authorityFile, listen, requestsOf, serve, useLoopbackWorld } from "./network/support.ts";
import { folder, open, outputOf, PYTHON, python, resultOf, runHost, sleep } from "./support.ts";

useLoopbackWorld();

const fetchText = (url) => `await (await fetch("${url}")).text()`;
const urlopen = (url) => `import urllib.request\nurllib.request.urlopen("${url}").read().decode()`;
const nodeGet = (url) =>
  `await new Promise((done, fail) => require("node:${url.split(":")[0]}").get("${url}", (r) => r.on("data", (d) => done(String(d)))).on("error", fail))`;

async function expectAllClients(space, url, text) {
  expect(await resultOf(space, fetchText(url))).toBe(text);
  expect(await resultOf(space, fetchText(url), { fresh: true })).toBe(text);
  expect(await resultOf(space, nodeGet(url))).toBe(text);
  expect(await resultOf(space, urlopen(url), python)).toBe(text);
  expect(await resultOf(space, `import requests\nrequests.get("${url}").text`, python)).toBe(text);
  expect(await outputOf(space, `curl -sSf ${url}; bun -p '${fetchText(url)}'`)).toBe(`${text}${text}\n`);
}

describe("by default", () => {
  test.each([{}, allowing()])("nothing is reachable, and a refusal says what would allow it (%j)", async (options) => {
    const server = await serve("http");
    const space = await open(options);
    const plain = await space.shell(`curl -s ${server.named}/path?key=1`);
    expect(plain.stdout).toContain(`add "${server.name}" to policy.network.allow`);
    const secure = await space.run(urlopen("https://denied.example.test/"), python);
    expect(secure.error.message).toContain('add "denied.example.test" to policy.network.allow');
    expect((await space.shell("curl -s https://denied.example.test")).stderr).toContain("policy.network.allow");
    expect((await space.shell(`curl ${server.url}`)).exitCode).toBe(7);
    expect((await space.shell(`curl -f --noproxy '' ${server.url}`)).exitCode).toBe(22);
    expect(server.connections).toBe(0);
    expect(dns.lookup).not.toHaveBeenCalled();
    expect((await requestsOf(space)).slice(0, 2)).toMatchObject([
      { method: "GET", host: "api.example.test", port: server.port, path: "/path", allowed: false },
      { method: "CONNECT", host: "denied.example.test", port: 443, allowed: false, reason: expect.any(String) },
    ]);
  });

  test("a space that makes no request loads no HTTP or TLS code", async () => {
    const loaded = `console.log(process.moduleLoadList.filter((name) => /^NativeModule (http|tls)$/.test(name)).length);`;
    const { stdout } = await runHost(
      `const space = await createSpace(); await space.run("1"); ${loaded} await space.shell("curl denied.example.test"); ${loaded}`,
    );
    expect(stdout).toBe("0\n2\n");
  });

  test("a server that the code starts is the space's own", async () => {
    const space = await open();
    await resultOf(space, `void Bun.serve({ port: 3000, fetch: () => new Response("mine") }).unref()`);
    await expectAllClients(space, "http://localhost:3000", "mine");
    expect(await requestsOf(space)).toEqual([]);
  });
});

describe.each(["http", "https"])("over %s", (scheme) => {
  test("the ordinary clients reach a named loopback port, and a named host", async () => {
    const server = await serve(scheme);
    const space = await open(allowing(server.allow));
    await expectAllClients(space, `${scheme}://localhost:${server.port}`, "hello");
    await expectAllClients(space, server.named, "hello");
    expect((await requestsOf(space))[0]).toMatchObject({
      ...{ type: "request", time: expect.any(Number), host: "127.0.0.1", port: server.port, allowed: true },
      ...(scheme === "http" ? { method: "GET", path: "/", status: 200 } : { method: "CONNECT" }),
    });
  });

  test("large bodies cross both ways unchanged, also to a slow reader", async () => {
    const server = await serve(scheme, async (request, response) =>
      response.end(Buffer.concat(await request.toArray())),
    );
    const bytes = randomBytes(8_000_000);
    const space = await open({ ...allowing(server.allow), files: { bytes } });
    const sums = await outputOf(
      space,
      `curl -sS --data-binary @bytes ${server.named} | (sleep .1; md5sum); curl -sS -T - ${server.url} < bytes | md5sum`,
    );
    expect(sums).toBe(`${createHash("md5").update(bytes).digest("hex")}  -\n`.repeat(2));
  });

  test("a WebSocket works", async () => {
    const server = await serve(scheme);
    server.server.on("upgrade", ({ headers }, socket) => {
      const key = `${headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
      const accept = `Sec-WebSocket-Accept: ${createHash("sha1").update(key).digest("base64")}`;
      socket.write(`HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n${accept}\r\n\r\n`);
      socket.once("data", () => socket.write("\x81\x04pong", "latin1"));
    });
    const space = await open(allowing(server.allow));
    for (const url of [server.url, server.named]) {
      const code = `const socket = new WebSocket("${url.replace("http", "ws")}", { proxy: process.env.HTTPS_PROXY });
        socket.onopen = () => socket.send("ping");
        await new Promise((done, fail) => Object.assign(socket, { onmessage: ({ data }) => done(data), onerror: fail }))`;
      expect(await resultOf(space, code)).toBe("pong");
    }
  });
});

test("git, bun add and pip install from an allowed host", async () => {
  const root = folder({ owner: process.getuid() });
  mkdirSync(`${root}/package`);
  writeFileSync(`${root}/package/package.json`, '{ "name": "tiny", "version": "1.0.0" }');
  writeFileSync(`${root}/package/index.js`, 'module.exports = "from npm"');
  mkdirSync(`${root}/tiny-1.0.dist-info`);
  writeFileSync(`${root}/tiny.py`, 'print("from pip")');
  const about = {
    METADATA: "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
    WHEEL: "Wheel-Version: 1.0\n",
    RECORD: "",
  };
  for (const [name, text] of Object.entries(about)) writeFileSync(`${root}/tiny-1.0.dist-info/${name}`, text);
  const build = `tar czf tiny.tgz package; ${PYTHON} -m zipfile -c tiny-1.0-py3-none-any.whl tiny.py tiny-1.0.dist-info
    git init -q; git add tiny.py; git -c user.name=test -c user.email=test@example.test commit -qm one; git update-server-info`;
  execFileSync("bash", ["--norc", "-ec", build], { cwd: root, env: { PATH: process.env.PATH } });
  const server = await serve("https", ({ url }, response) => {
    const path = root + url.split("?")[0];
    const version = { name: "tiny", version: "1.0.0", dist: { tarball: `${server.named}/tiny.tgz` } };
    if (url === "/tiny")
      response.end(JSON.stringify({ "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } }));
    else if (url === "/simple/tiny/")
      response.setHeader("Content-Type", "text/html").end('<a href="/tiny-1.0-py3-none-any.whl">tiny</a>');
    else if (existsSync(path)) response.end(readFileSync(path));
    else response.writeHead(404).end();
  });
  const space = await open(allowing(server.allow));
  const output = await outputOf(
    space,
    `set -e; git clone -q ${server.named}/.git clone; ls clone
    bun add --silent --registry ${server.named} tiny; bun -p 'require("tiny")'
    python3 -m pip install -q --disable-pip-version-check --target lib -i ${server.named}/simple tiny; python3 lib/tiny.py`,
  );
  expect(output).toBe("tiny.py\nfrom npm\nfrom pip\n");
});

describe("a request stays with the host that was allowed", () => {
  test("a redirect is checked like any request", async () => {
    const other = await serve("http");
    const first = await serve("http", (_, response) => response.writeHead(302, { Location: other.named }).end());
    expect(await outputOf(await open(allowing(first.allow)), `curl -sL ${first.named}`)).toContain("may not reach");
    expect(other.connections).toBe(0);
    expect(await outputOf(await open(allowing(first.allow, other.allow)), `curl -sL ${first.named}`)).toBe("hello");
  });

  test("the Host header and the TLS server name must agree with the target", async () => {
    const [plain, secure] = [await serve("http"), await serve("https")];
    const space = await open(allowing(plain.allow, secure.allow));
    for (const way of [plain.url, plain.named, `--proxytunnel ${plain.named}`]) {
      expect(await outputOf(space, `curl -s -H 'Host: other.example.test' ${way}`)).toContain("names another host");
      expect(await outputOf(space, `curl -s ${way}`)).toBe("hello");
    }
    expect(plain.requests).toHaveLength(3);
    const as = (name) => space.shell(`curl -s --connect-to ::${secure.name} https://${name}:${secure.port}`);
    expect((await as("other.example.test")).stderr).toContain("names another server");
    expect(secure.connections).toBe(0);
    expect((await as("api.example.test")).stdout).toBe("hello");
  });

  test("a name that leads to a private address needs that address named too", async () => {
    const server = await serve("http");
    const output = await outputOf(await open(allowing(server.name)), `curl -s ${server.named}`);
    expect(output).toContain(`add "${server.host}" to policy.network.allow as well`);
    expect(server.connections).toBe(0);
  });

  test("a body cannot pass for a second request", async () => {
    const server = await serve("http", async (request, response) => response.end((await request.toArray()).join("")));
    const space = await open(allowing(server.allow));
    for (const header of ["Connection: content-length", "Transfer-Encoding: chunked"])
      expect(await outputOf(space, `curl -s -X GET -H '${header}' -d 'GET / HTTP/1.1' ${server.url}`)).toBe(
        "GET / HTTP/1.1",
      );
  });
});

test("a named port carries any protocol, whoever speaks first, and after the client has finished", async () => {
  const server = await listen(
    net.createServer({ allowHalfOpen: true }, (socket) => {
      socket.write("ready ");
      socket.pipe(socket);
    }),
  );
  const space = await open(allowing(server.host));
  const code = `import socket
waits, speaks = [socket.create_connection(("127.0.0.1", ${server.port})) for _ in range(2)]
speaks.sendall(b"*1"); speaks.shutdown(socket.SHUT_WR)
[speaks.makefile().read(), waits.recv(6).decode()]`;
  expect(await resultOf(space, code, python)).toEqual(["ready *1", "ready "]);
});

test("a long download ends as its server ended it, and leaves the connection usable", async () => {
  const bytes = randomBytes(6_000_000);
  const server = await serve("http", ({ url }, response) => {
    response.setHeader("Content-Length", bytes.length);
    if (url === "/cut") response.write(bytes.subarray(0, 5_000_000), () => response.destroy());
    else response.end(bytes);
  });
  const space = await open(allowing(server.allow));
  const twice = createHash("md5").update(bytes).update(bytes).digest("hex");
  expect(await outputOf(space, `curl -sS ${server.url} ${server.url} | md5sum`)).toContain(twice);
  expect((await space.shell(`curl -s -o /dev/null ${server.url}/cut`)).exitCode).toBe(18);
});

test("an offer of HTTP/2 is passed over, also if a body comes with it", async () => {
  const server = await serve("http", async (request, response) => response.end(`<${await request.toArray()}>`));
  const space = await open(allowing(server.allow));
  const command = `curl -sS --http2 ${server.url} --next --http2 -d body ${server.url} ${server.url}`;
  expect(await outputOf(space, command)).toBe("<><body><body>");
});

test("a large answer arrives after an offer of HTTP/2", async () => {
  const server = await serve("http", (_, response) => response.end(Buffer.alloc(2_000_000)));
  const space = await open(allowing(server.allow));
  expect(await outputOf(space, `curl -sS -m 5 --http2 ${server.url} | wc -c`)).toMatch(/^2000000\b/);
});

test("an answer that comes before the upload has ended reaches a client that sends all first", async () => {
  const server = await serve("http", (_, response) => response.writeHead(413).end());
  const space = await open(allowing(server.allow));
  const code = `import requests\nrequests.post("${server.url}", data=bytes(30_000_000), timeout=3).status_code`;
  expect(await resultOf(space, code, python)).toBe(413);
});

test("a file name that is not ASCII keeps its bytes, also when the body comes later", async () => {
  const header = 'Content-Disposition: attachment; filename="é日.txt"';
  const server = await serve("http", ({ socket }) => {
    socket.write(`HTTP/1.1 200 OK\r\nContent-Length: 2\r\n${header}\r\n\r\n`);
    setTimeout(() => socket.end("hi"), 50);
  });
  expect(await outputOf(await open(allowing(server.allow)), `curl -si ${server.url}`)).toContain(header);
});

test("a request is on record, with its run, before it is answered", async () => {
  const server = await serve("http", () => {});
  const space = await open(allowing(server.allow));
  const running = space.shell(`curl -s ${server.url}/slow`);
  await vi.waitFor(() => expect(server.requests).toHaveLength(1), 5000);
  const [pending] = await requestsOf(space);
  expect(pending).toMatchObject({ path: "/slow", allowed: true, runId: expect.any(String) });
  server.server.closeAllConnections();
  await running;
  expect(await requestsOf(space)).toEqual([{ ...pending, reason: expect.stringContaining("failed") }]);
});

test("a server that is down, or that breaks off, is an error", async () => {
  const server = await serve("http", (_, response) => response.write("half", () => response.destroy()));
  const space = await open(allowing(server.allow));
  expect((await space.shell(`curl -s ${server.url}`)).exitCode).toBe(18);
  server.server.close();
  expect(await outputOf(space, `curl -s -w '%{http_code}' ${server.url}`)).toMatch(/failed: .*ECONNREFUSED.*502/s);
  expect((await requestsOf(space)).at(-1)).toMatchObject({ allowed: true, reason: expect.stringContaining("ECONN") });
});

test("the host's own proxy is used, with its credentials and exceptions", async () => {
  const [plain, secure] = [await serve("http"), await serve("https")];
  const parent = await listen(http.createServer((_, response) => response.end("parent")));
  parent.server.on("connect", ({ method, url, headers }, socket) => {
    parent.requests.push({ method, url, headers });
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(net.connect(secure.port, "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  for (const name of ["HTTP_PROXY", "HTTPS_PROXY"]) vi.stubEnv(name, `http://user:p%40ss@${parent.host}`);
  const space = await open(allowing(plain.allow, secure.allow));
  const command = `curl -sS ${plain.named}/a ${secure.named} ${plain.url}`;
  expect(await outputOf(space, command)).toBe("parenthellohello");
  const headers = { "proxy-authorization": `Basic ${btoa("user:p@ss")}` };
  expect(parent.requests).toMatchObject([
    { method: "GET", url: `${plain.named}/a`, headers },
    { method: "CONNECT", url: secure.name, headers },
  ]);
  expect(await outputOf(space, "env")).not.toContain(parent.host);
  vi.stubEnv("NO_PROXY", ".example.test");
  expect(await outputOf(space, command)).toBe("hellohellohello");
  expect(parent.requests).toHaveLength(2);
});

test("a space trusts the authorities that the host does, and no others", async () => {
  const server = await serve("https");
  vi.stubEnv("NODE_EXTRA_CA_CERTS", "");
  expect((await (await open(allowing(server.allow))).shell(`curl ${server.url}`)).exitCode).toBe(60);
  const path = authorityFile();
  writeFileSync(path, `${readFileSync(path, "utf8")}-----BEGIN PRIVATE KEY-----\nAAAA\n`.replaceAll("\n", "\r\n"));
  vi.stubEnv("SSL_CERT_FILE", path);
  const space = await open(allowing(server.allow));
  expect(await outputOf(space, `curl -sS ${server.url}; cat $SSL_CERT_FILE`)).toMatch(/^hello(?!.*PRIVATE)/s);
});

describe("bounds", () => {
  test("held connections are capped, leave tool calls working, and end with the space", async () => {
    const server = await serve("http", () => {});
    const space = await open({ ...allowing(server.host), files: { note: "still here" } });
    const code = `import socket
held = [socket.create_connection(("127.0.0.1", ${server.port})) for _ in range(600)]
for one in held: one.sendall(b"GET / HTTP/1.1\\r\\nHost: ${server.host}\\r\\n\\r\\n" * 3)`;
    await resultOf(space, code, python);
    await expect.poll(() => server.requests.length, { timeout: 10_000 }).toBe(256);
    expect(await outputOf(space, `bun -p 'read_file("note")'`)).toBe("still here\n");
    expect(server.connections).toBe(256);
    await space.close();
    await expect.poll(() => server.sockets.size).toBe(0);
  });

  test("a thousand requests at once are all answered", async () => {
    const server = await serve("http");
    const space = await open(allowing(server.allow));
    const code = `(await Promise.all(Array.from({ length: 1000 }, async () => ${fetchText(server.named)}))).join("")`;
    expect(await resultOf(space, code)).toBe("hello".repeat(1000));
    expect(await requestsOf(space)).toHaveLength(1000);
    expect(server.connections).toBeLessThan(1000);
  });

  test("a reader that stalls holds back the server", async () => {
    let sent = 0;
    const server = await serve("http", async (_, response) => {
      for (; sent < 200; sent++) await new Promise((done) => response.write(Buffer.alloc(2 ** 20), done));
    });
    const space = await open(allowing(server.host));
    await resultOf(space, `import urllib.request\nheld = urllib.request.urlopen("${server.url}")`, python);
    await sleep(400);
    expect(sent).toBeLessThan(50);
  });

  test("a huge head is refused", async () => {
    const server = await serve("http");
    const space = await open(allowing(server.allow));
    const send = (size) => space.shell(`curl -s -w '%{http_code}' -H "X: $(printf %0${size}d 0)" ${server.named}`);
    expect([(await send(40_000)).stdout, (await send(20)).stdout]).toEqual(["431", "hello200"]);
  });

  test("open connections do not keep the host process alive", async () => {
    const [plain, secure] = [await serve("http", () => {}), await serve("https", () => {})];
    const options = {
      ...allowing(plain.host, secure.host),
      secrets: { KEY: { value: "value", hosts: [secure.host] } },
    };
    const { code } = await runHost(
      `const space = await createSpace(${JSON.stringify(options)});
      await space.shell("curl ${plain.url} & curl ${secure.url} &");
      while (!fs.existsSync(process.env.MARK)) await new Promise((done) => setTimeout(done, 20));`,
      { env: { NODE_EXTRA_CA_CERTS: authorityFile(), MARK: markWhen(() => plain.requests[0] && secure.requests[0]) } },
    );
    expect(code).toBe(0);
  });
});

function markWhen(condition) {
  const path = `${folder()}/mark`;
  void vi.waitUntil(condition, { timeout: 20_000 }).then(() => writeFileSync(path, ""));
  return path;
}

test("the network outlives the supervisor", async () => {
  const server = await serve("https");
  const space = await open(allowing(server.allow));
  await space.shell(`curl ${server.url}; kill -9 -1; sleep 5`);
  expect(await outputOf(space, `curl -sS ${server.url} ${server.named}`)).toBe("hellohello");
});

test("hosts can be allowed for one action, after which their connections end", async () => {
  const server = await serve("https", ({ url }, response) => url === "/" && response.end("hello"));
  const opened = vi.spyOn(Network.prototype, "open");
  const space = await open();
  await opened.mock.contexts[0].withHosts([server.name], async (env) => {
    expect(await outputOf(space, `curl -sS ${server.named}; curl -s ${server.named}/held &`, { env })).toBe("hello");
    await expect.poll(() => server.requests.length).toBe(2);
  });
  await expect.poll(() => server.sockets.size).toBe(0);
  expect((await space.shell(`curl ${server.named}`)).stderr).toContain("may not reach");
});

test("a rule that is invalid, or cannot be honoured, fails at creation", async () => {
  await expect(open(allowing("https://example.test/v1"))).rejects.toThrow(/network.allow\[0\].*Write "example.test"/);
  await expect(open({ secrets: { KEY: { value: "value", hosts: ["*"] } } })).rejects.toThrow("is not a host");
  await expect(open(allowing("localhost:61080"))).rejects.toMatchObject({ code: "policy_unenforceable" });
});

test("a host that runs on Bun does all the same", async () => {
  const echo = ({ headers }, response) => response.end(`<${headers.authorization}>`);
  const servers = [await serve("http", echo), await serve("https", echo), await serve("https", echo)];
  const hosts = servers.map(({ host }) => host);
  const options = { ...allowing(hosts), secrets: { KEY: { value: "the-value", hosts: hosts.slice(0, 2) } } };
  const urls = servers.flatMap(({ url }) => [url, url]).join(" ");
  const command = `for way in '*' ''; do curl -sS -m 20 --fail-early --http2 -d body -H "Expect: 100-continue" --noproxy "$way" -H "Authorization: $KEY" ${urls}; done; curl -s denied.example.test`;
  const { code, stdout, stderr } = await runHost(
    `const space = await createSpace(${JSON.stringify(options)});
    const run = await space.shell(${JSON.stringify(command)}); console.log(run.stdout, run.stderr);`,
    { runtime: [findBun()], env: { NODE_EXTRA_CA_CERTS: authorityFile() } },
  );
  expect(stdout, stderr).toMatch(/^(<placeholder_KEY_\w+>){12}The space may not reach/);
  expect(servers.map(({ requests }) => requests[3].headers.authorization === "the-value")).toEqual([true, true, false]);
  expect(code).toBe(0);
});
