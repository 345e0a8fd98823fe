// The events of a space's audit trail.
import type { Run } from "./run.ts";

export type RunEvent = Pick<Run, "status" | "exitCode" | "duration"> & {
  type: "run";
  language: string;
  code: string;
  /** The first 20 different tools that it called with success, in order. */
  tools?: string[];
  failedCalls?: number;
  error?: { name: string; message: string };
};

/** `input` is what the code passed, or the start of its JSON if that is over 2 KiB. */
export type CallEvent = {
  type: "call";
  tool: string;
  ok: boolean;
  duration: number;
  input?: unknown;
  /** The size of its result. */
  bytes?: number;
  /** It reached no tool, so its name is whatever the program wrote. */
  unknown?: true;
  /** How many searches had found this tool, and had led to no call until now. */
  searchHits?: number;
  error?: { code: string; message: string };
};

/** `found` holds full names, as a call's `tool` does, best first. */
export type SearchEvent = { type: "search"; query: string; found: string[] };

/** A skill is used when a program imports it, or when a program or a model loads it. A save says what it calls. */
export type SkillEvent = { type: "skill"; action: "save" | "import" | "load"; name: string; tools?: string[] };

/** The size of a text that a model was given. */
export type ShownEvent = { type: "shown"; bytes: number };

export type DecisionEvent = {
  type: "decision";
  approvalId: string;
  tool: string;
  input?: unknown;
  approved: boolean;
  by: "onApproval" | "resume" | "expiry" | "abort";
  reason?: string;
};

/** A tunnel that the host does not open has the method CONNECT, and no path or status. */
export type RequestEvent = {
  type: "request";
  method: string;
  host: string;
  port: number;
  /** Without its query. */
  path?: string;
  allowed: boolean;
  status?: number;
  /** The names of the secrets that were put into it. */
  secrets?: string[];
  /** Why it was refused, or failed. */
  reason?: string;
};

/** `counts` says how many values of each kind were replaced. */
export type TokenizationEvent = { type: "tokenization"; in: string; counts: Record<string, number> };

/** Stands for the oldest events of one type, which were dropped to bound memory. */
export type DroppedEvent = { type: "dropped"; of: Happening["type"]; count: number };

export type Happening =
  RunEvent | CallEvent | SearchEvent | SkillEvent | ShownEvent | DecisionEvent | RequestEvent | TokenizationEvent;

/** `id` grows with each event. `time` is in milliseconds since 1970. */
export type HistoryEvent = (Happening | DroppedEvent) & { id: number; time: number; runId?: string };

export type EventType = HistoryEvent["type"];

export const EVENT_TYPES = Object.keys({
  run: 0,
  call: 0,
  search: 0,
  skill: 0,
  shown: 0,
  decision: 0,
  request: 0,
  tokenization: 0,
  dropped: 0,
} satisfies Record<EventType, 0>) as readonly EventType[];

/** An event among those of all spaces. */
export type TenantEvent = HistoryEvent & { spaceId: string };
