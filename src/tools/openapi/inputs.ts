// The properties of a tool's input: an operation's parameters, and its body.
import { type BodyWriter, chooseBodyWriter } from "./body.ts";
import { layersOf } from "./composition.ts";
import type { Credentials } from "./credentials.ts";
import type { Document, Part } from "./document.ts";
import { UniqueNames } from "./names.ts";
import type { Operation, Parameter, Route } from "./operation.ts";

export type Input = { key: string; schema: Part; required: boolean; note?: string } & (
  | (Parameter & { /** Sent when the code gives nothing. */ fallback?: unknown })
  | { place: "body"; writer: BodyWriter }
);

export const PLACEHOLDER = /\{([^{}]+)\}/g;

// These frame the request, or choose the server that gets it.
const HOST_HEADERS =
  /^(host|content-(type|length)|accept-encoding|proxy-.*|transfer-encoding|connection|keep-alive|upgrade|expect|te|cookie)$/i;
// From OpenAPI 3 on, the replies and the security schemes say these, and such a parameter is to be ignored.
const IGNORED_HEADERS = /^(accept|authorization)$/i;

/** In the order of the path, which is also the truth about which ones there are. */
function pathParameters({ path, operation }: Route, declared: Parameter[]): Parameter[] {
  const byName = new Map(declared.filter(({ place }) => place === "path").map((found) => [found.name, found]));
  const names = new Set([...path.matchAll(PLACEHOLDER)].map(([, name = ""]) => name));
  const schema = { value: { type: ["string", "number"] }, at: operation.at };
  return [...names].map((name) => ({ name, place: "path", schema, style: {}, ...byName.get(name), required: true }));
}

function bodyInput(document: Document, { method }: Route, { body }: Operation): Input[] {
  // Before 3.1 the body of a GET is to be ignored, but an API that requires one does read it.
  const isIgnored = (method === "GET" || method === "HEAD") && document.version !== "3.1" && !body?.required;
  if (!body || isIgnored) return [];
  const writer = chooseBodyWriter(document, body.contents);
  return [{ key: "body", place: "body", writer, schema: writer.schema, required: body.required, note: body.note }];
}

/** In the order in which code may pass them by position: the path's, other required ones, the body, the rest. */
export function inputsOf(document: Document, route: Route, operation: Operation, credentials: Credentials): Input[] {
  const isForHost = (header: string): boolean =>
    HOST_HEADERS.test(header) || (document.version !== "2.0" && IGNORED_HEADERS.test(header));
  const isForCode = ({ place, name }: Parameter): boolean =>
    place !== "path" && !credentials.owns(place, name) && !(place === "header" && isForHost(name));
  const inPath = pathParameters(route, operation.parameters);
  const parameters = [...inPath, ...operation.parameters.filter(isForCode)];
  const body = bodyInput(document, route, operation);
  const keys = new UniqueNames();
  if (body.length > 0) keys.claim("body");
  // Every name that is free is given out before any is made up.
  const ownKeys = parameters.map(({ name }) => (keys.has(name) ? undefined : keys.claim(name)));
  const inputs = parameters.map((parameter, index): Input => {
    const { name, place, required, schema } = parameter;
    const key = ownKeys[index] ?? keys.claim(`${name}_${place}`);
    // A default is what the server assumes, so it need not be sent. But a version header often must be.
    const isSent = place === "header" || (required && place !== "path");
    const fallback = isSent
      ? layersOf(document, schema.value).find((layer) => layer.default != null)?.default
      : undefined;
    return { ...parameter, key, fallback, required: required && fallback === undefined };
  });
  return [...inputs.filter(({ required }) => required), ...body, ...inputs.filter(({ required }) => !required)];
}
