import { z } from "zod";

/** A call that waits for a person. */
export type Approval = {
  id: string;
  spaceId: string;
  runId: string;
  tool: string;
  input: unknown;
  /** Set when the tool is running already, and has a question of its own. */
  question?: Question;
};

/** `schema` describes the decision's `content`. With `url`, the user is to open that page first. */
export type Question = { message: string; schema?: Record<string, unknown>; url?: string };

export const decisionSchema = z.union(
  [
    z.boolean(),
    z.strictObject({
      approved: z.boolean(),
      reason: z.string().optional(),
      content: z.record(z.string(), z.unknown()).optional(),
    }),
  ],
  "a decision is true, false or { approved, reason? }",
);

export const decisionsSchema = z.record(z.string(), decisionSchema);

export type Decision = z.input<typeof decisionSchema>;
export type Verdict = Exclude<Decision, boolean>;
export type Decisions = Record<string, Decision>;

/** `signal` aborts once no answer is wanted any more. One decision by itself decides the whole batch. */
export type OnApproval = (
  requests: Approval[],
  context: { signal: AbortSignal },
) => Decisions | Decision | Promise<Decisions | Decision>;
