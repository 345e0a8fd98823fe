// From the envelope of a tool's result to the data that code receives. docs/mcp.md states the rule.
import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../../protocol/record.ts";
import { mayHoldLongInteger, parseExactly } from "../exact-json.ts";
import { ToolFailure } from "../source.ts";
import { type Output, WRAPPER_KEYS } from "./output.ts";

type Block = Record<string, unknown>;

const isText = (block: Block): block is { text: string } => block.type === "text" && typeof block.text === "string";

function parseText(text: string): unknown {
  // A failed parse would cost more than all else that we do for a call.
  if (!/^\s*(?:[[{"\d-]|true|false|null)/.test(text)) return text;
  try {
    const value = parseExactly(text);
    // By itself, "1.10" or a long run of digits is more likely a version or an id than a quantity.
    const isAltered = typeof value === "bigint" || (typeof value === "number" && String(value) !== text.trim());
    return isAltered ? text : value;
  } catch {
    return text;
  }
}

function fromTexts(texts: string[], { schema }: Output): unknown {
  if (schema?.type === "string") return texts.join("\n");
  const values = texts.map(parseText);
  if (values.length <= 1) return values[0] ?? null;
  return values.every((value) => typeof value === "object") ? values : texts.join("\n");
}

function repeats(text: string | undefined, value: unknown): text is string {
  try {
    return text !== undefined && isDeepStrictEqual(JSON.parse(text), value);
  } catch {
    return false;
  }
}

function fromStructured(structured: unknown, texts: string[], { schema, wrapper }: Output): unknown {
  const [text] = texts;
  let value = structured;
  if (isRecord(structured)) {
    const [key = "", other] = Object.keys(structured);
    const inner = structured[key];
    // With no schema to tell, the proof of a wrapper is that the text repeats only what is inside.
    const isProved = () => !schema && WRAPPER_KEYS.includes(key) && (text === inner || repeats(text, inner));
    if (other === undefined && (key === wrapper || isProved())) value = inner;
  }
  if (typeof value === "string" || !texts.some(mayHoldLongInteger)) return value;
  // Long integers were rounded when the message was read, but the text that repeats them has every digit.
  const exact = [text, `[${texts.join()}]`].find((candidate) => repeats(candidate, value));
  return exact === undefined ? value : parseExactly(exact);
}

const identityOf = ({ type, data, uri, resource }: Block): unknown[] => [type, data, uri, Object(resource).uri];

function withAttachments(value: unknown, media: Block[]): unknown {
  const held = [value].flat().filter(isRecord).map(identityOf);
  const attachments = media.filter((block) => !held.some((other) => isDeepStrictEqual(other, identityOf(block))));
  if (attachments.length === 0) return value;
  return isRecord(value) && !("attachments" in value) ? { ...value, attachments } : { value, attachments };
}

export function toData(result: unknown, output: Output): unknown {
  const { content, structuredContent: structured, isError } = result as Record<string, unknown>;
  const blocks = Array.isArray(content) ? content.filter(isRecord) : [];
  const texts = blocks.filter(isText).map(({ text }) => text);
  const hasStructured = structured !== undefined && structured !== null;
  if (isError) {
    const fallback = hasStructured ? JSON.stringify(structured) : "The tool failed and gave no reason.";
    throw new ToolFailure(texts.join("\n") || fallback, hasStructured ? { data: structured } : {});
  }
  const hasMedia = texts.length < blocks.length;
  if (!hasStructured) return hasMedia ? blocks : fromTexts(texts, output);
  const value = fromStructured(structured, texts, output);
  if (!hasMedia) return value;
  return withAttachments(
    value,
    blocks.filter((block) => !isText(block)),
  );
}
