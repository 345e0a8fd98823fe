// Serves what guest programs ask of the host: tool calls, the tools' names, a skill's files, and the rewrite of a module.
import { callTool, type Gate } from "../../gate/call-tool.ts";
import type { Ledger } from "../../gate/ledger.ts";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import type { Frame } from "../../protocol/frames.ts";
import { MAX_REWRITE_BYTES } from "../../protocol/layout.ts";
import type { CallArguments, GuestMessage, Hello } from "../../protocol/messages.ts";
import type { KernelLanguage } from "../../protocol/options.ts";
import type { CallingSpace } from "../../tools/built-ins.ts";
import type { Entry } from "../../tools/entry.ts";
import { FOR_GUEST, type GuestSkills, SKILL_TOOLS } from "../../tools/skill-tools.ts";
import { loadRewriter } from "../runs/rewriter.ts";
import type { Runs } from "../runs/runs.ts";
import type { Budget } from "./budget.ts";
import { type Connection, readValue } from "./connection.ts";

type Message<Type> = Extract<GuestMessage, { type: Type }>;

export type SpaceFor = (ledger: Ledger, language: KernelLanguage | "bash") => CallingSpace;

/** A kernel sends concurrent calls in one write. Threads and processes each take their time to start. */
const PATIENCE = { kernel: 15, other: 120 };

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
  readonly #gate: Gate;
  readonly #runs: Runs;
  readonly #budget: Budget;
  readonly #spaceFor: SpaceFor;
  #rewrites: Promise<unknown> = Promise.resolve();

  constructor(gate: Gate, runs: Runs, budget: Budget, spaceFor: SpaceFor) {
    this.#gate = gate;
    this.#runs = runs;
    this.#budget = budget;
    this.#spaceFor = spaceFor;
  }

  serve(connection: Connection, hello: Hello): void {
    connection.onMessage = (message, frame) => {
      if (message.type === "call") this.#call(connection, message, frame, hello);
      else if (message.type === "display") this.#display(connection, message, frame);
      else if (message.type === "names")
        connection.send({ type: "reply", id: message.id }, this.#names(message.namespace));
      else if (message.type === "rewrite") this.#rewrite(connection, message, frame);
      else if (message.type === "skill") this.#skill(connection, message);
      else throw new Error(`a program sent "${message.type}"`);
    };
  }

  #call(
    connection: Connection,
    { id, name, run = "", skill }: Message<"call">,
    frame: Frame,
    { role, language }: Hello,
  ): void {
    const ledger = this.#runs.ledgerFor(run);
    let isCounted = true;
    const release = (): void => {
      if (isCounted) this.#budget.addOpen(-1, frame.size);
      isCounted = false;
    };
    this.#budget.addOpen(1, frame.size);
    callTool(this.#gate, {
      name,
      ledger,
      sent: frame,
      patience: role === "service" ? PATIENCE.kernel : PATIENCE.other,
      space: () => this.#spaceFor(ledger, role === "command" ? "bash" : (language ?? "typescript")),
      authorship: (entry) => this.#skills.authorshipOf(entry, skill),
      readArguments: () => readArguments(frame),
      // The shell's `tool` prints a result for other commands to read, so what a tool logs goes to the run instead.
      log: (text) =>
        role === "command"
          ? this.#runs.find(run)?.write("stdout", Buffer.from(`${text}\n`))
          : connection.send({ type: "log" }, text),
      setAside: release,
      resolve: (value) => {
        const isOfSkills = SKILL_TOOLS.has(name) && this.#gate.catalog.peek(name)?.isBuiltIn;
        const bytes = connection.send(isOfSkills ? { type: "reply", id, skills: true } : { type: "reply", id }, value);
        release();
        return bytes;
      },
      reject: (code, failure) => {
        connection.send({ type: "reply", id, error: code }, failure);
        release();
      },
    });
  }

  /** What a nested run displays belongs to the outer one, and what an ended run does is dropped. */
  #display(connection: Connection, { id, run }: Message<"display">, frame: Frame): void {
    try {
      this.#runs.find(this.#runs.ledgerFor(run).rootId)?.outputs.add(readValue(frame));
      connection.send({ type: "reply", id });
    } catch (error) {
      connection.send({ type: "reply", id, error: "invalid_value" }, { message: messageOf(error) });
    }
  }

  /** What to define, or else the members to list of a namespace, or of `tools` for "". */
  #names(namespace: string | undefined): unknown {
    const { catalog } = this.#gate;
    if (namespace === undefined) return catalog.names;
    if (namespace === "") {
      const { functions, namespaces, aliases } = catalog.names;
      const isPermitted = (entry: Entry | undefined): boolean => !entry || catalog.permits(entry);
      return [...functions, ...namespaces, ...Object.keys(aliases)].filter((name) => isPermitted(catalog.peek(name)));
    }
    return (
      catalog.namespaceOf(`${namespace}.`)?.members.entries.map(({ identifier }) => identifier.split(".")[1]) ?? []
    );
  }

  get #skills(): GuestSkills {
    return this.#spaceFor(this.#runs.ledgerFor(""), "typescript").skills[FOR_GUEST];
  }

  /** An import is no tool call, but what a policy says of `load_skill` holds for it too. */
  #skill(connection: Connection, { id, name, withFiles, isImport }: Message<"skill">): void {
    const release = connection.hold();
    const answer = async (): Promise<void> => {
      try {
        const entry = this.#gate.catalog.find("load_skill");
        // The guest then gets the files by calling that tool, which waits for the approval.
        const needsApproval = entry?.isBuiltIn && this.#gate.asks?.(entry);
        if (connection.isOpen) {
          const bundle = await this.#skills.bundle(name, withFiles && !needsApproval);
          if (isImport) this.#gate.history.recordSkill("import", bundle.name);
          connection.send({ type: "reply", id }, bundle);
        }
      } catch (error) {
        connection.send({ type: "reply", id, error: "skill_not_found" }, { message: messageOf(error) });
      }
      release();
    };
    this.#rewrites = this.#rewrites.then(answer).catch(() => connection.destroy());
  }

  /** One at a time, with a rest after a slow one, so that a guest cannot keep the host's thread parsing. */
  #rewrite(connection: Connection, { id, path }: Message<"rewrite">, frame: Frame): void {
    const source = frame.size <= 2 * MAX_REWRITE_BYTES && readValue(frame);
    const release = connection.hold();
    const answer = async (): Promise<void> => {
      const { rewriteModule } = await loadRewriter();
      const started = performance.now();
      try {
        const isWanted = typeof source === "string" && source.length <= MAX_REWRITE_BYTES && connection.isOpen;
        connection.send(
          { type: "reply", id },
          isWanted ? rewriteModule(source, path.slice(-200), this.#gate.catalog.has) : undefined,
        );
      } catch {
        connection.send({ type: "reply", id }); // It is loaded as it is, and its calls block.
      }
      release();
      const took = performance.now() - started;
      if (took > 50) await new Promise((resolve) => setTimeout(resolve, took * 4).unref());
    };
    this.#rewrites = this.#rewrites.then(answer).catch(() => connection.destroy());
  }
}
