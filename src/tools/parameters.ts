// Turns what code passed, an object, keywords or positional values, into a tool's checked input.
import type { CallArguments } from "../protocol/messages.ts";
import { isMisspelling } from "../protocol/nearest.ts";
import { formatPath } from "../protocol/parse.ts";
import { type Issue, toJsonSchema, type Validate, type Verdict } from "./schema.ts";
import type { JsonSchema } from "./tool.ts";
import { toValidator } from "./validator.ts";

const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

function hasNull(record: Record<string, unknown>): boolean {
  for (const key in record) if (record[key] === null) return true;
  return false;
}

type Refuse = (problem: string) => Error;

/** Each branch of a union complains. The deepest complaints come from the branch that was meant. */
function describe(issues: readonly Issue[]): string {
  const deepestFirst = issues.slice(0, 1000).toSorted((a, b) => (b.path?.length ?? 0) - (a.path?.length ?? 0));
  const problems = deepestFirst.map(({ path = [], message }) => {
    const field = formatPath(path.map((part) => (typeof part === "object" ? part.key : part)));
    return `${field || "the input"}: ${message}`;
  });
  return [...new Set(problems)].slice(0, 5).join("; ");
}

export class Parameters {
  readonly #given: unknown;
  readonly #validate: Validate;
  #schema: JsonSchema | undefined;

  /** With a `schema` and no `inputSchema`, it can bind and checks nothing. */
  constructor(inputSchema: unknown, isRemote: boolean, schema?: JsonSchema) {
    this.#schema = schema;
    this.#given = inputSchema;
    this.#validate = toValidator(inputSchema, isRemote);
  }

  get schema(): JsonSchema {
    this.#schema ??= toJsonSchema(this.#given);
    return this.#schema;
  }

  get #properties(): Record<string, JsonSchema> {
    return (this.schema.properties ?? {}) as Record<string, JsonSchema>;
  }

  /** The input, or a promise of it if the schema's library works asynchronously. */
  read(args: CallArguments, isLarge: boolean, refuse: Refuse): unknown {
    const input = this.bind(refuse, args);
    const check = (value: unknown, orElse?: () => unknown): unknown => {
      const accept = (verdict: Verdict): unknown => {
        if (!verdict.issues) return verdict.value;
        if (orElse) return orElse();
        throw refuse(describe(verdict.issues));
      };
      const verdict = this.#validate(value, isLarge);
      return verdict instanceof Promise ? verdict.then(accept) : accept(verdict);
    };
    // In Python, `limit=None` is how an optional value is left out.
    return check(
      input,
      isPlainObject(input) && hasNull(input) ? () => check(this.#withoutOptionalNulls(input)) : undefined,
    );
  }

  #withoutOptionalNulls(input: Record<string, unknown>): Record<string, unknown> {
    const required = [this.schema.required].flat();
    return Object.fromEntries(
      Object.entries(input).filter(([field, value]) => value !== null || required.includes(field)),
    );
  }

  /** A keyword cannot be `from` or `per-page`, so `from_` and `per_page` stand for them. */
  #unescape(keywords: Record<string, unknown>): Record<string, unknown> {
    const properties = this.#properties;
    if (Object.keys(keywords).every((keyword) => Object.hasOwn(properties, keyword))) return keywords;
    const fields = new Map(
      Object.keys(properties).map((field) => [/^\w+$/.test(field) ? `${field}_` : field.replace(/\W+/g, "_"), field]),
    );
    const fieldFor = (keyword: string): string => {
      const field = Object.hasOwn(properties, keyword) ? undefined : fields.get(keyword);
      return field === undefined || Object.hasOwn(keywords, field) ? keyword : field;
    };
    return Object.fromEntries(Object.entries(keywords).map(([keyword, value]) => [fieldFor(keyword), value]));
  }

  /** The input as it was given, unchecked. */
  bind(refuse: Refuse, [values, given]: CallArguments): unknown {
    const keywords = given && this.#unescape(given);
    const [first] = values;
    if (values.length === 0 || (values.length === 1 && first === undefined))
      return this.#checkSpelling(refuse, keywords ?? {});
    const isSole = values.length === 1 && !keywords;
    if (isSole && isPlainObject(first) && this.#isWholeInput(first)) return this.#checkSpelling(refuse, first);
    const fields = Object.keys(this.#properties);
    if (isSole && fields.length === 0) return first;
    if (values.length > fields.length) {
      throw refuse(`${values.length} positional values were given, and it has ${fields.length} fields to put them in`);
    }
    const entries = values
      .map((value, index) => [fields[index] ?? "", value] as const)
      .filter(([, value]) => value !== undefined);
    const twice = entries.find(([field]) => keywords && Object.hasOwn(keywords, field));
    if (twice) throw refuse(`${twice[0]} was given both by position and by name`);
    return this.#checkSpelling(refuse, { ...Object.fromEntries(entries), ...keywords });
  }

  /** A lone object is the input, unless it has none of the input's fields and could be the first one's value. */
  #isWholeInput(value: Record<string, unknown>): boolean {
    const properties = this.#properties;
    for (const key in value) if (Object.hasOwn(properties, key)) return true;
    if (Object.keys(value).length === 0) return true;
    const [first] = Object.values(properties);
    if (!first) return true;
    return (
      ![first.type ?? "object"].flat().includes("object") || "enum" in first || this.#misspelt(value) !== undefined
    );
  }

  #misspelt(input: Record<string, unknown>): [given: string, meant: string] | undefined {
    const properties = this.#properties;
    let unknown = 0;
    for (const key in input) {
      if (Object.hasOwn(properties, key)) continue;
      if (++unknown > 100) break;
      const meant = Object.keys(properties).find((field) => !Object.hasOwn(input, field) && isMisspelling(key, field));
      if (meant) return [key, meant];
    }
    return undefined;
  }

  /** Most schemas ignore an unknown field, so a misspelt optional one would give a wrong answer in silence. */
  #checkSpelling(refuse: Refuse, input: Record<string, unknown>): Record<string, unknown> {
    const misspelt = this.schema.additionalProperties ? undefined : this.#misspelt(input);
    if (misspelt) throw refuse(`"${misspelt[0]}" is not a field; did you mean "${misspelt[1]}"`);
    return input;
  }
}
