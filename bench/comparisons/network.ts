import assert from "node:assert";
import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { Authority } from "../../dist/gate/network/authority.js";
import { createSpaces, type Space } from "../../dist/index.js";
import type { Comparison, Line } from "../comparison.ts";
import { bun, python } from "../machine.ts";
import { sideBySide } from "./side-by-side.ts";

const MB = 1_000_000;
const ROUNDS = 9;
/** What the collector may leave lying about. */
const SLACK_MB = 32;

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

function timeIn(output: string, megabytes: number): number {
  const [size, seconds = Number.NaN] = output.split(" ").map(Number);
  assert.equal(size, megabytes * MB);
  return seconds * 1000;
}

async function download(space: Space, command: string, url: string, megabytes: number): Promise<number> {
  const run = await space.shell(`export URL=${url}/${megabytes} NO_PROXY= no_proxy=; ${command}`, { timeout: 120_000 });
  return timeIn(run.stdout, megabytes);
}

async function downloadDirectly(command: string, url: string, authority: string): Promise<number> {
  const trust = { CURL_CA_BUNDLE: authority, SSL_CERT_FILE: authority, NODE_EXTRA_CA_CERTS: authority };
  const env = { ...trust, PATH: dirname(python), URL: `${url}/100` };
  return timeIn((await promisify(execFile)("sh", ["-c", command.replace(/^bun/, bun)], { env })).stdout, 100);
}

/** The most that this process, which is the proxy, held meanwhile. */
async function peakMegabytes(action: () => Promise<unknown>): Promise<number> {
  let peak = 0;
  const timer = setInterval(() => {
    peak = Math.max(peak, process.memoryUsage.rss());
  }, 5);
  await action().finally(() => clearInterval(timer));
  return Math.round(peak / MB);
}

async function compare(way: string, space: Space, url: string, authority: string): Promise<Line[]> {
  const speeds: Line[] = [];
  for (const [client, command] of Object.entries(CLIENTS)) {
    const speed = await sideBySide({
      work: `A 100 MB download through the proxy, ${way}, by \`${client}\``,
      ours: () => download(space, command, url, 100),
      reference: () => downloadDirectly(command, url, authority),
      referenceName: "the same on the host",
      factor: 2,
      rounds: ROUNDS,
    });
    speeds.push(speed);
  }
  const small = await peakMegabytes(() => download(space, CLIENTS.curl, url, 100));
  const large = await peakMegabytes(() => download(space, CLIENTS.curl, url, 1000));
  const memory = {
    work: `The host's peak memory during 1,000 MB, ${way}`,
    ours: `${large} MB`,
    reference: `${small} MB (during 100 MB)`,
    target: `${small + SLACK_MB} MB`,
    met: large <= small + SLACK_MB,
  };
  return [...speeds, memory];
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
    const space = await spaces.create({ policy });
    const withSecret = await spaces.create({ policy, secrets: { KEY: { value: "a-secret-value", hosts: [secure] } } });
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
