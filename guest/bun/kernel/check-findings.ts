// Which of the type checker's findings are faults. Models write JavaScript as often as TypeScript, and much of
// what the checker objects to there runs as it was meant.
import type { Check } from "../../../src/protocol/messages.ts";

/** `text` is the source from the finding's place to the end of its line. */
export type Finding = { line: number; code: number; message: string; text: string; concernsTools: boolean };

const UNKNOWN_NAME = new Set([2304, 2552, 2580, 2581, 2582, 2583, 2584, 2591, 2592, 2593, 2867, 2868, 18004]);
const MISSPELT_FIELD = 2551;
const UNKNOWN_FIELD = new Set([2339, MISSPELT_FIELD]);
const WRONG_TYPE = new Set([2322, 2345, 2353, 2559, 2561, 2739, 2740, 2741, 2769, 2820]);
const WRONG_CALL = new Set([2349, 2554, 2555]);

/** The innermost reasons for a wrong type that are none. */
const RIGHT_AT_RUN_TIME = [
  // A result is typed as a value and a promise at once, which `let n = count(); n += 1` cannot keep up.
  /(?:to|from) type '[^']*Promise</,
  // A variable's text is widened to `string`, though it may well be one of the choices.
  /type 'string' is not assignable to (?:parameter of )?type '[^']*"/i,
  // These are converted on their way to a server, and a tool of the host's own checks them when it is called.
  /^\s*(?:argument of )?type '(?:Date|bigint|Uint8Array|Set)\b/i,
];

function isFault(
  { code, message, concernsTools }: Finding,
  isAnnotated: boolean,
  added: Set<string | undefined>,
): boolean {
  if (UNKNOWN_FIELD.has(code)) {
    const [, field, type = ""] = /'([^']+)' does not exist on type '(.*)'/.exec(message) ?? [];
    if (added.has(field) || /^(?:\{\}|unknown|object)$/.test(type)) return false;
    // A learned type is only a sample, so only a near miss of one of its fields is a sure fault.
    if (type.includes("$Observed")) return code === MISSPELT_FIELD;
    return concernsTools || isAnnotated || code === MISSPELT_FIELD || /^(?:string|number|boolean|".*"|\d+)$/.test(type);
  }
  if (WRONG_CALL.has(code)) return concernsTools || isAnnotated;
  if (!WRONG_TYPE.has(code) || message.includes("$Observed")) return false;
  // In `ids.map(tool)` the index is dropped, and not taken for a second value.
  if (/parameters 'value\d+' and '(?:index|array)'/.test(message)) return false;
  const reason = message.split("\n").at(-1) ?? "";
  return concernsTools ? !RIGHT_AT_RUN_TIME.some((pattern) => pattern.test(reason)) : isAnnotated;
}

export function faultsAmong(findings: Finding[], { free, isAnnotated }: Check): Finding[] {
  // Only the kernel knows Bun's globals and the variables of earlier runs.
  const undefinedNames = new Set(free.filter((name) => !(name in globalThis)));
  // A field that the program itself sets exists from then on.
  const added = new Set(findings.map(({ text }) => /^([\w$]+)\s*(?:\?\?|\|\|)?=(?!=)/.exec(text)?.[1]).filter(Boolean));
  return findings.flatMap((finding) => {
    if (!UNKNOWN_NAME.has(finding.code)) return isFault(finding, isAnnotated, added) ? [finding] : [];
    const name = /'([^']+)'/.exec(finding.message)?.[1] ?? "";
    return undefinedNames.has(name) ? [{ ...finding, message: `${name} is not defined.` }] : [];
  });
}
