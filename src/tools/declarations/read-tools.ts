import type { DescribedTool } from "../described-tool.ts";
import { readSchema } from "./read-schema.ts";
import { type Shape, UNKNOWN } from "./shape.ts";

/** `name` has no namespace. */
export type ReadTool = { name: string; description: string; input: Shape; output: Shape; observed: boolean };

export const OBSERVED = "Result type observed in earlier calls; it may be incomplete.";

/** The tools by namespace, in the order given. Those without one are under "". */
export function byNamespace(tools: readonly DescribedTool[]): Map<string, DescribedTool[]> {
  const groups = new Map<string, DescribedTool[]>();
  for (const tool of tools) {
    const namespace = tool.identifier.split(".").at(-2) ?? "";
    const group = groups.get(namespace) ?? [];
    groups.set(namespace, group);
    group.push(tool);
  }
  return groups;
}

export function readTool({ identifier, description, input, output, observed }: DescribedTool): ReadTool {
  const name = identifier.split(".").at(-1) ?? identifier;
  return {
    name,
    description: typeof description === "string" ? description : "",
    input: readSchema(input, "input", `${name} input`),
    output: output === undefined ? UNKNOWN : readSchema(output, "output", `${name} result`),
    observed: observed === true && output !== undefined,
  };
}
