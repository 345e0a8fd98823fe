// Approvals on the command line: asked at a terminal, and denied elsewhere.
import type { Approval, Decisions, OnApproval, Question, Verdict } from "../protocol/approvals.ts";
import { InOrder } from "../protocol/in-order.ts";
import { encodeValue } from "../protocol/values.ts";
import { visible } from "../protocol/visible.ts";
import { quote } from "./quote.ts";
import { keyboard, NoAnswer, readLine } from "./read-line.ts";
import { log, withTerminal } from "./terminal.ts";

const MAX_CALLS_SHOWN = 50;
const LINES_ALONE = 16;
const LINES_IN_BATCH = 3;

const REFUSED: Verdict = { approved: false, reason: "The user said no." };
const NO_TERMINAL = "There is no terminal to ask in. Run the command in one, with stdin and stderr not redirected";

const verdictOf = (isApproved: boolean): Verdict => (isApproved ? { approved: true } : REFUSED);
const decideAll = (requests: Approval[], verdict: Verdict): Decisions =>
  Object.fromEntries(requests.map(({ id }) => [id, verdict]));
const callText = ({ tool, input }: Approval): string => `${visible(tool)}(${encodeValue(input ?? {}).json})`;

/** Such as `send_email (49), delete_file`. */
function toolsIn(requests: Approval[]): string {
  const counts = new Map<string, number>();
  for (const { tool } of requests) counts.set(tool, (counts.get(tool) ?? 0) + 1);
  return [...counts].map(([tool, count]) => visible(tool) + (count > 1 ? ` (${count})` : "")).join(", ");
}

type Choice = { heading: string; texts: string[]; ask: string; offersEach?: boolean };

/** Shows the texts, or says what it left out and offers that. Enter means no. */
async function choose({ heading, texts, ask, offersEach }: Choice, signal: AbortSignal): Promise<"y" | "n" | "o"> {
  const lines = Math.max(Math.floor(LINES_ALONE / texts.length), LINES_IN_BATCH);
  const quotes = texts.slice(0, MAX_CALLS_SHOWN).map((text) => quote(text, lines));
  const omitted = texts.length - quotes.length;
  let isCut = omitted > 0 || quotes.some(({ hidden }) => hidden > 0);
  let text = `\n${heading}\n${quotes.map(({ shown }) => shown).join("")}`;
  if (omitted > 0) text += `  ... ${omitted} more calls\n`;
  for (;;) {
    if (isCut) text += "Not everything is shown. Type s to show it all; y approves the rest too.\n";
    const keys = `y/N${offersEach ? "/o: one by one" : ""}${isCut ? "/s" : ""}`;
    const answer = (await readLine(text, `${ask} [${keys}] `, signal)).trim().toLowerCase();
    if (/^(?:y|yes)$/.test(answer)) return "y";
    if (/^(?:n|no|)$/.test(answer)) return "n";
    if (offersEach && answer === "o") return "o";
    text = answer === "s" ? texts.map((whole) => quote(whole).shown).join("") : "";
    isCut &&= answer !== "s";
  }
}

async function askCalls(calls: Approval[], signal: AbortSignal, place = ""): Promise<Decisions> {
  const texts = calls.map(callText);
  const choice =
    calls.length === 1
      ? { heading: `This call needs approval${place}:`, texts, ask: "Allow it?" }
      : {
          heading: `${calls.length} calls need approval: ${toolsIn(calls)}`,
          texts,
          ask: `Allow all ${calls.length}?`,
          offersEach: true,
        };
  const answer = await choose(choice, signal);
  if (answer !== "o") return decideAll(calls, verdictOf(answer === "y"));
  const decisions: Decisions = {};
  for (const [at, call] of calls.entries())
    Object.assign(decisions, await askCalls([call], signal, ` (${at + 1} of ${calls.length})`));
  return decisions;
}

async function askQuestion(tool: string, { message, schema, url }: Question, signal: AbortSignal): Promise<Verdict> {
  const hasFields = Object.keys(Object(schema?.properties)).length > 0;
  // In `https://bank.example@evil.example`, the site is easy to misread.
  const site = url && URL.canParse(url) ? ` you to visit ${new URL(url).host.slice(-253)}` : "";
  const texts = url ? [message, url] : [message];
  const ask = url ? "Open the page yourself, if you trust it. Done?" : hasFields ? "Answer it?" : "Agree?";
  const answer = await choose({ heading: `${visible(tool)} asks${site}:`, texts, ask }, signal);
  if (answer !== "y" || !schema || !hasFields) return verdictOf(answer === "y");
  const { askForm } = await import("./ask-form.ts");
  return { approved: true, content: await askForm(schema, signal) };
}

async function askAll(requests: Approval[], signal: AbortSignal): Promise<Decisions> {
  const calls = requests.filter(({ question }) => !question);
  const decisions = calls.length > 0 ? await askCalls(calls, signal) : {};
  for (const { id, tool, question } of requests)
    if (question) decisions[id] = await askQuestion(tool, question, signal);
  return decisions;
}

function denyUnasked(requests: Approval[]): Decisions {
  const areQuestions = requests.every(({ question }) => question);
  const reason = `${NO_TERMINAL}${areQuestions ? "" : ", or take the tool out of policy.tools.ask and drop its needsApproval"}.`;
  const what = areQuestions ? "a question from" : "approval for";
  log(`Denied ${what} ${toolsIn(requests)}. ${reason}`);
  return decideAll(requests, { approved: false, reason });
}

/** There is one terminal, however many runs ask. */
const turns = new InOrder();

/** `stdinIsProgram`: stdin was redirected to supply the work, and not to say that nobody is there. */
export function askInTerminal({ stdinIsProgram = false } = {}): OnApproval {
  let wasInterrupted = false;

  async function ask(requests: Approval[], signal: AbortSignal): Promise<Decisions> {
    const isSecond = wasInterrupted;
    wasInterrupted = false;
    try {
      return await askAll(requests, signal);
    } catch (error) {
      if (!(error instanceof NoAnswer)) throw error;
      process.stderr.write(signal.aborted ? "\nNo answer is needed any more.\n" : "\nDenied.\n");
      wasInterrupted = error.isInterrupt;
      // A program that asks again and again could otherwise never be stopped.
      if (wasInterrupted && isSecond) process.kill(process.pid, "SIGINT");
      return decideAll(requests, { approved: false, reason: error.message });
    }
  }

  return (requests, { signal }) => {
    if (!process.stderr.isTTY || !(stdinIsProgram || process.stdin.isTTY) || !keyboard()) return denyUnasked(requests);
    return turns.add(async () => !signal.aborted && withTerminal(() => ask(requests, signal)));
  };
}
