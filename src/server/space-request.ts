// What a client may say about a space that it wants: the space options, as JSON.
import { z } from "zod";
import { pathSchema } from "../protocol/fields.ts";
import { spaceOptions } from "../protocol/options.ts";
import { type PiiOptions, piiSchema } from "../protocol/pii-options.ts";
import { withTimeLimit } from "../protocol/time-limit.ts";

const PATTERN_TIME = 100;
/** Each is tried on every tool or file, while all other requests wait. */
const MAX_RULES = 256;
const TOO_MANY_RULES = `at most ${MAX_RULES} names of tools, commands and files in all. Cover several with *`;

const upTo = <Schema extends z.ZodType<object>>(most: number, record: Schema): Schema =>
  record.refine((all) => Object.keys(all).length <= most, `at most ${most} entries`);

export const textOrBase64 = z.union(
  [z.string(), z.strictObject({ base64: z.base64() })],
  "expected text or { base64 }",
);
const entries = upTo(32, z.record(z.string(), z.record(z.string(), z.unknown())));

export const metadataSchema = upTo(64, z.record(z.string().max(256), z.string().max(4096)));

const hasFewRules = (lists: unknown[]): boolean => lists.filter(Array.isArray).flat().length <= MAX_RULES;

const policy = spaceOptions.shape.policy
  .unwrap()
  .refine(
    ({ tools, commands, files }) => hasFewRules([tools, commands, files].flatMap((kind) => Object.values(kind ?? {}))),
    TOO_MANY_RULES,
  );

const secrets = upTo(64, spaceOptions.shape.secrets.unwrap()).refine(
  (all) => hasFewRules(Object.values(all).map(({ tools }) => tools)),
  TOO_MANY_RULES,
);

/** Checking a pattern runs it, and one can be written that never ends. */
function isQuickToCheck(value: unknown): boolean {
  try {
    return typeof value === "string" || Boolean(withTimeLimit(PATTERN_TIME, () => piiSchema.safeParse(value)));
  } catch {
    return false;
  }
}

export const spaceRequest = spaceOptions.omit({ tools: true, embed: true, onApproval: true }).extend({
  files: upTo(10_000, z.record(pathSchema, textOrBase64)).optional(),
  metadata: metadataSchema.optional(),
  policy: policy.optional(),
  secrets: secrets.optional(),
  pii: z
    .custom<PiiOptions>(isQuickToCheck, "its patterns take too long. Write simpler ones")
    .pipe(piiSchema)
    .optional(),
  mcpServers: entries
    .optional()
    .describe("Name to { url, headers? }, on hosts that the server's network policy allows."),
  openapi: entries.optional().describe("Name to { spec, baseUrl?, headers? }, where spec is a URL or the document."),
});

export type SpaceRequest = z.input<typeof spaceRequest>;
