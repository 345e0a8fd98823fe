import { SpaceError } from "../protocol/errors.ts";
import type { ToolNames } from "../protocol/messages.ts";
import { suggest } from "../protocol/nearest.ts";
import { assignIdentifiers } from "./identifiers.ts";
import { Parameters } from "./parameters.ts";
import type { Tool } from "./tool.ts";

export type CatalogEntry = { name: string; identifier: string; tool: Tool<unknown> };

const parameters = new WeakMap<object, Parameters>();

/** Made at a tool's first call, and shared by every space that is given the tool. */
export function parametersOf(tool: Tool<unknown>): Parameters {
  const found = parameters.get(tool) ?? new Parameters(tool.inputSchema);
  parameters.set(tool, found);
  return found;
}

function checkTool(name: string, given: unknown): Tool<unknown> {
  const refuse = (problem: string): SpaceError => new SpaceError("invalid_tool", `The tool "${name}" ${problem}`);
  const { execute, inputSchema, needsApproval } = Object(given) as Record<string, unknown>;
  if (name === "" || name.length > 256) throw refuse("needs a name of 1 to 256 characters.");
  if (typeof execute !== "function")
    throw refuse("has no execute function. Write it as tool({ description, inputSchema, execute }).");
  if (inputSchema !== undefined && Object(inputSchema) !== inputSchema)
    throw refuse("has an inputSchema that is neither JSON Schema nor a Standard Schema.");
  if (inputSchema === undefined && "parameters" in Object(given))
    throw refuse('has "parameters", which would not be checked. Name it inputSchema.');
  if (needsApproval) throw refuse("needs approval, which spaces cannot ask for. Ask inside its execute function.");
  return given as Tool<unknown>;
}

/** The tools of a space, and the names by which its code reaches them. */
export class Catalog {
  readonly names: ToolNames = { functions: [], namespaces: [], aliases: {} };
  readonly #entries = new Map<string, CatalogEntry>();

  constructor(tools: Record<string, unknown> = {}) {
    for (const [name, identifier] of assignIdentifiers(Object.keys(tools))) {
      const entry = { name, identifier, tool: checkTool(name, tools[name]) };
      this.#entries.set(name, entry).set(identifier, entry);
      this.names.functions.push(identifier);
      if (name !== identifier && /^[a-z]\w*$/i.test(name)) this.names.aliases[name] = identifier;
    }
  }

  readonly has = (name: string): boolean => this.#entries.has(name);

  /** By its own name or its identifier. */
  find(name: string): CatalogEntry {
    const entry = this.#entries.get(name);
    if (entry) return entry;
    throw new SpaceError("unknown_tool", `No tool is named "${name}". ${suggest(name, this.names.functions)}`);
  }
}
