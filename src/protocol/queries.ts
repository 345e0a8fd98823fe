// What can be asked about spaces, and the answers.
import { z } from "zod";

export const spaceQuery = z.strictObject({ metadata: z.record(z.string(), z.string()).optional() });

/** Without `after`, the latest `limit` events. */
export const historyQuery = z.strictObject({
  after: z.int().min(0).optional(),
  limit: z.int().min(1).optional(),
  runId: z.string().optional(),
});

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
