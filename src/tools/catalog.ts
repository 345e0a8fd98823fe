import { SpaceError } from "../protocol/errors.ts";
import type { ToolNames } from "../protocol/messages.ts";
import { nearestNames, suggest } from "../protocol/nearest.ts";
import type { ToolRules } from "../protocol/policy.ts";
import { BUILT_INS } from "./built-ins.ts";
import { checkTool, isGroup } from "./check-tool.ts";
import { Entry } from "./entry.ts";
import { assignIdentifiers } from "./identifiers.ts";
import { Namespace } from "./namespace.ts";
import { type Listing, ToolSource } from "./source.ts";
import { permittedBy, type ToolTest } from "./tool-rules.ts";

type Given = Record<string, unknown>;

/** A plain record of tools is a source that needs no loading. */
function groupSource(key: string, group: Given): Pick<ToolSource, "listing" | "load"> {
  const tools = new Map(Object.entries(group).map(([name, tool]) => [name, checkTool(`${key}.${name}`, tool)]));
  const listing: Listing = { tools, problems: [] };
  return { listing, load: async () => listing };
}

const REMEMBERED_POLICIES = 32;

/** The last catalog that began with each tool. */
const recent = new WeakMap<object, Catalog>();

/** The tools of a space, and the names by which its code reaches them. Spaces with the same tools share one. */
export class Catalog {
  readonly names: ToolNames = { functions: [], namespaces: [], aliases: {} };
  readonly #keys: string[];
  readonly #values: unknown[];
  /** A group can change in place, so a catalog that has one is made anew. */
  readonly #hasGroup: boolean;
  readonly #permits: ToolTest | undefined;
  readonly #restricted = new Map<string, Catalog>();
  readonly #own: Entry[] = [];
  readonly #functions = new Map<string, Entry>();
  readonly #namespaces = new Map<string, Namespace>();
  readonly #sources: Namespace[] = [];
  #flattened: { parts: Entry[][]; entries: Entry[] } | undefined;

  static of(tools: Given = {}): Catalog {
    const keys = Object.keys(tools);
    const first = Object(tools[keys[0] ?? ""] ?? BUILT_INS);
    const known = recent.get(first);
    const catalog =
      known && Catalog.#isOf(known, tools, keys)
        ? known
        : new Catalog(
            keys,
            keys.map((key) => tools[key]),
          );
    recent.set(first, catalog);
    return catalog;
  }

  private constructor(keys: string[], values: unknown[], permits?: ToolTest) {
    this.#keys = keys;
    this.#values = values;
    this.#hasGroup = values.some(isGroup);
    this.#permits = permits;
    const identifiers = assignIdentifiers(keys, "global");
    for (const [at, name] of keys.entries()) this.#add(name, identifiers.get(name) ?? name, values[at]);
    for (const [name, tool] of BUILT_INS) {
      // The user's own tool of that name takes its place.
      if (!this.has(name)) this.#addFunction(new Entry(name, name, tool, "built-in"));
    }
  }

