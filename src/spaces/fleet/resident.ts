// The inside of a space, from its start to its removal: its gate, its runs, and the machine that it wakes on.
// `Space` is its public face.
import { Approvals } from "../../gate/approvals/approvals.ts";
import type { Gate } from "../../gate/call-tool.ts";
import { History } from "../../gate/history/history.ts";
import type { Ledger } from "../../gate/ledger.ts";
import type { Shield } from "../../gate/shield/shield.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { type ExecutionOptions, LANGUAGES, type RunOptions, type ShellOptions } from "../../protocol/options.ts";
import type { Run } from "../../protocol/run.ts";
import type { Skills } from "../../skills/skills.ts";
import type { Catalog } from "../../tools/catalog.ts";
import { askedBy, mayAsk } from "../../tools/tool-rules.ts";
import { type ContextInfo, Contexts, useContext } from "../api/contexts.ts";
import { Ports } from "../api/ports.ts";
import { Processes } from "../api/processes.ts";
import { SpaceTools } from "../api/space-tools.ts";
import type { Keeper } from "../durable/keeper.ts";
import { ParkedRuns } from "../durable/parked-runs.ts";
import { callingSpace, type Reach } from "../guest/calling-space.ts";
import { FileService } from "../guest/file-service.ts";
import type { Guest } from "../guest/guest.ts";
import type { ServiceKind } from "../guest/service.ts";
import type { Chronicle } from "../history/chronicle.ts";
import { learnerOf } from "../history/learners.ts";
import { interruption, type Stop } from "../runs/active-run.ts";
import { checkCommand } from "../runs/run-shell.ts";
import { Runner } from "../runs/runner.ts";
import { Runs } from "../runs/runs.ts";
import { readSource } from "../runs/source-text.ts";
import type { Functions, Settings } from "../settings.ts";
import { changedSince } from "./archive.ts";
import { Lifetime } from "./lifetime.ts";
import { Machine } from "./machine.ts";

/** What a space needs of whoever made it. */
export type Home = {
  /** Nothing for a space whose files are in memory. */
  sleepAfter: number | undefined;
  chronicle: Chronicle;
  tenant: string;
  keeperFor(gate: Gate): Keeper | undefined;
  /** A new guest on its files. */
  wake(): Promise<Guest>;
  onUse(kind: ServiceKind): void;
  /** It can no longer be used. */
  onEnd(): void;
};

export type Equipment = { catalog: Catalog; skills: Skills } & Omit<Functions, "tools">;

export class Resident {
  readonly id: string;
  readonly settings: Settings;
  readonly gate: Gate;
  readonly runs: Runs;
  readonly files: FileService;
  readonly lifetime: Lifetime;
  readonly runner: Runner;
  readonly processes: Processes;
  readonly ports: Ports;
  readonly contexts: Contexts;
  readonly keeper: Keeper | undefined;
  readonly parked: ParkedRuns | undefined;
  reach!: Reach;
  readonly #home: Home;
  readonly #unfollow: () => void;
  readonly #contexts = new Map<string, ContextInfo>();
  /** What `end` was first given. */
  #stop: Stop | undefined;
  #cutShort: Error | undefined;

