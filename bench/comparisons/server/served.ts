// `agent-spaces serve` as a process of its own, on loopback, with a temporary data folder.
import assert from "node:assert";
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { Agent, request } from "node:http";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import type { Run } from "../../../dist/index.js";
import { python } from "../../machine.ts";

const CLI = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));
const PATIENCE = 60_000;

export class Served {
  readonly key = randomUUID();
  readonly folder = mkdtempSync(`${tmpdir()}/agent-spaces-bench-`);
  url = "";
  readonly #args: string[];
  // Not `fetch`, which would take more of the cores than the server does.
  #agent = new Agent({ keepAlive: true });
  #child: ChildProcess | undefined;
  #exited: Promise<unknown> | undefined;

  /** `args` are Node's, for another program that says where it listens in the same words. */
  constructor(flags: string[] = [], args = [CLI, "serve", "--port", "0", "--data", "data", "--python", python]) {
    this.#args = [...args, ...flags];
    chmodSync(this.folder, 0o755);
  }

  get pid(): number {
    return this.#child?.pid as number;
  }

  async start(): Promise<this> {
    const log = openSync(`${this.folder}/log`, "w");
    const env = { ...process.env, AGENT_SPACES_API_KEY: this.key };
    const child = spawn(process.execPath, this.#args, { cwd: this.folder, env, stdio: ["ignore", "pipe", log] });
    closeSync(log);
    this.#child = child;
    this.#exited = once(child, "exit");
    this.#agent = new Agent({ keepAlive: true });
    for await (const line of createInterface(child.stdout as NodeJS.ReadableStream)) {
      if (!line.startsWith("Listening on ")) continue;
      this.url = line.slice("Listening on ".length);
      return this;
    }
    throw new Error(`The server did not start: ${readFileSync(`${this.folder}/log`, "utf8")}`);
  }

  async kill(signal: NodeJS.Signals): Promise<void> {
    this.#child?.kill(signal);
    await this.#exited;
    this.#agent.destroy();
  }

  /** Gives the body of a success. Any other status is an `AssertionError`. */
  async send(method: string, path: string, body?: string, extra?: Record<string, string>): Promise<string> {
    const headers = { authorization: `Bearer ${this.key}`, ...extra };
    const { promise, resolve, reject } = Promise.withResolvers<[number, string]>();
    const sent = request(this.url + path, { method, headers, agent: this.#agent, timeout: PATIENCE }, (response) => {
      let text = "";
      response.setEncoding("utf8").on("data", (piece) => {
        text += piece;
      });
      response.on("end", () => resolve([response.statusCode as number, text])).on("error", reject);
    });
    sent.on("timeout", () => sent.destroy(new Error(`${method} ${path} got no answer.`)));
    sent.on("error", reject).end(body);
    const [status, text] = await promise;
    if (status >= 300) assert.fail(`${method} ${path} answered ${status}: ${text}`);
    return text;
  }

  async post<Answer = Run>(path: string, body: object, headers?: Record<string, string>): Promise<Answer> {
    return JSON.parse(await this.send("POST", path, JSON.stringify(body), headers));
  }

  /** Gives the space's path. */
  async create(): Promise<string> {
    return `/v1/spaces/${(await this.post<{ id: string }>("/v1/spaces", {})).id}`;
  }

  /** Runs a program, and checks its result. */
  async expect(space: string, code: string, expected: unknown): Promise<void> {
    const run = await this.post(`${space}/runs`, { code });
    if (run.result !== expected) assert.fail(`${code} should give ${expected}: ${JSON.stringify(run)}`);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.kill("SIGTERM");
    rmSync(this.folder, { recursive: true, force: true });
  }
}
