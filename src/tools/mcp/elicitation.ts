// One request of a server for input: as a question for the user, and their verdict as its answer.
import { z } from "zod";
import type { Question, Verdict } from "../../protocol/approvals.ts";
import { parse } from "../../protocol/parse.ts";
import type { JsonSchema, ToolContext } from "../tool.ts";

const MAX_LENGTH = 65_536;
const MAX_FIELDS = 100;

const form = z.looseObject({
  properties: z
    .record(z.string(), z.record(z.string(), z.unknown()))
    .refine((fields) => Object.keys(fields).length <= MAX_FIELDS, `a form may have ${MAX_FIELDS} fields`)
    .default({}),
  required: z.array(z.string()).optional(),
});

const requestSchema = z.discriminatedUnion("mode", [
  z.object({ mode: z.literal("form").optional(), message: z.string(), requestedSchema: form }),
  // A page that is opened with a click must not be `javascript:` or `file:`.
  z.object({ mode: z.literal("url"), message: z.string(), url: z.url({ protocol: /^https?$/ }) }),
]);

export type Answer = {
  action: "accept" | "decline" | "cancel";
  content?: Record<string, unknown>;
  _meta?: Record<string, unknown>;
};
export type Elicitation = { question: Question; answer(verdict: Verdict, log: ToolContext["log"]): Promise<Answer> };

async function formOf(message: string, schema: z.output<typeof form>): Promise<Elicitation> {
  const { compileValidator } = await import("../json-schema-validator.ts");
  const { properties, required } = schema;
  const rules: JsonSchema = { type: "object", properties, required, additionalProperties: false };
  const validate = compileValidator(rules, true);
  const defaults = Object.entries(properties).map(([name, field]) => [name, field.default]);
  return {
    question: { message, schema },
    async answer({ content: given = {} }, log) {
      // An answer cannot hold null, which Python's servers give as the default of an optional field.
      const entries = [...defaults, ...Object.entries(given)].filter(([, value]) => (value ?? null) !== null);
      const content = Object.fromEntries(entries);
      const [issue] = (await validate(content)).issues ?? [];
      if (!issue) return { action: "accept", content };
      log(`The answer to the MCP server's question was not sent: ${issue.path?.join(".")} ${issue.message}.`);
      return { action: "cancel" };
    },
  };
}

/** Throws if the request is malformed or too large. `answer` is for an approval. */
export async function readElicitation(params: unknown): Promise<Elicitation> {
  if (JSON.stringify(params ?? null).length > MAX_LENGTH)
    throw new Error(`A question may take ${MAX_LENGTH} characters. Ask a shorter one.`);
  const request = parse(requestSchema, params, "question");
  if (request.mode !== "url") return formOf(request.message, request.requestedSchema);
  return {
    question: { message: request.message, url: new URL(request.url).href },
    answer: async () => ({ action: "accept" }),
  };
}
