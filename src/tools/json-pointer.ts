// JSON Pointer, by which schemas and documents name their parts.
import querystring from "node:querystring";

export const pointerTo = (at: string, key: string | number): string =>
  `${at}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`;

/** One step of a pointer in a URL. Unlike decodeURIComponent, `unescape` lets a stray % stand. */
export const decodeKey = (key: string): string => querystring.unescape(key).replaceAll("~1", "/").replaceAll("~0", "~");

export const fieldOf = (value: unknown, key: string | number): unknown =>
  typeof value === "object" && value !== null && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;

/** What a URL's fragment, without its `#`, points at. */
export function valueAt(root: unknown, fragment: string): unknown {
  const [start, ...keys] = fragment.split("/");
  return start ? undefined : keys.map(decodeKey).reduce(fieldOf, root);
}
