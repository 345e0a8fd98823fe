import { SpaceError } from "../../protocol/errors.ts";
import { HEADER_VALUE } from "../http/headers.ts";
import type { Fetch } from "../http/host-fetch.ts";
import { isSafe } from "../http/retry.ts";
import type { JsonSchema, Tool } from "../tool.ts";
import { call } from "./call.ts";
import { isBinary, layersOf } from "./composition.ts";
import type { Credentials } from "./credentials.ts";
import type { Definition, Definitions } from "./definitions.ts";
import type { Document } from "./document.ts";
import { type Input, inputsOf } from "./inputs.ts";
import { joinNotes, type Side } from "./keywords.ts";
import { isJsonType, isTextType } from "./media-types.ts";
import { type Reply, type Route, readOperation } from "./operation.ts";
import type { OpenApiOptions } from "./options.ts";
import { withDefinitions } from "./self-contained.ts";
import { findServer } from "./servers.ts";
import { readSwaggerOperation } from "./swagger.ts";

/** What the operations of one document share. */
export type Api = {
  document: Document;
  options: OpenApiOptions;
  credentials: Credentials;
  fetch: Fetch;
  definitions: Record<Side, Definitions>;
};

/** A reply's JSON by the document's schema, or a reply of another kind. */
type Outcome = Definition | "null" | "string" | "binary";

function annotate(method: string): Tool["annotations"] {
  if (isSafe(method)) return { readOnlyHint: true };
  return method === "POST" ? { readOnlyHint: false } : { readOnlyHint: false, destructiveHint: true };
}

function describe({ method, path, operation }: Route): string {
  const { summary, description, deprecated } = operation.value;
  const texts = [summary, description].map((text) => typeof text === "string" && text.trim());
  return joinNotes(deprecated === true && "Deprecated.", joinNotes(...texts) || `${method} ${path}`);
}

/** None where the document does not say. */
function outcomesOf({ status, contents }: Reply, { document, definitions }: Api): Outcome[] {
  if (status === "204") return ["null"];
  const content = contents.find(({ type }) => isJsonType(type)) ?? contents[0];
  if (!content) return [];
  const { type, schema } = content;
  const isFile = layersOf(document, schema.value).some(isBinary);
  if (isJsonType(type) || type === "*/*") return schema.value && !isFile ? [definitions.output.add(schema)] : [];
  return [isTextType(type) ? "string" : "binary"];
}

function acceptHeader(replies: Reply[]): string {
  const offered = new Set(replies.flatMap(({ contents }) => contents.map(({ type }) => type)));
  const types = [...offered].filter((type) => HEADER_VALUE.test(type) && type !== "*/*");
  const preferred = types.some(isJsonType) ? types.filter(isJsonType) : types;
  return `${preferred.join(", ") || "application/json"}, */*;q=0.1`;
}

function inputSchemaOf(fields: [Input, Definition][]): JsonSchema {
  const properties = fields.map(([{ key, note }, { schema }]) => {
    const own = String(schema.description ?? "");
    const description = own.startsWith(note ?? "") ? own : joinNotes(note, own);
    return [key, description ? { ...schema, description } : schema];
  });
  const required = fields.filter(([input]) => input.required).map(([{ key }]) => key);
  const schema = { type: "object", properties: Object.fromEntries(properties), required, additionalProperties: false };
  const parts = fields.map(([, definition]) => definition);
  return withDefinitions(schema, parts, "input");
}

function withHeaders(body: JsonSchema, names: string[]): JsonSchema {
  const properties = Object.fromEntries(names.map((name) => [name, { type: "string" }]));
  const headers = { type: "object", properties };
  return { type: "object", properties: { body, headers }, required: ["body", "headers"] };
}

function outputSchemaOf(outcomes: Outcome[], headers: string[] | undefined): JsonSchema | undefined {
  const schemas = outcomes.map((outcome) => {
    if (typeof outcome === "object") return outcome.schema;
    return outcome === "binary" ? { format: outcome } : { type: outcome };
  });
  const [first, ...others] = new Map(schemas.map((schema) => [JSON.stringify(schema), schema])).values();
  const parts = outcomes.filter((outcome) => typeof outcome === "object");
  const body = others.length > 0 ? { anyOf: [first, ...others] } : first;
  return body && withDefinitions(headers ? withHeaders(body, headers) : body, parts, "output");
}

/** The tool is usable once the definitions have settled, and if none of `needs` has a fault. */
export function operationTool(route: Route, api: Api): { tool: Tool<unknown>; needs: Definition[] } {
  const { document, options, credentials, definitions } = api;
  const { method, path } = route;
  if (method === "TRACE") throw new Error("its reply would show the credentials to the code");
  if (method === "CONNECT") throw new Error("it opens a tunnel, which a tool cannot hold");
  const operation = (document.version === "2.0" ? readSwaggerOperation : readOperation)(document, route);
  const server = findServer(document, [route.operation, route.pathItem], options, credentials.exist);
  const inputs = inputsOf(document, route, operation, credentials);
  const fields = inputs.map((input): [Input, Definition] => [input, definitions.input.add(input.schema)]);
  const outcomes = method === "HEAD" ? [] : operation.replies.flatMap((reply) => outcomesOf(reply, api));
  const accept = acceptHeader(operation.replies);
  let inputSchema: JsonSchema | undefined;
  let outputSchema: JsonSchema | undefined;
  const tool: Tool<unknown> = {
    description: describe(route),
    annotations: annotate(method),
    get inputSchema() {
      inputSchema ??= inputSchemaOf(fields);
      return inputSchema;
    },
    get outputSchema() {
      outputSchema ??= outputSchemaOf(outcomes, options.responseHeaders);
      return outputSchema;
    },
    async execute(input, { abortSignal }) {
      if (server) return call({ method, path, server, inputs, accept }, input, api, abortSignal);
      const problem = `The OpenAPI document ${document.name} gives no full address for ${method} ${path}.`;
      throw new SpaceError("invalid_config", problem, "Set baseUrl beside its spec.");
    },
  };
  const needs = [...fields.map(([, definition]) => definition), ...outcomes.filter((one) => typeof one === "object")];
  return { tool, needs };
}
