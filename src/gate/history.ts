// A space's audit trail, in bounded memory. Recording is on a call's path, so redacting waits until it is read.
import type { Happening, HistoryEvent } from "../protocol/history.ts";
import type { CallArguments } from "../protocol/messages.ts";
import type { HistoryQuery } from "../protocol/queries.ts";
import type { Run } from "../protocol/run.ts";
import { copyValue, decodeValue } from "../protocol/values.ts";
import type { Tally } from "./pii/personal-data.ts";
import type { Shield } from "./shield.ts";

type Entry = {
  order: number;
  time: number;
  runId: string | undefined;
  event: Happening;
  bytes: number;
  input?: string;
};

/** For each type, so that a flood of calls cannot push out the runs and decisions. */
const BYTES_PER_TYPE = 4 * 1024 * 1024;
/** About what an entry takes besides its texts. */
const ENTRY_BYTES = 200;
/** A longer input is kept as the start of its JSON. */
const INPUT_LENGTH = { call: 2048, decision: 64 * 1024 };
const CODE_LENGTH = 16 * 1024;
/** No secret or personal value is longer, so one that a cut would split is whole within this much more. */
const CUT_MARGIN = 64 * 1024;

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
  if (event.type !== "call" && event.type !== "run") return JSON.stringify(event).length;
  return (event.type === "call" ? event.tool : event.code).length + (event.error?.message.length ?? 0);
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

export class History {
  readonly #shield: Shield;
  #shelves: Partial<Record<Happening["type"], Shelf>> = {};
  /** Runs whose events are not recorded. */
  readonly ignored = new Set<string>();
  onRecord: (() => void) | undefined;
  #count = 0;

  constructor(shield: Shield) {
    this.#shield = shield;
  }

  /** `json` is a call's arguments as the guest sent them, or the input that was decided on. */
  record(event: Happening, runId?: string, json?: string): void {
    if (this.ignored.size > 0 && this.ignored.has(runId ?? "")) return;
    const input = json && this.cut(json, event.type === "call" ? INPUT_LENGTH.call : INPUT_LENGTH.decision);
    const bytes = ENTRY_BYTES + textLength(event) + (input?.length ?? 0);
    this.#shelfFor(event).add({ order: ++this.#count, time: Date.now(), runId, event, bytes, input });
    this.onRecord?.();
  }

  recordRun(
    { language, code }: { language: string; code: string },
    { id, status, exitCode, duration, error }: Run,
  ): void {
    const failure = error && { error: { name: error.name, message: this.cut(error.message, 1000) } };
    this.record(
      { type: "run", language, code: this.cut(code, CODE_LENGTH), status, exitCode, duration, ...failure },
      id,
    );
  }

  /** As history shows it. */
  codeOf(code: string): string {
    return this.#shield.textsToModel(this.cut(code, CODE_LENGTH));
  }

  /** Nothing is recorded if nothing was replaced. */
  recordTokens(place: string, counts: Tally, runId?: string): void {
    if (Object.keys(counts).length > 0) this.record({ type: "tokenization", in: place, counts: { ...counts } }, runId);
  }

  /** The start of a text that may be too long to keep. */
  cut(text: string, length: number): string {
    if (text.length <= length) return text;
    const start = this.#shield.textsToModel(text.slice(0, length + CUT_MARGIN)).slice(0, length);
    // Through bytes, since a slice keeps all of its text alive.
    return Buffer.from(`${start}…`).toString();
  }

  get isEmpty(): boolean {
    return Object.keys(this.#shelves).length === 0;
  }

  /** Oldest first. */
  list({ after, limit = Infinity, runId }: HistoryQuery = {}): HistoryEvent[] {
    const wanted = this.#entries().filter(
      (entry) => entry.order > (after ?? 0) && entry.runId === (runId ?? entry.runId),
    );
    const page = after === undefined ? wanted.slice(-limit) : wanted.slice(0, limit);
    const isWhole = !after && page.length === wanted.length;
    return [...(isWhole ? this.#gaps() : []), ...page.map((entry) => this.#read(entry))];
  }

  /** Hands its events over to a store. A request's outcome is filled in later, so one stays for up to `patience`. */
  take(patience: number): HistoryEvent[] {
    const [events, entries] = [this.#gaps(), this.#entries()];
    const due = Date.now() - patience;
    this.#shelves = {};
    for (const entry of entries) {
      const { event, time } = entry;
      if (event.type !== "request" || event.status || event.reason || time <= due) events.push(this.#read(entry));
      else this.#shelfFor(event).add(entry);
    }
    return events;
  }

  #shelfFor({ type }: Happening): Shelf {
    this.#shelves[type] ??= new Shelf();
    return this.#shelves[type];
  }

  #entries(): Entry[] {
    return Object.values(this.#shelves)
      .flatMap(({ entries }) => entries)
      .sort((a, b) => a.order - b.order);
  }

  #gaps(): HistoryEvent[] {
    return (Object.entries(this.#shelves) as [Happening["type"], Shelf][])
      .filter(([, { dropped }]) => dropped > 0)
      .map(([of, { dropped, entries }]) => ({
        id: 0,
        type: "dropped",
        of,
        count: dropped,
        time: entries[0]?.time ?? 0,
      }));
  }

  #read(entry: Entry): HistoryEvent {
    const { event, order: id, time, runId } = entry;
    const input = entry.input && this.#shield.toModel(readInput(entry));
    const redacted = this.#shield.isIdle ? (copyValue(event) as Happening) : this.#shield.textsToModel(event);
    return {
      id,
      ...redacted,
      type: event.type,
      time,
      ...(runId && { runId }),
      ...(input !== undefined && { input }),
    } as HistoryEvent;
  }
}
