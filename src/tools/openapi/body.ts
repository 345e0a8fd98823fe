// Chooses among the media types that an operation takes, and writes a request's body in that one.

import { randomUUID } from "node:crypto";
import { SpaceError } from "../../protocol/errors.ts";
import { isRecord } from "../../protocol/record.ts";
import { stringifyExactly, toPlain } from "../exact-json.ts";
import { HEADER_VALUE } from "../http/headers.ts";
import { fieldOf } from "../json-pointer.ts";
import { isBinary, layersOf } from "./composition.ts";
import type { Document, Part } from "./document.ts";
import { isFormType, isJsonType, isMultipartType, isTextType } from "./media-types.ts";
import type { Content } from "./operation.ts";
import { type Pair, percentEncode, queryEncoder, type Style, textOf, toPairs, verbatim, writePairs } from "./styles.ts";

export type BodyWriter = { schema: Part; write(value: unknown): { type: string; bytes: Uint8Array } };

const BYTES = "application/octet-stream";

/** A document may give a list or a range, such as `image/*`; a request needs one type. */
const oneType = (given: string | undefined, otherwise: string): string =>
  given && !/[*,]/.test(given) && HEADER_VALUE.test(given) ? given : otherwise;

const hasStyle = ({ style, explode, allowReserved }: Style): boolean =>
  (style ?? explode ?? allowReserved) !== undefined;
const itemsOf = (value: unknown): unknown[] => (Array.isArray(value) || value instanceof Set ? [...value] : [value]);

function bytesOf(value: unknown, field: string): Uint8Array {
  if (value instanceof Uint8Array) return value;
  if (typeof value === "string") return Buffer.from(value);
  throw new SpaceError("invalid_arguments", `${field} must be bytes (a Uint8Array) or text.`);
}

function fieldsOf(body: unknown, { encoding }: Content, key = "body"): [name: string, value: unknown, style: Style][] {
  const fields = toPlain(body);
  if (!isRecord(fields)) throw new SpaceError("invalid_arguments", `${key} must be an object of the form's fields.`);
  return Object.entries(fields)
    .filter(([, value]) => value != null)
    .map(([name, value]) => [name, value, fieldOf(encoding, name) ?? {}]);
}

export function formPairs(body: unknown, content: Content, key?: string): Pair[] {
  return fieldsOf(body, content, key).flatMap(([name, value, style]) => {
    if (hasStyle(style)) return toPairs(name, value, { ...style, contentType: undefined }, queryEncoder(style));
    // With no style, a list repeats its name and an object is JSON.
    return toPairs(name, isJsonType(style.contentType ?? "") ? value : itemsOf(value), style, percentEncode);
  });
}

const writeForm = (body: unknown, content: Content): Uint8Array =>
  Buffer.from(writePairs(formPairs(body, content)).join("&"));

// Not FormData: it changes the line ends of text, and makes a file of any part that has a type.
function writeMultipart(body: unknown, content: Content, document: Document, boundary: string): Uint8Array {
  const chunks: Uint8Array[] = [];
  const add = (name: string, data: unknown, type?: string, isFile = false): void => {
    const quoted = `"${name.replace(/["\\\r\n]/g, percentEncode)}"`;
    const disposition = `Content-Disposition: form-data; name=${quoted}${isFile ? `; filename=${quoted}` : ""}\r\n`;
    const head = `--${boundary}\r\n${disposition}${type ? `Content-Type: ${type}\r\n` : ""}\r\n`;
    chunks.push(Buffer.from(head), bytesOf(data, `body.${name}`), Buffer.from("\r\n"));
  };
  const layers = (schema: unknown) => layersOf(document, schema, true);
  const form = layers(content.schema.value);
  for (const [name, value, style] of fieldsOf(body, content)) {
    const own = form.flatMap(({ properties }) => layers(fieldOf(properties, name)));
    const file = [...own, ...own.flatMap(({ items }) => layers(items))].find(isBinary);
    const items = itemsOf(value);
    if (file || items.some((item) => item instanceof Uint8Array)) {
      const type = oneType(style.contentType ?? (file?.contentMediaType as string | undefined), BYTES);
      for (const item of items) add(name, item, type, true);
    } else if (hasStyle(style)) {
      for (const pair of toPairs(name, value, { ...style, contentType: undefined }, verbatim)) add(...pair);
    } else if (isJsonType(style.contentType ?? "")) {
      add(name, stringifyExactly(value), oneType(style.contentType, "application/json"));
    } else {
      const typeOf = (item: unknown): string => (typeof toPlain(item) === "object" ? "application/json" : "");
      for (const item of items) add(name, textOf(item), oneType(style.contentType, typeOf(item)));
    }
  }
  return Buffer.concat([...chunks, Buffer.from(`--${boundary}--\r\n`)]);
}

function rawWriter({ type, schema }: Content): BodyWriter {
  const rules = isTextType(type) ? { type: "string" } : { format: "binary" };
  return {
    schema: { at: schema.at, value: { ...rules, description: `Sent as it is, as ${type}.` } },
    write: (value) => ({ type: oneType(type, isTextType(type) ? "text/plain" : BYTES), bytes: bytesOf(value, "body") }),
  };
}

export function chooseBodyWriter(document: Document, contents: Content[]): BodyWriter {
  const find = (test: (type: string) => boolean): Content | undefined => contents.find(({ type }) => test(type));
  // Multipart can carry all that a form can, and files too.
  const preferred = [(type: string) => type === "application/json", isJsonType, isMultipartType, isFormType];
  const untyped = { type: "*/*", schema: { value: undefined, at: "#" } };
  const content = preferred.map(find).find(Boolean) ?? contents[0] ?? untyped;
  const { type, schema } = content;
  if (layersOf(document, schema.value).some(isBinary)) return rawWriter(content);
  if (isJsonType(type) || type === "*/*") {
    const json = oneType(type, "application/json");
    return { schema, write: (value) => ({ type: json, bytes: Buffer.from(stringifyExactly(value)) }) };
  }
  if (isFormType(type)) return { schema, write: (value) => ({ type, bytes: writeForm(value, content) }) };
  if (!isMultipartType(type)) return rawWriter(content);
  return {
    schema,
    write(value) {
      const boundary = randomUUID();
      const bytes = writeMultipart(value, content, document, boundary);
      return { type: `${oneType(type, "multipart/form-data")}; boundary=${boundary}`, bytes };
    },
  };
}
