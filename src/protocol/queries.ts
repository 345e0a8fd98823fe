// What can be asked about spaces, and the answers.
import { z } from "zod";
import type { EventType } from "./history.ts";

export const spaceQuery = z.strictObject({ metadata: z.record(z.string(), z.string()).optional() });

/** Without `after`, the latest `limit` events. */
export const historyQuery = z.strictObject({
  after: z.int().min(0).optional(),
  limit: z.int().min(1).optional(),
  runId: z.string().optional(),
});

/** How many of the latest events a server gives as one page. */
export const MAX_LAST_EVENTS = 100_000;

/** The size of a text that a model was given, with the run that it tells of, or the skill that it holds. */
export const shownSchema = z.strictObject({
  bytes: z
    .int()
    .min(0)
    .max(2 ** 30),
  runId: z
    .string()
    .regex(/^\w{1,100}$/)
    .optional(),
  skill: z.string().min(1).max(200).optional(),
});

/** How long events are kept, in milliseconds, and how many of each type for each tenant. */
export const retentionSchema = z.strictObject({
  maxAge: z
    .int()
    .min(60_000, "give milliseconds, and at least a minute")
    .default(30 * 24 * 60 * 60_000),
  maxEvents: z.int().min(1).default(1_000_000),
});

export type Shown = z.input<typeof shownSchema>;
export type Retention = z.output<typeof retentionSchema>;
export type TenantQuery = { types?: readonly EventType[]; after?: number; limit: number };
export type SpaceQuery = z.input<typeof spaceQuery>;
export type HistoryQuery = z.input<typeof historyQuery>;

/** `after` is the last space of the page before. */
export type Page = { after?: Pick<SpaceInfo, "createdAt" | "id">; limit?: number; order?: "asc" | "desc" };

/** Times are milliseconds since 1970. */
export type SpaceInfo = {
  id: string;
  state: "awake" | "asleep";
  metadata: Record<string, string>;
  createdAt: number;
  expiresAt: number | null;
};

export type SnapshotInfo = { id: string; spaceId: string; createdAt: number; bytes: number };
