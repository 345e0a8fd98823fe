// The host's end of a space's file service.
import { SpaceError } from "../protocol/errors.ts";
import type { FileRequest, WorkspaceTool } from "../protocol/messages.ts";
import type { ResolvedLimits } from "../protocol/options.ts";
import { Disconnected } from "./connection.ts";
import { within } from "./deadline.ts";
import type { Guest } from "./guest.ts";
import { Turns } from "./turns.ts";

/** The least time that a file operation gets, however short the limit on runs is. */
const FILE_TIME = 30_000;
/** Each answer passes through the host's memory. */
const TOOLS_AT_ONCE = 8;

export class FileService {
  readonly #guest: Guest;
  readonly #limits: ResolvedLimits;
  readonly #onUse: () => void;
  readonly #turns = new Turns(TOOLS_AT_ONCE);

  constructor(guest: Guest, limits: ResolvedLimits, onUse: () => void) {
    this.#guest = guest;
    this.#limits = limits;
    this.#onUse = onUse;
  }

  /** For ripgrep, which sees all of the host's cores; 0 lets it choose. */
  get threads(): number {
    const { cpus, processes } = this.#limits;
    return cpus === undefined && processes >= 128 ? 0 : Math.ceil(Math.min(cpus ?? Infinity, processes / 32));
  }

  async ask(request: FileRequest, value?: unknown): Promise<unknown> {
    const guest = this.#guest;
    this.#onUse();
    const service = await guest.standing("files");
    const unwatch = guest.sandbox.watch();
    try {
      const answer = service.connection().then((connection) => connection.request(request, value));
      return await within(Math.max(this.#limits.timeout, FILE_TIME), answer, () => new Disconnected());
    } catch (error) {
      if (!(error instanceof Disconnected)) throw error;
      if (guest.failure) throw guest.failure;
      await service.supervisor.kill(service);
      await service.supervisor.confirmEnd(service);
      throw new SpaceError(
        "file_failed",
        "The space's file service was killed or took too long. Try again, on less at a time.",
      );
    } finally {
      unwatch();
    }
  }

  /** A built-in tool is one request, and the service takes them as they come, so calls apply in order. */
  async runTool(name: WorkspaceTool, input: unknown, signal: AbortSignal): Promise<unknown> {
    await this.#turns.take();
    try {
      const { budget } = this.#guest;
      while (budget.forAnswer()) await budget.forAnswer();
      signal.throwIfAborted();
      return await this.ask({ type: "tool", name, threads: this.threads }, input);
    } finally {
      this.#turns.end();
    }
  }
}
