// Approvals as questions that an MCP client puts to its user, and the user's answers as decisions.
import type { ClientCapabilities } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { Approval, Decisions, Question, Verdict } from "../../protocol/approvals.ts";
import { encodeValue } from "../../protocol/values.ts";
import { visible } from "../../protocol/visible.ts";

/** One `elicitation/create`, and the approvals that its answer decides. */
export type Elicitation = { ids: string[]; params: Record<string, unknown> };

/** Nothing is cut from a question, since the part left out could be the one that matters. */
const MAX_CHARACTERS = 250_000;
const NO_FIELDS = { type: "object", properties: {} };

const CANNOT_APPROVE =
  "It needs the user's approval, and this MCP client cannot ask for that (it does not offer elicitation). " +
  "Do not retry. Tell the user to use a client that can ask, or to allow it in the configuration of agent-spaces: " +
  'set "policy": { "tools": { "askDestructive": false } }, and take the tool out of policy.tools.ask or drop its needsApproval.';
const CANNOT_ASK = "This MCP client cannot put such a question to the user. Use a client that offers elicitation.";
const TOO_LONG = `The calls take more than ${MAX_CHARACTERS} characters, too many to show the user. Make fewer or smaller ones.`;

const answerSchema = z.object({
  action: z.enum(["accept", "decline", "cancel"]),
  content: z.record(z.string(), z.unknown()).nullish(),
});

export const deny = (ids: string[], reason: string): Decisions =>
  Object.fromEntries(ids.map((id) => [id, { approved: false, reason }]));

/** Indented, so that no line can pass for one of ours, and a client that renders Markdown shows it as it is. */
const quoted = (lines: string[]): string => lines.map((line) => `    ${visible(line)}`).join("\n");

function callsForm(calls: Approval[]): { mode: "form"; message: string; requestedSchema: object } {
  const heading = calls.length === 1 ? "Allow this call?" : `Allow all ${calls.length} of these calls?`;
  const lines = calls.map(({ tool, input }) => `${tool}(${encodeValue(input ?? {}).json})`);
  return { mode: "form", message: `${heading}\n\n${quoted(lines)}`, requestedSchema: NO_FIELDS };
}

function passedOn(tool: string, { message, schema, url }: Question): Elicitation["params"] {
  const text = `A tool asks:\n\n${quoted(`${tool}: ${message}`.split(/\r?\n/))}`;
  return url
    ? { mode: "url", message: text, url }
    : { mode: "form", message: text, requestedSchema: { ...NO_FIELDS, ...schema } };
}

/** One question for all of the calls, and one for each that a tool has. What this client cannot ask is denied. */
export function toQuestions(
  approvals: Approval[],
  { elicitation }: ClientCapabilities = {},
): { questions: Elicitation[]; denied: Decisions } {
  // A client that names no mode has forms.
  const can = { form: elicitation && (elicitation.form || !elicitation.url), url: elicitation?.url };
  const questions: Elicitation[] = [];
  const denied: Decisions = {};
  const calls = approvals.filter(({ question }) => !question);
  if (calls.length > 0) {
    const [ids, params] = [calls.map(({ id }) => id), callsForm(calls)];
    if (can.form && params.message.length <= MAX_CHARACTERS) questions.push({ ids, params });
    else Object.assign(denied, deny(ids, can.form ? TOO_LONG : CANNOT_APPROVE));
  }
  for (const { id, tool, question } of approvals) {
    if (!question) continue;
    if (can[question.url ? "url" : "form"]) questions.push({ ids: [id], params: passedOn(tool, question) });
    else Object.assign(denied, deny([id], CANNOT_ASK));
  }
  return { questions, denied };
}

/** Anything but a plain acceptance denies. */
export function toDecisions({ ids }: Elicitation, answer: unknown): Decisions {
  const { action, content } = answerSchema.safeParse(answer).data ?? {};
  if (action !== "accept") return deny(ids, action === "decline" ? "The user said no." : "The user gave no answer.");
  const verdict: Verdict = { approved: true, ...(content && { content }) };
  return Object.fromEntries(ids.map((id) => [id, verdict]));
}
