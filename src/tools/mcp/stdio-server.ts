// A server that is a child process. The SDK's transport would keep the host alive, leave the child's own children
// behind, hide the exit code, and start the server twice to learn its revision.
import type { ChildProcess } from "node:child_process";
import { existsSync } from "node:fs";
import { type Client, type JSONRPCMessage, ProtocolError, type Transport } from "@modelcontextprotocol/client";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import { unmark } from "../exact-json.ts";
import { MAX_MESSAGE_BYTES, TOO_LARGE } from "../http/host-fetch.ts";
import type { StdioOptions } from "./options.ts";
import { type ProcessTree, startTree } from "./process-tree.ts";
import type { Secrets } from "./secrets.ts";
import type { Handshake, Server } from "./server.ts";

export class StdioServer implements Server {
  fault: string | undefined;
  readonly #options: StdioOptions;
  readonly #secrets: Secrets;
  #tree: ProcessTree | undefined;
  #ended: Promise<void> | undefined;
  #transport: Transport | undefined;
  #unfinishedLine = "";
  #stderr = "";

  constructor(options: StdioOptions, secrets: Secrets) {
    this.#options = options;
    this.#secrets = secrets;
  }

  get lastWords(): string {
    const lines = this.#secrets.hide(this.#stderr).trim().split("\n").slice(-20).join("\n").slice(-2000);
    return lines && ` Its stderr ended with:\n${lines}`;
  }

  /** The old handshake comes first, since some old servers exit or fall silent when they are asked anything else. */
  async connect(handshake: Handshake): Promise<Client> {
    this.#start();
    try {
      return await handshake(this.#attach(), "legacy");
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      return handshake(this.#attach(), "auto");
    }
  }

  async close(): Promise<void> {
    this.#tree?.child.ref();
    this.#tree?.stop();
    await this.#transport?.close();
    await this.#ended;
  }

  #start(): void {
    const { command, args = [], env, cwd } = this.#options;
    this.#tree = startTree(command, args, { cwd, env: { ...getDefaultEnvironment(), ...env } });
    const { child } = this.#tree;
    this.#ended = this.#watch(child);
    if (child.pid === undefined) return;
    child.stdout.setEncoding("utf8").on("data", (text: string) => this.#read(text));
    child.stdout.on("end", () => this.#tree?.stop());
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-65_536);
    });
  }

  async #watch(child: ChildProcess): Promise<void> {
    const { command, cwd } = this.#options;
    const how = await new Promise<string>((resolve) => {
      child.on("error", ({ code }: NodeJS.ErrnoException) => {
        const part = cwd && !existsSync(cwd) ? `cwd "${cwd}"` : `command "${command}"`;
        resolve(`could not start (${code}). Check its ${part}`);
      });
      child.on("exit", (code, signal) => {
        const finish = (): void => resolve(signal ? `was ended by ${signal}` : `exited with code ${code}`);
        // Its last output may still be on the way, but a process that it left behind could hold the pipes for ever.
        const timer = setTimeout(finish, 100);
        child.on("close", () => {
          clearTimeout(timer);
          finish();
        });
      });
    });
    this.#tree?.stop();
    child.stdout?.destroy();
    child.stderr?.destroy();
    this.fault ??= `The MCP server ${how}.${this.lastWords}`;
    await this.#transport?.close();
  }

  /** A client closes its transport when a handshake fails, so closing one leaves the process to the next. */
  #attach(): Transport {
    const transport: Transport = {
      start: async () => {},
      send: async (message) => void this.#tree?.child.stdin.write(`${unmark(JSON.stringify(message))}\n`),
      close: async () => {
        if (this.#transport !== transport) return;
        this.#transport = undefined;
        transport.onclose?.();
      },
    };
    this.#transport = transport;
    return transport;
  }

  #read(text: string): void {
    const lines = text.split("\n");
    lines[0] = this.#unfinishedLine + lines[0];
    this.#unfinishedLine = lines.pop() ?? "";
    for (const line of lines) {
      let parsed: JSONRPCMessage | JSONRPCMessage[];
      try {
        parsed = JSON.parse(line.trim());
      } catch {
        continue; // Servers do print banners and logs here.
      }
      // Revision 2025-03-26 allows a batch.
      for (const message of Array.isArray(parsed) ? parsed : [parsed]) this.#transport?.onmessage?.(message);
    }
    if (this.#unfinishedLine.length <= MAX_MESSAGE_BYTES) return;
    this.#unfinishedLine = "";
    this.fault = TOO_LARGE;
    this.#tree?.child.stdout.destroy();
    void this.#transport?.close();
  }
}
