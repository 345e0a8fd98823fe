// What a tool needs to know of an operation, whichever version the document is written in.
import { z } from "zod";
import { parse } from "../../protocol/parse.ts";
import { HEADER_NAME } from "../http/headers.ts";
import { type Document, entriesOf, type Part, partOf } from "./document.ts";
import { isJsonType } from "./media-types.ts";
import type { Fields } from "./options.ts";
import { DELIMITERS, type Style, type StyleName } from "./styles.ts";

export type Place = "path" | "query" | "querystring" | "header" | "cookie";
export type Parameter = {
  name: string;
  place: Place;
  required: boolean;
  schema: Part;
  style: Style;
  note?: string;
  content?: Content;
};
export type Content = { type: string; schema: Part; encoding?: Record<string, Style> };
export type Body = { contents: Content[]; required: boolean; note?: string };
export type Reply = { status: string; contents: Content[] };
export type Operation = { parameters: Parameter[]; body: Body | undefined; replies: Reply[] };

/** An operation as the document has it. `method` is in upper case. */
export type Route = { method: string; path: string; pathItem: Part<Fields>; operation: Part<Fields> };

const style = z.object({
  style: z.enum(Object.keys(DELIMITERS) as StyleName[]).optional(),
  explode: z.boolean().optional(),
  allowReserved: z.boolean().optional(),
});

const described = z.object({
  required: z.union([z.boolean(), z.stringbool()]).catch(false),
  description: z.string().optional().catch(undefined),
});

const parameter = described.extend({
  ...style.shape,
  name: z.union([z.string().min(1), z.number().transform(String)], "expected a name"),
  in: z.enum(["path", "query", "querystring", "header", "cookie"]),
});

const encoding = z.record(z.string(), style.extend({ contentType: z.string().optional() })).optional();

const check = <Schema extends z.ZodType>(schema: Schema, { value, at }: Part): z.output<Schema> =>
  parse(schema, value, `object at ${at}`, "invalid_config");

export function readDescribed(part: Part): Pick<Body, "required" | "note"> {
  const { required, description } = check(described, part);
  return { required, note: description };
}

function readContents(document: Document, holder: Part): Content[] {
  return entriesOf(partOf(holder, "content")).map(([type, given]) => {
    const media = partOf(given, "$ref").value ? document.follow(given) : given;
    return { type, schema: partOf(media, "schema"), encoding: check(encoding, partOf(media, "encoding")) };
  });
}

export function readParameter(document: Document, part: Part): Parameter {
  const { name, in: place, required, description, ...style } = check(parameter, part);
  if (place === "header" && !HEADER_NAME.test(name)) throw new Error(`${part.at}/name is not a header's name`);
  const contents = readContents(document, part);
  const content = contents.find(({ type }) => isJsonType(type)) ?? contents[0];
  const schema = content?.schema ?? partOf(part, "schema");
  const own = content ? { content, style: { contentType: content.type } } : { style };
  return { name, place, required, note: description, schema, ...own };
}

/** The path's parameters and the operation's own, which replace those of the same name and place. */
export function parametersOf(document: Document, { pathItem, operation }: Route): Part<Fields>[] {
  const found = new Map<string, Part<Fields>>();
  for (const [, entry] of [pathItem, operation].flatMap((holder) => entriesOf(partOf(holder, "parameters")))) {
    const part = document.follow(entry);
    const place = String(part.value.in).trim().toLowerCase().replace("formdata", "formData");
    const key = `${place} ${part.value.name}`;
    const value = place === part.value.in ? part.value : { ...part.value, in: place };
    found.set(place === "header" ? key.toLowerCase() : key, { ...part, value });
  }
  return [...found.values()];
}

export function successesOf(document: Document, { operation }: Route): [status: string, response: Part<Fields>][] {
  return entriesOf(partOf(operation, "responses"))
    .filter(([status, { value }]) => status.startsWith("2") && value)
    .map(([status, response]) => [status, document.follow(response)]);
}

export function readOperation(document: Document, route: Route): Operation {
  const body = route.operation.value.requestBody ? document.follow(partOf(route.operation, "requestBody")) : undefined;
  return {
    parameters: parametersOf(document, route).map((part) => readParameter(document, part)),
    body: body && { ...readDescribed(body), contents: readContents(document, body) },
    replies: successesOf(document, route).map(([status, response]) => ({
      status,
      contents: readContents(document, response),
    })),
  };
}