  /** Without the tools that a policy denies. Code keeps their names, so that a call is refused with the cause. */
  restrictedTo({ allow, deny }: ToolRules = {}): Catalog {
    if (!allow && !deny) return this;
    const key = JSON.stringify([allow, deny]);
    const catalog = this.#restricted.get(key) ?? new Catalog(this.#keys, this.#values, permittedBy({ allow, deny }));
    if (this.#restricted.size >= REMEMBERED_POLICIES) this.#restricted.clear();
    this.#restricted.set(key, catalog);
    return catalog;
  }

  /** Whether a global of this name stands for tools. */
  readonly has = (name: string): boolean => this.#functions.has(name) || this.#namespaces.has(name);

  /** Every tool, the built-ins among them. The same array until a source's tools change. */
  get entries(): readonly Entry[] {
    const parts = this.#sources.map(({ members }) => members.entries);
    if (!this.#flattened?.parts.every((part, index) => part === parts[index])) {
      this.#flattened = { parts, entries: [...parts.flat(), ...this.#own] };
    }
    return this.#flattened.entries;
  }

  /** The sources that are down, and the tools that had to be left out. */
  get problems(): string[] {
    return this.#sources.flatMap(({ problems }) => problems);
  }

  /** Waits for sources that have not been tried. One that has failed is tried again, but not waited for. */
  async load(): Promise<void> {
    const unloaded = this.#sources.filter(({ isLoaded }) => !isLoaded);
    await Promise.all(unloaded.map((source) => (source.hasFailed ? void source.load() : source.load())));
  }

  isBuiltIn(name: string): boolean {
    return this.#functions.get(name)?.isBuiltIn === true;
  }

  namespaceOf(name: string): Namespace | undefined {
    return this.#split(name)?.[0];
  }

  /** A tool that is known now, even one that the policy denies. */
  peek(name: string): Entry | undefined {
    const [namespace, member = ""] = this.#split(name) ?? [];
    return this.#functions.get(name) ?? namespace?.members.byName.get(member);
  }

  permits(entry: Entry): boolean {
    return this.#permits?.(entry) ?? true;
  }

  /** By its own name or its identifier. Nothing if its source has yet to be loaded. */
  find(name: string): Entry | undefined {
    const own = this.#functions.get(name);
    if (own) return this.#requirePermitted(own);
    const [namespace, member = ""] = this.#split(name) ?? [];
    if (namespace && !namespace.isLoaded) return undefined;
    const entry = namespace?.members.byName.get(member);
    if (entry) return this.#requirePermitted(entry);
    if (this.#namespaces.has(name)) {
      const example = this.#namespaces.get(name)?.members.entries[0]?.identifier ?? `${name}.name`;
      throw new SpaceError("unknown_tool", `"${name}" is a namespace. Call one of its tools, such as ${example}(...).`);
    }
    const choices = (namespace?.members.entries ?? this.entries).map(({ identifier }) => identifier);
    const nearest = this.nearest(name);
    const advice = suggest(name, nearest.length > 0 ? nearest : choices, nearest);
    throw new SpaceError("unknown_tool", `No tool is named "${name}". ${advice} search_tools(keyword) finds others.`);
  }

  /** The same, after another try at a source that is down. */
  async findLoading(name: string): Promise<Entry> {
    const namespace = this.namespaceOf(name);
    if (namespace && !namespace.isLoaded) await namespace.load();
    const entry = this.find(name);
    if (entry) return entry;
    throw new SpaceError("source_unavailable", namespace?.problems[0] ?? `"${name}" is unavailable.`);
  }

  /** The identifiers that `name` may have meant, also where only its namespace is wrong or missing. */
  nearest(name: string): string[] {
    const lastPart = (dotted: string): string => dotted.slice(dotted.lastIndexOf(".") + 1);
    const namespace = this.namespaceOf(name);
    const among = (entries: readonly Entry[]): string[] => {
      const parts = nearestNames(lastPart(name), new Set(entries.map(({ identifier }) => lastPart(identifier))));
      return parts
        .flatMap((part) => entries.filter(({ identifier }) => lastPart(identifier) === part))
        .map(({ identifier }) => identifier);
    };
    const inside = namespace
      ? among(namespace.members.entries)
      : nearestNames(name, this.names.namespaces).filter((near) => !name.startsWith(`${near}_`));
    return (namespace && inside.length > 0 ? inside : [...among(this.entries), ...inside]).slice(0, 3);
  }

  static #isOf(catalog: Catalog, tools: Given, keys: string[]): boolean {
    return (
      !catalog.#hasGroup &&
      keys.length === catalog.#keys.length &&
      keys.every((key, at) => key === catalog.#keys[at] && tools[key] === catalog.#values[at])
    );
  }

  #requirePermitted(entry: Entry): Entry {
    if (this.permits(entry)) return entry;
    const problem = `The tool ${entry.identifier} is not allowed by policy.tools, and did not run.`;
    throw new SpaceError("call_denied", `${problem} search_tools(keyword) finds those that are.`);
  }

  #add(name: string, identifier: string, given: unknown): void {
    if (name === "" || name.length > 256) {
      throw new SpaceError("invalid_tool", `The tool "${name.slice(0, 40)}" needs a name of 1 to 256 characters.`);
    }
    if (name !== identifier && /^[a-z]\w*$/i.test(name)) this.names.aliases[name] = identifier;
    if (!(given instanceof ToolSource) && !isGroup(given)) {
      this.#addFunction(new Entry(name, identifier, checkTool(name, given)));
      return;
    }
    const namespace = new Namespace(
      name,
      identifier,
      given instanceof ToolSource ? given : groupSource(name, given),
      this.#permits,
    );
    this.#namespaces.set(name, namespace).set(identifier, namespace);
    this.#sources.push(namespace);
    this.names.namespaces.push(identifier);
  }

  #addFunction(entry: Entry): void {
    if (this.permits(entry)) this.#own.push(entry);
    this.#functions.set(entry.name, entry).set(entry.identifier, entry);
    this.names.functions.push(entry.identifier);
  }

  /** Either part may hold dots, so the longest key that is a namespace wins. */
  #split(name: string): [Namespace, string] | undefined {
    for (let dot = name.lastIndexOf("."); dot > 0; dot = name.lastIndexOf(".", dot - 1)) {
      const namespace = this.#namespaces.get(name.slice(0, dot));
      if (namespace) return [namespace, name.slice(dot + 1)];
    }
    return undefined;
  }
}
