// Writes one space's runs, history and tokens to the store.
import type { Gate } from "../../gate/call-tool.ts";
import { Journal } from "../../gate/replay/journal.ts";
import { SpaceError } from "../../protocol/errors.ts";
import type { Run } from "../../protocol/run.ts";
import type { RunRow, Store } from "../../store/store.ts";
import type { Rows } from "../../store/writer.ts";
import type { ActiveRun } from "../runs/active-run.ts";
import type { Job } from "../runs/runs.ts";
import { type Parked, parkedIn, type Recording } from "./parked.ts";
import { eventRow, type Owner, stateOf } from "./rows.ts";

type RunStart = { job: Job; startedAt: number };
type Followed = RunStart & {
  run: ActiveRun;
  /** What it replays. */
  replayed?: Parked;
  /** Whether the store may say that it waits, and whether the last row that was made for it does. */
  isStoredWaiting: boolean;
  isLastWaiting?: boolean;
};

const BRIEF_RUN = 2;
/** How long a request's event waits for its outcome. */
const OUTCOME_TIME = 1000;
/** Old runs are removed after this many new ones. */
const TRIM_EVERY = 100;

/** Until a replay has caught up nothing new has happened, so the record that it began from stays the run's state. */
function unspentRecord({ run: { ledger, stop }, replayed }: Followed): Parked | undefined {
  return stop || ledger.replay?.hasCaughtUp || ledger.journal?.obstacle ? undefined : replayed;
}

export class Keeper {
  /** The runs that wait for approval and have no process. */
  readonly parked: Map<string, Parked>;
  readonly store: Store;
  readonly #owner: Owner;
  readonly #gate: Gate;
  readonly #followed = new Map<string, Followed>();
  readonly #changed = new Set<Followed>();
  readonly #ended: RunRow[] = [];
  /** How much of the personal data's log is stored. */
  #logged: number;
  #takesAll = false;
  #untilTrim = 0;

