import { z } from "zod";
import type { Learner } from "../../learning/learner.ts";
import { type SkillOffer, toolNames } from "../../protocol/insights.ts";
import { type DetailLevel, detailSchema, kernelLanguageSchema, LANGUAGES } from "../../protocol/options.ts";
import { parse } from "../../protocol/parse.ts";
import { BUILT_INS } from "../../tools/built-ins.ts";
import type { Catalog } from "../../tools/catalog.ts";
import { declarations, declarationsInTurn } from "../../tools/declarations/declarations.ts";
import type { Entry } from "../../tools/entry.ts";
import type { Embed, Lift, SearchIndex } from "../../tools/search/search-index.ts";

const searchOptions = z.strictObject({
  detail: detailSchema.optional(),
  limit: z.int().min(1).optional(),
  language: kernelLanguageSchema.optional(),
  builtIns: z.boolean().optional(),
  // False for a person who only browses: the search is then left out of history.
  record: z.boolean().optional(),
});
const recommendOptions = searchOptions
  .pick({ detail: true, limit: true, language: true })
  .extend({ after: toolNames.optional() });
const declarationOptions = searchOptions.pick({ builtIns: true });

export type SearchOptions = z.input<typeof searchOptions>;
export type RecommendOptions = z.input<typeof recommendOptions>;
export type DeclarationLanguage = z.input<typeof kernelLanguageSchema>;

/** `warning` is there while the tool keeps failing. */
type Described = { name: string; description: string; warning?: string };
type Found = { "name-only": string; description: Described; full: Described & { declaration: string } };

/** The space, and what its tenant's history has taught so far. */
export type Use = { spaceId: string; learner(): Promise<Learner> };

type Indexed = { index: SearchIndex; positions: Map<string, number> };

/** By the entries that they cover, which are shared by spaces and replaced when a source's tools change. */
const indexes = new WeakMap<readonly Entry[], Promise<Indexed>>();

function indexOf(entries: readonly Entry[]): Promise<Indexed> {
  const indexed =
    indexes.get(entries) ??
    import("../../tools/search/search-index.ts").then(({ SearchIndex }) => ({
      index: new SearchIndex(entries),
      positions: new Map(entries.map(({ name }, position) => [name, position])),
    }));
  indexes.set(entries, indexed);
  return indexed;
}

function describe(
  entries: Entry[],
  detail: DetailLevel,
  language: DeclarationLanguage,
  learner?: Learner,
): Found[DetailLevel][] {
  const declared = detail === "full" ? declarationsInTurn(entries, LANGUAGES[language]) : undefined;
  return entries.map((entry, at) => {
    const { identifier: name, description } = entry;
    if (detail === "name-only") return name;
    const warning = learner?.failures.warningOf(entry.name);
    return { name, description, ...(warning && { warning }), ...(declared && { declaration: declared[at] }) };
  });
}

/** The tools of a space, as a model needs to see them. The built-ins are left out unless asked for. */
export class SpaceTools {
  /** It gets the full names of what was found. */
  onSearch: (query: string, found: string[]) => void = () => {};
  readonly #catalog: Catalog;
  readonly #embed: Embed | undefined;
  readonly #use: Use | undefined;

  /** @internal */
  constructor(catalog: Catalog, embed?: Embed, use?: Use) {
    this.#use = use;
    this.#catalog = catalog;
    this.#embed = embed;
  }

  /** The best matches first, each named as code calls it. */
  async search<Detail extends DetailLevel = "description">(
    query: string,
    options: SearchOptions & { detail?: Detail } = {},
  ): Promise<Found[Detail][]> {
    const {
      detail = "description",
      limit = 10,
      language = "typescript",
      builtIns,
      record = true,
    } = parse(searchOptions, options, "search options");
    parse(z.string(), query, "query");
    await this.#catalog.load();
    const learner = await this.#hints();
    const { entries } = this.#catalog;
    const { index, positions } = await indexOf(entries);
    const lift: Lift = (scores, text) => learner?.lessons.lift(scores, text, positions);
    const found = (await index.search(query, limit + (builtIns ? 0 : BUILT_INS.size), this.#embed, lift))
      .map((position) => entries[position] as Entry)
      .filter(({ isBuiltIn }) => builtIns || !isBuiltIn)
      .slice(0, limit);
    if (record)
      this.onSearch(
        query,
        found.map(({ name }) => name),
      );
    return describe(found, detail, language, learner) as Found[Detail][];
  }

  /** The tools likeliest to be called after those in `after`, or else after those of the space's last run. */
  async recommend<Detail extends DetailLevel = "description">(
    options: RecommendOptions & { detail?: Detail } = {},
  ): Promise<Found[Detail][]> {
    const {
      after,
      detail = "description",
      limit = 5,
      language = "typescript",
    } = parse(recommendOptions, options, "options");
    await this.#catalog.load();
    const called =
      after && (await Promise.all(after.map(async (name) => (await this.#catalog.findLoading(name)).name)));
    const learner = await this.#hints();
    const likely = called
      ? learner?.company.after(called).filter((name) => !called.includes(name))
      : learner?.company.nextIn(this.#use?.spaceId ?? "");
    // Other spaces may have had other tools, or another policy.
    return (likely ?? [])
      .flatMap((name) => this.#catalog.peek(name) ?? [])
      .filter((entry) => this.#catalog.permits(entry))
      .slice(0, limit)
      .flatMap((entry) => describe([entry], detail, language, learner)) as Found[Detail][];
  }

  /** How often just these tools were called together, if that keeps succeeding and no skill was used for it. */
  async skillOffer(tools: string[]): Promise<SkillOffer | null> {
    const names = parse(toolNames, tools, "tools").map((name) => this.#catalog.peek(name)?.name ?? name);
    return (await this.#hints())?.habits.offerFor([...new Set(names)].filter((name) => !BUILT_INS.has(name))) ?? null;
  }

  /** The typed API as one text. */
  async declarations(
    language: DeclarationLanguage = "typescript",
    options: { builtIns?: boolean } = {},
  ): Promise<string> {
    const { builtIns } = parse(declarationOptions, options, "options");
    await this.#catalog.load();
    const entries = this.#catalog.entries.filter(({ isBuiltIn }) => builtIns || !isBuiltIn);
    return declarations(entries, LANGUAGES[parse(kernelLanguageSchema, language, "language")]);
  }

  /** The expression by which code calls a tool, the same in both languages. */
  async identifier(name: string): Promise<string> {
    return (await this.#catalog.findLoading(parse(z.string(), name, "name"))).identifier;
  }

  /** A sentence for each source that is down, and for each tool that had to be left out. */
  async problems(): Promise<string[]> {
    return this.#catalog.problems;
  }

  /** Tools are still found while history cannot be read. */
  async #hints(): Promise<Learner | undefined> {
    return this.#use?.learner().catch(() => undefined);
  }
}
