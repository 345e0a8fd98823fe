// A run that waits for approval and has lost its process. It goes on by a replay, or ends as interrupted.
import type { Restored } from "../../gate/approvals/approvals.ts";
import type { RecordedCall } from "../../gate/replay/journal.ts";
import type { Run } from "../../protocol/run.ts";
import { decodeValue } from "../../protocol/values.ts";
import type { RunRow, Store } from "../../store/store.ts";
import type { Job } from "../runs/runs.ts";

/** `obstacle` says why it cannot be replayed. */
export type Recording = { job: Job; calls: RecordedCall[]; approvals: Restored[]; obstacle: string | undefined };

export type Parked = Recording & { run: Run; startedAt: number };

export const runIn = ({ body }: RunRow): Run => decodeValue({ json: body, tagged: true }) as Run;

export function parkedIn(row: RunRow, store: Store): Parked {
  return { ...store.sealer.open<Recording>(row.sealed ?? ""), run: runIn(row), startedAt: row.started_at };
}

export function interrupted(run: Run, message: string): Run {
  const error = { name: "InterruptedError", message };
  return { ...run, status: "interrupted", exitCode: 1, error, approvals: [] };
}

export const notReplayed = (run: Run, reason: string): Run =>
  interrupted(
    run,
    `The run lost its process while it waited, and cannot be replayed: ${reason}. The calls that waited did not run. Run what is left anew.`,
  );
