import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Question, Verdict } from "../protocol/approvals.ts";
import type { ToolSource } from "./source.ts";

export type JsonSchema = { [keyword: string]: unknown };

/** JSON Schema, or a schema of any library that follows Standard Schema, such as zod. */
export type Schema<Value = unknown> = StandardSchemaV1<unknown, Value> | JsonSchema;

export type ToolContext = {
  /** Aborts when the calling run times out or is cancelled, or the space closes. */
  abortSignal: AbortSignal;
  toolCallId: string;
  /** Empty; tools written for the AI SDK expect it. */
  messages: never[];
  /** The space's `metadata`. */
  metadata: Readonly<Record<string, string>>;
  /** Writes a line to the calling program's stdout. */
  log(text: string): void;
  /** Puts a question to whoever decides the space's approvals. The run's clock stops until it is answered. */
  ask(question: Question, signal?: AbortSignal): Promise<Verdict>;
};

export type Tool<Input = Record<string, unknown>, Output = unknown> = {
  description?: string;
  inputSchema?: Schema<Input>;
  outputSchema?: Schema;
  /** An MCP server's untrusted hints, such as `destructiveHint`. */
  annotations?: Readonly<Record<string, unknown>>;
  /** Whether a call waits for approval. A function gets the checked input; if it throws, the call is denied. */
  needsApproval?: boolean | ((input: Input, context: ToolContext) => boolean | PromiseLike<boolean>);
  /** Raise it when the meaning of the input changes. A skill remembers the version that it was written against. */
  version?: string | number;
  /** `true`, or what to use instead. */
  deprecated?: boolean | string;
  /** Turns the input of an older skill's call into today's. `from` is the version that the skill was written against. */
  // biome-ignore lint/suspicious/noExplicitAny: an old input has no type any more, and its reader should need no cast.
  migrate?(old: any, from: string | number | undefined): unknown;
  /** Runs on the host. What it throws becomes an error that the calling code can catch. */
  execute(input: Input, context: ToolContext): Output | Promise<Output>;
};

/** Wide enough for our tools and for the AI SDK's, whose `execute` is optional in its types. */
export type ToolLike = {
  description?: string;
  inputSchema?: unknown;
  execute?: (input: never, context: never) => unknown;
};

/** The key of a source, or of a record of tools, is its namespace. */
export type Tools = Record<string, ToolLike | ToolSource | Record<string, ToolLike>>;

/** Gives `execute` the type of its input from `inputSchema`. */
export function tool<Input = Record<string, unknown>, Output = unknown>(
  definition: Tool<Input, Output>,
): Tool<Input, Output> {
  return definition;
}
