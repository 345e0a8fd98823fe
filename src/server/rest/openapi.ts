// The OpenAPI document, from the routes' own descriptions.
import { z } from "zod";
import { VERSION } from "../../package-files.ts";
import { problemSchema } from "../problems.ts";
import type { Route } from "./route.ts";

const PARAMETER = /:(\w+)(?:\{[^}]*\})?\??/g;
const TEXT = { type: "string" };
const JSON_TYPE = "application/json";

const IDEMPOTENCY_KEY = {
  name: "Idempotency-Key",
  in: "header",
  description: "A request that is sent again with the same key is not carried out again.",
  schema: TEXT,
};

function jsonSchema(schema: z.ZodType) {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  return rest;
}

function parametersOf({ method, path, query }: Route): object[] {
  const { properties = {}, required = [] } = query ? jsonSchema(query) : {};
  return [
    ...Array.from(path.matchAll(PARAMETER), ([, name]) => ({ name, in: "path", required: true, schema: TEXT })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: "query",
      required: required.includes(name),
      schema,
    })),
    ...(method === "POST" ? [IDEMPOTENCY_KEY] : []),
  ];
}

function contentOf(json: z.ZodType | undefined, others: string[] = []): object | undefined {
  const raw = others.map((type) => [type, { schema: type.startsWith("text/") ? TEXT : { ...TEXT, format: "binary" } }]);
  const all = json ? [[JSON_TYPE, { schema: jsonSchema(json) }], ...raw] : raw;
  return all.length > 0 ? Object.fromEntries(all) : undefined;
}

function operationOf(route: Route): object {
  const { name, summary, body, consumes, response, produces, status } = route;
  const sent = contentOf(body, consumes ? [consumes] : []);
  const content = contentOf(response, produces);
  return {
    operationId: name,
    summary,
    parameters: parametersOf(route),
    requestBody: sent && { required: !body?.safeParse({}).success, content: sent },
    responses: {
      [status ?? (content ? 200 : 204)]: { description: "Done.", content },
      default: { $ref: "#/components/responses/Problem" },
    },
  };
}

export function openApiDocument(routes: Route[]): object {
  const health = {
    operationId: "getHealth",
    summary: "Say whether the server answers",
    security: [],
    responses: { 200: { description: "It does." } },
  };
  const paths: Record<string, Record<string, object>> = { "/health": { get: health } };
  for (const route of routes) {
    const path = route.path.replace(PARAMETER, "{$1}");
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operationOf(route) };
  }
  const problem = { "application/problem+json": { schema: jsonSchema(problemSchema) } };
  return {
    openapi: "3.1.0",
    info: { title: "Agent Spaces", version: VERSION },
    servers: [{ url: "/" }],
    security: [{ apiKey: [] }],
    paths,
    components: {
      securitySchemes: { apiKey: { type: "http", scheme: "bearer" } },
      responses: { Problem: { description: "An RFC 9457 problem. Its `code` is stable.", content: problem } },
    },
  };
}
