// API keys, JSON web tokens and private keys.
import { AHEAD, begins, type Finder, finder, matchesAt, source, spanOf } from "./finder.ts";

/** A provider's prefix, and what follows it. */
const PROVIDERS = [
  ["sk-", source`[\w-]{20,300}`], // OpenAI, Anthropic
  ["[sr]k_", source`(?:live|test)_\w{10,250}`], // Stripe
  ["whsec_", source`\w{24,100}`],
  ["gh[pousr]_", source`\w{30,255}`], // GitHub
  ["github_pat_", source`\w{22,255}`],
  ["glpat-", source`[\w-]{20,255}`], // GitLab
  ["xox[abeprs]-", source`[\w-]{10,255}`], // Slack
  ["xapp-", source`\d-[\w-]{10,255}`],
  ["A[KS]IA", source`[A-Z\d]{16}\b`], // AWS
  ["AIza", source`[\w-]{35,60}`], // Google
  ["ya29\\.", source`[\w.-]{20,2048}`],
  ["GOCSPX-", source`[\w-]{24,60}`],
  ["SG\\.", source`[\w-]{16,32}\.[\w-]{16,64}`], // SendGrid
  ["(?:npm|hf|gsk|ntn|shpat|dop_v1|lin_api)_", source`[A-Za-z\d]{30,100}`],
  ["(?:xai|pplx)-", source`[A-Za-z\d]{40,100}`],
  ["pypi-", source`AgE[\w-]{40,1024}`],
  ["eyJ", source`[\w-]{8,2000}\.[\w-]{2,5000}(?:\.[\w-]{1,1000})?`], // JSON web tokens
] as const;

const PREFIXED = new RegExp(
  PROVIDERS.map(([prefix, rest]) => `${prefix}${begins(prefix, "[\\w-]")}${rest}`).join("|"),
  "g",
);

/** `sk-learn-compatible-estimators` is a name. */
const WORDS = /^[a-z]+(?:[-_][a-z]{1,14})+$/;

export const findPrefixedKeys = finder(PREFIXED, (match) =>
  WORDS.test(match[0]) ? undefined : spanOf(match, "API_KEY"),
);

/** A token for the next page is no key. */
const NAME = source`(?:api|access|secret)[ _-]?key|secret|(?<!(?:page|next|pagination|continuation|sync)[ _-]?)token`;
const GAP = source`[:=]>? {0,16}[\\"']{0,2}(?:basic |token )?`;
const LABEL = source`(?:(?:${NAME})[\\"']{0,2} {0,16}${GAP}|authorization[\\"']{0,2}${GAP}|bearer )`;
/** The key is matched from the mark before it, which is far rarer than the start of a word. */
const LABELLED = new RegExp(
  source`(?:${GAP}|rer )(?=[\w+/~-][\w+/.~-]{19})(?<=${LABEL})([\w+/.~-]{19,4096}[\w+/~-]={0,2})`,
  "gi",
);

/** `self.oauth2_client.token` or `projects/12/secrets/db`. */
const PATH = /^(?:[a-z]*\d{0,3}[._/])+[a-z]*\d{0,3}$/;

export const findLabelledKeys = finder(LABELLED, (match, text) => {
  const [key, span] = [match[1] as string, spanOf(match, "API_KEY")];
  const isCode = !/\d/.test(key) || PATH.test(key) || text[span.end] === "(";
  return isCode ? undefined : { ...span, start: span.end - key.length };
});

const BREAK = source`(?:\s|\\{1,2}[nr]){1,24}`;
const armour = (word: string): string => `-----${word} [A-Z\\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----`;
const LINE = source`${BREAK}(?:[A-Za-z\d+/=]{16,}|(?:Proc-Type|DEK-Info): \S[\w,-]{0,80})`;
const LAST_LINES = source`(?:${BREAK}[A-Za-z\d+/=]{1,15}){0,2}${BREAK}`;
const BEGIN = new RegExp(armour("BEGIN"), "g");
const KEY = new RegExp(`^${armour("BEGIN")}(?:(?:${LINE})*${LAST_LINES}${armour("END")}|(?:${LINE})+)`);
const UNFINISHED_KEY = new RegExp(`${armour("BEGIN")}(?:${LINE})*${LAST_LINES}$`, "y");

export const findPrivateKeys: Finder = finder(BEGIN, ({ index: start }, text) => {
  const key = KEY.exec(text.slice(start, start + AHEAD))?.[0];
  return key ? { start, end: start + key.length, kind: "PRIVATE_KEY" } : undefined;
});

/** Where a private key begins that may go on after these whole lines, or else their end. */
export function unfinishedKeyAt(lines: string): number {
  const start = lines.includes("-----BEGIN ") ? lines.lastIndexOf("-----BEGIN ") : -1;
  return start >= 0 && matchesAt(UNFINISHED_KEY, lines, start) ? start : lines.length;
}
