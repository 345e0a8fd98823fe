import { pathToFileURL } from "node:url";
import { SpaceError } from "../../protocol/errors.ts";
import { parse } from "../../protocol/parse.ts";
import type { Fetch } from "../http/host-fetch.ts";
import { type Listing, ToolSource } from "../source.ts";
import { type OpenApiOptions, openapiOptions } from "./options.ts";

export { type OpenApiOptions, openapiOptions };

const LOAD_TIMEOUT = 30_000;

class OpenApiSource extends ToolSource {
  listing: Listing | undefined;
  readonly #options: OpenApiOptions;
  readonly #fetch: Fetch;
  #attempt: { listing: Promise<Listing>; controller: AbortController } | undefined;

  constructor(options: OpenApiOptions, fetch: Fetch) {
    super();
    this.#options = options;
    this.#fetch = fetch;
  }

  load(): Promise<Listing> {
    if (!this.#attempt) {
      const controller = new AbortController();
      this.#attempt = { controller, listing: this.#read(controller) };
    }
    return this.#attempt.listing;
  }

  async close(): Promise<void> {
    this.#attempt?.controller.abort(new Error("the source was closed"));
  }

  async #read(controller: AbortController): Promise<Listing> {
    const timer = setTimeout(() => controller.abort(new Error(`it took over ${LOAD_TIMEOUT / 1000} s`)), LOAD_TIMEOUT);
    try {
      const { listTools } = await import("./list-tools.ts");
      this.listing = await listTools(this.#options, this.#fetch, controller.signal);
      return this.listing;
    } catch (error) {
      this.#attempt = undefined;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }
}

function locate(spec: string): URL {
  if (!/^(https?|file):\/\//i.test(spec)) return pathToFileURL(spec);
  if (URL.canParse(spec)) return new URL(spec);
  throw new SpaceError("invalid_options", "Invalid openapi options: spec: is not a valid URL");
}

/** The operations of a Swagger 2 or OpenAPI 3 document, as tools. Nothing is read until they are needed. */
export function openapi(options: OpenApiOptions): ToolSource {
  return openapiThrough(async (...request) => (await import("../http/host-fetch.ts")).hostFetch(...request), options);
}

/** The same, with every request made by `fetch`. */
export function openapiThrough(fetch: Fetch, options: OpenApiOptions): ToolSource {
  const { spec, ...rest } = parse(openapiOptions, options, "openapi options");
  return new OpenApiSource({ ...rest, spec: typeof spec === "string" ? locate(spec) : spec }, fetch);
}
