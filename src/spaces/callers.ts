// Serves what guest programs ask of the host: tool calls, the tools' names, and the rewrite of a module.
import { callTool, type Grant } from "../gate/call-tool.ts";
import { Ledger } from "../gate/ledger.ts";
import { SpaceError } from "../protocol/errors.ts";
import { type Frame, MAX_BODY_BYTES } from "../protocol/frames.ts";
import { MAX_REWRITE_BYTES } from "../protocol/layout.ts";
import type { CallArguments, GuestMessage } from "../protocol/messages.ts";
import type { ActiveRun } from "./active-run.ts";
import { type Connection, readValue } from "./connection.ts";
import { loadRewriter } from "./rewriter.ts";
import { noteCall } from "./stay-awake.ts";

type Message<Type> = Extract<GuestMessage, { type: Type }>;

/** Past either, a space's further calls wait for earlier ones. */
const MAX_OPEN_CALLS = 1024;
const MAX_OPEN_BYTES = 2 * MAX_BODY_BYTES;
const REMEMBERED_RUNS = 1000;

/** A tool that merges its input into another object would set that object's prototype. */
function refusePrototypeKeys(value: unknown): void {
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return;
  if (Object.hasOwn(value, "__proto__"))
    throw new SpaceError("invalid_arguments", 'A key named "__proto__" cannot be sent to a tool. Rename it.');
  for (const item of Symbol.iterator in value ? (value as Iterable<unknown>) : Object.values(value))
    refusePrototypeKeys(item);
}

function readArguments(frame: Frame): CallArguments {
  const args = readValue(frame);
  const [values, keywords = {}] = Array.isArray(args) ? args : [];
  if (!Array.isArray(values) || keywords?.constructor === Array || Object(keywords) !== keywords) {
    throw new SpaceError("invalid_arguments", "The call's arguments are malformed.");
  }
  // Nearly no call has the word, however it is escaped, so nearly none is walked.
  if (/__proto__|\\u00/.test(frame.json ?? "")) refusePrototypeKeys(args);
  return args as CallArguments;
}

export class Callers {
  readonly #grant: Grant;
  readonly #active: ReadonlyMap<string, ActiveRun>;
  readonly #ledgers = new Map<string, Ledger>();
  /** For calls that name no run that is remembered. */
  readonly #orphans: Ledger;
  #openCalls = 0;
  #openBytes = 0;
  readonly #releases: (() => void)[] = [];
  #rewrites: Promise<unknown> = Promise.resolve();

  constructor(grant: Grant, active: ReadonlyMap<string, ActiveRun>, toolCalls: number) {
    this.#grant = grant;
    this.#active = active;
    this.#orphans = new Ledger("call", toolCalls);
    this.#orphans.takeRecords();
  }

  /** Keeps an ended run's ledger, for what the run left in the background. */
  remember(ledger: Ledger): void {
    this.#ledgers.set(ledger.runId, ledger);
    if (this.#ledgers.size <= REMEMBERED_RUNS) return;
    for (const [id, old] of this.#ledgers) if (!old.busy && this.#ledgers.delete(id)) break;
  }

  stop(reason: string): void {
    for (const ledger of [this.#orphans, ...this.#ledgers.values()]) ledger.stop(reason);
  }

  /** The shell's `tool` prints a result for other commands to read, so what a tool logs goes to the run instead. */
  serve(connection: Connection, logsToRun: boolean): void {
    connection.onMessage = (message, frame) => {
      if (message.type === "call") this.#call(connection, message, frame, logsToRun);
      else if (message.type === "names") connection.send({ type: "reply", id: message.id }, this.#grant.catalog.names);
      else if (message.type === "rewrite") this.#rewrite(connection, message, frame);
      else throw new Error(`a program sent "${message.type}"`);
    };
  }

  #call(connection: Connection, { id, name, run = "" }: Message<"call">, frame: Frame, logsToRun: boolean): void {
    noteCall();
    const active = this.#active.get(run);
    const bytes = frame.size;
    this.#openCalls++;
    this.#openBytes += bytes;
    if (this.#isFull) this.#releases.push(connection.hold());
    callTool(this.#grant, {
      name,
      ledger: active?.ledger ?? this.#ledgers.get(run) ?? this.#orphans,
      readArguments: () => readArguments(frame),
      log: (text) =>
        logsToRun ? active?.write("stdout", Buffer.from(`${text}\n`)) : connection.send({ type: "log" }, String(text)),
      resolve: (value) => {
        connection.send({ type: "reply", id }, value);
        this.#closeCall(bytes);
      },
      reject: ({ code, message }) => {
        connection.send({ type: "reply", id, error: code }, message);
        this.#closeCall(bytes);
      },
    });
  }

  get #isFull(): boolean {
    return this.#openCalls >= MAX_OPEN_CALLS || this.#openBytes >= MAX_OPEN_BYTES;
  }

  #closeCall(bytes: number): void {
    this.#openCalls--;
    this.#openBytes -= bytes;
    if (!this.#isFull) for (const release of this.#releases.splice(0)) setImmediate(release);
  }

  /** One at a time, with a rest after a slow one, so that a guest cannot keep the host's thread parsing. */
  #rewrite(connection: Connection, { id, path }: Message<"rewrite">, frame: Frame): void {
    const source = frame.size <= 2 * MAX_REWRITE_BYTES && readValue(frame);
    const release = connection.hold();
    this.#rewrites = this.#rewrites.then(async () => {
      const { rewriteModule } = await loadRewriter();
      const started = performance.now();
      const isWanted = typeof source === "string" && connection.isOpen;
      connection.send(
        { type: "reply", id },
        isWanted ? rewriteModule(source, path, this.#grant.catalog.has) : undefined,
      );
      release();
      const took = performance.now() - started;
      if (took > 50) await new Promise((resolve) => setTimeout(resolve, took * 4).unref());
    });
  }
}
