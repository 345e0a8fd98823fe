// `runCode` and its contexts, on `space.run`.
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { z } from "zod";
import type { Run, RunError } from "../../protocol/run.ts";
import { readJson } from "../body.ts";
import type { App, RequestContext } from "../context.ts";
import { read } from "./connect.ts";
import { type Context, Contexts, languageSchema } from "./contexts.ts";
import { failureOf, refusal, textError } from "./errors.ts";
import { Live } from "./live.ts";
import { inSpace, placeVariables } from "./paths.ts";
import { asJson, resultsOf } from "./results.ts";
import type { Sandbox, Sandboxes, TokenKind } from "./sandboxes.ts";

const cell = z.object({
  code: z.string(),
  context_id: z.string().nullish(),
  language: languageSchema.nullish(),
  env_vars: z.record(z.string(), z.string()).nullish(),
});
const newContext = z.object({ language: languageSchema.optional(), cwd: z.string().optional() });

/** In ASCII, because the SDK decodes each network packet by itself, and would break a character that spans two. */
const line = (message: object): string =>
  `${JSON.stringify(message, asJson).replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)}\n`;

/** Its time is in nanoseconds. */
const outputLine = (type: string, text: string): string => line({ type, text, timestamp: Date.now() * 1e6 });

const errorLine = ({ name, message, traceback = "" }: RunError): string =>
  line({ type: "error", name, value: message, traceback });

function errorOf({ id, status, error, approvals }: Run, spaceId: string): RunError | undefined {
  if (status !== "waiting") return error;
  const tools = approvals.map(({ tool }) => tool).join(", ");
  const message = `The code waits for approval to call ${tools}. Decide it at POST /v1/spaces/${spaceId}/runs/${id}/resume.`;
  return { name: "ApprovalRequired", message };
}

async function execute({ space, home }: Sandbox, c: RequestContext): Promise<Response> {
  const { code, context_id: id, language, env_vars } = read(cell, await readJson(c.env.incoming));
  if (id && language) throw refusal("Give a context or a language, not both.");
  const context = id ? Contexts.of(space).find(id) : Contexts.of(space).defaultFor(language ?? undefined);
  const live = new Live(c.env.outgoing, "application/x-ndjson");
  c.env.outgoing.flushHeaders();
  live.keepAlive(line({ type: "keepalive" }));
  const options = {
    env: { ...placeVariables(home, context.cwd), ...env_vars },
    signal: live.signal,
    onStdout: (text: string) => live.write(outputLine("stdout", text)),
    onStderr: (text: string) => live.write(outputLine("stderr", text)),
  };
  try {
    const run = await (context.language === "bash"
      ? space.shell(code, { ...options, cwd: inSpace(context.cwd) })
      : space.run(code, { ...options, language: context.language, context: context.kernel, cell: true }));
    context.executions++;
    live.signal.throwIfAborted();
    const error = errorOf(run, space.id);
    const lines = [
      line({ type: "number_of_executions", execution_count: context.executions }),
      ...resultsOf(run).map(line),
      error ? errorLine(error) : "",
      line({ type: "end_of_execution" }),
    ];
    live.end(lines.join(""));
  } catch (error) {
    // To the SDK, a stream that merely ends has succeeded.
    live.end(errorLine({ name: "SandboxError", message: failureOf(error, c.env).message }));
  }
  return RESPONSE_ALREADY_SENT;
}

const shown = ({ id, language, cwd }: Context) => ({ id, language, cwd });

export function mountInterpreter(app: App, sandboxes: Sandboxes): void {
  type Handler = (sandbox: Sandbox, c: RequestContext) => Promise<Response>;
  const route = (method: string, path: string, token: TokenKind, handle: Handler): unknown =>
    app.on(method, path, async (c) => {
      try {
        return await handle(await sandboxes.enter(c.env, token), c);
      } catch (error) {
        return textError(failureOf(error, c.env), c.env);
      }
    });
  const contextRoute = (method: string, path: string, handle: (contexts: Contexts, c: RequestContext) => unknown) =>
    route(method, `/contexts${path}`, "e2b-traffic-access-token", async ({ space }, c) =>
      Response.json((await handle(Contexts.of(space), c)) ?? {}),
    );

  route("POST", "/execute", "x-access-token", execute);
  contextRoute("GET", "", (contexts) => contexts.list().map(shown));
  contextRoute("POST", "", async (contexts, c) => {
    const { language, cwd } = read(newContext, await readJson(c.env.incoming));
    return shown(await contexts.create(language, cwd));
  });
  contextRoute("POST", "/:id/restart", (contexts, c) => contexts.restart(c.req.param("id") ?? ""));
  contextRoute("DELETE", "/:id", (contexts, c) => contexts.remove(c.req.param("id") ?? ""));
}
