// From a server's definitions to tools. Learned types hang on a tool's identity, so an unchanged one is kept.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { messageOf } from "../../protocol/errors.ts";
import { parse } from "../../protocol/parse.ts";
import type { Listing } from "../source.ts";
import type { Tool, ToolContext } from "../tool.ts";
import { checkHeaderMarks } from "./header-rules.ts";
import { outputOf } from "./output.ts";
import { toData } from "./result.ts";

const record = z.record(z.string(), z.unknown());
/** A tool can be called without these, so a broken one is dropped and the tool kept. */
const extra = <Schema extends z.ZodType>(schema: Schema) => schema.optional().catch(undefined);

const definitionSchema = z.object({
  name: z.string().min(1).max(256),
  title: extra(z.string()),
  description: extra(z.string()),
  inputSchema: record.refine(
    ({ type = "object", properties = {} }) => type === "object" && record.safeParse(properties).success,
    "must describe an object",
  ),
  outputSchema: extra(record),
  annotations: extra(record),
  execution: extra(record),
});

export type Definition = z.output<typeof definitionSchema>;
type Call = (definition: Definition, input: unknown, context: ToolContext) => Promise<unknown>;
type Entry = { definition: Definition; tool: Tool<unknown> };

export class Listings {
  latest: Listing | undefined;
  readonly #call: Call;
  #entries = new Map<string, Entry>();

  constructor(call: Call) {
    this.#call = call;
  }

  /** The definition that a name has now. */
  definitionOf(name: string): Definition | undefined {
    return this.#entries.get(name)?.definition;
  }

  update(listed: readonly unknown[], usesHeaders: boolean): void {
    const entries = new Map<string, Entry>();
    const problems: string[] = [];
    for (const [index, given] of listed.entries()) {
      try {
        const definition = parse(definitionSchema, given, "definition");
        if (usesHeaders) checkHeaderMarks(definition.inputSchema);
        const earlier = entries.get(definition.name);
        if (!earlier) entries.set(definition.name, this.#entryOf(definition));
        else if (!isDeepStrictEqual(earlier.definition, definition)) throw new Error("An earlier tool has that name");
      } catch (error) {
        const { name } = Object(given);
        const label = typeof name === "string" ? JSON.stringify(name.slice(0, 100)) : `number ${index + 1}`;
        problems.push(`The tool ${label} was left out. ${messageOf(error)}.`);
      }
    }
    const isSame =
      entries.size === this.#entries.size &&
      [...entries].every(([name, entry]) => this.#entries.get(name) === entry) &&
      isDeepStrictEqual(problems, this.latest?.problems);
    if (isSame) return;
    this.#entries = entries;
    this.latest = { tools: new Map([...entries].map(([name, { tool }]) => [name, tool])), problems };
  }

  #entryOf(definition: Definition): Entry {
    const known = this.#entries.get(definition.name);
    if (known && isDeepStrictEqual(known.definition, definition)) return known;
    const output = outputOf(definition.outputSchema);
    const tool: Tool<unknown> = {
      description: definition.description ?? definition.title,
      inputSchema: definition.inputSchema,
      outputSchema: output.schema,
      annotations: definition.annotations,
      execute: async (input, context) => toData(await this.#call(definition, input, context), output),
    };
    return { definition, tool };
  }
}
