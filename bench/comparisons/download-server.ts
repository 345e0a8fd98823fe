// Answers /N with N megabytes, once it has read the request's body, over HTTP and HTTPS. /N?chunked states no length.
// It is a process apart, so that it takes no time from the proxy.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";

const MEGABYTE = randomBytes(1_000_000);

const answer: http.RequestListener = (request, response) => {
  const count = Number.parseInt(request.url?.slice(1) ?? "", 10);
  if (!request.url?.endsWith("?chunked")) response.setHeader("Content-Length", count * MEGABYTE.length);
  request.resume().on("end", () => Readable.from(Array(count).fill(MEGABYTE)).pipe(response));
};

const servers = [http.createServer(answer), https.createServer(JSON.parse(process.argv[2] ?? ""), answer)];
await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
process.send?.(servers.map((server) => `127.0.0.1:${(server.address() as AddressInfo).port}`));
process.on("disconnect", () => process.exit());
