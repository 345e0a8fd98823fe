// The two things that the host rewrites: the code of a run, and a module that a guest's Bun is about to load.
import type { Node, Program } from "@babel/types";
import MagicString from "magic-string";
import { RUNTIME } from "../protocol/layout.ts";
import type { IsToolName } from "./find-tools.ts";
import { parseSource, SourceError } from "./parse.ts";
import { trackPendingWork } from "./pending-work.ts";
import { rewriteToolCalls } from "./tool-calls.ts";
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

/** What a kernel's earlier runs did. This run's part is added. */
export type Memory = {
  /** The globals that their functions mention. */
  captured: Set<string>;
  /** The platform's names that they declared for themselves. */
  shadowed: Set<string>;
};

/** Bun's own modules need these, so a program's `process` or `Buffer` is kept apart from the global one. */
const isPlatformName = (name: string): boolean => name in globalThis || name === "Bun" || PARAMETERS.includes(name);

/** Each `await` saves every local, so many of both would take quadratic time. */
const MAX_LOCALS = 100;

const PARAMETERS = ["require", "module", "exports", "__filename", "__dirname"];

/** A `const` becomes a plain variable here, so what the engine would have refused is refused now. */
function refuseChangedConstants(tree: Tree, { name, declaration, writes: [write] }: Binding): void {
  if (!write || !declaration || Reflect.get(tree.parent(declaration), "kind") !== "const") return;
  throw new SourceError(`"${name}" is a constant, and cannot be assigned. Declare it with let`, write.loc?.start.line);
}

export type RewrittenRun = {
  /** A function expression that runs the program. */
  code: string;
  /** Whether it has type arguments. */
  generic: boolean;
  isAnnotated: boolean;
  holders: string[];
  leavesCallbacks: boolean;
  /** The program as it was read, and the names that it uses but does not define. */
  source: string;
  free: string[];
};

/** Throws `SourceError`. */
export function rewriteRun(code: string, isToolName: IsToolName, memory?: Memory): RewrittenRun {
  const { captured, shadowed } = memory ?? { captured: new Set<string>(), shadowed: new Set<string>() };
  const [source, program] = parseProgram(code.replace(/^#!/, "//"));
  const tree = new Tree(program);
  const output = new MagicString(source);
  const holders = rewriteToolCalls(tree, output, "<code>", isToolName);
  const leavesCallbacks = trackPendingWork(tree, output);
  const { hoisted, selfPublished } = new TopLevel(tree, output);
  returnLastExpression(
    program.body.findLast(({ type }) => type !== "EmptyStatement") ?? program.directives.at(-1),
    output,
  );

  const bindings = [...tree.top.bindings.values()];
  for (const binding of bindings) refuseChangedConstants(tree, binding);
  const staysDeclared = ({ name, declaration }: Binding): boolean =>
    selfPublished.has(name) || Boolean(declaration && /using$/.test(Reflect.get(tree.parent(declaration), "kind")));
  const ordinary = bindings.filter((binding) => !staysDeclared(binding));
  for (const binding of bindings) if (isCaptured(tree, binding)) captured.add(binding.name);
  for (const { name, declaration } of ordinary) if (declaration && isPlatformName(name)) shadowed.add(name);
  const shadows = ordinary.map(({ name }) => name).filter((name) => shadowed.has(name));
  const declared = ordinary.filter(({ name, declaration }) => declaration && !shadowed.has(name));
  // What no function can see stays a local until the run ends, which makes a tight loop a quarter faster.
  const locals = declared
    .filter(({ name, declaration }) => {
      if (declaration?.type !== "VariableDeclarator" || name === "result") return false;
      const isNestedVar = !/^(?:Program|ExportNamedDeclaration)$/.test(tree.parent(tree.parent(declaration)).type);
      return isNestedVar || (!captured.has(name) && declared.length <= MAX_LOCALS);
    })
    .map(({ name }) => name);

  const after = [
    ...locals.map((name) => `globalThis.${name} = ${name};`),
    ...shadows.map((name) => `${RUNTIME}.keep("${name}", ${name});`),
  ];
  const before = [
    `async function (${PARAMETERS.join(", ")}) {`,
    `${RUNTIME}.declare(${JSON.stringify(declared.map(({ name }) => name))});`,
    ...locals.map((name) => `var ${name} = globalThis.${name};`),
    ...shadows.map((name) => `var ${name} = ${RUNTIME}.recall("${name}") ?? ${name};`),
    // A `finally` triples the time that Bun takes to compile each `await` before it.
    after.length > 0 ? "try {" : "{",
    ...hoisted,
  ];
  const isFree = ({ name, declaration, writes, reads }: Binding): boolean =>
    !declaration &&
    writes.length === 0 &&
    !PARAMETERS.includes(name) &&
    !reads.some((read) => Reflect.get(tree.parent(read), "operator") === "typeof");
  const free = bindings.filter(isFree).map(({ name }) => name);
  const isAnnotated = tree.nodes.some((node) => Reflect.get(node, "typeAnnotation") ?? Reflect.get(node, "returnType"));
  const generic = tree.nodes.some(
    (node) => Reflect.get(node, "typeParameters") ?? Reflect.get(node, "superTypeParameters"),
  );
  return {
    code: `${before.join(" ")} ${output}\n} ${after.length > 0 ? `finally { ${after.join(" ")} }` : ""} }`,
    generic,
    isAnnotated,
    holders,
    leavesCallbacks,
    source,
    free,
  };
}

/** Nothing if the module needs no change, or has a fault that Bun will report better. */
export function rewriteModule(source: string, path: string, isToolName: IsToolName): string | undefined {
  if (!source.match(/[\p{ID_Continue}$]+/gu)?.some((word) => word === "tools" || isToolName(word))) return undefined;
  let tree: Tree;
  try {
    tree = new Tree(parseSource(source, !/\.[cm]?ts$/.test(path)));
  } catch {
    return undefined;
  }
  const output = new MagicString(source);
  rewriteToolCalls(tree, output, path, isToolName);
  return output.hasChanged() ? output.toString() : undefined;
}
