import type { Store } from "../../store/store.ts";
import { STOPPED } from "../runs/active-run.ts";
import { interrupted, runIn } from "./parked.ts";
import { eventRow, stateOf } from "./rows.ts";

/** Ends the runs that were executing when the last host died. Their calls are in history. */
export async function recoverRuns(store: Store, spaceId?: string): Promise<void> {
  for (const { tenant, owner: _, ...row } of await store.runsThatAre("running", { spaceId })) {
    const owner = { tenant, spaceId: row.space_id };
    const events = await store.events(row.space_id, { runId: row.id });
    const calls = events.flatMap((event) =>
      event.type === "call" ? [{ tool: event.tool, ok: event.ok, duration: event.duration }] : [],
    );
    const duration = Math.max(0, (events.at(-1)?.time ?? 0) - row.started_at);
    const run = interrupted({ ...runIn(row), calls, duration }, STOPPED);
    const { status, exitCode, error } = run;
    const { language, code } = JSON.parse(row.program);
    store.writer.add(({ runs, events }) => {
      runs.push({ ...row, ...stateOf(run) });
      events.push(
        eventRow(owner, {
          id: 0,
          type: "run",
          time: Date.now(),
          runId: run.id,
          language,
          code,
          status,
          exitCode,
          duration,
          error,
        }),
      );
    });
  }
  await store.writer.flush();
}
