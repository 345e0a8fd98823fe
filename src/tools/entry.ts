import { SpaceError } from "../protocol/errors.ts";
import type { CallArguments } from "../protocol/messages.ts";
import type { BuiltIn } from "./built-ins.ts";
import { signature } from "./declarations/declarations.ts";
import type { DescribedTool } from "./described-tool.ts";
import { ObservedType } from "./observed-type.ts";
import { Parameters } from "./parameters.ts";
import { toJsonSchema } from "./schema.ts";
import type { JsonSchema, Tool } from "./tool.ts";

export type Origin = "own" | "source" | "built-in";

type Knowledge = { parameters: Parameters; observed: ObservedType | undefined; output?: JsonSchema };

/** Made at a tool's first use, and shared by every space that is given the same tool. */
const knowledge = new WeakMap<object, Knowledge>();

/** A tool in a catalog. Its schemas are read only when they are needed. */
export class Entry implements DescribedTool {
  /** As it was given: `github.list-issues`. */
  readonly name: string;
  readonly identifier: string;
  readonly tool: Tool<unknown> | BuiltIn;
  readonly #origin: Origin;
  #knowledge: Knowledge | undefined;

  constructor(name: string, identifier: string, tool: Tool<unknown> | BuiltIn, origin: Origin = "own") {
    this.name = name;
    this.identifier = identifier;
    this.tool = tool;
    this.#origin = origin;
  }

  get isBuiltIn(): boolean {
    return this.#origin === "built-in";
  }

  get description(): string {
    const [text, advice] = [String(this.tool.description ?? ""), this.deprecation];
    return advice === undefined ? text : `${advice ? `Deprecated: ${advice}` : "Deprecated."} ${text}`.trim();
  }

  /** What to do instead, which may be empty, if the tool is deprecated. */
  get deprecation(): string | undefined {
    const { deprecated } = this.tool;
    if (!deprecated) return undefined;
    return typeof deprecated === "string" ? deprecated.trim().replace(/(?<![.!?])$/, ".") : "";
  }

  get input(): JsonSchema {
    return this.#known.parameters.schema;
  }

  get output(): JsonSchema | undefined {
    const known = this.#known;
    if (known.observed) return known.observed.schema;
    known.output ??= toJsonSchema(this.tool.outputSchema, "output");
    return known.output;
  }

  get observed(): boolean {
    return this.#known.observed?.schema !== undefined;
  }

  /** The checked input, or a promise of it if the schema's library works asynchronously. */
  read(args: CallArguments, isLarge: boolean): unknown {
    return this.#known.parameters.read(args, isLarge, this.#refuse);
  }

  /** Learns the type of its results, if it declares none. */
  observe(result: unknown): void {
    this.#known.observed?.add(result);
  }

  readonly #refuse = (problem: string): SpaceError =>
    new SpaceError(
      "invalid_arguments",
      `Wrong arguments for ${this.identifier}: ${problem}. Call it ${this.tool.inputSchema ? `as ${signature(this)}` : "with one object"}.`,
    );

  get #known(): Knowledge {
    this.#knowledge ??= this.#learn();
    return this.#knowledge;
  }

  #learn(): Knowledge {
    const { tool } = this;
    let known = knowledge.get(tool);
    if (!known) {
      known = {
        parameters: new Parameters(tool.inputSchema, this.#origin === "source"),
        observed: tool.outputSchema ? undefined : new ObservedType(`${this.name} ${this.description}`),
      };
      knowledge.set(tool, known);
    }
    return known;
  }
}
