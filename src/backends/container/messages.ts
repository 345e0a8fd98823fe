// What comes from a container. Guest code may have taken the steward over, so none of it is trusted.
import { z } from "zod";

const count = z.number().min(0);
const channel = z.int().min(0);
const usage = z.object({ bytes: count, files: count });

const place = z.object({
  changedAt: z.number().nullable(),
  isReadable: z.boolean(),
  isWritable: z.boolean(),
  mount: z.array(z.string()).nullable(),
});

/** A path as the steward finds it: its ctime if it can reach it, what it may do with it, and the options of the mount there. */
export type Place = z.infer<typeof place>;

export const fromSteward = z.discriminatedUnion("type", [
  z.object({ type: z.enum(["open", "data", "end", "close"]), channel }),
  z.object({ type: z.literal("credit"), channel, bytes: z.int().min(1) }),
  z.object({ type: z.literal("ready"), places: z.array(place) }),
  z.object({ type: z.literal("started") }),
  /** A supervisor ended before it had connected. */
  z.object({ type: z.literal("failed"), complaint: z.string() }),
  z.object({ type: z.literal("breach"), breach: z.enum(["memory", "crowded", "processes", "files"]) }),
  z.object({ type: z.literal("inspected"), threads: count }),
  /** Something may have written to the disk, whose filesystem has gained this much in all. */
  z.object({ type: z.literal("active"), growth: usage }),
  z.object({ type: z.literal("measured"), usage: usage.nullable() }),
]);

export type FromSteward = z.infer<typeof fromSteward>;

export const findingsSchema = z.object({
  bun: z.string(),
  python: z.union([z.object({ executable: z.string(), version: z.string() }), z.object({ problem: z.string() })]),
  hasRipgrep: z.boolean(),
  /** The image's own variables. */
  env: z.record(z.string(), z.string()),
});

/** What an image turned out to have. */
export type Findings = z.infer<typeof findingsSchema>;
