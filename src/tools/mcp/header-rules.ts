// Over HTTP, the current revision copies the arguments that a schema marks into headers.
import { isRecord } from "../../protocol/record.ts";
import { HEADER_NAME } from "../http/headers.ts";
import type { JsonSchema } from "../tool.ts";

const MARK = "x-mcp-header";

/** Throws if a mark cannot be followed, since a gateway may route or authorize by that header. */
export function checkHeaderMarks(inputSchema: JsonSchema): void {
  const count = JSON.stringify(inputSchema).match(/"x-mcp-header":[^{]/g)?.length;
  if (!count) return;
  const fields = new Set([inputSchema]);
  const names = new Set<string>();
  for (const { [MARK]: name, type, properties } of fields) {
    const isScalar = type === "string" || type === "integer" || type === "boolean";
    if (isScalar && typeof name === "string" && HEADER_NAME.test(name)) names.add(name.toLowerCase());
    for (const field of Object.values(Object(properties))) if (isRecord(field)) fields.add(field);
  }
  if (names.size < count)
    throw new Error(`Each ${MARK} must be a header's name, used once, on a string, integer or boolean property`);
}
