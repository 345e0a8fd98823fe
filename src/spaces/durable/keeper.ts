// Writes one space's runs, history and tokens to the store.
import type { Gate } from "../../gate/call-tool.ts";
import { Journal } from "../../gate/journal.ts";
import type { HistoryEvent } from "../../protocol/history.ts";
import type { Run } from "../../protocol/run.ts";
import { encodeValue } from "../../protocol/values.ts";
import type { RunRow, Store } from "../../store/store.ts";
import type { Rows } from "../../store/writer.ts";
import type { ActiveRun } from "../active-run.ts";
import type { Job } from "../runs.ts";
import { type Parked, parkedIn, type Recording } from "./parked.ts";

export type Owner = { tenant: string; spaceId: string };

type RunStart = { job: Job; startedAt: number };
type Followed = RunStart & {
  run: ActiveRun;
  /** Whether the store may say that it waits, and whether the last row that was made for it does. */
  isStoredWaiting: boolean;
  isLastWaiting?: boolean;
};

/** How long a request's event waits for its outcome. */
const OUTCOME_TIME = 1000;

export function eventRow({ tenant, spaceId }: Owner, { id: _, ...event }: HistoryEvent): Rows["events"][number] {
  const { runId = null, time, type } = event;
  return { tenant, space_id: spaceId, run_id: runId, time, type, body: encodeValue(event).json };
}

export const stateOf = (run: Run, sealed: string | null = null): Pick<RunRow, "id" | "status" | "body" | "sealed"> => ({
  id: run.id,
  status: run.status,
  body: encodeValue(run).json,
  sealed,
});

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
    const followed = { run, job, startedAt: Date.now(), isStoredWaiting: false };
    this.#followed.set(run.id, followed);
    if (mayWait) run.ledger.journal = new Journal(() => (followed.isStoredWaiting ? this.save(run.id) : undefined));
    this.#changed.add(followed);
    this.store.writer.add(this.#addRows);
  }

  /** Stores a run in progress as it stands. */
  async save(runId: string): Promise<void> {
    const followed = this.#followed.get(runId);
    if (followed) this.#changed.add(followed);
    await this.flush();
    if (followed) followed.isStoredWaiting &&= followed.isLastWaiting === true;
  }

  end(run: Run, start: RunStart | undefined = this.#followed.get(run.id)): Promise<void> {
    this.#unfollow(run.id);
    if (start) this.#ended.push(this.#row(start, run));
    return this.flush();
  }

  /** If a run waits, takes it as it stands for a replay, since its process is about to end. */
  park(runId: string): Run | undefined {
    const followed = this.#followed.get(runId);
    const row = followed && this.#rowOf(followed);
    if (!row?.sealed) return undefined;
    const parked = parkedIn(row, this.store);
    this.#unfollow(runId);
    this.#ended.push(row);
    this.parked.set(runId, parked);
    // What the end of its process does to its calls and approvals did not happen to the run.
    this.#gate.history.ignored.add(runId);
    return parked.run;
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
    if (!history.isEmpty) setTimeout(() => this.store.writer.add(this.#addRows), OUTCOME_TIME).unref();
    for (const row of this.#ended.splice(0)) rows.runs.push(row);
    for (const followed of this.#changed) rows.runs.push(this.#rowOf(followed));
    this.#changed.clear();
    // Last, since redacting the others may have made tokens.
    const learned = shield.personal?.log.slice(this.#logged) ?? [];
    this.#logged += learned.length;
    if (learned.length > 0)
      rows.personal_data.push({ space_id: this.#owner.spaceId, sealed: this.store.sealer.seal(learned) });
  };
}
