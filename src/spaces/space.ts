import type { Duplex } from "node:stream";
import { z } from "zod";
import type { Approval, Decisions } from "../protocol/approvals.ts";
import type { HistoryEvent } from "../protocol/history.ts";
import type { Operation, SpaceEvent } from "../protocol/operations.ts";
import {
  type ApplyOptions,
  applyOptions,
  type ForkOptions,
  forkOptions,
  lifespanSchema,
  portSchema,
  type ResumeOptions,
  type RunOptions,
  resumeOptions,
  runOptions,
  type ShellOptions,
  type SpawnOptions,
  shellOptions,
  spawnOptions,
} from "../protocol/options.ts";
import { parse } from "../protocol/parse.ts";
import { type HistoryQuery, historyQuery, type Shown, type SpaceInfo, shownSchema } from "../protocol/queries.ts";
import type { Run } from "../protocol/run.ts";
import type { Skills } from "../skills/skills.ts";
import { createToolkit, type Toolkit } from "../toolkit/toolkit.ts";
import type { Catalog } from "../tools/catalog.ts";
import { applyOperations } from "./api/apply.ts";
import type { Contexts } from "./api/contexts.ts";
import { Files } from "./api/files.ts";
import type { SpaceProcess } from "./api/process.ts";
import type { SpaceTools } from "./api/space-tools.ts";
import { runIn } from "./durable/parked.ts";
import type { Resident } from "./fleet/resident.ts";
import type { Tenancy } from "./fleet/tenancy.ts";
import { runNotFound } from "./runs/runs.ts";
import { briefingOf } from "./settings.ts";

const checkId = (id: unknown): string => parse(z.string(), id, "run id");

/** An isolated machine with its own files, processes and variables. */
export class Space {
  readonly id: string;
  readonly metadata: Readonly<Record<string, string>>;
  readonly files: Files;
  readonly #inside: Resident;
  readonly #tenancy: Tenancy;
  #toolkit: { catalog: Catalog; toolkit: Toolkit } | undefined;

  /** @internal */
  constructor(inside: Resident, tenancy: Tenancy) {
    this.#inside = inside;
    this.#tenancy = tenancy;
    this.id = inside.id;
    this.metadata = inside.settings.metadata;
    this.files = new Files(inside.files);
  }

  get tools(): SpaceTools {
    return this.#inside.reach.tools;
  }

  get skills(): Skills {
    return this.#inside.reach.skills;
  }

  get contexts(): Contexts {
    return this.#inside.contexts;
  }

  /** True once it can no longer be used: it was closed, has expired, or has failed for good. */
  get closed(): boolean {
    return this.#inside.lifetime.failure !== undefined;
  }

  /** Runs a program. Its failure is a `Run`; this rejects only for misuse. */
  async run(code: string, options: RunOptions = {}): Promise<Run> {
    return this.#inside.run(code, parse(runOptions, options, "run options"));
  }

  /** Runs a command in a new bash. It ends when bash does; what it leaves in the background lives on. */
  async shell(command: string, options: ShellOptions = {}): Promise<Run> {
    return this.#inside.shell(command, parse(shellOptions, options, "shell options"));
  }

  /** Starts a background process: a command for bash, or a program and its arguments. */
  async spawn(command: string | string[], options: SpawnOptions = {}): Promise<SpaceProcess> {
    return this.#inside.processes.spawn(command, parse(spawnOptions, options, "spawn options"));
  }

  /** Those that `spawn` started and that have not ended, oldest first. */
  async processes(): Promise<SpaceProcess[]> {
    return this.#inside.processes.live;
  }

  /** A URL on the host's loopback that leads to a port in the space. Every user of the host can reach it. */
  async expose(port: number): Promise<string> {
    this.#requireOpen();
    return this.#inside.ports.expose(parse(portSchema, port, "port"));
  }

  /** One TCP connection to a port in the space. It does not keep the host process alive. */
  async connect(port: number): Promise<Duplex> {
    return this.#inside.ports.connect(parse(portSchema, port, "port"));
  }

