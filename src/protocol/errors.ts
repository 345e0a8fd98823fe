export type ErrorCode =
  | "invalid_options"
  | "invalid_request"
  | "unauthorized"
  | "forbidden"
  | "not_found"
  | "method_not_allowed"
  | "request_timeout"
  | "request_too_large"
  | "idempotency_conflict"
  | "request_interrupted"
  | "rate_limited"
  | "quota_exceeded"
  | "server_busy"
  | "stream_not_found"
  | "connection_failed"
  | "internal_error"
  | "invalid_tool"
  | "invalid_policy"
  | "policy_unenforceable"
  | "approval_not_found"
  | "call_denied"
  | "invalid_config"
  | "source_unavailable"
  | "invalid_mount"
  | "invalid_operations"
  | "isolation_unavailable"
  | "limit_unenforceable"
  | "runtime_unavailable"
  | "install_failed"
  | "too_many_spaces"
  | "space_not_found"
  | "run_not_found"
  | "snapshot_not_found"
  | "data_unavailable"
  | "space_closed"
  | "space_failed"
  | "file_not_found"
  | "file_exists"
  | "not_a_folder"
  | "is_a_folder"
  | "file_forbidden"
  | "file_too_large"
  | "file_failed"
  | "disk_full"
  | "edit_failed"
  | "skill_not_found"
  | "invalid_skill"
  | "unknown_tool"
  | "invalid_arguments"
  | "invalid_value"
  | "tool_failed"
  | "call_refused";

/** Misuse or a fault on the host. Callers branch on `code`, so the wording is free to improve. */
export class SpaceError extends Error {
  override readonly name = "SpaceError";
  readonly code: ErrorCode;
  /** What to do about a fault of the machine. The message ends with it. */
  readonly fix: string | undefined;

  constructor(code: ErrorCode, problem: string, fix?: string) {
    super(fix ? `${problem} ${fix}` : problem);
    this.code = code;
    this.fix = fix;
  }
}

/** The text of anything that can be thrown. */
export function messageOf(thrown: unknown): string {
  if (typeof thrown !== "object" || thrown === null) return String(thrown);
  if ("message" in thrown && typeof thrown.message === "string") return thrown.message || String(thrown);
  try {
    return JSON.stringify(thrown);
  } catch {
    return "An object that is not an Error was thrown.";
  }
}

/** The two ends of a long message. Mask secrets first: half of one is no longer recognised. */
export function abridge(message: string): string {
  return message.length <= 2000 ? message : `${message.slice(0, 1200)} … ${message.slice(-700)}`;
}
