// A container as a `Sandbox`.
import { type Deferred, deferred, within } from "../../protocol/deadline.ts";
import { SpaceError } from "../../protocol/errors.ts";
import type { ResolvedLimits } from "../../protocol/options.ts";
import type { StewardSetup } from "../../protocol/steward.ts";
import type { Hints, Sandbox, SandboxEvents, Usage } from "../backend.ts";
import { DiskQuota } from "../enforce/disk-quota.ts";
import { memoryWithFiles } from "../own-folders.ts";
import { isWithin } from "../paths.ts";
import { type Guard, uncoveredError } from "../policy/guards.ts";
import type { Container } from "./container.ts";
import { install, unfitImage } from "./install.ts";
import { Link, type LinkEvents } from "./link.ts";
import type { Findings, Place } from "./messages.ts";

/** What the container's own limits must allow for the steward. */
const STEWARD_BYTES = 32 * 2 ** 20;

/** The cap to put on a container whose folders in memory have these sizes. */
export const memoryCap = (limits: ResolvedLimits, tmpfs: Map<string, number>): number =>
  memoryWithFiles(limits, tmpfs) + STEWARD_BYTES;

const ANSWER_TIME = 2000;
const READY_TIME = 60_000;
const MEASURE_TIME = 60_000;
/** The steward looks closely for this long after a run, so that runs in a row need not tell it. */
const LINGER_TIME = 100;

const late = (): Error => new SpaceError("isolation_unavailable", "A container started, but never answered.");

export type ContainerLaunch = StewardSetup & {
  hints: Hints;
  /** Whether the folders of `onDisk` start empty. */
  isNew: boolean;
  /** The space ends if the host replaces a file that one of them covers. */
  guards?: Guard[];
};

export class ContainerSandbox implements Sandbox {
  /** What its image has, if it is visited. */
  findings: Findings | undefined;
  /** What the steward found at each of the launch's `places`. */
  places: Place[] = [];
  readonly #container: Container;
  readonly #launch: ContainerLaunch;
  readonly #events: SandboxEvents;
  readonly #quota: DiskQuota | undefined;
  #link: Link | undefined;
  #isAttaching = false;
  #isStarting = false;
  readonly #ready = deferred<void>();
  #unanswered: NodeJS.Timeout | undefined;
  readonly #inspections: Deferred<number>[] = [];
  readonly #measurements: Deferred<Usage | null>[] = [];
  #growth: Usage = { bytes: 0, files: 0 };
  #watchers = 0;
  #linger: NodeJS.Timeout | undefined;
  #destroyed: Promise<void> | undefined;