  constructor(id: string, settings: Settings, shield: Shield, equipment: Equipment, home: Home) {
    const { limits, metadata, policy } = settings;
    const history = new History(id, shield);
    const approvals = new Approvals({
      spaceId: id,
      history,
      timeout: limits.approvalTimeout,
      onPhase: (...change) => void this.runs.enter(...change),
      // Storing a long record for each quick answer would take quadratic time. It is stored once an answer is slow.
      onBatch: (runId) => (this.runs.find(runId)?.ledger.journal?.isSmall ? this.keeper?.save(runId) : undefined),
    });
    const asks = askedBy(policy.tools);
    const gate: Gate = {
      catalog: equipment.catalog,
      metadata,
      asks,
      approvals,
      shield,
      history,
      mayAsk: () => mayAsk(gate.catalog.entries, asks),
    };
    const keeper = home.keeperFor(gate);
    const lifetime = new Lifetime({
      sleepAfter: home.sleepAfter,
      isBusy: () => this.runs.isBusy || this.files.isBusy || this.ports.isBusy,
      wake: async () => this.#boot(await home.wake()),
      sleep: (machine) => this.#shutDown(machine),
    });
    this.id = id;
    this.settings = settings;
    this.gate = gate;
    this.keeper = keeper;
    this.lifetime = lifetime;
    this.#home = home;
    this.runs = new Runs(id, gate, limits, keeper, () => lifetime.touch());
    this.files = new FileService(lifetime, limits, () => home.onUse("files"));
    this.runner = new Runner({ gate, runs: this.runs, lifetime, keeper, onUse: home.onUse });
    this.processes = new Processes(this.runner, this.runs);
    this.ports = new Ports(lifetime, this.processes);
    this.contexts = new Contexts(this.#contexts, lifetime, (key) => this.runner.forget(key));
    this.parked =
      keeper &&
      new ParkedRuns({
        spaceId: id,
        gate,
        keeper,
        runner: this.runner,
        lifetime,
        changedSince: (time) => changedSince(this.files, time),
      });
    this.equip(equipment);
    const busyRuns = (): string[] =>
      [...this.runs.running, ...this.runs.spawned]
        .map(({ id }) => id)
        .concat(approvals.list().map(({ runId }) => runId));
    this.#unfollow = home.chronicle.follow({ tenant: home.tenant, history, isStored: keeper !== undefined, busyRuns });
  }

  /** Its functions can be given again, as after a restart. */
  equip({ catalog, skills, embed, onApproval }: Equipment): void {
    const { chronicle, tenant } = this.#home;
    this.gate.catalog = catalog;
    this.gate.approvals.onApproval = onApproval;
    this.reach = {
      catalog,
      skills,
      files: this.files,
      tools: new SpaceTools(catalog, embed, { spaceId: this.id, learner: () => learnerOf(chronicle, tenant) }),
      run: (...job) => this.run(...job),
    };
    const { history } = this.gate;
    this.reach.tools.onSearch = (query, found) => history.recordSearch(query, found);
    skills.onSave = (skill) => history.recordSave(skill);
  }

  /** Takes its first guest. */
  async start(guest: Guest): Promise<Machine> {
    return this.lifetime.adopt(await this.#boot(guest));
  }

  run(
    code: string,
    { language: name = "typescript", fresh, check, cell, timeout, context, env, ...options }: RunOptions,
    parent?: Ledger,
  ): Promise<Run> {
    const [language, source] = [LANGUAGES[name], readSource(code)];
    if (context && (fresh || language === "bash"))
      throw new SpaceError(
        "invalid_options",
        "A context keeps variables, which bash and fresh runs do not. Leave it out.",
      );
    if (language === "bash") return this.shell(source, { ...options, env, timeout }, parent);
    const cwd = context && useContext(this.#contexts, context, language).cwd;
    const job = { language, code: source, fresh, check, cell, timeout, context, cwd, env };
    return this.runner.start({ job, options, parent });
  }

  shell(code: string, { cwd, env, stdin, timeout, ...options }: ShellOptions, parent?: Ledger): Promise<Run> {
    checkCommand(code);
    return this.runner.start({ job: { language: "bash", code, cwd, env, stdin, timeout }, options, parent });
  }

  /** Nothing if the run is neither in progress nor parked. */
  async resume(runId: string, decisions: unknown, options: ExecutionOptions): Promise<Run | undefined> {
    for (;;) {
      // A decision that cannot be stored would be spent on a call that is then refused.
      if (this.keeper?.store.writer.isFailing) await this.keeper.flush();
      if (this.keeper) await this.lifetime.settled();
      if (this.lifetime.failure) throw this.lifetime.failure;
      if (!this.keeper?.parked.has(runId)) return this.runs.resume(runId, decisions, options);
      const run = await this.parked?.resume(runId, decisions, options);
      if (run) return run;
    }
  }

  /** The same. */
  async cancel(runId: string): Promise<Run | undefined> {
    if (this.keeper) await this.lifetime.settled();
    if (this.lifetime.failure && this.keeper?.parked.has(runId)) throw this.lifetime.failure;
    return this.parked?.cancel(runId) ?? this.runs.cancel(runId);
  }

  /** Ends every process, for good. What is under way in them fails with `cutShort`. */
  async end(failure: Error, stop: Stop, cutShort = failure): Promise<void> {
    const { lifetime } = this;
    if (!lifetime.failure) this.#home.onEnd();
    lifetime.failure ??= failure;
    this.#stop ??= stop;
    this.#cutShort ??= cutShort;
    this.ports.close();
    // At once, so that no decision can come between.
    if (lifetime.machine) void this.runs.stopAll(stop, stop.status === "interrupted");
    await Promise.all([lifetime.sleep(), this.reach.skills.close()]).finally(this.#unfollow);
  }

  async #boot(guest: Guest): Promise<Machine> {
    const { gate, runs, settings, keeper, lifetime } = this;
    // With its files on disk, a space outlives its guest.
    const onEnd = (error: Error): void => {
      const stop = { status: "failed", error: { name: "SpaceError", message: error.message } } as const;
      if (keeper) void runs.stopAll(stop, true);
      (keeper ? lifetime.sleep() : this.end(error, stop)).catch(() => {}); // The next use hears of it.
    };
    const spaceFor = (ledger: Ledger, language: Parameters<typeof callingSpace>[2]) =>
      callingSpace(this.reach, ledger, language);
    const machine = new Machine({ guest, gate, runs, settings, spaceFor, onEnd });
    try {
      await machine.network.open();
      return machine;
    } catch (error) {
      await machine.destroy();
      throw error;
    }
  }

  async #shutDown(machine: Machine): Promise<void> {
    const stop = this.#stop ?? interruption();
    const asleep = new SpaceError("space_failed", "The space was put to sleep meanwhile. Try again.");
    const stopping = this.runs.stopAll(stop, stop.status === "interrupted");
    this.files.close();
    this.runner.noteSleep();
    await Promise.all([machine.destroy(this.#cutShort ?? asleep), stopping]);
    await this.keeper?.flush();
  }
}
