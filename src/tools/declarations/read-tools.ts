import type { DescribedTool } from "../described-tool.ts";
import { Reader, readSchema } from "./read-schema.ts";
import { wholes } from "./references.ts";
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

const STEPS_PER_DEFINITION = 300;

export type Read = typeof readSchema;

/** Reads what the tools of one API share only once, and all of it, however far it lies from a tool. */
export function sharedReading(): Read {
  const readers = new Map<object, Reader>();
  return (schema, side, hint) => {
    const whole = wholes.get(Object(schema));
    if (!whole) return readSchema(schema, side, hint);
    const reader =
      readers.get(whole) ?? new Reader(whole, side, STEPS_PER_DEFINITION * Object.keys(Object(whole.$defs)).length);
    readers.set(whole, reader);
    return reader.readAll(schema, hint);
  };
}

export function readTool({ identifier, description, input, output, observed }: DescribedTool, read: Read): ReadTool {
  const name = identifier.split(".").at(-1) ?? identifier;
  return {
    name,
    description: typeof description === "string" ? description : "",
    input: read(input, "input", `${name} input`),
    output: output === undefined ? UNKNOWN : read(output, "output", `${name} result`),
    observed: observed === true && output !== undefined,
  };
}
