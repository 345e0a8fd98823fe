// Decides for each tool call whether it blocks, so that code is right with or without `await`.
// A call blocks, unless its value reaches a place that expects a promise. Then it gives one, and every other
// place that the value reaches gets a helper that blocks for it. guest/bun/tools/runtime.ts has the helpers.
import type { Node } from "@babel/types";
import type MagicString from "magic-string";
import { RUNTIME } from "../protocol/layout.ts";
import { Flow, type Place, type Step } from "./flow.ts";
import { isFunction, memberName, type Tree } from "./tree.ts";

export type IsToolName = (name: string) => boolean;

type Visit = { place: Place; step: Step; next: Visit[]; previous: Visit[]; expected?: true; promised?: true };

/** The expressions that may be tools. A wrong guess is harmless, since the helpers check at run time. */
function findTools(tree: Tree, isToolName: IsToolName): Node[] {
  const isRoot = (node: Node): boolean => {
    const binding = tree.binding(node);
    if (binding?.declaration?.type === "ImportDeclaration") return binding.declaration.source.value === "tools";
    return binding !== undefined && (binding.name === "tools" || isToolName(binding.name));
  };
  const isTool = (node: Node): boolean =>
    node.type === "MemberExpression"
      ? node.object.type !== "Super" &&
        (isToolName(memberName(node) ?? "") || isRoot(node.object) || isRoot(Reflect.get(node.object, "object")))
      : isRoot(node);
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

/** Every place that the tools' values reach, each visited once. */
function explore(tree: Tree, tools: Node[]): { roots: Visit[]; visits: Visit[] } {
  const flow = new Flow(tree);
  const known = new Map<Node, Map<string, Visit>>();
  const visits: Visit[] = [];
  const visit = (place: Place): Visit => {
    const shapes = known.get(place[0]) ?? new Map<string, Visit>();
    known.set(place[0], shapes);
    let found = shapes.get(place[1]);
    if (!found) {
      found = { place, step: flow.step(place), next: [], previous: [] };
      shapes.set(place[1], found);
      visits.push(found);
    }
    return found;
  };
  const roots = tools.map((tool) => visit([tool, "("]));
  for (const from of visits) {
    from.next = Array.isArray(from.step) ? from.step.map(visit) : [];
    for (const to of from.next) to.previous.push(from);
  }
  return { roots, visits };
}

function mark(starts: Visit[], flag: "expected" | "promised", along: "next" | "previous"): void {
  const reached = new Set(starts);
  for (const visit of reached) {
    visit[flag] = true;
    for (const neighbour of visit[along]) reached.add(neighbour);
  }
}

/** `file` names the code in errors. */
export function rewriteToolCalls(tree: Tree, output: MagicString, file: string, isToolName: IsToolName): void {
  const { roots, visits } = explore(tree, findTools(tree, isToolName));
  mark(
    visits.filter(({ step }) => step === "expected"),
    "expected",
    "previous",
  );
  const promising = roots.filter(({ expected }) => expected);
  mark(promising, "promised", "next");

  const wraps: [node: Node, before: string, after: string][] = promising.map(({ place: [tool] }) => {
    const place = `, ${JSON.stringify(`${file}:${tool.loc?.start.line}`)})`;
    return tool.type === "MemberExpression"
      ? [tool.object, `${RUNTIME}.via(`, place]
      : [tool, `${RUNTIME}.start(`, place];
  });
  const forced = new Set<Node>();
  for (const { place, step, promised } of visits) {
    const [node, shape] = place;
    const parent = tree.parent(node);
    // Only a function that is handed to other code needs its results forced.
    if (!promised || step !== "plain" || forced.has(node) || (shape[0] === "(" && parent.type !== "CallExpression"))
      continue;
    forced.add(node);
    const key = parent.type === "ObjectProperty" && parent.shorthand ? `${memberName(parent)}: ` : "";
    if (parent.type !== "ExportSpecifier") wraps.push([node, `${key}${RUNTIME}.force(`, ")"]);
  }

  const size = (node: Node): number => (node.end ?? 0) - (node.start ?? 0);
  for (const [node, before, after] of wraps.sort((a, b) => size(a[0]) - size(b[0]))) {
    output.prependRight(node.start ?? 0, before).appendLeft(node.end ?? 0, after);
  }
}