  private constructor(container: Container, launch: ContainerLaunch, events: SandboxEvents) {
    this.#container = container;
    this.#launch = launch;
    this.#events = events;
    const meter = { isNew: launch.isNew, growth: () => this.#growth, measure: () => this.#measure() };
    if (launch.onDisk.length > 0)
      this.#quota = new DiskQuota(meter, launch.limits.diskMb, () => this.#destroyed ?? events.onBreach("files"));
  }

  /** If it rejects, the container has been destroyed. */
  static async start(container: Container, launch: ContainerLaunch, events: SandboxEvents): Promise<ContainerSandbox> {
    const sandbox = new ContainerSandbox(container, launch, events);
    try {
      await sandbox.#attach(launch.hints.typescript);
      await within(READY_TIME, sandbox.#ready.promise, late);
      return sandbox;
    } catch (error) {
      await sandbox.destroy();
      throw error;
    }
  }

  watch(purpose?: "files"): () => void {
    if (purpose !== "files") this.#quota?.admitRun();
    const uncovered = uncoveredError(this.#launch.guards ?? []);
    if (uncovered) this.#end(uncovered);
    this.#watchers++;
    if (!this.#linger) this.#link?.send({ type: "watch", closely: true });
    this.#linger ??= setTimeout(() => this.#relax(), LINGER_TIME).unref();
    return () => {
      if (--this.#watchers === 0) this.#linger?.refresh();
    };
  }

  inspect(): Promise<number> {
    return this.#ask("inspect", this.#inspections, ANSWER_TIME).catch(() => 0); // A limit that it has passed is found later.
  }

  reserve(path: string, wanted: Usage): boolean | Promise<boolean> {
    const isIn = (folder: string): boolean => isWithin(path, folder);
    const { onDisk, mounts } = this.#launch;
    return !onDisk.some(isIn) || mounts.some(isIn) || (this.#quota?.reserve(wanted) ?? true);
  }

  restart(): void {
    if (this.#destroyed || this.#isAttaching) return;
    const link = this.#link;
    if (!link) return void this.#attach(false).catch((error) => this.#end(error));
    this.#isStarting = true;
    link.send({ type: "start", typescript: false });
    // Guest code may have stopped it.
    if (this.#container.isVisited) this.#unanswered ??= setTimeout(() => link.destroy(), ANSWER_TIME).unref();
  }

  claimDisk(): string | Promise<string> {
    return this.#container.claimDisk();
  }

  destroy(): Promise<void> {
    this.#destroyed ??= Promise.resolve().then(() => {
      this.#dropLink();
      return this.#container.destroy();
    });
    return this.#destroyed;
  }

  async #attach(typescript: boolean): Promise<void> {
    const { limits, inMemory, onDisk, mounts, noExec, places } = this.#launch;
    const { image, isVisited } = this.#container;
    this.#isAttaching = true;
    const stdio = await this.#container.attach();
    if (isVisited) this.findings = await within(READY_TIME, install(stdio), late);
    if (this.#destroyed) return void stdio.stream.destroy();
    if (isVisited && !this.findings) {
      stdio.stream.destroy();
      throw (await this.#container.explainEnd()) ?? unfitImage(image, stdio.complaint());
    }
    let isReady = false;
    const link = new Link(stdio.stream, {
      onConnection: (stream) => {
        this.#isStarting = false;
        this.#events.onConnection(stream);
      },
      onMessage: (message) => {
        isReady ||= message.type === "ready";
        this.#receive(message);
      },
      onClose: (violation) => void this.#onClose(violation, isReady ? undefined : stdio.complaint()),
    });
    this.#link = link;
    this.#isAttaching = false;
    this.#isStarting = true;
    link.send({ type: "setup" }, { limits, inMemory, onDisk, mounts, noExec, places } satisfies StewardSetup);
    link.send({ type: "start", typescript });
    if (this.#linger) link.send({ type: "watch", closely: true });
  }

  readonly #receive: LinkEvents["onMessage"] = (message) => {
    switch (message.type) {
      case "ready":
        this.places = message.places;
        return this.#ready.resolve();
      case "started":
        clearTimeout(this.#unanswered);
        this.#unanswered = undefined;
        return;
      case "failed":
        return this.#end(unfitImage(this.#container.image, message.complaint));
      case "breach":
        return this.#events.onBreach(message.breach);
      case "inspected":
        return this.#inspections.shift()?.resolve(message.threads);
      case "measured":
        return this.#measurements.shift()?.resolve(message.usage);
      case "active":
        this.#growth = message.growth;
        return this.#quota?.look(true);
    }
  };

  /** Its connections stay open meanwhile, so that a run fails with the cause. `complaint` is from a steward that never got ready. */
  async #onClose(violation: string | undefined, complaint: string | undefined): Promise<void> {
    if (this.#destroyed) return;
    if (violation) {
      const problem = `The space was ended because its container broke the protocol with the host: ${violation}.`;
      return this.#end(new SpaceError("space_failed", `${problem} Create a new space.`));
    }
    const unfit = (): Error => unfitImage(this.#container.image, complaint ?? "");
    const cause = complaint ? unfit() : await this.#container.explainEnd();
    if (cause || complaint !== undefined) return this.#end(cause ?? unfit());
    // The supervisor's connection closes with it, and then a restart is asked for.
    this.#dropLink();
    if (this.#isStarting) this.restart();
  }

  #end(error: Error): void {
    this.#ready.reject(error);
    if (!this.#destroyed) this.#events.onEnd(error);
  }

  #dropLink(): void {
    clearTimeout(this.#unanswered);
    this.#link?.destroy();
    this.#link = this.#unanswered = undefined;
    for (const { reject } of [...this.#inspections.splice(0), ...this.#measurements.splice(0)])
      reject(new Error("The steward has gone."));
  }

  #relax(): void {
    if (this.#watchers > 0) return;
    this.#linger = undefined;
    this.#link?.send({ type: "watch", closely: false });
  }

  async #ask<Answer>(type: "inspect" | "measure", queue: Deferred<Answer>[], time: number): Promise<Answer> {
    if (!this.#link) throw new Error("The steward has gone.");
    const answer = deferred<Answer>();
    queue.push(answer);
    this.#link.send({ type });
    return within(time, answer.promise, () => new Error("The steward did not answer."));
  }

  async #measure(): Promise<Usage> {
    const usage = await this.#ask("measure", this.#measurements, MEASURE_TIME);
    if (!usage) throw new Error("The disk could not be counted.");
    return usage;
  }
}
