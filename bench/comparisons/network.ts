import assert from "node:assert";
import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { Authority } from "../../build/gate/network/authority.js";
import { createSpaces, type Space } from "../../dist/index.js";
import type { Comparison, Line } from "../comparison.ts";
import { bun, python } from "../machine.ts";
import { sideBySide } from "./side-by-side.ts";

const MB = 1_000_000;
const ROUNDS = 9;
/** A tenth of the download, for what the collector may leave lying about. */
const MAX_GROWTH_MB = 100;

/** Commands that download $URL. Each prints the size and its own seconds, so that starting it counts on neither side. */
const CLIENTS = {
  curl: `curl -sSf -o /dev/null -H "Authorization: $KEY" -w '%{size_download} %{time_total}' $URL`,
  fetch: `bun -e '
const [started, headers] = [performance.now(), { authorization: process.env.KEY ?? "" }];
let size = 0;
for await (const chunk of (await fetch(process.env.URL, { headers })).body) size += chunk.length;
console.log(size, (performance.now() - started) / 1000);'`,
  urllib: `python3 -c '
import os, time, urllib.request as web
started, size = time.perf_counter(), 0
answer = web.urlopen(web.Request(os.environ["URL"], headers={"Authorization": os.getenv("KEY", "")}))
while chunk := answer.read(65536): size += len(chunk)
print(size, time.perf_counter() - started)'`,
};

/** Other work by curl, which prints the same. Only a download has a target. */
const curl = (options: string, size: string): string =>
  `curl -sSf -H "Authorization: $KEY" -w '%{${size}} %{time_total}\\n' ${options}`;
const UPLOAD = `head -c ${100 * MB} /dev/zero | ${curl("-T - $URL", "size_upload")}`;
const SMALL = curl('"$URL?[1-500]"', "size_download");

/** The milliseconds that all of a command's requests took. Chunks add a little to the size of an upload. */
function timeIn(output: string, megabytes: number): number {
  const requests = output
    .trim()
    .split("\n")
    .map((line) => line.split(" ").map(Number));
  for (const [size = Number.NaN] of requests) assert.equal(Math.floor(size / MB), megabytes);
  return requests.reduce((sum, [, seconds = Number.NaN]) => sum + seconds * 1000, 0);
}

async function inSpace(space: Space, command: string, url: string): Promise<string> {
  return (await space.shell(`export URL=${url} NO_PROXY= no_proxy=; ${command}`, { timeout: 120_000 })).stdout;
}

async function onHost(command: string, url: string, authority: string): Promise<string> {
  const trust = { CURL_CA_BUNDLE: authority, SSL_CERT_FILE: authority, NODE_EXTRA_CA_CERTS: authority };
  const env = { ...trust, PATH: dirname(python), URL: url };
  return (await promisify(execFile)("sh", ["-c", command.replace(/^bun/, bun)], { env })).stdout;
}

/** The reader waits first, so a proxy that does not hold the server back has to keep the download. */
async function memory(way: string, space: Space, url: string): Promise<Line> {
  const before = process.memoryUsage.rss();
  let peak = before;
  const timer = setInterval(() => {
    peak = Math.max(peak, process.memoryUsage.rss());
  }, 5);
  const size = await inSpace(space, "curl -sSf $URL | (sleep 1; wc -c)", `${url}/1000`).finally(() =>
    clearInterval(timer),
  );
  assert.equal(Number(size), 1000 * MB);
  const growth = Math.round((peak - before) / MB);
  const work = `Growth of the host's memory during 1,000 MB to a reader that stalls, ${way}`;
  return { work, ours: `${growth} MB`, reference: "", target: `${MAX_GROWTH_MB} MB`, met: growth <= MAX_GROWTH_MB };
}

async function compare(way: string, space: Space, url: string, authority: string): Promise<Line[]> {
  const speed = (work: string, command: string, path: string, megabytes: number, rounds = ROUNDS): Promise<Line> =>
    sideBySide({
      work,
      ours: async () => timeIn(await inSpace(space, command, url + path), megabytes),
      reference: async () => timeIn(await onHost(command, url + path, authority), megabytes),
      referenceName: "the same on the host",
      factor: 2,
      rounds,
    });
  const lines = [await memory(way, space, url)];
  for (const [client, command] of Object.entries(CLIENTS))
    lines.push(await speed(`A 100 MB download through the proxy, ${way}, by \`${client}\``, command, "/100", 100));
  lines.push(await speed(`A 100 MB download in chunks, ${way}`, CLIENTS.curl, "/100?chunked", 100, 4));
  const others = [
    await speed(`A 100 MB upload, ${way}`, UPLOAD, "/0", 100, 4),
    await speed(`500 small requests in turn, ${way}`, SMALL, "/0", 0, 4),
  ];
  return [...lines, ...others.map((line) => ({ ...line, target: "none", met: true }))];
}

async function measure(): Promise<Line[]> {
  const issuer = new Authority("Benchmark");
  const folder = mkdtempSync(`${tmpdir()}/bench-network-`);
  const authority = `${folder}/authority.pem`;
  writeFileSync(authority, issuer.certificate);
  // Both sides then trust this one alone, and spend the same time reading it.
  const { env } = process;
  const hostEnv = { ...env };
  for (const name of Object.keys(env)) if (/CERT|_CA/.test(name)) delete env[name];
  env.SSL_CERT_FILE = authority;
  const server = fork(new URL("download-server.ts", import.meta.url), [JSON.stringify(issuer.issue(["127.0.0.1"]))]);
  try {
    const [[plain, secure]] = (await once(server, "message")) as [[string, string]];
    await using spaces = createSpaces({ python, pool: 0 });
    const policy = { network: { allow: [plain, secure] } };
    // A relay that kept the download would be killed.
    const limits = { memoryMb: 256 };
    const space = await spaces.create({ policy, limits });
    const withSecret = await spaces.create({
      policy,
      limits,
      secrets: { KEY: { value: "a-secret-value", hosts: [secure] } },
    });
    return [
      ...(await compare("plain HTTP", space, `http://${plain}`, authority)),
      ...(await compare("an HTTPS tunnel", space, `https://${secure}`, authority)),
      ...(await compare("HTTPS to a secret's host", withSecret, `https://${secure}`, authority)),
    ];
  } finally {
    server.kill();
    delete env.SSL_CERT_FILE;
    Object.assign(env, hostEnv);
    rmSync(folder, { recursive: true });
  }
}

export const comparison: Comparison = { name: "network", measure };
