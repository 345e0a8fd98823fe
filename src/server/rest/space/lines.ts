// The lines to all callers, and the routes by which a caller reaches its own.
import { z } from "zod";
import { answersSchema, callerId } from "../../../protocol/callers.ts";
import { messageOf, SpaceError } from "../../../protocol/errors.ts";
import { MAX_BODY_BYTES } from "../../../protocol/frames.ts";
import { FAIL_FAST, parse } from "../../../protocol/parse.ts";
import { fromWire } from "../../../protocol/values.ts";
import { readBody } from "../../body.ts";
import { type Call, type Route, route } from "../route.ts";
import { Line } from "./line.ts";

const PATH = "/v1/callers/:caller";
const CHECK_INTERVAL = 500;
const FORGET_AFTER = 2 * 60_000;
const MAX_LINES = 10_000;

const pollQuery = z.strictObject({
  epoch: z.string().default(""),
  after: z.coerce.number().default(0),
  wait: z.stringbool().default(false),
});

function readAnswers(bytes: Buffer): unknown {
  try {
    return fromWire(bytes.toString());
  } catch (error) {
    throw new SpaceError("invalid_request", `The answers cannot be read: ${messageOf(error)}.`);
  }
}

export class Lines {
  /** By tenant, and then by caller. */
  readonly #lines = new Map<string, Map<string, Line>>();
  readonly #stopping: AbortSignal;

  constructor(stopping: AbortSignal) {
    this.#stopping = stopping;
    setInterval(() => this.#check(), CHECK_INTERVAL).unref();
  }

  of(tenant: string, caller: string): Line {
    const own = this.#lines.get(tenant) ?? new Map<string, Line>();
    const known = own.get(caller);
    if (known) return known;
    if (own.size >= MAX_LINES)
      throw new SpaceError(
        "server_busy",
        `This key has ${MAX_LINES} clients with functions. Use one connect() for all of a process's spaces.`,
      );
    const line = new Line();
    this.#lines.set(tenant, own.set(caller, line));
    return line;
  }

  get routes(): Route[] {
    const lineOf = ({ caller, param }: Call): Line =>
      this.of(caller.tenant, parse(callerId, param("caller"), "caller", "invalid_request"));
    const poll = async (call: Call<unknown, z.output<typeof pollQuery>>): Promise<Response> =>
      new Response(await lineOf(call).poll(call.query, call.c.env.outgoing), {
        headers: { "content-type": "application/json", "cache-control": "no-store" },
      });
    const polling = { query: pollQuery, response: z.looseObject({ epoch: z.string(), last: z.int() }) };
    return [
      route(
        {
          method: "GET",
          path: PATH,
          name: "fetchTasks",
          summary: "Fetch the calls to a client's own functions",
          ...polling,
        },
        poll,
      ),
      // A tool's result may be larger and deeper than other requests.
      route(
        {
          method: "POST",
          path: PATH,
          name: "answerTasks",
          summary: "Answer those calls, and with an epoch fetch the next ones",
          consumes: "application/json",
          ...polling,
        },
        async (call) => {
          const answers = readAnswers(await readBody(call.c.env.incoming, MAX_BODY_BYTES));
          lineOf(call).receive(parse(answersSchema, answers, "answers", "invalid_request", FAIL_FAST));
          return call.query.epoch ? poll(call) : undefined;
        },
      ),
      route(
        { method: "DELETE", path: PATH, name: "hangUp", summary: "Say that a client takes no more calls" },
        (call) => lineOf(call).lose(),
      ),
    ];
  }

  #check(): void {
    for (const own of this.#lines.values())
      for (const [caller, line] of own) {
        if (this.#stopping.aborted) line.release();
        if (line.check() > FORGET_AFTER) own.delete(caller);
      }
  }
}
