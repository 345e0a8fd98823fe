// The host's end of a space's file service.
import type { z } from "zod";
import type { Plan, Sandbox, Usage } from "../../backends/backend.ts";
import { inWorkspace } from "../../backends/paths.ts";
import { SpaceError } from "../../protocol/errors.ts";
import type { FileRequest, WorkspaceTool } from "../../protocol/file-messages.ts";
import type { Edit } from "../../protocol/operations.ts";
import type { ResolvedLimits } from "../../protocol/options.ts";
import { FAIL_FAST, parse } from "../../protocol/parse.ts";
import type { Lifetime } from "../fleet/lifetime.ts";
import { Turns } from "../runs/turns.ts";
import { type Connection, Disconnected } from "./connection.ts";
import type { Service } from "./service.ts";

/** The least time that a file operation gets, however short the limit on runs is. */
const FILE_TIME = 30_000;
/** Each answer passes through the host's memory. */
const TOOLS_AT_ONCE = 8;

const killed = (): SpaceError =>
  new SpaceError("file_failed", "The space's file service was killed or took too long. Try again, on less at a time.");

export const checkAnswer = <Schema extends z.ZodType>(schema: Schema, answer: unknown): z.output<Schema> =>
  parse(schema, answer, "answer from the space", "file_failed", FAIL_FAST);

/** What a request adds to the space's files, and where. */
function additionOf(request: FileRequest, value: unknown): [path: string, Usage] | undefined {
  const input = value as { path: string; content: string | Uint8Array; edits: Edit[] };
  const growth = (edits: Edit[]): number =>
    Math.max(
      0,
      edits.reduce((sum, { oldText, newText }) => sum + Buffer.byteLength(newText) - Buffer.byteLength(oldText), 0),
    );
  switch (request.type) {
    case "write":
    case "unpack":
      return [request.path, { bytes: value instanceof Uint8Array ? value.length : 0, files: Number(request.first) }];
    case "edit":
      return [request.path, { bytes: growth(value as Edit[]), files: 0 }];
    case "mkdir":
      return [request.path, { bytes: 1, files: 1 }];
    case "tool":
      if (request.name === "write_file") return [input.path, { bytes: Buffer.byteLength(input.content), files: 1 }];
      return request.name === "edit_file" ? [input.path, { bytes: growth(input.edits), files: 0 }] : undefined;
    default:
      return undefined;
  }
}

