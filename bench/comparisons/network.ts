import assert from "node:assert";
import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { promisify } from "node:util";
import { Authority } from "../../dist/gate/network/authority.js";
import { createSpaces, type Space } from "../../dist/index.js";
import type { Comparison, Line } from "../comparison.ts";
import { python } from "../machine.ts";
import { sideBySide } from "./side-by-side.ts";

const MB = 1_000_000;
const ROUNDS = 15;
/** What the collector may leave lying about. */
const SLACK_MB = 32;
const CURL = "curl -sSf -o /dev/null -H 'Authorization: '$KEY -w '%{size_download} %{time_total}'";

/** Curl's own time for the download, so that starting it counts on neither side. */
function timeIn(output: string, megabytes: number): number {
  const [size, seconds = Number.NaN] = output.split(" ").map(Number);
  assert.equal(size, megabytes * MB);
  return seconds * 1000;
}

const download = async (space: Space, url: string, megabytes: number): Promise<number> =>
  timeIn((await space.shell(`${CURL} --noproxy '' ${url}/${megabytes}`, { timeout: 120_000 })).stdout, megabytes);

async function downloadDirectly(url: string, authority: string): Promise<number> {
  const env = { PATH: process.env.PATH, CURL_CA_BUNDLE: authority };
  return timeIn((await promisify(execFile)("sh", ["-c", `${CURL} ${url}/100`], { env })).stdout, 100);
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
  const speed = await sideBySide({
    work: `A 100 MB download through the proxy, ${way}`,
    ours: () => download(space, url, 100),
    reference: () => downloadDirectly(url, authority),
    referenceName: "`curl` on the host",
    factor: 2,
    rounds: ROUNDS,
  });
  const small = await peakMegabytes(() => download(space, url, 100));
  const large = await peakMegabytes(() => download(space, url, 1000));
  const memory = {
    work: `The host's peak memory during 1,000 MB, ${way}`,
    ours: `${large} MB`,
    reference: `${small} MB (during 100 MB)`,
    target: `${small + SLACK_MB} MB`,
    met: large <= small + SLACK_MB,
  };
  return [speed, memory];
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
