// From a document to its tools. A fault in one operation costs only that operation.

import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { suggest } from "../../protocol/nearest.ts";
import { isRecord } from "../../protocol/record.ts";
import { HEADER_NAME } from "../http/headers.ts";
import type { Fetch } from "../http/host-fetch.ts";
import type { Listing } from "../source.ts";
import type { Tool } from "../tool.ts";
import { Credentials } from "./credentials.ts";
import { Definitions } from "./definitions.ts";
import { Document, entriesOf, type Part, partOf } from "./document.ts";
import { nameRoutes } from "./names.ts";
import type { Route } from "./operation.ts";
import { type Api, operationTool } from "./operation-tool.ts";
import type { OpenApiOptions } from "./options.ts";
import { findServer } from "./servers.ts";

const METHODS = ["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];
const NOT_OPERATIONS = /^(x-.*|\$ref|summary|description|servers|parameters|additionalOperations)$/;

/** Runs `work`. If it throws, `subject` is reported as left out, and there is no result. */
type Attempt = <Result>(subject: string, work: () => Result[]) => Result[];

function routesOf(document: Document, path: string, entry: Part, attempt: Attempt): Route[] {
  if (!path.startsWith("/")) throw new Error(`the path at ${entry.at} must begin with a slash`);
  const { value, at } = document.follow(entry);
  // A path may have operations of its own beside a `$ref`.
  const pathItem = { value: { ...value, ...(entry.value as object) }, at };
  const route = ([key, part]: [string, Part], isMethod: boolean): Route[] =>
    attempt(`${key.toUpperCase()} ${path}`, () => {
      if (!isMethod) throw new Error(`${part.at} is no method. ${suggest(key, METHODS)}`);
      return [{ method: key.toUpperCase(), path, pathItem, operation: document.follow(part) }];
    });
  const usual = entriesOf(pathItem).filter(([key]) => !NOT_OPERATIONS.test(key));
  return [
    ...usual.flatMap((entry) => route(entry, METHODS.includes(entry[0].toLowerCase()))),
    ...entriesOf(partOf(pathItem, "additionalOperations")).flatMap((entry) => route(entry, HEADER_NAME.test(entry[0]))),
  ];
}

function convert(document: Document, options: OpenApiOptions, credentials: Credentials, fetch: Fetch): Listing {
  const problems: string[] = [];
  const attempt: Attempt = (subject, work) => {
    try {
      return work();
    } catch (error) {
      problems.push(`${subject} of ${document.name} is left out: ${messageOf(error).replace(/(?<![.?])$/, ".")}`);
      return [];
    }
  };
  const paths = partOf(document.root, "paths");
  if (!isRecord(paths.value)) throw new Error("#/paths must be an object of paths and their operations");
  // A main server that may not have the credentials is one fault, and not one for each operation.
  findServer(document, [], options, credentials.exist);
  const routes = entriesOf(paths)
    .filter(([path, { value }]) => !path.startsWith("x-") && value !== null)
    .flatMap(([path, entry]) => attempt(path, () => routesOf(document, path, entry, attempt)));
  const definitions = { input: new Definitions(document, "input"), output: new Definitions(document, "output") };
  const api: Api = { document, options, credentials, fetch, definitions };
  const drafts = nameRoutes(routes).flatMap(([name, route]) => {
    const subject = `${name} (${route.method} ${route.path})`;
    return attempt(subject, () => [{ name, subject, ...operationTool(route, api) }]);
  });
  definitions.input.settle();
  definitions.output.settle();
  const tools = drafts.flatMap(({ name, subject, tool, needs }) =>
    attempt(subject, (): [string, Tool<unknown>][] => {
      const faulty = needs.find(({ fault }) => fault);
      if (faulty) throw new Error(faulty.fault);
      return [[name, tool]];
    }),
  );
  return { tools: new Map(tools), problems };
}

export async function listTools(options: OpenApiOptions, fetch: Fetch, signal: AbortSignal): Promise<Listing> {
  const credentials = new Credentials(options);
  // A document is often published somewhere other than its API, and that place must not get the API's key.
  const home = options.baseUrl && new URL(options.baseUrl).origin;
  const document = await Document.open(options, { credentials, home, signal, fetch });
  try {
    return convert(document, options, credentials, fetch);
  } catch (error) {
    throw new SpaceError("invalid_config", `Cannot use the OpenAPI document ${document.name}: ${messageOf(error)}.`);
  }
}
