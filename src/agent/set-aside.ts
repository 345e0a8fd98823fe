// Moves results out of a conversation and into workspace files, leaving a note of where each is.
import type { ModelMessage, ToolResultPart } from "ai";
import { z } from "zod";
import { eventSchema, type SpaceEvent } from "../protocol/operations.ts";
import type { Space } from "../spaces/interface.ts";
import { wellFormed } from "../toolkit/shorten.ts";
import { imagesOf, textOf } from "./images.ts";

const MAX_FILE = 50_000;
/** What stays of an old result. */
const REMINDER = 60;
/** A note is no shorter than this. */
const NOTE = 200;

const eventsSchema = z.array(eventSchema);

/** Rejects unless the content is safe in a file. */
async function save(space: Space, name: string, content: string | Uint8Array): Promise<string> {
  const words = await space.toolkit().save(name, content);
  if (!words.startsWith("saved")) throw new Error(words);
  return words;
}

async function toNote(space: Space, text: string): Promise<string> {
  if (text.length <= NOTE + 2 * REMINDER) return text;
  const note = `[To make room, these ${text.length} characters were ${await save(space, "earlier.txt", text)}]`;
  return wellFormed(`${text.slice(0, REMINDER)}\n${note}\n${text.slice(-REMINDER)}`);
}

async function mapTexts(event: SpaceEvent, change: (text: string) => Promise<string>): Promise<SpaceEvent> {
  if (event.type === "readFile" && event.content) return { ...event, content: await change(event.content) };
  if (event.type !== "shell") return event;
  return { ...event, stdout: await change(event.stdout), stderr: await change(event.stderr) };
}

/** A new event, at a size that a model can read. */
export const fitEvent = (space: Space, event: SpaceEvent): Promise<SpaceEvent> =>
  mapTexts(event, (text) => space.toolkit().shorten(text, event.type === "readFile" ? MAX_FILE : undefined));

export function eventsIn(text: string): SpaceEvent[] | undefined {
  try {
    return text.startsWith('[{"') ? eventsSchema.parse(JSON.parse(text)) : undefined;
  } catch {
    // The user's own text, which only looks like events.
    return undefined;
  }
}

async function setAsideEvents(space: Space, text: string): Promise<string> {
  const events = text.length > NOTE && eventsIn(text);
  if (!events) return text;
  const short = await Promise.all(events.map((event) => mapTexts(event, (part) => toNote(space, part))));
  return JSON.stringify(short).length < text.length ? JSON.stringify(short) : text;
}

async function setAsideResult(space: Space, part: ToolResultPart): Promise<ToolResultPart> {
  const text = textOf(part.output);
  let value = await toNote(space, text);
  for (const { data, mediaType } of imagesOf(part.output)) {
    const extension = /\/(\w+)/.exec(mediaType)?.[1] ?? "bin";
    value += `\n[An image was ${await save(space, `image.${extension}`, Buffer.from(data, "base64"))}]`;
  }
  if (value === text) return part;
  return { ...part, output: { type: part.output.type.startsWith("error") ? "error-text" : "text", value } };
}

/** Calls, reasoning and the user's words are left as they are. */
export async function setAside(space: Space, message: ModelMessage): Promise<ModelMessage> {
  if (message.role === "tool") {
    const parts = message.content.map((part) => (part.type === "tool-result" ? setAsideResult(space, part) : part));
    return { ...message, content: await Promise.all(parts) };
  }
  if (message.role !== "user") return message;
  if (typeof message.content === "string") return { ...message, content: await setAsideEvents(space, message.content) };
  const parts = message.content.map(async (part) =>
    part.type === "text" ? { ...part, text: await setAsideEvents(space, part.text) } : part,
  );
  return { ...message, content: await Promise.all(parts) };
}
