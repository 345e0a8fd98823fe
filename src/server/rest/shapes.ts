// Replies that several routes give, for the OpenAPI document.
import { z } from "zod";
import type { Approval } from "../../protocol/approvals.ts";
import type { SnapshotInfo, SpaceInfo } from "../../protocol/queries.ts";

const time = z.int().describe("Milliseconds since 1970.");

export const spaceInfoSchema = z.object({
  id: z.string(),
  state: z.enum(["awake", "asleep"]),
  metadata: z.record(z.string(), z.string()),
  createdAt: time,
  expiresAt: time.nullable(),
}) satisfies z.ZodType<SpaceInfo>;

export const snapshotSchema = z.object({
  id: z.string(),
  spaceId: z.string(),
  createdAt: time,
  bytes: z.int(),
}) satisfies z.ZodType<SnapshotInfo>;

export const approvalSchema = z.object({
  id: z.string(),
  spaceId: z.string(),
  runId: z.string(),
  tool: z.string(),
  input: z.unknown(),
  question: z
    .object({ message: z.string(), schema: z.record(z.string(), z.unknown()).optional(), url: z.string().optional() })
    .optional(),
}) satisfies z.ZodType<Approval>;
