import { messageOf } from "../../../src/protocol/errors.ts";
import type { Frame } from "../../../src/protocol/frames.ts";
import { RUN_VARIABLE } from "../../../src/protocol/layout.ts";
import type { CallFailure, GuestMessage, HostMessage } from "../../../src/protocol/messages.ts";
import { SKILL_VARIABLE } from "../../../src/protocol/skill-layout.ts";
import type { SkillBundle } from "../../../src/protocol/skills.ts";
import { HostSocket } from "../host-socket.ts";
import { writeAll } from "../libc.ts";
import { placeFiles } from "./skills.ts";

export class ToolError extends Error {
  override readonly name = "ToolError";
  readonly code: string;
  readonly tool: string;

  constructor(tool: string, code: string, { message, details }: CallFailure) {
    super(message);
    Object.assign(this, details);
    this.tool = tool;
    this.code = code;
  }
}

type WithoutId<Message> = Message extends { id: number } ? Omit<Message, "id"> : never;
type Question = WithoutId<Exclude<GuestMessage, { type: "reply" }>>;

/** A question to the host. Its answer can be awaited or blocked on, whichever the code turns out to need. */
export type Pending = { tool: string; answer?: { error?: string; value: unknown }; onAnswer?: () => void };

const BURST_BATCH = 64;

function unpackSkill(value: unknown): NonNullable<Pending["answer"]> {
  const { bundle, ...skill } = value as { bundle: SkillBundle };
  try {
    placeFiles(bundle);
    return { value: skill };
  } catch (error) {
    return { error: "file_failed", value: { message: `The skill's files cannot be written: ${messageOf(error)}` } };
  }
}

export class Client {
  /** The run that calls belong to. */
  run = process.env[RUN_VARIABLE];
  /** The origin of the calls, if the whole program is an older skill. */
  skill = process.env[SKILL_VARIABLE];
  /** How many replies came from the built-in tools for skills, any of which may have changed one. */
  skillReplies = 0;
  readonly socket: HostSocket;
  readonly #pending = new Map<number, Pending>();
  readonly #onRequest: ((message: HostMessage, frame: Frame) => void) | undefined;
  #nextId = 0;
  #flushQueued = false;
  #listening = false;
  #onIdle: (() => void) | undefined;

  /** With `onRequest`, the process stays alive for the host's requests. */
  constructor(onRequest?: (message: HostMessage, frame: Frame) => void) {
    this.#onRequest = onRequest;
    this.socket = new HostSocket((message, frame) => this.#receive(message, frame));
    if (onRequest) this.socket.listen(true);
  }

  get busy(): boolean {
    return this.#pending.size > 0;
  }

  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.#onIdle = resolve;
    });
  }

  ask(question: Question, value?: unknown): Pending {
    return this.#send({ ...question, id: this.#nextId++ }, question.type, value);
  }

  call(name: string, args: unknown[], skill = this.skill): Pending {
    return this.#send({ id: this.#nextId++, type: "call", name, run: this.run, skill }, name, [args]);
  }

  #send(message: GuestMessage & { id: number }, tool: string, value: unknown): Pending {
    const pending: Pending = { tool, answer: undefined, onAnswer: undefined };
    try {
      this.socket.queue(message, value);
      this.#pending.set(message.id, pending);
    } catch (error) {
      pending.answer = { error: "invalid_value", value: { message: messageOf(error) } };
    }
    return pending;
  }

  /** Blocks until the answer is here, and gives its value or throws its error. */
  wait(pending: Pending): unknown {
    if (!pending.answer) this.socket.flush();
    if (!pending.answer) this.socket.readSoon();
    while (!pending.answer) this.socket.read();
    const { error, value } = pending.answer;
    if (error) throw new ToolError(pending.tool, error, value as CallFailure);
    return value;
  }

  /** Lets the event loop bring the answer. Calls that are started together leave in one write. */
  whenAnswered(pending: Pending, onAnswer: () => void): void {
    if (pending.answer) {
      onAnswer();
      return;
    }
    pending.onAnswer = onAnswer;
    this.#keepAlive(true);
    // The host starts on a long burst while the rest of it is being made.
    if (this.#pending.size % BURST_BATCH === 0) this.socket.flush();
    if (this.#flushQueued) return;
    this.#flushQueued = true;
    queueMicrotask(() => {
      this.#flushQueued = false;
      this.socket.flush();
      if (this.#pending.size === 1) this.socket.readSoonOrYield();
    });
  }

  #keepAlive(alive: boolean): void {
    if (this.#onRequest || alive === this.#listening) return;
    this.#listening = alive;
    this.socket.listen(alive);
  }

  #receive(message: HostMessage, frame: Frame): void {
    if (message.type === "log") {
      writeAll(1, Buffer.from(`${frame.value()}\n`));
    } else if (message.type === "reply") {
      const pending = this.#pending.get(message.id);
      if (!pending) return;
      this.#pending.delete(message.id);
      pending.answer = { error: message.error, value: frame.value() };
      if (message.skills) this.skillReplies++;
      if (message.skills && pending.tool === "load_skill") pending.answer = unpackSkill(pending.answer.value);
      pending.onAnswer?.();
      if (this.busy) return;
      this.#keepAlive(false);
      this.#onIdle?.();
    } else {
      this.#onRequest?.(message, frame);
    }
  }
}
