// A space's audit trail: what is recorded of each thing that happens.
import type { CallEvent, Happening, HistoryEvent, RunEvent } from "../../protocol/history.ts";
import type { HistoryQuery } from "../../protocol/queries.ts";
import type { Run } from "../../protocol/run.ts";
import type { Skill } from "../../protocol/skills.ts";
import type { Tally } from "../pii/personal-data.ts";
import { Shield } from "../shield/shield.ts";
import { type Entry, readEntry, Shelves } from "./history-shelves.ts";

/** About what an entry takes besides its texts. */
const ENTRY_BYTES = 200;
/** A longer input is kept as the start of its JSON. */
const INPUT_LENGTH = { call: 2048, decision: 64 * 1024 };
const CODE_LENGTH = 16 * 1024;
const NAME_LENGTH = 200;
const QUERY_LENGTH = 500;
const FOUND_TOOLS = 20;
const RUN_TOOLS = 20;
const SKILL_TOOLS = 100;
/** A call can be a hit for so many of the latest searches that have had none. */
const OPEN_SEARCHES = 10;
/** No secret or personal value is longer, so one that a cut would split is whole within this much more. */
const CUT_MARGIN = 64 * 1024;
const NO_SHIELD = new Shield();

function textLength(event: Happening): number {
  if (event.type !== "call" && event.type !== "run") return JSON.stringify(event).length;
  return (event.type === "call" ? event.tool : event.code).length + (event.error?.message.length ?? 0);
}

/** A run's own event says this, since it outlasts those of its calls where they are many. */
function calledIn(calls: Run["calls"]): Pick<RunEvent, "tools" | "failedCalls"> {
  const tools = new Set<string>();
  let failedCalls = 0;
  for (const { tool, ok } of calls) {
    if (!ok) failedCalls++;
    else if (tools.size < RUN_TOOLS) tools.add(tool);
  }
  return calls.length > 0 ? { tools: [...tools], failedCalls } : {};
}

export class History {
  readonly source: Entry["source"];
  readonly shelves = new Shelves();
  /** Runs whose events are not recorded. */
  readonly ignored = new Set<string>();
  onRecord: ((entry: Entry) => void) | undefined;
  /** Grows with each event that can change what is learned. A tenant's spaces share one. */
  revision = { count: 0 };
  #count = 0;
  /** What each open search found. */
  #searches: string[][] = [];

  constructor(spaceId: string, shield: Shield) {
    this.source = { spaceId, shield };
  }

  /** `json` is a call's arguments as the guest sent them, or the input that was decided on. */
  record(event: Happening, runId?: string, json?: string): void {
    if (this.ignored.size > 0 && this.ignored.has(runId ?? "")) return;
    if (this.#searches.length > 0 && event.type === "call") this.#noteHits(event);
    const input = json && this.cut(json, event.type === "call" ? INPUT_LENGTH.call : INPUT_LENGTH.decision);
    const bytes = ENTRY_BYTES + textLength(event) + (input?.length ?? 0);
    const entry = { order: ++this.#count, time: Date.now(), runId, event, bytes, input, source: this.source };
    this.shelves.add(entry);
    if (event.type === "call" ? event.tool !== "search_tools" : event.type === "run" || event.type === "skill")
      this.revision.count++;
    this.onRecord?.(entry);
  }

  recordRun(
    { language, code }: { language: string; code: string },
    { id, status, exitCode, duration, error, calls }: Run,
  ): void {
    const failure = error && { error: { name: this.#name(error.name), message: this.cut(error.message, 1000) } };
    this.record(
      {
        type: "run",
        language,
        code: this.cut(code, CODE_LENGTH),
        status,
        exitCode,
        duration,
        ...failure,
        ...calledIn(calls),
      },
      id,
    );
  }

  /** An empty query only lists the tools. */
  recordSearch(query: string, tools: string[]): void {
    if (!query.trim()) return;
    const found = tools.slice(0, FOUND_TOOLS);
    this.record({ type: "search", query: this.cut(query.trim(), QUERY_LENGTH), found });
    if (found.length > 0) this.#searches = [...this.#searches, found].slice(-OPEN_SEARCHES);
  }

  recordSave({ name, tools }: Skill): void {
    const calls = tools.length > 0 && { tools: tools.slice(0, SKILL_TOOLS) };
    this.record({ type: "skill", action: "save", name: this.#name(name), ...calls });
  }

  recordSkill(action: "import" | "load", name: string, runId?: string): void {
    this.record({ type: "skill", action, name: this.#name(name) }, runId);
  }

  /** Nothing is recorded if nothing was replaced. */
  recordTokens(place: string, counts: Tally, runId?: string): void {
    if (Object.keys(counts).length > 0) this.record({ type: "tokenization", in: place, counts: { ...counts } }, runId);
  }

  /** As history shows it. */
  codeOf(code: string): string {
    return this.source.shield.textsToModel(this.cut(code, CODE_LENGTH));
  }

  /** The start of a text that may be too long to keep. */
  cut(text: string, length: number): string {
    if (text.length <= length) return text;
    const start = this.source.shield.textsToModel(text.slice(0, length + CUT_MARGIN)).slice(0, length);
    // Through bytes, since a slice keeps all of its text alive.
    return Buffer.from(`${start}…`).toString();
  }

  /** Oldest first. */
  list({ after, limit = Infinity, runId }: HistoryQuery = {}): HistoryEvent[] {
    const wanted = this.shelves.page({ after, runId });
    const page = after === undefined ? wanted.slice(-limit) : wanted.slice(0, limit);
    const isWhole = !after && page.length === wanted.length;
    return [...(isWhole ? this.shelves.gaps() : []), ...page.map(readEntry)];
  }

  /** Hands its events over to a store. A request's outcome is filled in later, so one stays for up to `patience`. */
  take(patience: number): HistoryEvent[] {
    const [events, entries] = [this.shelves.gaps(), this.shelves.page()];
    const due = Date.now() - patience;
    this.shelves.clear();
    for (const entry of entries) {
      const { event, time } = entry;
      if (event.type !== "request" || event.status || event.reason || time <= due) events.push(readEntry(entry));
      else this.shelves.add(entry);
    }
    return events;
  }

  /** A copy that holds nothing of the space's secrets and personal data. */
  redacted(entry: Entry): Entry {
    const { id: _, time: __, runId: ___, ...event } = readEntry(entry);
    const source = { spaceId: this.source.spaceId, shield: NO_SHIELD };
    return { ...entry, event: event as Happening, input: undefined, source };
  }

  /** A name that a program chose goes into rollups, so it is redacted at once. */
  #name(name: string): string {
    return this.source.shield.textsToModel(this.cut(name, NAME_LENGTH));
  }

  #noteHits(call: CallEvent): void {
    // The call that makes a search ends after it, and may be among its results.
    if (call.tool === "search_tools" || !this.#searches.some((found) => found.includes(call.tool))) return;
    const open = this.#searches.filter((found) => !found.includes(call.tool));
    call.searchHits = this.#searches.length - open.length;
    this.#searches = open;
  }
}
