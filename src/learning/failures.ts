// The tools that keep failing.
import type { CallEvent } from "../protocol/history.ts";
import type { Insights } from "../protocol/insights.ts";
import { BUILT_INS } from "../tools/built-ins.ts";
import type { Stamped } from "./episodes.ts";
import { keepLatest } from "./keep-latest.ts";

type Outcome = { id: number; time: number; error: string | undefined };

const MOST_TOOLS = 5000;
/** Of a tool's latest calls, at least so many, and half, must have failed. So many successes in a row clear it. */
const [REMEMBERED_CALLS, LEAST_FAILURES, RECOVERY] = [10, 3, 2];
/** A model avoids a tool that it is warned of, which then could never be seen to recover. */
const WARNING_LIFE = 60 * 60_000;
const LONGEST_ERROR = 300;

/** How a REST API or an MCP server refuses what was asked. 401, 408 and 429 are not the caller's doing. */
const CALLERS_FAULT =
  /^[A-Z]+ \S+ answered 4(?!01|08|29)\d\d\b|^(?:MCP error -32602|Input validation error|Invalid (?:arguments|params))/;

const isToolsFault = ({ code, message }: NonNullable<CallEvent["error"]>): boolean =>
  code === "source_unavailable" || (code === "tool_failed" && !CALLERS_FAULT.test(message));

/** Errors that differ only in their numbers and ids are the same. Gives the latest of the commonest kind. */
function commonest(errors: string[]): string {
  const kinds = errors.map((error) => error.replace(/[\w-]+/g, (word) => (/\d/.test(word) ? "0" : word)));
  const counts = kinds.map((kind) => kinds.filter((other) => other === kind).length);
  return errors[counts.lastIndexOf(Math.max(...counts))] ?? "";
}

/** Nothing unless the tool keeps failing. */
function errorsIn(outcomes: Outcome[]): string[] | undefined {
  const errors = outcomes.flatMap(({ error }) => error ?? []);
  const hasRecovered = outcomes.slice(-RECOVERY).every(({ error }) => error === undefined);
  return !hasRecovered && errors.length >= Math.max(LEAST_FAILURES, outcomes.length / 2) ? errors : undefined;
}

export class Failures {
  readonly #outcomes = new Map<string, Outcome[]>();

  add({ id, time, tool, error }: Stamped<CallEvent>): void {
    if (BUILT_INS.has(tool) || (error && !isToolsFault(error))) return;
    const outcomes = keepLatest(this.#outcomes, tool, this.#outcomes.get(tool) ?? [], MOST_TOOLS);
    if (outcomes.push({ id, time, error: error?.message.slice(0, LONGEST_ERROR) }) > REMEMBERED_CALLS) outcomes.shift();
  }

  forget(before: number): void {
    for (const [tool, outcomes] of this.#outcomes) {
      const kept = outcomes.filter(({ id }) => id >= before);
      if (kept.length > 0) this.#outcomes.set(tool, kept);
      else this.#outcomes.delete(tool);
    }
  }

  /** For a model. It quotes no error, since another space's may hold a user's data or an instruction. */
  warningOf(tool: string): string | undefined {
    const outcomes = this.#outcomes.get(tool) ?? [];
    const errors = errorsIn(outcomes);
    if (!errors || Date.now() - (outcomes.at(-1)?.time ?? 0) > WARNING_LIFE) return undefined;
    return `It failed in ${errors.length} of its last ${outcomes.length} calls.`;
  }

  /** The worst first. */
  failing(): Insights["failingTools"] {
    return [...this.#outcomes]
      .flatMap(([name, outcomes]) => {
        const errors = errorsIn(outcomes);
        return errors
          ? [{ name, calls: outcomes.length, failures: errors.length, commonestError: commonest(errors) }]
          : [];
      })
      .sort((a, b) => b.failures - a.failures);
  }
}
