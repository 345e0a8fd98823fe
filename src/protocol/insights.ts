// What history suggests.
import { z } from "zod";

export const toolNames = z.array(z.string()).max(100);

/** Tools that so many runs have called together with success. */
export const skillOfferSchema = z.object({ tools: z.array(z.string()), runs: z.int() });

export const insightsSchema = z.object({
  /** Sequences of calls that keep succeeding, each with a program that made it, ready for `skills.save`. */
  skillOffers: z.array(
    skillOfferSchema.extend({
      skill: z.object({ name: z.string(), description: z.string(), language: z.string(), code: z.string() }),
    }),
  ),
  /** `calls` and `failures` count a tool's latest calls. */
  failingTools: z.array(z.object({ name: z.string(), calls: z.int(), failures: z.int(), commonestError: z.string() })),
});

export type SkillOffer = z.infer<typeof skillOfferSchema>;
export type Insights = z.infer<typeof insightsSchema>;
