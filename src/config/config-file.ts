// A JSON file with comments, which can say where in it a value stands.
import {
  findNodeAtLocation,
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from "jsonc-parser";
import type { z } from "zod";
import { SpaceError } from "../protocol/errors.ts";
import { describeJsonFault, placeIn } from "../protocol/json-text.ts";
import { explainIssue, formatPath } from "../protocol/parse.ts";

export type Path = (string | number)[];

/** Of objects, properties and lists. What reads the value calls itself for each. */
const MAX_DEPTH = 500;

export class ConfigFile {
  readonly value: unknown;
  readonly #name: string;
  readonly #text: string;
  readonly #root: Node | undefined;

  constructor(name: string, text: string) {
    this.#name = name;
    this.#text = text;
    const errors: ParseError[] = [];
    try {
      this.#root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
    } catch {
      throw this.#faultAt(0, "it is nested too deeply.");
    }
    const [first] = errors;
    if (first)
      throw this.#faultAt(
        first.offset,
        `this is not valid JSON: ${describeJsonFault(printParseErrorCode(first.error))}.`,
      );
    if (this.#root) this.#refuseRepeatedKeys(this.#root);
    // Through JSON, since the parser's objects have no prototype.
    this.value = this.#root ? JSON.parse(JSON.stringify(getNodeValue(this.#root))) : {};
  }

  /** An error at the value with this path, or else at the nearest one above it. */
  fault(path: Path, problem: string, at: Path = path): SpaceError {
    const node = this.#root && findNodeAtLocation(this.#root, at);
    if (!node && at.length > 0) return this.fault(path, problem, at.slice(0, -1));
    const offset = (node?.parent?.type === "property" ? node.parent : node)?.offset ?? 0;
    return this.#faultAt(offset, path.length > 0 ? `${formatPath(path)}: ${problem}` : problem);
  }

  /** `value` as the schema reads it. It came from `path`. */
  check<Schema extends z.ZodType>(schema: Schema, value: unknown, path: Path = []): z.output<Schema> {
    const parsed = schema.safeParse(value, { error: explainIssue });
    if (parsed.success) return parsed.data;
    const [issue] = parsed.error.issues as [z.core.$ZodIssue];
    const where = [...path, ...(issue.path as Path)];
    throw this.fault(
      where,
      issue.message,
      issue.code === "unrecognized_keys" ? [...where, ...issue.keys.slice(0, 1)] : where,
    );
  }

  /** Gives an error of `make` this file's name and the place of `path`. */
  within<Made>(path: Path, make: () => Made): Made {
    try {
      return make();
    } catch (error) {
      throw error instanceof SpaceError ? this.fault(path, error.message) : error;
    }
  }

  #faultAt(offset: number, problem: string): SpaceError {
    return new SpaceError("invalid_config", `${this.#name}, ${placeIn(this.#text, offset)}: ${problem}`);
  }

  /** After pasting twice, the second would replace the first in silence. */
  #refuseRepeatedKeys(node: Node, depth = 0): void {
    if (depth > MAX_DEPTH) throw this.#faultAt(node.offset, "it is nested too deeply.");
    const seen = new Set<unknown>();
    for (const child of node.children ?? []) {
      const key = node.type === "object" ? child.children?.[0]?.value : child;
      if (seen.has(key)) throw this.#faultAt(child.offset, `"${key}" is given twice. Merge the two.`);
      if (key === "__proto__") throw this.#faultAt(child.offset, '"__proto__" cannot be a name. Rename it.');
      seen.add(key);
      this.#refuseRepeatedKeys(child, depth + 1);
    }
  }
}
