// The server's log: a JSON object a line, on stderr. Nothing from a header, query or body goes into it.
const FLUSH_INTERVAL = 50;
const MAX_UNWRITTEN = 8 * 1024 * 1024;

let lines = "";

/** Lines are gathered, since a write for each request would cost as much as routing it. */
export function log(level: "info" | "warn" | "error", event: string, fields?: object): void {
  if (lines === "") setTimeout(flushLog, FLUSH_INTERVAL).unref();
  lines += `${JSON.stringify({ time: new Date().toISOString(), level, event, ...fields })}\n`;
}

/** Lines are dropped while nobody reads them. */
export function flushLog(): void {
  if (lines !== "" && process.stderr.writableLength < MAX_UNWRITTEN) process.stderr.write(lines);
  lines = "";
}
