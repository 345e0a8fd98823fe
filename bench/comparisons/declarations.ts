// The size of the declarations of real MCP tools, beside the JSON that a model would otherwise read.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { fileURLToPath } from "node:url";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import { declarations } from "../../build/tools/declarations/declarations.js";
import type { DescribedTool } from "../../build/tools/described-tool.js";
import { assignIdentifiers } from "../../build/tools/identifiers.js";
import type { JsonSchema } from "../../build/tools/tool.js";
import type { Comparison, Line } from "../comparison.ts";

type Definition = {
  server: string;
  name: string;
  description: string;
  inputSchema: JsonSchema;
  outputSchema?: JsonSchema;
};
type Language = "typescript" | "python";

const TARGET = 0.7;
const program = (name: string): string => fileURLToPath(new URL(`../../node_modules/.bin/${name}`, import.meta.url));
const COMPILERS: Record<Language, { file: string; commands: string[][] }> = {
  typescript: { file: "tools.ts", commands: [[program("tsc"), "--strict", "--noEmit", "--lib", "es2023"]] },
  python: { file: "tools.py", commands: [["python3"], [program("pyright")]] },
};

function describe(definitions: Definition[]): DescribedTool[] {
  const servers = Map.groupBy(definitions, ({ server }) => server);
  const namespaces = assignIdentifiers([...servers.keys()], "global");
  return [...servers].flatMap(([server, tools]) => {
    const identifiers = assignIdentifiers(
      tools.map(({ name }) => name),
      "member",
    );
    return tools.map(({ name, description, inputSchema, outputSchema }) => ({
      identifier: `${namespaces.get(server)}.${identifiers.get(name)}`,
      description,
      input: inputSchema,
      output: outputSchema,
    }));
  });
}

/** Every description, default and enum value of a schema, as the spellings that would show it. */
function factsOf(schema: unknown): string[][] {
  if (typeof schema !== "object" || schema === null) return [];
  const { description, default: fallback, enum: values, properties, $defs, ...others } = schema as JsonSchema;
  const spell = (value: unknown): string[] => {
    const json = JSON.stringify(value);
    return [json, { true: "True", false: "False", null: "None" }[json] ?? json];
  };
  return [
    ...(typeof description === "string" ? [[description]] : []),
    ...(fallback === undefined ? [] : [spell(fallback).flatMap((text) => [`Default ${text}`, `=${text}`])]),
    ...(Array.isArray(values) ? values.map(spell) : []),
    ...[properties, $defs, others].flatMap((group) => Object.values(group ?? {}).flatMap(factsOf)),
  ];
}

/** Each tool is printed alone, so that another's text cannot stand in for its own. */
function countLost(tools: DescribedTool[], language: Language): { lost: number; all: number } {
  const bare = (text: string): string => text.replace(/[\s\\/]/g, ""); // Layout, escapes and comment marks.
  const found = tools.flatMap((tool) => {
    const text = bare(declarations([tool], language));
    const facts = [[tool.description], ...factsOf(tool.input), ...factsOf(tool.output)];
    return facts.map((spellings) => spellings.some((spelling) => text.includes(bare(spelling))));
  });
  return { lost: found.filter((isFound) => !isFound).length, all: found.length };
}

function compiles(text: string, language: Language): boolean {
  const { file, commands } = COMPILERS[language];
  const cwd = mkdtempSync(`${tmpdir()}/declarations-`);
  try {
    writeFileSync(`${cwd}/${file}`, text);
    return commands.every(([command = "", ...args]) => spawnSync(command, [...args, file], { cwd }).status === 0);
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

export const comparison: Comparison = {
  name: "declarations",
  needsCorpora: true,
  async measure(corpora) {
    const definitions: Definition[] = JSON.parse(readFileSync(`${corpora}/mcp-tools.json`, "utf8"));
    const counted = definitions.map(({ name, description, inputSchema, outputSchema }) => ({
      name,
      description,
      inputSchema,
      outputSchema,
    }));
    const reference = countTokens(JSON.stringify(counted));
    const tools = describe(definitions);
    return (["typescript", "python"] as const).map((language): Line => {
      const text = declarations(tools, language);
      const tokens = countTokens(text);
      const { lost, all } = countLost(tools, language);
      const isValid = compiles(text, language);
      const verdict = `${lost} of ${all} descriptions, defaults and enum values lost; ${isValid ? "compiles" : "does not compile"}`;
      return {
        work: `Declarations of ${tools.length} MCP tools in ${language === "python" ? "Python" : "TypeScript"}`,
        ours: `${tokens} tokens (${((100 * tokens) / reference).toFixed(1)}%); ${verdict}`,
        reference: `${reference} tokens (o200k_base): minified JSON of name, description, inputSchema and outputSchema`,
        target: `at most ${100 * TARGET}%, nothing lost, compiles`,
        met: tokens <= TARGET * reference && lost === 0 && isValid,
      };
    });
  },
};
