// Makes a skill's TypeScript a module. No edit adds or removes a line before the last.
import type { ImportDeclaration } from "@babel/types";
import MagicString from "magic-string";
import { RUNTIME } from "../protocol/layout.ts";
import { type IsToolName, specifierOf } from "./find-tools.ts";
import { parseSource } from "./parse.ts";
import { Tree } from "./tree.ts";

function importAsVariables({ specifiers }: ImportDeclaration, tools: string): string[] {
  return specifiers.map((specifier) => {
    const { name } = specifier.local;
    if (specifier.type === "ImportNamespaceSpecifier") return `const ${name} = ${tools};`;
    const imported = specifier.type === "ImportSpecifier" ? specifier.imported : { name: "default" };
    return `const { ${JSON.stringify("name" in imported ? imported.name : imported.value)}: ${name} } = ${tools};`;
  });
}

/** Gives the module tools of its own, whose calls name `origin` wherever they are passed. */
function bindTools(tree: Tree, output: MagicString, origin: string, isToolName: IsToolName): void {
  const tools = `${RUNTIME}.toolsFor("tools", "${origin}")`;
  const variables = [...tree.top.bindings.values()]
    .filter(({ name, declaration, writes }) => !declaration && writes.length === 0 && !(name in globalThis))
    .filter(({ name }) => name === "tools" || isToolName(name))
    .map(({ name }) => `const { ${name === "tools" ? "default" : name}: ${name} } = ${tools};`);
  for (const node of tree.nodes) {
    if (specifierOf(node) !== "tools" || node.type.startsWith("Export")) continue;
    const [start, end] = [node.start ?? 0, node.end ?? 0];
    if (node.type === "ImportDeclaration") variables.push(...importAsVariables(node, tools));
    const value = node.type === "ImportExpression" ? `Promise.resolve(${tools})` : tools;
    const newlines = output.original.slice(start, end).replace(/[^\n]/g, "");
    output.update(start, end, (node.type === "ImportDeclaration" ? ";" : value) + newlines);
  }
  output.prepend(variables.join(" "));
}

/** Code that was written for a run has no `export`, so then all that it declares is exported. */
export function asSkillModule(code: string, origin: string | null, isToolName: IsToolName): string {
  const source = code.replace(/^#!/, "//");
  let tree: Tree;
  try {
    tree = new Tree(parseSource(source));
  } catch {
    return code; // Bun reports it better.
  }
  const output = new MagicString(source);
  if (origin) bindTools(tree, output, origin, isToolName);
  const bindings = [...tree.top.bindings.values()];
  const isCommonJs = bindings.some(({ name, declaration }) => !declaration && /^(?:module|exports)$/.test(name));
  const own = bindings.filter(({ declaration }) => declaration && declaration.type !== "ImportDeclaration");
  if (!isCommonJs && own.length > 0 && !tree.program.body.some(({ type }) => type.startsWith("Export")))
    output.append(`\nexport { ${own.map(({ name }) => name).join(", ")} };\n`);
  return output.hasChanged() ? output.toString() : code;
}
