// What history suggests.
import { z } from "zod";

export const insightsSchema = z.object({
  /** Sequences of calls that keep succeeding, each with a program that made it, ready for `skills.save`. */
  skillOffers: z.array(
    z.object({
      tools: z.array(z.string()),
      runs: z.int(),
      skill: z.object({ name: z.string(), description: z.string(), language: z.string(), code: z.string() }),
    }),
  ),
  failingTools: z.array(z.object({ name: z.string(), calls: z.int(), failures: z.int(), commonestError: z.string() })),
});

export type Insights = z.infer<typeof insightsSchema>;
