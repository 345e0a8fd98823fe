// The runs of one space: those in progress, those that wait for approval, and what is kept of those that have ended.
import type { Phase } from "../../gate/approvals/approvals.ts";
import type { Gate } from "../../gate/call-tool.ts";
import { CallTraces } from "../../gate/call-trace.ts";
import { Ledger } from "../../gate/ledger.ts";
import { SpaceError } from "../../protocol/errors.ts";
import type { RequestEvent } from "../../protocol/history.ts";
import type {
  ExecutionOptions,
  KernelLanguage,
  ResolvedLimits,
  RunOptions,
  SpawnOptions,
} from "../../protocol/options.ts";
import type { Run } from "../../protocol/run.ts";
import { isTracing } from "../../telemetry/activity.ts";
import type { Keeper } from "../durable/keeper.ts";
import { ActiveRun, type Stop } from "./active-run.ts";
import { keepingAlive } from "./keep-alive.ts";
import { RunTrace } from "./run-trace.ts";

/** What to run, as plain data. */
export type Job = { language: KernelLanguage | "bash"; code: string } & Pick<
  RunOptions,
  "timeout" | "fresh" | "check" | "cell" | "context"
> &
  Pick<SpawnOptions, "cwd" | "env" | "stdin" | "pty">;

export type Start = {
  job: Job;
  options: ExecutionOptions;
  /** The calls of the run whose `execute_code` started this one. */
  parent?: Ledger;
  /** Of the run that this one replays. */
  id?: string;
  /** Given for a spawned process. It gets the last `Run`. */
  onEnd?: Listener;
  execute(run: ActiveRun): Promise<Run>;
};

type Listener = (run: Run | Promise<Run>) => void;
/** With those who wait for its next `Run`. `parked` is what they get, if it lives on without its process. */
type Active = { run: ActiveRun; listeners: Listener[]; parked?: Run; trace?: RunTrace };

const REMEMBERED_RUNS = 1000;
const ORPHANS = "background";

const withoutOutput = ({
  id,
  status,
  exitCode,
  duration,
}: Pick<Run, "id" | "status" | "exitCode" | "duration">): Run => ({
  id,
  status,
  exitCode,
  stdout: "",
  stderr: "",
  outputs: [],
  calls: [],
  approvals: [],
  duration,
});

export class Runs {
  readonly #spaceId: string;
  readonly #gate: Gate;
  readonly #limits: ResolvedLimits;
  readonly #keeper: Keeper | undefined;
  readonly #active = new Map<string, Active>();
  /** A ledger is kept for what its run left in the background. */
  readonly #ended = new Map<string, { ledger: Ledger; run: Run }>();
  /** For calls that name no run that is remembered, while none is in progress to take them. */
  #orphans: Ledger | undefined;
  /** Any program can name an ended run, so together those get one allowance, which each new run renews. */
  readonly #background = { left: 0 };
  /** What happened while no run was there to hear of it. */
  readonly #notices = new Set<string>();
  readonly #onEnd: () => void;

  constructor(spaceId: string, gate: Gate, limits: ResolvedLimits, keeper: Keeper | undefined, onEnd: () => void) {
    this.#spaceId = spaceId;
    this.#gate = gate;
    this.#limits = limits;
    this.#keeper = keeper;
    this.#onEnd = onEnd;
  }

  get isBusy(): boolean {
    return this.#active.size > 0 || this.#gate.approvals.isBusy;
  }

  /** Those whose programs are going now, apart from spawned processes. */
  get running(): ActiveRun[] {
    return this.#all.filter((run) => run.hasBegun && run.phase !== "waiting" && !run.isSpawned);
  }

  get spawned(): ActiveRun[] {
    return this.#all.filter((run) => run.isSpawned);
  }

  /** Who is taken to have made a request, which does not say: those that run, or else a lone spawned process. */
  get requesters(): ActiveRun[] {
    const { running, spawned } = this;
    return running.length === 0 && spawned.length === 1 ? spawned : running;
  }

