// Tokens with the toolkit and with direct tool calls. The model is scripted and makes no mistakes; the code really runs.
import { deepStrictEqual } from "node:assert";
import { readFileSync } from "node:fs";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import { z } from "zod";
import { codeTools } from "../../dist/agent/sdks/openai.js";
import { createSpace, type JsonSchema, type Space, type Tools, tool } from "../../dist/index.js";
import type { Comparison, Line } from "../comparison.ts";
import { type Call, type Script, SKILL, TASKS, type Task, TOOLS } from "./token-tasks.ts";

type Definition = { server: string; name: string; description: string; inputSchema: JsonSchema };
type Side = { definitions: object[]; answer(call: Call): Promise<string> };

const MAX_PREAMBLE = 1000;

const count = (value: unknown): number => countTokens(typeof value === "string" ? value : JSON.stringify(value));
const show = (tokens: number): string => tokens.toLocaleString("en");

const asFunction = ({ name, description, inputSchema }: Omit<Definition, "server">): object => ({
  type: "function",
  name,
  description,
  parameters: inputSchema,
});

function directSide(others: Definition[]): Side {
  const own = Object.entries(TOOLS).map(([name, { description = "", inputSchema }]) => {
    // Without the bounds that zod puts on every integer, which nobody would write by hand.
    const json = JSON.stringify(z.toJSONSchema(inputSchema as z.ZodType), (key, value) =>
      ["$schema", "minimum", "maximum"].includes(key) ? undefined : value,
    );
    return { name, description, inputSchema: JSON.parse(json) };
  });
  return {
    definitions: [...own, ...others].map(asFunction),
    answer: async ({ name, input }) =>
      JSON.stringify(await TOOLS[name as keyof typeof TOOLS].execute(input as never, {} as never)),
  };
}

function codeSide(space: Space): Side {
  async function answer({ name, input }: Call): Promise<string> {
    const { text, isError } = await space.toolkit().call(name, input);
    if (isError) throw new Error(text);
    return text;
  }
  return { definitions: codeTools(space), answer };
}

/** `billed` is what each request reads and writes, summed. `context` is the finished conversation, read once. */
async function converse(prompt: string, script: Script, { definitions, answer }: Side) {
  let context = count(definitions) + count(prompt);
  let billed = 0;
  const result = await script(async (...calls) => {
    for (const { name, input } of calls) context += count(name) + count(input);
    billed += context;
    const texts: string[] = [];
    for (const call of calls) texts.push(await answer(call));
    for (const text of texts) context += count(text);
    return texts;
  });
  context += count(result);
  return { result, context, billed: billed + context };
}

const toolOf = ({ description, inputSchema }: Definition) => tool({ description, inputSchema, execute: () => null });

const grouped = (definitions: Definition[]): Tools =>
  Object.fromEntries(
    Array.from(
      Map.groupBy(definitions, ({ server }) => server),
      ([server, members]) => [server, Object.fromEntries(members.map((member) => [member.name, toolOf(member)]))],
    ),
  );

/** With `others`, there are too many tools to declare, so the conversation begins with a search. */
async function compare({ work, prompt, target, direct, code, search }: Task, others: Definition[] = []): Promise<Line> {
  await using space = await createSpace({ tools: { ...TOOLS, ...grouped(others) } });
  await space.skills.save(SKILL);
  const searchFirst: Script = async (ask) => {
    const [found = ""] = await ask({ name: "search_tools", input: { keyword: search } });
    if (!Object.keys(TOOLS).some((name) => found.includes(`function ${name}(`)))
      throw new Error(`Not found: ${search}`);
    return code(ask);
  };
  const ours = await converse(prompt, others.length > 0 ? searchFirst : code, codeSide(space));
  const theirs = await converse(prompt, direct, directSide(others));
  deepStrictEqual(ours.result, theirs.result);
  const saving = (key: "billed" | "context"): number => 100 * (1 - ours[key] / theirs[key]);
  const change = (key: "billed" | "context"): string =>
    `${Math.abs(saving(key)).toFixed(1)}% ${saving(key) < 0 ? "more" : "fewer"}`;
  return {
    work: `${work} (${Object.keys(TOOLS).length + others.length} tools, scripted model)`,
    ours: `${show(ours.billed)} tokens over all requests, ${change("billed")}; last context ${show(ours.context)}, ${change("context")}`,
    reference: `${show(theirs.billed)} and ${show(theirs.context)} with direct calls (o200k_base)`,
    target: target ? `at least ${target}% fewer over all requests` : "none",
    met: saving("billed") >= (target ?? -Infinity),
  };
}

async function preamble(work: string, definitions: Definition[], tools: Tools): Promise<Line> {
  await using space = await createSpace({ tools });
  const tokens = count(codeTools(space));
  return {
    work: `Instructions and tool definitions, ${work}`,
    ours: `${tokens} tokens; ${count(codeTools(space, { freeform: true }))} for code_exec`,
    reference: `${show(count(definitions.map(asFunction)))} tokens for the definitions themselves (o200k_base)`,
    target: `at most ${show(MAX_PREAMBLE)}`,
    met: tokens <= MAX_PREAMBLE,
  };
}

export const comparison: Comparison = {
  name: "tokens",
  needsCorpora: true,
  async measure(corpora) {
    const real: Definition[] = JSON.parse(readFileSync(`${corpora}/mcp-tools.json`, "utf8"));
    const many = Array.from({ length: 5000 }, (_, at) => {
      const { server } = real[(at % 500) % real.length] as Definition;
      const { name, ...rest } = real[at % real.length] as Definition;
      return { ...rest, name: `${name}_${at}`, server: `${server}_${at % 500}` };
    });
    const lines = [
      await preamble(`${real.length} MCP tools`, real, grouped(real)),
      await preamble("5,000 tools in 500 namespaces", many, grouped(many)),
      await preamble("5,000 functions", many, Object.fromEntries(many.map((each) => [each.name, toolOf(each)]))),
    ];
    for (const task of TASKS) lines.push(await compare(task));
    for (const task of TASKS.filter(({ target }) => target)) lines.push(await compare(task, real));
    return lines;
  },
};
