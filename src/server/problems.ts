// Errors as HTTP: the status of each code, and RFC 9457 problems.
import { STATUS_CODES } from "node:http";
import { z } from "zod";
import { type ErrorCode, SpaceError } from "../protocol/errors.ts";
import type { Exchange } from "./context.ts";
import { RateLimited } from "./keyring.ts";

/** Of the rest, `…_not_found` is 404, `invalid_…` is 400, and any other is 422. */
const STATUSES: Partial<Record<ErrorCode, number>> = {
  unauthorized: 401,
  forbidden: 403,
  call_denied: 403,
  unknown_tool: 404,
  method_not_allowed: 405,
  request_timeout: 408,
  request_interrupted: 409,
  space_closed: 410,
  request_too_large: 413,
  file_too_large: 413,
  rate_limited: 429,
  quota_exceeded: 429,
  internal_error: 500,
  space_failed: 500,
  data_unavailable: 500,
  isolation_unavailable: 500,
  source_unavailable: 502,
  server_busy: 503,
  too_many_spaces: 503,
  disk_full: 507,
};

const RETRY_AFTER = 1;

export const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  code: z.string(),
  detail: z.string(),
});

export type Problem = z.infer<typeof problemSchema>;

/** For any door's own shape of error. The text of an unforeseen one is for the log alone. */
export function problemOf(thrown: unknown, exchange: Exchange): { problem: Problem; headers: Record<string, string> } {
  exchange.fault = thrown;
  const { code, message } =
    thrown instanceof SpaceError ? thrown : new SpaceError("internal_error", "The server failed. Its log says why.");
  const status = STATUSES[code] ?? (code.endsWith("not_found") ? 404 : code.startsWith("invalid_") ? 400 : 422);
  const headers: Record<string, string> = {};
  if (status === 401) headers["www-authenticate"] = "Bearer";
  if (status === 429 || status === 503)
    headers["retry-after"] = String(thrown instanceof RateLimited ? thrown.retryAfter : RETRY_AFTER);
  return {
    problem: { type: "about:blank", title: STATUS_CODES[status] as string, status, code, detail: message },
    headers,
  };
}

export function problemResponse(thrown: unknown, exchange: Exchange, more?: Record<string, string>): Response {
  const { problem, headers } = problemOf(thrown, exchange);
  return new Response(JSON.stringify(problem), {
    status: problem.status,
    headers: { ...headers, ...more, "content-type": "application/problem+json" },
  });
}
