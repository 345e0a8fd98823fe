// Makes a schema's text safe to write into code.

const MAX_JSON_VALUES = 10_000;

/** One line, without a character that either language reads as a line's end or refuses in a source file. */
export const oneLine = (text: string): string => text.replace(/[\s\p{Cc}\p{Cs}]+/gu, " ").trim();

export function linesOf(text: string): string[] {
  return text.split("\n").map(oneLine).filter(Boolean);
}

/** Each note once, as the text of one comment. */
export function joinNotes(notes: string[]): string {
  const texts = [...new Set(notes.map(oneLine))].filter(Boolean);
  return texts
    .map((text, index) => (index === texts.length - 1 || /[.!?。]$/.test(text) ? text : `${text}.`))
    .join(" ");
}

const escapeLineEnds = (json: string): string =>
  json.replace(/[\x7f-\x9f\u2028\u2029]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** A string literal of both languages. */
export const quote = (text: string): string => escapeLineEnds(JSON.stringify(text));

/** Nothing for a value that has no JSON, or whose JSON would never end. */
export function toJson(value: unknown): string | undefined {
  let count = 0;
  try {
    const json = JSON.stringify(value, (_, part) => (++count > MAX_JSON_VALUES ? undefined : part));
    return json === undefined || count > MAX_JSON_VALUES ? undefined : escapeLineEnds(json);
  } catch {
    return undefined; // A cycle or a bigint.
  }
}

export const isPlainName = (name: string): boolean => /^[A-Za-z_]\w*$/.test(name);
