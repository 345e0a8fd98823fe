import { z } from "zod";
import { type DetailLevel, detailSchema, kernelLanguageSchema, LANGUAGES } from "../protocol/options.ts";
import { parse } from "../protocol/parse.ts";
import { BUILT_INS } from "../tools/built-ins.ts";
import type { Catalog } from "../tools/catalog.ts";
import { declarations } from "../tools/declarations/declarations.ts";
import type { Entry } from "../tools/entry.ts";
import type { Embed, SearchIndex } from "../tools/search/search-index.ts";

const searchOptions = z.strictObject({
  detail: detailSchema.optional(),
  limit: z.int().min(1).optional(),
  language: kernelLanguageSchema.optional(),
  builtIns: z.boolean().optional(),
  // False for a person who only browses: the search is then left out of history.
  record: z.boolean().optional(),
});
const declarationOptions = searchOptions.pick({ builtIns: true });

export type SearchOptions = z.input<typeof searchOptions>;
export type DeclarationLanguage = z.input<typeof kernelLanguageSchema>;

type Found = {
  "name-only": string;
  description: { name: string; description: string };
  full: { name: string; description: string; declaration: string };
};

/** By the entries that they cover, which are shared by spaces and replaced when a source's tools change. */
const indexes = new WeakMap<readonly Entry[], Promise<SearchIndex>>();

function indexOf(entries: readonly Entry[]): Promise<SearchIndex> {
  const index =
    indexes.get(entries) ??
    import("../tools/search/search-index.ts").then(({ SearchIndex }) => new SearchIndex(entries));
  indexes.set(entries, index);
  return index;
}

/** The tools of a space, as a model needs to see them. The built-ins are left out unless asked for. */
export class SpaceTools {
  /** It gets the full names of what was found. */
  onSearch: (query: string, found: string[]) => void = () => {};
  readonly #catalog: Catalog;
  readonly #embed: Embed | undefined;

  constructor(catalog: Catalog, embed?: Embed) {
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
    const { entries } = this.#catalog;
    const positions = await (await indexOf(entries)).search(
      query,
      limit + (builtIns ? 0 : BUILT_INS.size),
      this.#embed,
    );
    const found = positions
      .map((position) => entries[position] as Entry)
      .filter(({ isBuiltIn }) => builtIns || !isBuiltIn);
    if (record)
      this.onSearch(
        query,
        found.slice(0, limit).map(({ name }) => name),
      );
    return found.slice(0, limit).map((entry) => {
      const { identifier: name, description } = entry;
      if (detail === "name-only") return name;
      return detail === "full"
        ? { name, description, declaration: declarations([entry], LANGUAGES[language]) }
        : { name, description };
    }) as Found[Detail][];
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
}
