// Follows `$ref` within one schema. Nothing is ever fetched or read.
import { valueAt } from "../json-pointer.ts";
import type { JsonSchema } from "../tool.ts";
import { isSchema, listOf } from "./keywords.ts";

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
    if (!this.#targets.has(reference) && reference[0] === "#")
      this.#targets.set(reference, valueAt(this.#root, reference.slice(1)));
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

  #learnNames(schema: JsonSchema): void {
    if (typeof schema.$id === "string") this.#targets.set(schema.$id, schema);
    if (typeof schema.$anchor === "string") this.#targets.set(`#${schema.$anchor}`, schema);
  }
}

/** For each schema whose `$defs` are a part of a larger set, such as an API's: a schema that has all of that set. */
export const wholes = new WeakMap<object, JsonSchema>();
