// Errors in the shapes that E2B's SDKs read: one for the control plane, and one for each kind of a sandbox's traffic.
import { type ErrorCode, messageOf, SpaceError } from "../../protocol/errors.ts";
import type { Exchange } from "../context.ts";
import { problemOf } from "../problems.ts";

export const refusal = (problem: string): SpaceError => new SpaceError("invalid_request", problem);

export const unsupported = (what: string, instead: string): SpaceError =>
  refusal(`Agent Spaces does not support ${what}. ${instead}`);

export const brokenUpload = (error: unknown): SpaceError =>
  error instanceof SpaceError ? error : refusal(`The upload is malformed or incomplete: ${messageOf(error)}.`);

/** The SDKs tell a sandbox that is gone from a file that is by this status. */
export const NOT_RUNNING = 502;

const GONE: ErrorCode[] = ["space_not_found", "space_closed"];
const STATUSES: Partial<Record<ErrorCode, number>> = {
  file_exists: 409,
  not_a_folder: 400,
  is_a_folder: 400,
  call_refused: 429,
};

const CONNECT_CODES: Record<number, string> = {
  401: "unauthenticated",
  403: "permission_denied",
  404: "not_found",
  408: "deadline_exceeded",
  409: "already_exists",
  429: "resource_exhausted",
  500: "internal",
  502: "unavailable",
  503: "resource_exhausted",
  507: "resource_exhausted",
};

export type Failure = { status: number; message: string; headers: Record<string, string> };

export function failureOf(thrown: unknown, exchange: Exchange, whenGone = NOT_RUNNING): Failure {
  const { problem, headers } = problemOf(thrown, exchange);
  const code = problem.code as ErrorCode;
  // By these words the SDKs tell a sandbox that is gone from one that cannot be reached.
  if (GONE.includes(code))
    return { status: whenGone, message: `The sandbox was not found. ${problem.detail}`, headers };
  return { status: STATUSES[code] ?? problem.status, message: problem.detail, headers };
}

export const connectError = ({ status, message }: Failure) => ({
  code: CONNECT_CODES[status] ?? "invalid_argument",
  message,
});

export const jsonError = ({ status, message, headers }: Failure, body: object = { code: status, message }): Response =>
  Response.json(body, { status, headers });

/** Of most errors the interpreter's SDK shows the status line alone, so the message goes there too. */
export function textError({ status, message, headers }: Failure, { outgoing }: Exchange): Response {
  outgoing.statusMessage = message.slice(0, 500).replace(/[^ -~]/g, "?");
  return new Response(message, { status, headers });
}
