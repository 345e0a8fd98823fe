import type { JsonSchema } from "./tool.ts";

/** What declarations and search know of a tool. */
export type DescribedTool = {
  /** How code calls it: `name` or `namespace.name`, each part an identifier in both languages. */
  identifier: string;
  description: string;
  input: JsonSchema;
  output?: JsonSchema;
  /** `output` was learned from real calls, and not declared. */
  observed?: boolean;
};
