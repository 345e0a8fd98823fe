import type { Node, Program } from "@babel/types";
import { isFromTools, specifierOf } from "../../rewrite/find-tools.ts";
import { parseSource, SourceError } from "../../rewrite/parse.ts";
import { boundNames, isFunction, memberName, Tree } from "../../rewrite/tree.ts";
import { readBash } from "./bash.ts";
import { ANY_POSITIONS, type Findings, syntaxError } from "./findings.ts";

const MAX_PATH = 4;
const MAX_ALIASES = 8;
const TRANSPARENT = /^(?:TS(?:As|NonNull|Satisfies)Expression|AwaitExpression)$/;

function keyOf(node: Node): string | undefined {
  const key: Node | undefined = Reflect.get(node, "property") ?? Reflect.get(node, "key");
  return key?.type === "StringLiteral" ? key.value : memberName(node);
}

function positionsOf(node: Node, parent: Node): number {
  if (parent.type !== "CallExpression" || parent.callee !== node) return ANY_POSITIONS;
  const values = parent.arguments;
  if (values.some(({ type }) => type === "SpreadElement")) return ANY_POSITIONS;
  return values.length === 1 && values[0]?.type === "ObjectExpression" ? 0 : values.length;
}

/** Follows a value that may be a tool or a namespace through members, variables and destructuring. */
function findReferences(tree: Tree, findings: Findings): void {
  const followed = new Set<unknown>();
  const take = (pattern: Node, path: string[], aliases: number): void => {
    const binding = tree.binding(pattern);
    if (aliases > MAX_ALIASES || followed.has(binding ?? pattern)) return;
    followed.add(binding ?? pattern);
    for (const read of binding?.reads ?? []) follow(read, path, aliases + 1);
    for (const part of pattern.type === "ObjectPattern" ? pattern.properties : []) {
      const key = keyOf(part);
      if (key && part.type === "ObjectProperty") take(part.value, [...path, key], aliases + 1);
    }
  };
  const follow = (start: Node, from: string[], aliases: number): void => {
    let [node, parent, path] = [start, tree.parent(start), from];
    for (; path.length < MAX_PATH; [node, parent] = [parent, tree.parent(parent)]) {
      const key = parent.type === "MemberExpression" && parent.object === node ? keyOf(parent) : undefined;
      if (key !== undefined) path = [...path, key];
      else if (!TRANSPARENT.test(parent.type)) break;
    }
    findings.references.push({ path, positions: positionsOf(node, parent) });
    if (parent.type === "VariableDeclarator" && parent.init === node) take(parent.id, path, aliases);
    const [first] = parent.type === "CallExpression" && path.at(-1) === "load_skill" ? parent.arguments : [];
    const name = first?.type === "ObjectExpression" ? Reflect.get(first.properties[0] ?? {}, "value") : first;
    if (name?.type === "StringLiteral") findings.uses.push(name.value);
  };

  for (const { name, declaration, reads } of tree.top.bindings.values()) {
    if (declaration || (name in globalThis && name !== "globalThis")) continue;
    for (const read of reads) follow(read, [name === "globalThis" ? "tools" : name], 0);
  }
  for (const node of tree.nodes) {
    const specifier = specifierOf(node);
    const used = /^skills\/([^/.]+)/.exec(specifier ?? "")?.[1];
    if (used) findings.uses.push(used);
    if (node.type === "ImportDeclaration" && isFromTools(node)) {
      for (const part of node.specifiers) {
        const imported = part.type === "ImportSpecifier" ? part.imported : undefined;
        take(part.local, imported ? ["tools", "name" in imported ? imported.name : imported.value] : ["tools"], 0);
      }
    } else if (specifier === "tools") follow(node, ["tools"], 0);
    if (node.type === "TaggedTemplateExpression" && (memberName(node.tag) ?? Reflect.get(node.tag, "name")) === "$")
      findings.references.push(...readBash(node.quasi.quasis.map(({ value }) => value.raw).join("$_")).references);
  }
}

type Declared = { name: string; signature: string; isExported: boolean; isCallable: boolean };

function declaredIn(program: Program, code: string): Declared[] {
  const head = (from: Node, body: Node): string => code.slice(from.start ?? 0, body.start ?? 0).trim();
  return program.body.flatMap((statement): Declared[] => {
    if (statement.type === "ExportDefaultDeclaration") {
      const value = statement.declaration;
      const signature = isFunction(value) ? head(statement, value.body) : "export default …";
      return [{ name: "default", signature, isExported: true, isCallable: true }];
    }
    const isExported = statement.type === "ExportNamedDeclaration";
    const node = isExported ? statement.declaration : statement;
    if ((node?.type === "FunctionDeclaration" || node?.type === "ClassDeclaration") && node.id)
      return [{ name: node.id.name, signature: head(node, node.body), isExported, isCallable: true }];
    return (node?.type === "VariableDeclaration" ? node.declarations : []).flatMap((declarator) =>
      boundNames(declarator.id).map(({ name }) => {
        const body = declarator.init && isFunction(declarator.init) ? declarator.init.body : undefined;
        const signature = `const ${body ? `${head(declarator, body).replace(/\($/, "")} …` : name}`;
        return { name, signature, isExported, isCallable: body !== undefined };
      }),
    );
  });
}

/** What `export { local as name }` offers. */
function listedIn(program: Program, declared: Declared[]): Pick<Declared, "name" | "signature">[] {
  const signatures = new Map(declared.map(({ name, signature }) => [name, signature]));
  return program.body
    .flatMap((statement) =>
      statement.type === "ExportNamedDeclaration" && statement.exportKind !== "type" ? statement.specifiers : [],
    )
    .flatMap((specifier) => {
      if (
        specifier.type !== "ExportSpecifier" ||
        specifier.exportKind === "type" ||
        specifier.exported.type !== "Identifier"
      )
        return [];
      const [local, { name }] = [specifier.local.name, specifier.exported];
      const signature = signatures.get(local) ?? `const ${local}`;
      return [{ name, signature: name === local ? signature : `${name}: ${signature}` }];
    });
}

export function readTypeScript(code: string): Findings {
  let tree: Tree;
  try {
    tree = new Tree(parseSource(code));
  } catch (error) {
    throw error instanceof SourceError
      ? syntaxError("TypeScript", error.message.replace(/\.$/, ""), error.line)
      : error;
  }
  const declared = declaredIn(tree.program, code);
  const exported = [...declared.filter(({ isExported }) => isExported), ...listedIn(tree.program, declared)];
  const offered = exported.length > 0 ? exported : declared.filter(({ isCallable }) => isCallable);
  const isScript =
    exported.length === 0 && /^(?:Return|Expression)Statement$/.test(tree.program.body.at(-1)?.type ?? "");
  const findings: Findings = {
    references: [],
    uses: [],
    signatures: offered.map(({ signature }) => signature),
    exports: isScript ? [] : offered.map(({ name }) => name),
  };
  findReferences(tree, findings);
  return findings;
}
