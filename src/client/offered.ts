// The functions that one `create` or `get` was given, and how they are described to the server.
import type { ListingDescription, Offer, Offers, ToolDescription, ToolPath } from "../protocol/callers.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import type { Functions } from "../spaces/settings.ts";
import { checkTool, isGroup } from "../tools/check-tool.ts";
import { ownValidator, toJsonSchema } from "../tools/schema.ts";
import { type Listing, ToolSource } from "../tools/source.ts";
import type { Tool } from "../tools/tool.ts";

type Tools = ReadonlyMap<string, Tool<unknown>>;

function describeTool(name: string, tool: Tool<unknown>): ToolDescription {
  const { description, inputSchema, outputSchema, annotations, version, deprecated, needsApproval, migrate } =
    checkTool(name, tool);
  return {
    description: description === undefined ? undefined : String(description),
    inputSchema: inputSchema && toJsonSchema(inputSchema, "input"),
    outputSchema: outputSchema && toJsonSchema(outputSchema, "output"),
    annotations,
    version,
    deprecated,
    needsApproval: typeof needsApproval === "function" ? "function" : (needsApproval ?? undefined),
    checks: ownValidator(inputSchema) && true,
    migrates: migrate && true,
  };
}

const describeAll = (key: string, tools: Tools): ListingDescription["tools"] =>
  Array.from(tools, ([name, tool]) => [name, describeTool(`${key}.${name}`, tool)]);

const groupOf = (given: unknown): Tools | undefined =>
  isGroup(given) ? (new Map(Object.entries(given)) as Tools) : undefined;

export class Offered {
  readonly handle = newId("functions");
  readonly functions: Functions;
  /** The spaces that use them. */
  readonly users = new Set<string>();
  readonly #tools: Map<string, unknown>;
  /** Each source's listing, as the server last heard it. */
  readonly #told = new Map<ToolSource, Listing | undefined>();

  constructor(functions: Functions) {
    this.functions = functions;
    this.#tools = new Map(Object.entries(functions.tools ?? {}));
  }

  get hasChanged(): boolean {
    return [...this.#told].some(([source, listing]) => source.listing !== listing);
  }

  async describe(caller: string): Promise<Offers> {
    const { tools, onApproval, embed } = this.functions;
    const address = { caller, handle: this.handle };
    const offers = await Promise.all(
      Array.from(this.#tools, async ([key, given]): Promise<[string, Offer]> => [key, await this.#offer(key, given)]),
    );
    return {
      tools: tools && { ...address, offers },
      onApproval: onApproval && address,
      embed: embed ? address : undefined,
    };
  }

  find([key, member]: ToolPath): Tool<unknown> {
    const given = this.#tools.get(key);
    const tool =
      member === undefined
        ? given
        : given instanceof ToolSource
          ? given.listing?.tools.get(member)
          : Object(given)[member];
    if (typeof Object(tool).execute === "function") return tool;
    throw new SpaceError("unknown_tool", `"${key}" no longer has the tool "${member}".`);
  }

  async load(key: string): Promise<ListingDescription> {
    const source = this.#tools.get(key) as ToolSource;
    const listing = await source.load();
    this.#told.set(source, listing);
    return { tools: describeAll(key, listing.tools), problems: [...listing.problems] };
  }

  async #offer(key: string, given: unknown): Promise<Offer> {
    if (given instanceof ToolSource) {
      this.#told.set(given, undefined);
      return this.load(key).then(
        (listing) => ({ kind: "source", listing }),
        (error) => ({ kind: "source", failure: messageOf(error) }),
      );
    }
    const group = groupOf(given);
    return group
      ? { kind: "group", tools: describeAll(key, group) }
      : { kind: "tool", tool: describeTool(key, given as Tool<unknown>) };
  }
}
