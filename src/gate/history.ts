// A space's audit trail, in bounded memory. Recording is on a call's path, so redacting waits until it is read.
import type { Happening, HistoryEvent } from "../protocol/history.ts";

export type Redact = (event: Happening) => Happening;

type Entry = { order: number; time: number; runId: string | undefined; event: Happening; bytes: number };

/** For each type, so that a flood of calls cannot push out the runs and decisions. */
const BYTES_PER_TYPE = 4 * 1024 * 1024;
/** About what an entry takes besides its texts. */
const ENTRY_BYTES = 200;

/** The latest events of one type. */
class Shelf {
  entries: Entry[] = [];
  dropped = 0;
  #bytes = 0;

  add(entry: Entry): void {
    this.entries.push(entry);
    this.#bytes += entry.bytes;
    if (this.#bytes <= BYTES_PER_TYPE) return;
    // A quarter at a time, so that each event is moved only a few times.
    let count = 0;
    while (this.#bytes > BYTES_PER_TYPE * 0.75) this.#bytes -= (this.entries[count++] as Entry).bytes;
    this.entries = this.entries.slice(count);
    this.dropped += count;
  }
}

function textLength(event: Happening): number {
  switch (event.type) {
    case "call":
      return event.tool.length + (event.input?.length ?? 0) + (event.error?.message.length ?? 0);
    case "run":
      return event.code.length + (event.error?.message.length ?? 0);
    default:
      return JSON.stringify(event).length;
  }
}

export class History {
  readonly #redact: Redact;
  readonly #shelves: Partial<Record<Happening["type"], Shelf>> = {};
  #count = 0;

  constructor(redact: Redact) {
    this.#redact = redact;
  }

  record(event: Happening, runId?: string): void {
    const shelf = this.#shelves[event.type] ?? new Shelf();
    this.#shelves[event.type] = shelf;
    shelf.add({ order: this.#count++, time: Date.now(), runId, event, bytes: ENTRY_BYTES + textLength(event) });
  }

  /** Oldest first. */
  list(): HistoryEvent[] {
    const shelves = Object.entries(this.#shelves) as [Happening["type"], Shelf][];
    const gaps = shelves
      .filter(([, { dropped }]) => dropped > 0)
      .map(
        ([of, { dropped, entries }]) => ({ type: "dropped", of, count: dropped, time: entries[0]?.time ?? 0 }) as const,
      );
    const events = shelves
      .flatMap(([, { entries }]) => entries)
      .sort((a, b) => a.order - b.order)
      .map(({ event, time, runId }) => ({ ...this.#redact(event), time, ...(runId && { runId }) }));
    return [...gaps, ...events];
  }
}