  get #all(): ActiveRun[] {
    return Array.from(this.#active.values(), ({ run }) => run);
  }

  find(runId: string): ActiveRun | undefined {
    return this.#active.get(runId)?.run;
  }

  /** A run in progress as it stands, or what is remembered of one that has ended. */
  describe(runId: string): Run | undefined {
    const run = this.find(runId);
    if (!run) return this.#ended.get(runId)?.run;
    return run.phase === "waiting"
      ? run.soFar(this.#gate.approvals.list(runId))
      : { ...run.soFar([]), status: "running" };
  }

  /** Where a call that names this run is counted. */
  ledgerFor(runId: string): Ledger {
    const known = (this.find(runId) ?? this.#ended.get(runId) ?? this.running[0])?.ledger;
    if (known) return known;
    this.#orphans ??= new Ledger(ORPHANS, this.#limits.toolCalls);
    this.#orphans.takeRecords();
    if (isTracing()) this.#orphans.trace ??= { calls: new CallTraces(this.#gate) };
    return this.#orphans;
  }

  start({ job, options, parent, id, onEnd, execute }: Start): Promise<Run> {
    const isSpawned = onEnd !== undefined;
    // What a nested run gives goes to code, which could have made it itself.
    const run = new ActiveRun(
      this.#limits,
      { ...options, timeout: job.timeout, isSpawned },
      parent ?? this.#gate.shield,
      id,
    );
    const active: Active = { run, listeners: [] };
    this.#active.set(run.id, active);
    if (isTracing()) {
      const facts = { ...job, spaceId: this.#spaceId, runId: run.id, isReplay: id !== undefined };
      active.trace = new RunTrace(this.#gate, facts, parent?.trace);
      run.ledger.trace = active.trace;
    }
    if (parent) void run.enter(this.find(parent.rootId)?.phase ?? "running");
    else {
      this.#background.left = this.#limits.toolCalls;
      // What a process read from its input or its clients is not recorded, so it cannot be replayed.
      this.#keeper?.follow(run, job, !isSpawned && (id !== undefined || this.#gate.mayAsk()));
    }
    const begin = (): Promise<Run> => {
      run.announce();
      if (!parent && !isSpawned)
        for (const notice of this.#notices) if (this.#notices.delete(notice)) run.notify(notice);
      return execute(run);
    };
    // Whoever is told its id must be able to find it after a crash. A failure to write shows at its end.
    const executing = options.onStart && this.#keeper ? this.#keeper.flush().then(begin, begin) : begin();
    const end = (ended: Run | undefined): void => {
      this.#active.delete(run.id);
      if (onEnd) active.listeners.unshift(onEnd);
      const last = active.parked ?? (ended && (run.amend?.(ended) ?? ended));
      active.trace?.end(last);
      const result = active.parked ?? (last && this.#conclude(active, last, job));
      for (const listener of active.listeners) listener(result ?? executing);
      this.#onEnd();
    };
    executing.then(end, () => end(undefined));
    return new Promise((resolve) => active.listeners.push(resolve));
  }

  /** A run's `Run` once it ends or waits for `resume`, which it may do already. Nothing if it is not in progress. */
  wait(runId: string): Promise<Run> | undefined {
    const active = this.#active.get(runId);
    const isWaiting = active?.run.phase === "waiting" && !active.run.stop && !this.#gate.approvals.onApproval;
    return isWaiting
      ? Promise.resolve(active.run.soFar(this.#gate.approvals.list(runId)))
      : active && this.#next(active);
  }

  /** The run's next `Run`: when it ends, or waits again. Nothing if it is not known here. */
  async resume(runId: string, decisions: unknown, options: ExecutionOptions): Promise<Run | undefined> {
    const active = this.#active.get(runId);
    if (options.signal?.aborted) active?.run.listen(options);
    // A run that is being stopped takes its approvals with it.
    const stopped = active?.run.stop && (await this.#next(active));
    if (stopped && options.signal?.aborted) return stopped;
    this.#gate.approvals.decide(runId, decisions);
    if (stopped) return stopped;
    active?.run.listen(options);
    active?.trace?.resume();
    if (active) return this.#next(active);
    return runId === ORPHANS ? withoutOutput({ id: runId, status: "completed", exitCode: 0, duration: 0 }) : undefined;
  }

  /** The run once it has ended. Nothing if it is not in progress. */
  cancel(runId: string): Promise<Run> | undefined {
    const active = this.#active.get(runId);
    active?.run.cancel();
    return active && this.#next(active);
  }

  async enter(runId: string, phase: Phase, wasRefused = false): Promise<void> {
    const family = this.#all.filter(({ ledger }) => ledger.rootId === runId);
    await Promise.all(family.map((run) => run.enter(phase, wasRefused)));
    if (phase !== "waiting") return;
    const saving = this.#keeper?.save(runId);
    await saving?.catch(() => {}); // Its listeners hear of that below.
    const { run, trace, listeners = [] } = this.#active.get(runId) ?? {};
    if (run?.phase !== phase || run.stop || this.#gate.approvals.onApproval) return;
    trace?.pause();
    const waiting = run.soFar(this.#gate.approvals.list(runId));
    for (const listener of listeners.splice(0)) listener(saving?.then(() => waiting) ?? waiting);
  }

  noteRequest(event: RequestEvent): void {
    const [only, other] = this.requesters;
    this.#gate.history.record(event, other ? undefined : only?.ledger.rootId);
    if (event.allowed) for (const { ledger } of this.running) ledger.journal?.spoil("it made a network request");
  }

  tellNext(notice: string): void {
    this.#notices.add(notice);
  }

  /** Resolves once they have ended. With `keepsWaiting`, those that wait for approval are kept for a replay. */
  stopAll(stop: Stop, keepsWaiting = false): Promise<unknown> {
    const all = [...this.#active.values()];
    if (keepsWaiting) for (const active of all) active.parked ??= this.#keeper?.park(active.run.id);
    for (const { parked, trace } of all) if (parked) trace?.pause(true);
    for (const { run } of all) run.halt(stop);
    this.#gate.approvals.denyAll(stop.error.message);
    for (const ledger of [this.#orphans, ...Array.from(this.#ended.values(), ({ ledger }) => ledger)])
      ledger?.stop(stop.error.message);
    this.#orphans = undefined;
    return Promise.allSettled(all.map((active) => this.#next(active)));
  }

  #next({ run, listeners }: Active): Promise<Run> {
    const next = new Promise<Run>((resolve) => listeners.push(resolve));
    return run.isSpawned ? keepingAlive(next) : next;
  }

  #conclude({ run: active, listeners }: Active, run: Run, job: Job): Run | Promise<Run> {
    const { id, ledger } = active;
    this.#gate.history.recordTokens("run", active.tally, id);
    // The calls of a run that another started are that one's.
    this.#gate.history.recordRun(job, ledger.rootId === id ? run : { ...run, calls: [] });
    // With nobody listening, as after its approval has expired, it is kept whole for `resume`.
    this.#ended.set(id, { ledger, run: listeners.length === 0 && !this.#keeper ? run : withoutOutput(run) });
    if (this.#ended.size > REMEMBERED_RUNS)
      for (const [old, { ledger }] of this.#ended) if (!ledger.busy && this.#ended.delete(old)) break;
    if (ledger.rootId !== id) return run;
    ledger.shared = this.#background;
    ledger.journal = undefined;
    ledger.replay = undefined;
    // Whoever cancels a run seldom reads it.
    if (run.variablesLost && (run.status === "cancelled" || listeners.length === 0))
      this.tellNext(
        `The variables of earlier runs were lost when a ${job.language} run ended as "${run.status}"; files are kept.`,
      );
    const stored = this.#keeper?.end(run);
    stored?.catch(() => {}); // There may be no listener to hear of it.
    return stored ?? run;
  }
}

export const runNotFound = (runId: string): SpaceError =>
  new SpaceError("run_not_found", `This space has no run "${runId}". See history() for those that it has had.`);
