// A client polls one replica for the calls to its functions, and its spaces may be on any. Those relay each call over a
// request that stays open both ways, with a message a line.
import type { Readable, Writable } from "node:stream";
import type { Question, Verdict } from "../../protocol/approvals.ts";
import { type Deferred, deferred } from "../../protocol/deadline.ts";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { HEARTBEAT } from "../../protocol/streams.ts";
import { fromWire, toWire } from "../../protocol/values.ts";
import { ToolFailure } from "../../tools/source.ts";
import type { Exchange } from "../context.ts";
import { CallerLost, type Line } from "../rest/space/line.ts";
import type { Sent } from "./peers.ts";

export type Request = Line["request"];
type Task = Parameters<Request>[0];
type Context = Parameters<Request>[1];

type ToLine =
  | { type: "task"; task: Task; mayAsk: boolean }
  | { type: "abort"; reason: string }
  | { type: "verdict"; ask: number; verdict: Verdict };

type Failure = { message: string; wasSent?: boolean; code?: SpaceError["code"] } & Partial<ToolFailure>;

type FromLine =
  | { type: "result"; value: unknown }
  | { type: "error"; failure: Failure }
  | { type: "log"; text: string }
  | { type: "ask"; ask: number; question: Question }
  | { type: "withdraw"; ask: number };

function failureOf(error: unknown): Failure {
  const message = messageOf(error);
  if (error instanceof CallerLost) return { message, wasSent: error.wasSent };
  if (error instanceof ToolFailure) return { message, details: error.details, mayAbridge: error.mayAbridge };
  return error instanceof SpaceError ? { message, code: error.code } : { message };
}

function errorOf({ message, wasSent, details, mayAbridge, code }: Failure): Error {
  if (wasSent !== undefined) return new CallerLost(wasSent);
  if (details) return new ToolFailure(message, details, { mayAbridge });
  return code ? new SpaceError(code, message) : new Error(message);
}

const writer =
  <Message>(stream: Writable) =>
  (message: Message): void =>
    void (stream.writableEnded || stream.write(`${toWire(message)}\n`));

/** Not `readline`, which also breaks a line at characters that JSON leaves as they are. */
function read<Message>(stream: Readable, take: (message: Message) => void): void {
  let line = "";
  stream.setEncoding("utf8").on("data", (text: string) => {
    const pieces = text.split("\n");
    const rest = pieces.pop();
    for (const piece of pieces) {
      const whole = line + piece;
      line = "";
      if (whole !== "") take(fromWire(whole) as Message);
    }
    line += rest;
  });
}

/** The space's end. */
export function relay({ request, response }: Sent, task: Task, context: Context): Promise<unknown> {
  const { abortSignal } = context;
  const outcome = deferred<unknown>();
  const asked = new Map<number, AbortController>();
  const send = writer<ToLine>(request);
  const take = (message: FromLine): void => {
    if (message.type === "result") outcome.resolve(message.value);
    else if (message.type === "error") outcome.reject(errorOf(message.failure));
    else if (message.type === "log") context.log?.(message.text);
    else if (message.type === "withdraw") asked.get(message.ask)?.abort();
    else {
      const withdrawal = new AbortController();
      asked.set(message.ask, withdrawal);
      void context
        .ask?.(message.question, withdrawal.signal)
        .catch((error) => ({ approved: false, reason: messageOf(error) }))
        .then((verdict) => send({ type: "verdict", ask: message.ask, verdict }));
    }
  };
  const abort = (): void => {
    send({ type: "abort", reason: messageOf(abortSignal.reason) });
    outcome.reject(abortSignal.reason);
  };
  const lose = (): void => outcome.reject(new CallerLost(true));
  // A server cuts off a body that stays silent.
  const heartbeat = setInterval(() => request.write("\n"), HEARTBEAT).unref();
  response.then((answer) => read(answer.on("error", lose).on("close", lose), take), lose);
  try {
    abortSignal.throwIfAborted();
    send({ type: "task", task, mayAsk: context.ask !== undefined });
    abortSignal.addEventListener("abort", abort);
  } catch (error) {
    outcome.reject(error as Error);
  }
  return outcome.promise.finally(() => {
    clearInterval(heartbeat);
    abortSignal.removeEventListener("abort", abort);
    request.end();
  });
}

/** The line's end. */
export function serveRelay({ incoming, outgoing }: Exchange, request: Request): void {
  const stop = new AbortController();
  const verdicts: Deferred<Verdict>[] = [];
  const send = writer<FromLine>(outgoing);
  const ask: Context["ask"] = (question, signal) => {
    const verdict = deferred<Verdict>();
    const number = verdicts.push(verdict) - 1;
    send({ type: "ask", ask: number, question });
    signal?.addEventListener("abort", () => send({ type: "withdraw", ask: number }));
    return verdict.promise;
  };
  const log = (text: string): void => send({ type: "log", text });
  outgoing.writeHead(200, { "content-type": "application/x-ndjson" });
  outgoing.on("close", () => stop.abort(new Error("The replica that had the space is gone.")));
  // The other end goes first, or the server would take the rest of its body for one that nobody reads.
  incoming.on("end", () => outgoing.end());
  read<ToLine>(incoming, (message) => {
    if (message.type === "abort") stop.abort(new Error(message.reason));
    else if (message.type === "verdict") verdicts[message.ask]?.resolve(message.verdict);
    else
      request(message.task, { abortSignal: stop.signal, log, ask: message.mayAsk ? ask : undefined })
        .then((value) => send({ type: "result", value }))
        .catch((error) => send({ type: "error", failure: failureOf(error) }));
  });
}
