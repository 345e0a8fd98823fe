import { createInterface } from "node:readline";
import { readText } from "../config/read-text.ts";
import { type AgentOptions, createAgent, SpaceError } from "../index.ts";
import { messageOf } from "../protocol/errors.ts";
import { encodeValue } from "../protocol/values.ts";
import { keyAdvice, type ModelFlags, modelOf } from "./agent-model.ts";
import { progress } from "./agent-progress.ts";
import { type SpaceFlags, withSpace } from "./open-space.ts";
import { log, writeGuestText } from "./terminal.ts";

type AgentFlags = SpaceFlags &
  ModelFlags &
  Pick<AgentOptions, "mode" | "instructions" | "maxSteps" | "contextTokens" | "images">;

const INTERRUPTED = 130;
const TERMINATED = 143;

/** The reader is closed again before the turn, whose approvals need the terminal. Undefined at Ctrl-C or Ctrl-D. */
function readPrompt(history: string[]): Promise<string | undefined> {
  const lines = createInterface({ input: process.stdin, output: process.stderr, prompt: "\x1b[0m> ", history });
  const pasted: string[] = [];
  return new Promise((resolve) => {
    // Lines that arrive together were pasted, and are one prompt.
    lines.on("line", (line) => pasted.push(line) === 1 && setImmediate(() => lines.close()));
    lines
      .on("close", () => resolve(pasted.length > 0 ? [...pasted, lines.line].join("\n").trim() : undefined))
      .prompt();
  });
}

export async function agent(words: string[], flags: AgentFlags): Promise<void> {
  const model = await modelOf(flags);
  const isPiped = words.length === 0 ? !process.stdin.isTTY : words.join() === "-";
  const given = isPiped ? await readText("-") : words.join(" ");
  if (!given.trim() && (isPiped || words.length > 0))
    throw new SpaceError("invalid_options", "Give a prompt: as an argument, or on stdin.");
  // The AI SDK would print them raw, and some quote the provider.
  Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false });

  await withSpace(flags, isPiped ? "-" : undefined, async (space) => {
    const { mode, instructions, maxSteps, contextTokens, images } = flags;
    const agent = createAgent({ model, space, mode, instructions, maxSteps, contextTokens, images });
    let stopper = new AbortController();
    // Ctrl-C ends the turn and not the space, which a conversation still needs.
    const leave = (code: number): void => void space.close().finally(() => process.exit(code));
    process.removeAllListeners("SIGINT");
    process.on("SIGINT", () => (stopper.signal.aborted ? leave(INTERRUPTED) : stopper.abort()));
    process.once("SIGTERM", () => leave(TERMINATED));

    /** Gives the exit code. */
    async function answer(prompt: string): Promise<number> {
      stopper = new AbortController();
      try {
        const response = await agent.respondFull(prompt, { signal: stopper.signal, onItem: progress(!flags.json) });
        const text = await space.reveal(response.text);
        writeGuestText(process.stdout, `${flags.json ? encodeValue({ ...response, text }).json : text}\n`);
        const { inputTokens, outputTokens } = response.usage;
        process.stderr.write(`${process.stderr.isTTY ? "\x1b[0m" : ""}${inputTokens} tokens in, ${outputTokens} out\n`);
        return response.status === "completed" ? 0 : 1;
      } catch (error) {
        log(stopper.signal.aborted ? "Stopped." : messageOf(error) + keyAdvice(flags, error));
        return stopper.signal.aborted ? INTERRUPTED : 2;
      }
    }

    if (given) {
      process.exitCode = await answer(given);
      return;
    }
    process.stderr.write("Ctrl-C stops a turn, and Ctrl-D leaves.\n");
    const history: string[] = [];
    for (let prompt = await readPrompt(history); prompt !== undefined; prompt = await readPrompt(history))
      if (prompt) await answer(prompt);
    process.stderr.write("\n");
  });
}
