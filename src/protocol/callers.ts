// How a server uses functions that live in a client's process, the caller. The caller describes them once, polls for
// the server's requests, and posts its answers. Both ways, messages are numbered, and sent again until they are heard.
import { z } from "zod";
import type { Approval, Verdict } from "./approvals.ts";

const name = z.string().regex(/^[\w-]{1,64}$/, "expected 1 to 64 letters, digits, _ or -");
const object = z.record(z.string(), z.unknown());

const toolDescription = z.strictObject({
  description: z.string().optional(),
  inputSchema: object.optional(),
  outputSchema: object.optional(),
  annotations: object.optional(),
  version: z.union([z.string(), z.number()]).optional(),
  deprecated: z.union([z.boolean(), z.string()]).optional(),
  needsApproval: z.union([z.boolean(), z.literal("function")]).optional(),
  /** Its schema is code, so the caller checks each input. */
  checks: z.boolean().optional(),
  migrates: z.boolean().optional(),
});

const members = z.array(z.tuple([z.string(), toolDescription]));
export const listingSchema = z.strictObject({ tools: members, problems: z.array(z.string()) });

const offer = z.discriminatedUnion("kind", [
  z.strictObject({ kind: z.literal("tool"), tool: toolDescription }),
  z.strictObject({ kind: z.literal("group"), tools: members }),
  z.strictObject({ kind: z.literal("source"), listing: listingSchema.optional(), failure: z.string().optional() }),
]);

export const callerId = name;
const address = z.strictObject({ caller: callerId, handle: name });

/** Each part has an address of its own, since another process may give it again. */
export const offersSchema = z.strictObject({
  tools: address.extend({ offers: z.array(z.tuple([z.string(), offer])) }).optional(),
  onApproval: address.optional(),
  embed: address.optional(),
});

export type ToolDescription = z.infer<typeof toolDescription>;
export type ListingDescription = z.infer<typeof listingSchema>;
export type Offer = z.infer<typeof offer>;
export type Address = z.infer<typeof address>;
export type Offers = z.infer<typeof offersSchema>;

export type ToolPath = [key: string, member?: string];

/** With `isUnchecked`, what the schema made of the input has no form as data, so the caller makes it again. */
export type Invocation = {
  tool: ToolPath;
  input: unknown;
  isUnchecked?: boolean;
  toolCallId: string;
  metadata: Record<string, string>;
};

export type Task =
  | { type: "check"; tool: ToolPath; input: unknown }
  | ({ type: "needsApproval" | "execute" } & Invocation)
  | { type: "migrate"; tool: ToolPath; input: unknown; from: string | number | undefined }
  | { type: "load"; source: string }
  | { type: "approve"; requests: Approval[] }
  | { type: "embed"; texts: string[] };

/** The result of `check`. With `isShownOnly`, `value` is only a likeness of the checked input. */
export const checkedSchema = z.object({
  issues: z.array(z.object({ message: z.string(), path: z.array(z.union([z.string(), z.number()])) })).optional(),
  value: z.unknown().optional(),
  isShownOnly: z.boolean().optional(),
});
export type Checked = z.infer<typeof checkedSchema>;

/** `id` is that of the task, and `trace` holds its `traceparent`. */
export type ToCaller = { id: number; trace?: Record<string, string> } & (
  | (Task & { handle: string })
  | { type: "abort"; reason: string }
  | { type: "verdict"; ask: number; verdict: Verdict }
);

/** `epoch` changes when the server has forgotten the caller, as after a restart. `last` numbers the last message. */
export type Delivery = { epoch: string; last: number; messages: ToCaller[] };

const id = z.int();
const question = z.object({ message: z.string(), schema: object.optional(), url: z.string().optional() });
const fromCaller = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("result"), id, value: z.unknown().optional() }),
  z.strictObject({
    type: z.literal("error"),
    id,
    message: z.string(),
    details: object.optional(),
    mayAbridge: z.boolean().optional(),
    isSourceDown: z.boolean().optional(),
  }),
  z.strictObject({ type: z.literal("log"), id, text: z.string() }),
  z.strictObject({ type: z.literal("ask"), id, ask: id, question }),
  z.strictObject({ type: z.literal("withdraw"), id, ask: id }),
]);
export type FromCaller = z.infer<typeof fromCaller>;

/** `batch` grows with each post, so that one which comes twice counts once. */
export const answersSchema = z.strictObject({
  epoch: z.string(),
  batch: z.int().min(1),
  messages: z.array(fromCaller),
});
