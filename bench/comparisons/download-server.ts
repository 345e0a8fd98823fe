// Answers /N with N megabytes, over HTTP and HTTPS. It is a process apart, so that it takes no time from the proxy.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";

const MEGABYTE = randomBytes(1_000_000);

const answer: http.RequestListener = ({ url = "" }, response) => {
  const count = Number(url.slice(1));
  Readable.from(Array(count).fill(MEGABYTE)).pipe(response.setHeader("Content-Length", count * MEGABYTE.length));
};

const servers = [http.createServer(answer), https.createServer(JSON.parse(process.argv[2] ?? ""), answer)];
await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
process.send?.(servers.map((server) => `127.0.0.1:${(server.address() as AddressInfo).port}`));
process.on("disconnect", () => process.exit());
