// Follows `$ref` within one schema. Nothing is ever fetched or read.
import type { JsonSchema } from "../tool.ts";
import { isSchema, listOf } from "./keywords.ts";

/** The keys along a reference such as `#/$defs/Folder`. */
export function keysOf(reference: string): string[] {
  try {
    const keys = decodeURIComponent(reference).split("/");
    return keys.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  } catch {
    return reference.split("/"); // A percent sign that its author did not escape.
  }
}

export class References {
  readonly #root: unknown;
  readonly #targets = new Map<string, unknown>();

  constructor(root: unknown) {
    this.#root = root;
    const { $defs, definitions } = Object(root) as JsonSchema;
    for (const schema of Object.values(Object($defs ?? definitions))) if (isSchema(schema)) this.#learnNames(schema);
  }

  target(reference: unknown): unknown {
    if (typeof reference !== "string") return undefined;
    if (!this.#targets.has(reference)) this.#targets.set(reference, this.#find(reference));
    return this.#targets.get(reference);
  }

  /** The schemas and all that they include by `allOf`, and by `$ref` unless told not to follow it. */
  partsOf(schemas: unknown[], { follow = true } = {}): JsonSchema[] {
    const parts = new Set(schemas.filter(isSchema));
    for (const part of parts) {
      this.#learnNames(part);
      const included = [follow && this.target(part.$ref), ...listOf(part.allOf)];
      for (const schema of included) if (isSchema(schema)) parts.add(schema);
    }
    return [...parts];
  }

  #find(reference: string): unknown {
    const [start, ...keys] = keysOf(reference);
    if (start !== "#") return undefined;
    const step = (value: unknown, key: string): unknown =>
      Object.hasOwn(Object(value), key) ? Reflect.get(Object(value), key) : undefined;
    return keys.reduce(step, this.#root);
  }

  #learnNames(schema: JsonSchema): void {
    if (typeof schema.$id === "string") this.#targets.set(schema.$id, schema);
    if (typeof schema.$anchor === "string") this.#targets.set(`#${schema.$anchor}`, schema);
  }
}
