// Events in bounded memory. Recording is on a call's path, so redacting waits until they are read.
import type { EventType, Happening, HistoryEvent } from "../../protocol/history.ts";
import type { CallArguments } from "../../protocol/messages.ts";
import { copyValue, decodeValue } from "../../protocol/values.ts";
import type { Shield } from "../shield/shield.ts";

export type Entry = {
  order: number;
  time: number;
  runId: string | undefined;
  event: Happening;
  /** About what it takes of memory. */
  bytes: number;
  input: string | undefined;
  /** Its space, and what redacts it. */
  source: { spaceId: string; shield: Shield };
};

type PageQuery = { types?: readonly EventType[]; runId?: string; after?: number; limit?: number };

/** For each type, so that a flood of calls cannot push out the runs and decisions. */
const BYTES_PER_TYPE = 4 * 1024 * 1024;

/** The latest events of one type. */
class Shelf {
  entries: Entry[] = [];
  dropped = 0;
  bytes = 0;

  add(entry: Entry): void {
    this.entries.push(entry);
    this.bytes += entry.bytes;
    if (this.bytes <= BYTES_PER_TYPE) return;
    // A quarter at a time, so that each event is moved only a few times.
    let count = 0;
    while (this.bytes > BYTES_PER_TYPE * 0.75) this.bytes -= (this.entries[count++] as Entry).bytes;
    this.entries = this.entries.slice(count);
    this.dropped += count;
  }
}

export class Shelves {
  readonly #shelves = new Map<Happening["type"], Shelf>();

  get isEmpty(): boolean {
    return this.#shelves.size === 0;
  }

  add(entry: Entry): void {
    const { type } = entry.event;
    (this.#shelves.get(type) ?? (this.#shelves.set(type, new Shelf()).get(type) as Shelf)).add(entry);
  }

  /** Oldest first: those that follow `after`, or else the latest. */
  page({ types, runId, after, limit = Infinity }: PageQuery = {}): Entry[] {
    const cut = (entries: Entry[]): Entry[] => (after === undefined ? entries.slice(-limit) : entries.slice(0, limit));
    const isWanted = (entry: Entry): boolean => entry.runId === (runId ?? entry.runId);
    // From the end, since every search asks for the few that are new.
    const later = (entries: Entry[]): Entry[] =>
      entries.slice(entries.findLastIndex(({ order }) => order <= (after ?? 0)) + 1);
    const shelves = [...this.#shelves].filter(([type]) => types?.includes(type) ?? true);
    return cut(
      shelves.flatMap(([, { entries }]) => cut(later(entries).filter(isWanted))).sort((a, b) => a.order - b.order),
    );
  }

  /** What stands for the events that did not fit. */
  gaps(): HistoryEvent[] {
    return [...this.#shelves]
      .filter(([, { dropped }]) => dropped > 0)
      .map(([of, { dropped, entries }]) => ({
        id: 0,
        type: "dropped",
        of,
        count: dropped,
        time: entries[0]?.time ?? Date.now(),
      }));
  }

  replace(change: (entry: Entry) => Entry): void {
    for (const shelf of this.#shelves.values()) shelf.entries = shelf.entries.map(change);
  }

  /** Keeps the latest `most` of each type that are not from before `cutoff`, and those of the `spared` runs. */
  prune(cutoff: number, most: number, spared: () => string[]): void {
    for (const shelf of this.#shelves.values()) {
      const excess = shelf.entries.length - most;
      if (excess <= 0 && (shelf.entries[0]?.time ?? cutoff) >= cutoff) continue;
      const runs = new Set<string | undefined>(spared());
      shelf.entries = shelf.entries.filter(
        ({ time, runId }, at) => (at >= excess && time >= cutoff) || runs.has(runId),
      );
      shelf.bytes = shelf.entries.reduce((sum, { bytes }) => sum + bytes, 0);
    }
  }

  clear(): void {
    this.#shelves.clear();
  }
}

/** A call's arguments as their reader would write them: the one object, or else the values in order. */
export function asWritten([values, keywords]: CallArguments): unknown {
  const given = keywords ? [...values, keywords] : values;
  return given.length > 1 ? given : given[0];
}

function readInput({ event, input = "" }: Entry): unknown {
  try {
    const value = decodeValue({ json: input, tagged: input.includes('"$type"') });
    return event.type === "call" ? asWritten(value as CallArguments) : value;
  } catch {
    return input; // It was cut, or its call was refused as malformed.
  }
}

export function readEntry(entry: Entry): HistoryEvent {
  const { event, order: id, time, runId } = entry;
  const { shield } = entry.source;
  const input = entry.input && shield.toModel(readInput(entry));
  // Its reader may change what it gets. Most events are calls that succeeded, which have no part to copy.
  const isFlat = event.type === "call" && event.ok;
  const redacted = shield.isIdle ? (isFlat ? event : (copyValue(event) as Happening)) : shield.textsToModel(event);
  const read: Record<string, unknown> = { id, ...redacted, type: event.type, time };
  if (runId) read.runId = runId;
  if (input !== undefined) read.input = input;
  return read as HistoryEvent;
}
