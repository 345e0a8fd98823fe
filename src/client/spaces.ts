// The `Spaces` of one key on a server.
import { z } from "zod";
import type { Approval } from "../protocol/approvals.ts";
import { SpaceError } from "../protocol/errors.ts";
import { functionSchema } from "../protocol/fields.ts";
import { spaceOptions } from "../protocol/options.ts";
import { parse } from "../protocol/parse.ts";
import { compilePattern, namedPatterns, type PiiOptions } from "../protocol/pii-options.ts";
import { type SnapshotInfo, type SpaceInfo, type SpaceQuery, spaceQuery } from "../protocol/queries.ts";
import { type Stats, type StatsQuery, statsQuery } from "../protocol/stats.ts";
import type { Space, Spaces } from "../spaces/interface.ts";
import type { Functions, SpaceOptions } from "../spaces/settings.ts";
import { Api, asContent, Http, segment } from "./http.ts";
import { Lender } from "./lender.ts";
import { RemoteSpace } from "./space.ts";

export type ConnectOptions = {
  apiKey: string | undefined;
  /** How long a request is tried again while the server is away or busy. By default 30 s. */
  retryFor?: number;
  fetch?: typeof fetch;
};

const DEFAULT_RETRY_FOR = 30_000;
/** How many spaces of a list are opened at a time. */
const AT_ONCE = 8;

/** A key that came from a file may end in a line break. */
function readOptions(options: ConnectOptions) {
  const apiKey = z
    .string("give the server's API key")
    .trim()
    .regex(/^[!-~]+$/, "give the server's API key");
  const retryFor = z.number().min(0).default(DEFAULT_RETRY_FOR);
  const schema = z.strictObject({ apiKey, retryFor, fetch: functionSchema<typeof fetch>().optional() });
  return parse(schema, options ?? {}, "options");
}

/** Spaces on a server. Nothing is sent until they are used. */
export function connect(url: string | URL, options: ConnectOptions): Spaces {
  const address = URL.canParse(String(url)) ? new URL(url) : undefined;
  if (address?.protocol === "http:" || address?.protocol === "https:")
    return new RemoteSpaces(new Http(address, readOptions(options)));
  throw new SpaceError("invalid_options", `"${url}" is not a server's URL. Write it as "http://127.0.0.1:7878".`);
}

function piiAsJson(pii: PiiOptions | undefined): unknown {
  if (typeof pii !== "object" || !pii.patterns) return pii;
  const asText = (pattern: RegExp | string): string => {
    const { source, flags } = compilePattern(pattern);
    return `/${source}/${flags.replace("d", "")}`;
  };
  return {
    ...pii,
    patterns: namedPatterns(pii.patterns).map(([name, pattern]) => ({ name, pattern: asText(pattern) })),
  };
}

class RemoteSpaces implements Spaces {
  readonly #http: Http;
  readonly #api: Api;
  readonly #lender: Lender;

  constructor(http: Http) {
    this.#http = http;
    this.#api = new Api(http);
    this.#lender = new Lender(this.#api);
  }

  async create(options: SpaceOptions = {}): Promise<Space> {
    const { tools, embed, onApproval, files, pii, ...plain } = parse(spaceOptions, options, "space options");
    const contents =
      files && Object.fromEntries(Object.entries(files).map(([path, given]) => [path, asContent(given)]));
    const request = { ...plain, files: contents, pii: piiAsJson(pii) };
    const info = await this.#lender.lend({ tools, embed, onApproval } as Functions, (functions) =>
      this.#api.once<SpaceInfo>("/spaces", { ...request, functions }, { isPlain: true }),
    );
    return this.#open(info);
  }

  async get(id: string, functions: Functions = {}): Promise<Space> {
    parse(spaceOptions.pick({ tools: true, embed: true, onApproval: true }), functions, "options");
    const info = await this.#api.json<SpaceInfo>("GET", `/spaces/${segment(id, "id")}`, { isPlain: true });
    await this.#lender.lendAgain(info.id, functions);
    return this.#open(info);
  }

  async list(query: SpaceQuery = {}): Promise<Space[]> {
    const metadata = JSON.stringify(parse(spaceQuery, query, "list options").metadata);
    const found = await this.#api.items<SpaceInfo>("/spaces", { query: { metadata }, isPlain: true });
    const unlessGone = (error: SpaceError) => (error.code === "space_closed" ? [] : Promise.reject(error));
    const spaces: Space[] = [];
    while (found.length > 0) {
      const opening = found.splice(0, AT_ONCE).map((info) => this.#open(info).catch(unlessGone));
      spaces.push(...(await Promise.all(opening)).flat());
    }
    return spaces;
  }

  approvals(): Promise<Approval[]> {
    return this.#api.items("/approvals");
  }

  snapshots(): Promise<SnapshotInfo[]> {
    return this.#api.items("/snapshots");
  }

  async deleteSnapshot(id: string): Promise<void> {
    await this.#api.json("DELETE", `/snapshots/${segment(id, "id")}`);
  }

  async stats(query: StatsQuery = {}): Promise<Stats> {
    return this.#api.json("GET", "/stats", { query: parse(statsQuery, query, "stats options"), isPlain: true });
  }

  insights(): ReturnType<Spaces["insights"]> {
    return this.#api.json("GET", "/insights", { isPlain: true });
  }

  /** The spaces stay on the server, and their runs go on. */
  async close(): Promise<void> {
    await this.#lender.close();
    this.#http.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #open(info: SpaceInfo): Promise<Space> {
    return RemoteSpace.open(this.#http, this.#lender, info);
  }
}
