// Gives each run a kernel of its language: the one that keeps variables, in turn, or a fresh one.
import { RUNTIME } from "../../protocol/layout.ts";
import type { Program, ToolNames } from "../../protocol/messages.ts";
import type { KernelLanguage } from "../../protocol/options.ts";
import { BUILT_INS } from "../../tools/built-ins.ts";
import { warmRewriter } from "../runs/rewriter.ts";
import { Turns } from "../runs/turns.ts";
import type { Connection } from "./connection.ts";
import type { Guest } from "./guest.ts";
import type { Service, ServiceKind } from "./service.ts";

export type Setup = NonNullable<Program["setup"]>;

const MAX_FRESH_RUNS = 8;
const KEPT_FRESH_KERNELS = 2;

const REHEARSALS = {
  typescript: `async function (): Promise<object> { ${RUNTIME}.declare([]); return ${RUNTIME}.track([{ ready: 1 }]); }`,
  python: "[{'ready': 1}]",
};

const EMPTY_PROGRAMS = { typescript: "async () => {}", python: "" };

const BUILT_IN_NAMES = { functions: [...BUILT_INS.keys()], namespaces: [], aliases: {} };

const toldOfTools = new WeakSet<Connection>();

/** A first run pays for loading and compiling; this one does it before a user's has to. */
function rehearse(connection: Connection, code: string, setup: Setup | undefined): void {
  const program: Program = { code, setup };
  connection.request({ type: "run", run: "" }, program).catch(() => {}); // The next run finds that it has gone.
}

export async function warmUp(guest: Guest, kind: ServiceKind): Promise<void> {
  try {
    const service = await guest.standing(kind);
    if (kind !== "files")
      service.onSpare = (connection) => {
        rehearse(connection, REHEARSALS[kind], { env: {}, tools: guest.knownTools ?? BUILT_IN_NAMES });
        if (guest.knownTools) toldOfTools.add(connection);
      };
    if (kind === "typescript") await warmRewriter();
  } catch {
    // Whoever needs the service starts it again, and hears why it fails.
  }
}

export class Kernels {
  readonly language: KernelLanguage;
  readonly setup: Setup;
  /** What the TypeScript rewrite remembers from run to run. */
  readonly memory = { captured: new Set<string>(), shadowed: new Set<string>() };
  readonly turns = { standing: new Turns(1), fresh: new Turns(MAX_FRESH_RUNS) };
  /** The kernel that holds variables of earlier runs, until a run has been told of their loss. */
  holder: Service | undefined;
  readonly #guest: Guest;
  readonly #key: string;
  #hasEnded = false;
  readonly #idleFresh: Service[] = [];
  #prepared = new WeakSet<Connection>();

  constructor(guest: Guest, language: KernelLanguage, setup: Setup, key: string) {
    this.#key = key;
    this.#guest = guest;
    this.language = language;
    this.setup = setup;
  }

  /** A space's tools can be given again. The names of the old ones stay, and the host refuses them. */
  learnOf(tools: ToolNames): void {
    if (tools === this.setup.tools) return;
    this.setup.tools = tools;
    this.#prepared = new WeakSet();
  }

  /** A warm kernel wakes and takes in the space's tools now, while the host goes on to read the first program. */
  prepare(connection: Connection): void {
    rehearse(connection, EMPTY_PROGRAMS[this.language], this.setupFor(connection));
    connection.flush();
  }

  async acquire(fresh: boolean): Promise<Service> {
    if (this.#hasEnded) throw new Error("Its context was reset or removed before it began. Run it again.");
    if (!fresh) return this.#guest.standing(this.language, this.#key);
    for (let idle = this.#idleFresh.shift(); idle; idle = this.#idleFresh.shift()) if (!idle.ending) return idle;
    const kernel = this.#guest.startService(await this.#guest.supervisor(), this.language, true);
    kernel.onSpare = (connection) => rehearse(connection, REHEARSALS[this.language], this.setupFor(connection));
    return kernel;
  }

  /** Ends its kernels, with the run that one may be serving. */
  async end(): Promise<void> {
    this.#hasEnded = true;
    const kernels = [await this.#guest.dismiss(this.#key), ...this.#idleFresh.splice(0)];
    await Promise.all(kernels.map((kernel) => kernel?.supervisor.kill(kernel)));
  }

  releaseFresh(kernel: Service): void {
    if (kernel.ending) return;
    if (!this.#hasEnded && this.#idleFresh.length < KEPT_FRESH_KERNELS) this.#idleFresh.push(kernel);
    else void kernel.supervisor.kill(kernel);
  }

  /** The space's variables and tools, if this connection has not had them yet. */
  setupFor(connection: Connection): Setup | undefined {
    if (this.#prepared.has(connection)) return undefined;
    this.#prepared.add(connection);
    return toldOfTools.delete(connection) ? { env: this.setup.env } : this.setup;
  }
}