  constructor(store: Store, owner: Owner, gate: Gate, stored: { waiting: RunRow[]; logged: number }) {
    this.store = store;
    this.#owner = owner;
    this.#gate = gate;
    this.#logged = stored.logged;
    this.parked = new Map(stored.waiting.map((row) => [row.id, parkedIn(row, store)]));
    gate.history.onRecord = () => store.writer.add(this.#addRows);
  }

  /** Resolves once all that has happened so far would outlive a crash. */
  flush(): Promise<void> {
    this.#takesAll = true;
    this.store.writer.add(this.#addRows);
    return this.store.writer.flush();
  }

  /** Only the calls of a run that `mayWait` are recorded for a replay. */
  follow(run: ActiveRun, job: Job, mayWait: boolean): void {
    const replayed = this.parked.get(run.id);
    const startedAt = replayed?.startedAt ?? Date.now();
    const followed = { run, job: replayed?.job ?? job, replayed, startedAt, isStoredWaiting: replayed !== undefined };
    const onChange = (): Promise<void> | undefined =>
      followed.isStoredWaiting && !unspentRecord(followed) ? this.save(run.id) : undefined;
    this.#unpark(run.id);
    this.#followed.set(run.id, followed);
    if (mayWait) run.ledger.journal = new Journal(onChange);
    if (replayed) return;
    this.#changed.add(followed);
    // One that ends at once is written once. Its first call would have it written sooner.
    setTimeout(() => this.#changed.has(followed) && this.store.writer.add(this.#addRows), BRIEF_RUN).unref();
  }

  /** Stores a run in progress as it stands. */
  async save(runId: string): Promise<void> {
    const followed = this.#followed.get(runId);
    if (followed && unspentRecord(followed)) return;
    if (followed) this.#changed.add(followed);
    await this.flush();
    if (followed) followed.isStoredWaiting &&= followed.isLastWaiting === true;
  }

  /** Stores a run that was followed or parked, and has ended. */
  async end(run: Run): Promise<Run> {
    const start = this.#followed.get(run.id) ?? this.parked.get(run.id);
    this.#unfollow(run.id);
    this.parked.delete(run.id);
    if (start) this.#ended.push(this.#row(start, run));
    this.#untilTrim--;
    try {
      await this.flush();
      return run;
    } catch (error) {
      const outcome = `The run ${run.id} has ended as "${run.status}", but is not stored yet.`;
      const fix = "Do not run it again: getRun gives it once the database can be written.";
      throw new SpaceError("data_unavailable", `${outcome} ${(error as Error).message}`, fix);
    }
  }

  /** If a run waits, takes it as it stands for a replay, since its process is about to end. */
  park(runId: string): Run | undefined {
    const followed = this.#followed.get(runId);
    let parked = followed && unspentRecord(followed);
    if (!parked) {
      const row = followed && this.#rowOf(followed);
      if (!row?.sealed) return undefined;
      parked = parkedIn(row, this.store);
      this.#ended.push(row);
    }
    this.#unfollow(runId);
    this.parked.set(runId, parked);
    // What the end of its process does to its calls and approvals did not happen to the run.
    this.#gate.history.ignored.add(runId);
    return structuredClone(parked.run);
  }

  #unpark(runId: string): void {
    this.parked.delete(runId);
    this.#gate.history.ignored.delete(runId);
  }

  #unfollow(runId: string): void {
    const followed = this.#followed.get(runId);
    if (!followed) return;
    followed.isStoredWaiting = false;
    this.#changed.delete(followed);
    this.#followed.delete(runId);
  }

  #row({ job, startedAt }: RunStart, run: Run, sealed?: string): RunRow {
    const program = JSON.stringify({ language: job.language, code: this.#gate.history.codeOf(job.code) });
    return { ...stateOf(run, sealed), space_id: this.#owner.spaceId, started_at: startedAt, program };
  }

  #rowOf(followed: Followed): RunRow {
    const { run, job } = followed;
    const { journal } = run.ledger;
    const approvals = run.stop ? [] : this.#gate.approvals.toRestore(run.id);
    followed.isLastWaiting = journal !== undefined && approvals.length > 0;
    followed.isStoredWaiting ||= followed.isLastWaiting;
    if (!journal || approvals.length === 0) return this.#row(followed, { ...run.soFar([]), status: "running" });

    const pending = new Set(approvals.map(({ id }) => id));
    const open = journal.calls.find(({ answer, approvalId = "" }) => !answer && !pending.has(approvalId));
    const obstacle =
      journal.obstacle ?? (open && `a call to ${open.name} was in progress, and may have had its effect`);
    const recording: Recording = { job, approvals, obstacle, calls: obstacle ? [] : journal.calls };
    const waiting = run.soFar(this.#gate.approvals.list(run.id));
    return this.#row(followed, waiting, this.store.sealer.seal(recording));
  }

  readonly #addRows = (rows: Rows): void => {
    const { history, shield } = this.#gate;
    for (const event of history.take(this.#takesAll ? 0 : OUTCOME_TIME)) rows.events.push(eventRow(this.#owner, event));
    this.#takesAll = false;
    if (!history.shelves.isEmpty) setTimeout(() => this.store.writer.add(this.#addRows), OUTCOME_TIME).unref();
    for (const row of this.#ended.splice(0)) rows.runs.push(row);
    for (const followed of this.#changed) rows.runs.push(this.#rowOf(followed));
    this.#changed.clear();
    if (this.#untilTrim < 0) {
      rows.trimmed.push(this.#owner.spaceId);
      this.#untilTrim = TRIM_EVERY;
    }
    // Last, since redacting the others may have made tokens.
    const learned = shield.personal?.log.slice(this.#logged) ?? [];
    this.#logged += learned.length;
    if (learned.length > 0)
      rows.personal_data.push({ space_id: this.#owner.spaceId, sealed: this.store.sealer.seal(learned) });
  };
}
