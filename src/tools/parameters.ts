// Turns what code passed, an object, keywords or positional values, into a tool's checked input.
import { SpaceError } from "../protocol/errors.ts";
import type { CallArguments } from "../protocol/messages.ts";
import { isMisspelling } from "../protocol/nearest.ts";
import { formatPath } from "../protocol/parse.ts";
import { toJsonSchema, toValidator, type Validate, type Verdict } from "./schema.ts";
import type { JsonSchema } from "./tool.ts";

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

export class Parameters {
  readonly #given: unknown;
  readonly #validate: Validate;
  #schema: JsonSchema | undefined;

  constructor(inputSchema: unknown) {
    this.#given = inputSchema;
    this.#validate = toValidator(inputSchema);
  }

  get schema(): JsonSchema {
    this.#schema ??= toJsonSchema(this.#given);
    return this.#schema;
  }

  get #properties(): Record<string, JsonSchema> {
    return (this.schema.properties ?? {}) as Record<string, JsonSchema>;
  }

  /** The input, or a promise of it if the schema's library works asynchronously. `name` is for errors. */
  read(name: string, args: CallArguments): unknown {
    const input = this.#bind(name, args);
    const accept = (verdict: Verdict): unknown => {
      if (!verdict.issues) return verdict.value;
      const problems = verdict.issues.slice(0, 5).map(({ path = [], message }) => {
        const field = formatPath(path.map((part) => (typeof part === "object" ? part.key : part)));
        return `${field || "the input"}: ${message}`;
      });
      throw this.#refusal(name, problems.join("; "));
    };
    const verdict = this.#validate(input);
    return verdict instanceof Promise ? verdict.then(accept) : accept(verdict);
  }

  #refusal(name: string, problem: string): SpaceError {
    const required = (this.schema.required ?? []) as string[];
    const fields = Object.entries(this.#properties).map(
      ([field, { type = "any" }]) => `${field}${required.includes(field) ? "" : "?"}: ${[type].flat().join(" | ")}`,
    );
    const usage = fields.length > 0 ? ` Call it as ${name}({ ${fields.join(", ")} }).` : "";
    return new SpaceError("invalid_arguments", `Wrong arguments for ${name}: ${problem.slice(0, 1000)}.${usage}`);
  }

  #bind(name: string, [values, keywords]: CallArguments): unknown {
    const [first] = values;
    if (values.length === 0 || (values.length === 1 && first === undefined))
      return this.#checkSpelling(name, keywords ?? {});
    const isSole = values.length === 1 && !keywords;
    if (isSole && isRecord(first) && this.#isWholeInput(first)) return this.#checkSpelling(name, first);
    const fields = Object.keys(this.#properties);
    if (isSole && fields.length === 0) return first;
    if (values.length > fields.length) {
      throw this.#refusal(
        name,
        `${values.length} positional values were given, and it has ${fields.length} fields to put them in`,
      );
    }
    const entries = values
      .map((value, index) => [fields[index] ?? "", value] as const)
      .filter(([, value]) => value !== undefined);
    const twice = entries.find(([field]) => keywords && Object.hasOwn(keywords, field));
    if (twice) throw this.#refusal(name, `${twice[0]} was given both by position and by name`);
    return this.#checkSpelling(name, { ...Object.fromEntries(entries), ...keywords });
  }

  /** A lone object is the input, unless it has none of the input's fields and could be the first one's value. */
  #isWholeInput(value: Record<string, unknown>): boolean {
    const properties = this.#properties;
    const keys = Object.keys(value);
    if (keys.length === 0 || keys.some((key) => Object.hasOwn(properties, key))) return true;
    const [first] = Object.values(properties);
    if (!first) return true;
    return (
      ![first.type ?? "object"].flat().includes("object") || "enum" in first || this.#misspelt(value) !== undefined
    );
  }

  #misspelt(input: Record<string, unknown>): [given: string, meant: string] | undefined {
    const properties = this.#properties;
    for (const key of Object.keys(input).slice(0, 100)) {
      if (Object.hasOwn(properties, key)) continue;
      const meant = Object.keys(properties).find((field) => !Object.hasOwn(input, field) && isMisspelling(key, field));
      if (meant) return [key, meant];
    }
    return undefined;
  }

  /** Most schemas ignore an unknown field, so a misspelt optional one would give a wrong answer in silence. */
  #checkSpelling(name: string, input: Record<string, unknown>): Record<string, unknown> {
    const misspelt = this.schema.additionalProperties ? undefined : this.#misspelt(input);
    if (misspelt) throw this.#refusal(name, `"${misspelt[0]}" is not a field; did you mean "${misspelt[1]}"`);
    return input;
  }
}
