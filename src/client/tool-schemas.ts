// A tool's schema, as far as it concerns the caller. The server checks JSON Schema itself; a schema that is code runs here.
import type { Checked } from "../protocol/callers.ts";
import { copyValue } from "../protocol/values.ts";
import { ownValidator } from "../tools/schema.ts";

/** Whether it would come back from the server as it is. */
function isData(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return typeof value !== "function" && typeof value !== "symbol";
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === Array.prototype) return Object.values(value).every(isData);
  return prototype === Uint8Array.prototype || (prototype === Date.prototype && !Number.isNaN(Number(value)));
}

export async function check(schema: unknown, input: unknown): Promise<Checked> {
  const verdict = (await ownValidator(schema)?.(input)) ?? { value: input };
  if (verdict.issues) {
    const keyOf = (part: PropertyKey | { key: PropertyKey }): string | number =>
      typeof part === "object" ? keyOf(part.key) : typeof part === "number" ? part : String(part);
    const issues = verdict.issues.slice(0, 1000);
    return { issues: issues.map(({ message, path = [] }) => ({ message: String(message), path: path.map(keyOf) })) };
  }
  try {
    if (isData(verdict.value)) return { value: verdict.value };
  } catch {} // It holds itself.
  try {
    return { value: copyValue(verdict.value, true), isShownOnly: true };
  } catch {
    return { value: input, isShownOnly: true }; // The arguments show more.
  }
}