export class FileService {
  readonly #lifetime: Lifetime;
  readonly #limits: ResolvedLimits;
  readonly #onUse: () => void;
  readonly #turns = new Turns(TOOLS_AT_ONCE);
  #link: { service: Service; connection?: Connection } | undefined;
  #open = 0;
  /** While a request waits for the disk to be counted, later ones wait behind it. */
  #admitting: Promise<unknown> | undefined;
  #transfers = 0;
  #watches = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(lifetime: Lifetime, limits: ResolvedLimits, onUse: () => void) {
    this.#lifetime = lifetime;
    this.#limits = limits;
    this.#onUse = onUse;
  }

  /** For ripgrep, which sees all of the host's cores; 0 lets it choose. */
  get threads(): number {
    const { cpus, processes } = this.#limits;
    return cpus === undefined && processes >= 128 ? 0 : Math.ceil(Math.min(cpus ?? Infinity, processes / 32));
  }

  get isBusy(): boolean {
    return this.#open > 0 || this.#watches > 0;
  }

  /** A number for the requests of one transfer to share. */
  newTransfer(): number {
    return ++this.#transfers;
  }

  async plan(): Promise<Plan> {
    return (await this.#lifetime.use()).guest.plan;
  }

  /** Frees what a transfer holds in the guest. A space that has gone to sleep holds nothing. */
  async abandon({ path, transfer }: { path: string; transfer: number }): Promise<void> {
    if (this.#link?.connection?.isOpen) await this.ask({ type: "abandon", path, transfer }).catch(() => {}); // Nor does one that fails.
  }

  /**
   * Asks `start`, and gives a way to ask the same process for what may take any time, which gives nothing once the space
   * has stopped. The space stays awake until `end` is called.
   */
  async follow(start: FileRequest): Promise<{ ask(request: FileRequest): Promise<unknown>; end(): void }> {
    await this.ask(start);
    const [connection, machine] = [this.#link?.connection as Connection, this.#lifetime.machine];
    let isFollowed = true;
    const end = (): void => {
      if (isFollowed) this.#watches--;
      isFollowed = false;
    };
    this.#watches++;
    void connection.closed.then(end);
    const onFailure = (error: unknown): undefined => {
      if (!(error instanceof Disconnected)) throw error;
      if (machine && !machine.guest.failure) throw killed();
    };
    return { ask: (request) => connection.request(request).catch(onFailure), end };
  }

  async ask(request: FileRequest, value?: unknown): Promise<unknown> {
    const { guest } = await this.#lifetime.use();
    this.#onUse();
    if (!this.#link?.connection?.isOpen) this.#link = { service: await guest.standing("files") };
    const link = this.#link;
    const unwatch = guest.sandbox.watch("files");
    if (this.#open++ === 0) this.#silence.ref().refresh();
    try {
      link.connection ??= await link.service.connection();
      const admitted = this.#admit(guest.sandbox, request, value);
      if (admitted) await admitted;
      const answer = await link.connection.request(request, value);
      // A space that was far over its limit may run code again.
      if (request.type === "delete") await guest.sandbox.reserve(inWorkspace(request.path), { bytes: 0, files: 0 });
      return answer;
    } catch (error) {
      if (!(error instanceof Disconnected)) throw error;
      if (guest.failure) throw guest.failure;
      await this.#kill(link.service);
      throw killed();
    } finally {
      unwatch();
      this.#lifetime.touch();
      // A new timer would keep a space that has closed meanwhile in memory.
      if (--this.#open === 0) this.#timer?.unref();
      else this.#timer?.refresh();
    }
  }

  /** A built-in tool is one request, and the service takes them as they come, so calls apply in order. */
  async runTool(name: WorkspaceTool, input: unknown, run: string, signal: AbortSignal): Promise<unknown> {
    await this.#turns.take();
    try {
      const { budget } = (await this.#lifetime.use()).guest;
      while (budget.forAnswer()) await budget.forAnswer();
      signal.throwIfAborted();
      return await this.ask({ type: "tool", name, threads: this.threads, run }, input);
    } finally {
      this.#turns.end();
    }
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  /** Nothing if the request can go at once. Rejects if the disk has no room for it. */
  #admit(sandbox: Sandbox, request: FileRequest, value: unknown): Promise<void> | undefined {
    const addition = additionOf(request, value);
    const reserve = (): boolean | Promise<boolean> =>
      !addition || sandbox.reserve(inWorkspace(addition[0]), addition[1]);
    const fits = this.#admitting?.then(reserve) ?? reserve();
    if (fits === true) return undefined;
    const turn = Promise.resolve(fits).then(async (hasRoom) => {
      if (hasRoom) return;
      if ("transfer" in request) await this.#link?.connection?.request({ ...request, type: "abandon" });
      throw new SpaceError(
        "disk_full",
        `No disk space is left for "${addition?.[0]}". Delete files, or raise limits.diskMb.`,
      );
    });
    const admitting = turn
      .catch(() => {})
      .then(() => {
        if (this.#admitting === admitting) this.#admitting = undefined;
      }); // Its caller hears of a refusal.
    this.#admitting = admitting;
    return turn;
  }

  /** Fires when no request has been answered for too long. One timer for all, since a quick request costs less than one. */
  get #silence(): NodeJS.Timeout {
    const giveUp = (): unknown => this.#open > 0 && this.#link && this.#kill(this.#link.service);
    this.#timer ??= setTimeout(giveUp, Math.max(this.#limits.timeout, FILE_TIME));
    return this.#timer;
  }

  async #kill(service: Service): Promise<void> {
    await service.supervisor.kill(service);
    await service.supervisor.confirmEnd(service);
  }
}