  /** Runs a list of operations, or a model's text that holds one, and gives their events. */
  async apply(operations: Operation[] | string, options: ApplyOptions = {}): Promise<SpaceEvent[]> {
    const { readOperations } = await import("./api/operations-text.ts");
    this.#requireOpen();
    const { gate, settings, keeper } = this.#inside;
    const { shield, history } = gate;
    const target = {
      ...parse(applyOptions, options, "apply options"),
      files: this.files,
      shell: this.shell.bind(this),
      accepted: settings.policy.operations,
      shield,
      history,
    };
    const events = await applyOperations(target, readOperations(operations));
    await keeper?.flush();
    return events;
  }

  /** The calls that wait for a decision. These are for a person, so their personal data is not tokenized. */
  async approvals(): Promise<Approval[]> {
    const { gate, parked, lifetime } = this.#inside;
    return lifetime.failure ? [] : [...(parked?.approvals() ?? []), ...gate.approvals.list()];
  }

  /** Decides a run's approvals, and gives the run when it ends or waits again. */
  async resume(runId: string, decisions: Decisions, options: ResumeOptions = {}): Promise<Run> {
    const checked = parse(resumeOptions, options, "resume options");
    return (await this.#inside.resume(checkId(runId), decisions, checked)) ?? this.getRun(runId);
  }

  /** A run as it stands. Without a data folder, one that has ended comes without its output. */
  async getRun(runId: string): Promise<Run> {
    const { runs, keeper, parked } = this.#inside;
    const known = runs.describe(checkId(runId));
    if (known && (!keeper || (runs.find(runId) && !keeper.parked.has(runId)))) return known;
    parked?.expire();
    await keeper?.flush();
    const row = await keeper?.store.findRun(this.id, runId);
    if (!row) throw runNotFound(runId);
    return runIn(row);
  }

  /** Stops a run that executes or waits, and gives it once it has ended. */
  async cancel(runId: string): Promise<Run> {
    return (await this.#inside.cancel(checkId(runId))) ?? this.getRun(runId);
  }

  /** The few tools that a model needs to use this space, with their instructions. */
  toolkit(): Toolkit {
    const { catalog } = this.#inside.gate;
    if (this.#toolkit?.catalog !== catalog)
      this.#toolkit = { catalog, toolkit: createToolkit(this, briefingOf(this.#inside.settings, catalog)) };
    return this.#toolkit.toolkit;
  }

  /** The audit trail, oldest first. */
  async history(query: HistoryQuery = {}): Promise<HistoryEvent[]> {
    const { gate, keeper } = this.#inside;
    const checked = parse(historyQuery, query, "history options");
    await keeper?.flush();
    return keeper ? keeper.store.events(this.id, checked) : gate.history.list(checked);
  }

  /** Counts a text that a model was given, for the statistics of tokens. The toolkit and the agent count their own. */
  async noteShown(shown: Shown): Promise<void> {
    const { bytes, runId, skill } = parse(shownSchema, shown, "options");
    const { history } = this.#inside.gate;
    if (skill) history.recordSkill("load", skill);
    history.record({ type: "shown", bytes }, runId);
  }

  /** The text with its personal data restored, for the user. */
  async reveal(text: string): Promise<string> {
    return this.#inside.gate.shield.reveal(parse(z.string(), text, "text"));
  }

  async info(): Promise<SpaceInfo> {
    this.#requireOpen();
    return this.#tenancy.info;
  }

  /** Closes it that long from now, or with `null` never. */
  async expireAfter(lifespan: number | null): Promise<void> {
    this.#requireOpen();
    await this.#tenancy.expireAfter(parse(lifespanSchema.nullable(), lifespan, "lifespan"));
  }

  /** Ends its processes and keeps its files, until its next use. It needs a data folder. */
  async sleep(): Promise<void> {
    this.#requireOpen();
    await this.#tenancy.sleep();
  }

  /** Keeps a copy of its files, and gives the id for `create({ from })`. */
  async snapshot(): Promise<string> {
    this.#requireOpen();
    return this.#tenancy.snapshot();
  }

  /** A new space with the same options and a copy of the files. */
  async fork(options: ForkOptions = {}): Promise<Space> {
    this.#requireOpen();
    return this.#tenancy.fork(parse(forkOptions, options, "fork options"));
  }

  /** Ends every process and removes the space with its files. Runs in progress are cancelled. */
  close(): Promise<void> {
    return this.#tenancy.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #requireOpen(): void {
    if (this.#inside.lifetime.failure) throw this.#inside.lifetime.failure;
  }
}
