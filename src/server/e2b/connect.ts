// The Connect protocol with its JSON codec, in which the SDKs call a sandbox's process and file services.
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";
import { timeoutSchema } from "../../protocol/fields.ts";
import { FAIL_FAST, parse } from "../../protocol/parse.ts";
import { readBody, readJson } from "../body.ts";
import type { App, RequestContext } from "../context.ts";
import { connectError, failureOf, jsonError, NOT_RUNNING, unsupported } from "./errors.ts";
import { frame, LAST, MESSAGE, messagesIn, notFramed } from "./frames.ts";
import { Live } from "./live.ts";
import { checkUser, type Sandbox, type Sandboxes } from "./sandboxes.ts";

const STREAM_TYPE = "application/connect+json";

const deadlineSchema = z.coerce.number().pipe(timeoutSchema).optional();

/** `signal` aborts when nobody listens any more, and `timeout` is how long the client gives the call. */
export type Stream = {
  send(message: object): void;
  keepAlive(message: object): void;
  signal: AbortSignal;
  timeout: number | undefined;
};

export type Method = (sandbox: Sandbox, request: unknown) => Promise<object>;
export type StreamMethod = (sandbox: Sandbox, request: unknown, stream: Stream) => Promise<void>;
/** The client streams, and gets one answer. */
export type FedMethod = (sandbox: Sandbox, requests: AsyncIterable<unknown>) => Promise<object>;
export type Service = {
  methods: Record<string, Method>;
  streams?: Record<string, StreamMethod>;
  fed?: Record<string, FedMethod>;
};

export const read = <Schema extends z.ZodType>(schema: Schema, request: unknown): z.output<Schema> =>
  parse(schema, request, "request", "invalid_request", FAIL_FAST);

export const pastDeadline = (): SpaceError => new SpaceError("request_timeout", "The call's deadline has passed");

async function onlyMessage(body: Buffer): Promise<unknown> {
  const messages: unknown[] = [];
  for await (const message of messagesIn([body])) if (messages.push(message) > 1) break;
  if (messages.length === 1) return messages[0];
  throw notFramed();
}

/** The user is named as in Basic authentication, but that is no credential. */
async function enter(sandboxes: Sandboxes, c: RequestContext): Promise<Sandbox> {
  const sandbox = await sandboxes.enter(c.env);
  const [, user = ""] = /^Basic (.*)$/.exec(c.req.header("authorization") ?? "") ?? [];
  checkUser(Buffer.from(user, "base64").toString().split(":")[0]);
  return sandbox;
}

/** `receive` reads the request, or gives it to be read. */
async function answerStream<Request>(
  sandboxes: Sandboxes,
  c: RequestContext,
  receive: () => Request | Promise<Request>,
  method: (sandbox: Sandbox, request: Request, stream: Stream) => Promise<void>,
): Promise<Response> {
  let live: Live | undefined;
  let timer: NodeJS.Timeout | undefined;
  try {
    const sandbox = await enter(sandboxes, c);
    const request = await receive();
    const timeout = parse(deadlineSchema, c.req.header("connect-timeout-ms"), "Connect-Timeout-Ms", "invalid_request");
    const started = new Live(c.env.outgoing, STREAM_TYPE);
    live = started;
    if (timeout) timer = setTimeout(() => started.stop(pastDeadline()), timeout);
    await method(sandbox, request, {
      send: (message) => started.write(frame(MESSAGE, message)),
      keepAlive: (message) => started.keepAlive(frame(MESSAGE, message)),
      signal: live.signal,
      timeout,
    });
    live.signal.throwIfAborted();
    live.end(frame(LAST, {}));
  } catch (error) {
    const failure = failureOf(error, c.env);
    // As from E2B's proxy, which speaks no Connect.
    if (!live && failure.status === NOT_RUNNING) return jsonError(failure);
    // Under any status but 200, a client of a stream does not read the message.
    (live ?? new Live(c.env.outgoing, STREAM_TYPE)).end(frame(LAST, { error: connectError(failure) }));
  }
  clearTimeout(timer);
  return RESPONSE_ALREADY_SENT;
}

export function mountService(app: App, sandboxes: Sandboxes, name: string, service: Service): void {
  const { methods, streams = {}, fed = {} } = service;
  for (const [method, handle] of Object.entries(streams))
    app.post(`/${name}/${method}`, (c) =>
      answerStream(sandboxes, c, () => readBody(c.env.incoming).then(onlyMessage), handle),
    );
  for (const [method, handle] of Object.entries(fed))
    app.post(`/${name}/${method}`, (c) =>
      answerStream(
        sandboxes,
        c,
        // Leaving it early leaves the connection open, for the error.
        () => messagesIn(c.env.incoming.iterator({ destroyOnReturn: false })),
        async (sandbox, requests, { send }) => send(await handle(sandbox, requests)),
      ),
    );
  const other: Method = () => Promise.reject(unsupported(`this method of ${name}`, "Use one of E2B's SDKs."));
  for (const [method, handle] of Object.entries({ ...methods, ":other": other }))
    app.post(`/${name}/${method}`, async (c) => {
      try {
        const sandbox = await enter(sandboxes, c);
        return Response.json(await handle(sandbox, await readJson(c.env.incoming)));
      } catch (error) {
        const failure = failureOf(error, c.env);
        return jsonError(failure, connectError(failure));
      }
    });
}
