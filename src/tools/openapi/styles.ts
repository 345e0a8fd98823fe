// How a value is written in a path, a query, a header, a cookie or a form.
import { isRecord } from "../../protocol/record.ts";
import { stringifyExactly, toPlain } from "../exact-json.ts";
import { isJsonType } from "./media-types.ts";

/** What stands between a list's items, by OpenAPI's styles and Swagger's `tsv`. */
export const DELIMITERS = {
  simple: ",",
  label: ",",
  matrix: ",",
  form: ",",
  cookie: ",",
  deepObject: ",",
  spaceDelimited: " ",
  pipeDelimited: "|",
  tabDelimited: "\t",
};

export type StyleName = keyof typeof DELIMITERS;

export type Style = {
  style?: StyleName;
  explode?: boolean;
  allowReserved?: boolean;
  /** In place of a style: the value is written as this media type. */
  contentType?: string;
  /** Swagger's style for a list within a list. */
  itemStyle?: Style;
};

export type Pair = [name: string, value: string];
type Encode = (text: string) => string;

/** Leaves only what RFC 3986 calls unreserved. The buffer mends a lone surrogate, which would throw. */
export const percentEncode: Encode = (text) =>
  encodeURIComponent(Buffer.from(text).toString()).replace(
    /[!'()*]/g,
    (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`,
  );

/** Still encodes `#`, `&`, `+` and `;`, which would end or change the value. What is encoded already stays. */
const encodeAllowingReserved: Encode = (text) =>
  text.replace(/%(?![\dA-Fa-f]{2})|[^%:/?@!$'()*,=[\]]+/g, percentEncode);

export const verbatim: Encode = (text) => text;

export const queryEncoder = (style: Style): Encode => (style.allowReserved ? encodeAllowingReserved : percentEncode);

export function textOf(given: unknown): string {
  const value = toPlain(given) ?? "";
  return typeof value === "object" ? stringifyExactly(value) : String(value);
}

/** The value's entries, named if it is an object. */
function spread(given: unknown, { contentType, itemStyle }: Style): [name: string | undefined, text: string][] {
  if (contentType) return [[undefined, isJsonType(contentType) ? stringifyExactly(given) : textOf(given)]];
  const value = toPlain(given);
  if (isRecord(value))
    return Object.entries(value).flatMap(([key, item]) => (item == null ? [] : [[key, textOf(item)] as Pair]));
  const write = (item: unknown): string =>
    itemStyle && Array.isArray(item) ? join(item, itemStyle, verbatim) : textOf(item);
  return (Array.isArray(value) ? value : [value]).map((item) => [undefined, write(item)]);
}

function join(value: unknown, style: Style, encode: Encode): string {
  const delimiter = DELIMITERS[style.style ?? "form"];
  const texts = spread(value, style).flatMap(([key, text]) => (key === undefined ? [text] : [key, text]));
  return texts.map(encode).join(delimiter === "," ? delimiter : encode(delimiter));
}

function nest(name: string, given: unknown, encode: Encode): Pair[] {
  const value = toPlain(given);
  if (typeof value !== "object" || value === null) return value === undefined ? [] : [[name, encode(textOf(value))]];
  return Object.entries(value).flatMap(([key, item]) => nest(`${name}[${key}]`, item, encode));
}

/** For a query, a cookie or a form. The values are encoded, and the names are not yet. */
export function toPairs(name: string, value: unknown, style: Style, encode: Encode): Pair[] {
  if (style.style === "deepObject") return nest(name, value, encode);
  const entries = spread(value, style);
  if (style.explode ?? ["form", "cookie"].includes(style.style ?? "form"))
    return entries.map(([key, text]) => [key ?? name, encode(text)]);
  return entries.length > 0 ? [[name, join(value, style, encode)]] : [];
}

export const writePairs = (pairs: Pair[]): string[] => pairs.map(([name, value]) => `${percentEncode(name)}=${value}`);

/** For a path or a header. */
export function toText(name: string, value: unknown, style: Style, encode: Encode): string {
  if (style.style === "matrix") {
    const pairs = toPairs(name, value, style, encode);
    return pairs.map(([key, text]) => `;${encode(key)}${text && "="}${text}`).join("");
  }
  const prefix = style.style === "label" ? "." : "";
  if (!style.explode) return prefix + join(value, style, encode);
  const items = spread(value, style).map(([key, text]) => (key === undefined ? "" : `${encode(key)}=`) + encode(text));
  return prefix + items.join(prefix || ",");
}
