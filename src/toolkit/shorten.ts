// What is too large for a model goes to a file in the space, and the model gets a sample and the path.
import { messageOf } from "../protocol/errors.ts";
import { isRecord } from "../protocol/record.ts";

/** In characters, for each part of an answer. */
export const MAX_LENGTH = 10_000;
const SAMPLE_LENGTH = 1200;

/** Never rejects. Gives the words for a model: "saved in PATH", or why not. */
export type Save = (name: string, content: string | Uint8Array) => Promise<string>;

export function saveIn(files: { write(path: string, content: string | Uint8Array): Promise<void> }, folders: string[]) {
  const save: Save = async (name, content) => {
    // Random, since a fork or a second toolkit shares the folder. No run of digits, which could pass for a phone number.
    const prefix = Array.from(crypto.getRandomValues(new Uint8Array(7)), (byte) => "abcdefghijklmnop"[byte % 16]);
    let cause = "every folder is a mount";
    for (const folder of folders) {
      const path = `${folder}/${prefix.join("")}-${name}`;
      try {
        await files.write(path, content);
        return `saved in ${path}`;
      } catch (error) {
        cause = messageOf(error);
      }
    }
    return `not saved (${cause})`;
  };
  return save;
}

/** Providers refuse half of a surrogate pair, which a cut can leave. */
export const wellFormed = (text: string): string => text.replace(/\p{Surrogate}/gu, "\uFFFD");

/** The end is kept too, since that is where a failure shows. */
const ends = (text: string): string =>
  wellFormed(`${text.slice(0, SAMPLE_LENGTH)}\n…\n${text.slice(-SAMPLE_LENGTH / 2)}`);

export async function shortenText(text: string, save: Save, maxLength = MAX_LENGTH): Promise<string> {
  if (text.length <= Math.max(maxLength, 2 * SAMPLE_LENGTH)) return text;
  let lines = 1;
  for (let at = text.indexOf("\n"); at >= 0 && at < text.length - 1; at = text.indexOf("\n", at + 1)) lines++;
  const size = `${text.length} characters in ${lines} ${lines === 1 ? "line" : "lines"}`;
  return `[Too large to show: ${size}, ${await save("text.txt", text)}. Its start and end:]\n${ends(text)}`;
}

const MAX_KEYS = 25;

/** So many of a list's items are looked at, from its start to its end. */
const SURVEYED = 50;

const survey = (items: unknown[]): unknown[] =>
  items.filter((_, at) => at % Math.ceil(items.length / SURVEYED) === 0 || at < SURVEYED || at === items.length - 1);

function shapeOfLists(lists: unknown[][], depth: number): string {
  const size = lists.every(({ length }) => length === lists[0]?.length) ? `(${lists[0]?.length})` : "";
  const items = survey(lists.flatMap(survey));
  return `Array${size}${items.length > 0 && depth > 0 ? ` of ${shapeOf(items, depth - 1)}` : ""}`;
}

function shapeOfRecords(records: Record<string, unknown>[], depth: number): string {
  if (depth === 0) return "{…}";
  const keys = [...new Set(records.flatMap(Object.keys))];
  // So many keys are data, and a few show the pattern.
  const shown = keys.slice(0, keys.length > 4 * MAX_KEYS ? 2 : MAX_KEYS);
  const fields = shown.map((key) => {
    const values = records.filter((record) => Object.hasOwn(record, key)).map((record) => record[key]);
    return `${key.slice(0, 60)}${values.length < records.length ? "?" : ""}: ${shapeOf(values, depth - 1)}`;
  });
  return `{${[...fields, ...(keys.length > shown.length ? [`… ${keys.length} keys`] : [])].join(", ")}}`;
}

/** One type for all the values, since the first item of a list may lack a field, or have null in it. */
function shapeOf(values: unknown[], depth: number): string {
  const lists = values.filter(Array.isArray);
  const records = values.filter(isRecord);
  const shapes = new Set<string>(values.map((value) => (value === null ? "null" : typeof value)));
  shapes.delete("object");
  if (records.length > 0) shapes.add(shapeOfRecords(records, depth));
  if (lists.length > 0) shapes.add(shapeOfLists(lists, depth));
  return [...shapes].join(" | ");
}

function sampleOf(value: unknown, depth: number): unknown {
  if (typeof value === "string") return value.length > 100 ? `${value.slice(0, 100)}…` : value;
  if (typeof value !== "object" || value === null) return value;
  if (depth === 0) return "…";
  if (Array.isArray(value))
    return [...value.slice(0, 2).map((item) => sampleOf(item, depth - 1)), ...(value.length > 2 ? ["…"] : [])];
  const keys = Object.keys(value).slice(0, MAX_KEYS);
  return Object.fromEntries(keys.map((key) => [key, sampleOf(Reflect.get(value, key), depth - 1)]));
}

/** The deepest view that fits. */
function deepest(view: (depth: number) => string): string {
  let text = "";
  for (let depth = 5; depth > 0; depth--) {
    text = view(depth);
    if (text.length <= SAMPLE_LENGTH) return text;
  }
  return `${text.slice(0, SAMPLE_LENGTH)}…`;
}

export async function shortenJson(json: string, save: Save): Promise<string> {
  if (json.length <= MAX_LENGTH) return json;
  const value: unknown = JSON.parse(json);
  return [
    `[Too large to show: ${json.length} characters of JSON, ${await save("result.json", json)}. Narrow it down in code.]`,
    `Shape: ${deepest((depth) => shapeOf([value], depth))}`,
    `Sample: ${deepest((depth) => JSON.stringify(sampleOf(value, depth)))}`,
  ].join("\n");
}
