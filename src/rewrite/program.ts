// The two things that the host rewrites: the code of a run, and a module that a guest's Bun is about to load.
import type { Node, Program } from "@babel/types";
import MagicString from "magic-string";
import { RUNTIME } from "../protocol/layout.ts";
import { parseSource, SourceError } from "./parse.ts";
import { type IsToolName, rewriteToolCalls } from "./tool-calls.ts";
import { TopLevel } from "./top-level.ts";
import { type Binding, Tree } from "./tree.ts";

export { SourceError };

/** A last line such as `{ total, count }` is meant as an object, though JavaScript reads it as a block. */
function parseProgram(code: string): [string, Program] {
  const asObjectFrom = (start: number): [string, Program] | undefined => {
    const source = `${code.slice(0, start)};(${code.slice(start).replace(/;\s*$/, "")}\n)`;
    try {
      return start < 0 ? undefined : [source, parseSource(source)];
    } catch {
      return undefined;
    }
  };
  try {
    const program = parseSource(code);
    const last = program.body.at(-1);
    return (last?.type === "BlockStatement" && asObjectFrom(last.start ?? -1)) || [code, program];
  } catch (error) {
    const start = [...code.matchAll(/(?<=^|; ?)\{/gm)].at(-1)?.index;
    const retried = error instanceof SourceError && error.line && start !== undefined && asObjectFrom(start);
    if (retried) return retried;
    throw error;
  }
}

function returnLastExpression(statement: Node | null | undefined, output: MagicString): void {
  switch (statement?.type) {
    case "ExpressionStatement":
    case "Directive":
      output.prependRight(statement.start ?? 0, "return ");
      break;
    case "BlockStatement":
      returnLastExpression(statement.body.at(-1), output);
      break;
    case "IfStatement":
      returnLastExpression(statement.consequent, output);
      returnLastExpression(statement.alternate, output);
      break;
    case "TryStatement":
      returnLastExpression(statement.block, output);
      returnLastExpression(statement.handler?.body, output);
  }
}

/** Whether code that runs later than its own statement, a function or a class, mentions the variable. */
function isCaptured(tree: Tree, { reads, writes }: Binding): boolean {
  return [...reads, ...writes].some((use) => tree.isDeferred(use));
}

export type RunContext = {
  isToolName: IsToolName;
  /** The globals that functions of earlier runs mention. This run's are added. */
  captured: Set<string>;
};

/** A function expression that runs the program. Throws `SourceError`. */
export function rewriteRun(code: string, { isToolName, captured }: RunContext): { code: string; generic: boolean } {
  const [source, program] = parseProgram(code.replace(/^#!/, "//"));
  const tree = new Tree(program);
  const output = new MagicString(source);
  rewriteToolCalls(tree, output, "<code>", isToolName);
  const { hoisted, selfPublished } = new TopLevel(tree, output);
  returnLastExpression(
    program.body.findLast(({ type }) => type !== "EmptyStatement") ?? program.directives.at(-1),
    output,
  );

  const bindings = [...tree.top.bindings.values()];
  for (const binding of bindings) if (isCaptured(tree, binding)) captured.add(binding.name);
  const declared = bindings.filter(({ declaration }) => declaration);
  // What no function can see stays a local until the run ends, which makes a tight loop a quarter faster.
  const locals = declared
    .filter(({ name, declaration }) => {
      const holder = declaration?.type === "VariableDeclarator" ? tree.parent(declaration) : undefined;
      if (holder?.type !== "VariableDeclaration" || holder.kind.endsWith("using") || selfPublished.has(name))
        return false;
      const isNestedVar = !/^(?:Program|ExportNamedDeclaration)$/.test(tree.parent(holder).type);
      return name !== "result" && (isNestedVar || !captured.has(name));
    })
    .map(({ name }) => name);

  const before = [
    "async function (require, __filename, __dirname) {",
    `${RUNTIME}.declare(${JSON.stringify(declared.map(({ name }) => name))});`,
    ...locals.map((name) => `var ${name} = globalThis.${name};`),
    "try {",
    ...hoisted,
  ];
  const after = locals.map((name) => `globalThis.${name} = ${name};`);
  const generic = tree.nodes.some(
    (node) => Reflect.get(node, "typeParameters") ?? Reflect.get(node, "superTypeParameters"),
  );
  return { code: `${before.join(" ")} ${output}\n} finally { ${after.join(" ")} } }`, generic };
}

/** Nothing if the module needs no change, or has a fault that Bun will report better. */
export function rewriteModule(source: string, path: string, isToolName: IsToolName): string | undefined {
  if (!source.match(/[\p{ID_Continue}$]+/gu)?.some((word) => word === "tools" || isToolName(word))) return undefined;
  let program: Program;
  try {
    program = parseSource(source, !/\.[cm]?ts$/.test(path));
  } catch {
    return undefined;
  }
  const output = new MagicString(source);
  rewriteToolCalls(new Tree(program), output, path, isToolName);
  return output.hasChanged() ? output.toString() : undefined;
}
