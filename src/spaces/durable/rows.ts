// Runs and events as the store keeps them.
import type { HistoryEvent } from "../../protocol/history.ts";
import type { Run } from "../../protocol/run.ts";
import { encodeValue } from "../../protocol/values.ts";
import type { EventRow } from "../../store/history-append.ts";
import type { RunRow } from "../../store/store.ts";

export type Owner = { tenant: string; spaceId: string };

function memberJson(name: string, value: unknown): string {
  if (name === "approvals") return `[${(value as object[]).map(bodyOf)}]`;
  try {
    return encodeValue(value).json;
  } catch {
    return '"[Too deeply nested]"'; // The arguments of a call that was refused for that.
  }
}

function bodyOf(record: object): string {
  try {
    return encodeValue(record).json;
  } catch {
    return bodyByMembers(record);
  }
}

/** A result or an input may be as deep as any value can be, and so too deep as a part of its record. */
function bodyByMembers(record: object): string {
  const members = Object.entries(record).filter(([, value]) => value !== undefined);
  return `{${members.map(([name, value]) => `${JSON.stringify(name)}:${memberJson(name, value)}`)}}`;
}

export function eventRow({ tenant, spaceId }: Owner, event: HistoryEvent): EventRow {
  const { runId = null, time, type } = event;
  const body = bodyOf({ ...event, id: undefined });
  return { event, row: { tenant, space_id: spaceId, run_id: runId, time, type, body } };
}

export function stateOf(run: Run, sealed: string | null = null): Omit<RunRow, "space_id" | "started_at" | "program"> {
  const { id, status } = run;
  const hasEnded = status !== "running" && status !== "waiting";
  return { id, status, body: bodyOf(run), sealed, ended_at: hasEnded ? Date.now() : null };
}
