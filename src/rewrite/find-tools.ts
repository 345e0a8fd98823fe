import type { Node } from "@babel/types";
import { isFunction, memberName, type Tree } from "./tree.ts";

export type IsToolName = (name: string) => boolean;

/** The module that an import, an export or a `require` names. */
export function specifierOf(node: Node): string | undefined {
  const isRequire = node.type === "CallExpression" && Reflect.get(node.callee, "name") === "require";
  const source: Node | undefined = isRequire ? node.arguments[0] : Reflect.get(node, "source");
  return source?.type === "StringLiteral" ? source.value : undefined;
}

/** Whether a declaration takes its value from the module `tools`. */
export function isFromTools(declaration: Node | undefined): boolean {
  if (declaration?.type === "ImportDeclaration") return declaration.source.value === "tools";
  const value = declaration?.type === "VariableDeclarator" ? declaration.init : undefined;
  const loader = value?.type === "AwaitExpression" ? value.argument : value;
  const specifier =
    loader?.type === "CallExpression"
      ? loader.arguments[0]
      : loader?.type === "ImportExpression"
        ? loader.source
        : undefined;
  return specifier?.type === "StringLiteral" && specifier.value === "tools";
}

/** The expressions that may be tools. A wrong guess is harmless, since the helpers check at run time. */
export function findTools(tree: Tree, isToolName: IsToolName): Node[] {
  const isRoot = (node: Node): boolean => {
    const binding = tree.binding(node);
    if (!binding) return false;
    if (isFromTools(binding.declaration)) return true;
    return binding.name === "tools" || isToolName(binding.name);
  };
  const isTool = (node: Node): boolean => {
    if (node.type !== "MemberExpression") return isRoot(node);
    const { object, computed, property } = node;
    if (object.type === "Super" || property.type === "PrivateName") return false;
    if (computed && tree.binding(object)?.name === "globalThis") return true;
    return isToolName(memberName(node) ?? "") || isRoot(object) || isRoot(Reflect.get(object, "object"));
  };
  const roleOf = (node: Node): "callee" | "argument" | "owner" | "other" => {
    const parent = tree.parent(node);
    if (parent.type === "CallExpression") return parent.callee === node ? "callee" : "argument";
    return parent.type === "MemberExpression" && parent.object === node ? "owner" : "other";
  };

  const named = tree.nodes.filter((node) => isTool(node) && roleOf(node) !== "owner");
  // Once a tool is stored or passed on, any variable that is called may hold it.
  const escapes = named.some((node) => roleOf(node) !== "callee" && !tree.parent(node).type.startsWith("Import"));
  const mayHoldTool = (node: Node): boolean => {
    const declaration = tree.binding(node.type === "MemberExpression" ? node.object : node)?.declaration;
    const isOwnFunction = declaration && isFunction(Reflect.get(declaration, "init") ?? declaration);
    return declaration !== undefined && !isOwnFunction && (node.type === "Identifier" || Reflect.get(node, "computed"));
  };
  const aliases = escapes ? tree.nodes.filter((node) => roleOf(node) === "callee" && mayHoldTool(node)) : [];
  const isMapped = (node: Node): boolean =>
    roleOf(node) === "argument" && /map$|^from$/i.test(memberName(Reflect.get(tree.parent(node), "callee")) ?? "");
  return [...new Set([...named.filter((node) => roleOf(node) === "callee" || isMapped(node)), ...aliases])];
}
