// Decides for each tool call whether it blocks, so that code is right with or without `await`.
// A call blocks, unless its value reaches a place that expects a promise. Then it gives one, and every other
// place that the value reaches gets a helper that blocks for it. guest/bun/tools/runtime.ts has the helpers.
//
// A function that returns a tool's call may also be called from code that is not in sight: a later run, another
// module. So that call gives a promise only while a caller in this file, which expects one, has asked for it.
import type { Node } from "@babel/types";
import type MagicString from "magic-string";
import { type Demand, RUNTIME } from "../protocol/layout.ts";
import { findTools, type IsToolName } from "./find-tools.ts";
import { CHAINS, Flow, type Place, type Step } from "./flow.ts";
import { isFunction, memberName, type Tree } from "./tree.ts";

type Visit = { place: Place; step: Step; next: Visit[]; previous: Visit[] };
type Wrap = [node: Node, before: string, after: string];

let files = 0;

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

function reach(starts: Visit[], neighbours: (visit: Visit) => Visit[]): Set<Visit> {
  const reached = new Set(starts);
  for (const visit of reached) for (const neighbour of neighbours(visit)) reached.add(neighbour);
  return reached;
}

/** Whether a call's promise goes straight to an `await` or `Promise.all`, by way of nothing but arrays and `map`. */
function isSurelyAwaited(root: Visit): boolean {
  let [visit] = root.next;
  for (let steps = 0; visit && steps < 8; steps++) {
    if (visit.step === "expected") return true;
    const [next, another] = visit.next;
    const isMapped = next?.place[1] === `[${visit.place[1].slice(1)}`;
    if (another || next?.place[1].startsWith("=") || (visit.place[1][0] === "(" && !isMapped)) return false;
    visit = next;
  }
  return false;
}

function wrapsFor(tree: Tree, tools: Node[], file: string, holders: Set<string>): Wrap[] {
  const { roots, visits } = explore(tree, tools);
  const expecting = visits.filter(({ step }) => step === "expected" || step === "awaited");
  const expected = reach(expecting, ({ previous }) => previous);
  // The same, without leaving by its `return` a function that other code could call.
  const isCallback = (node: Node): boolean => isFunction(node) && tree.parent(node).type === "CallExpression";
  const expectedHere = reach(expecting, ({ place: [node, shape], previous }) =>
    isCallback(node) ? previous : previous.filter((from) => shape !== `(${from.place[1]}`),
  );
  const promised = reach(
    roots.filter((root) => expected.has(root)),
    ({ next }) => next,
  );
  const isRoot = new Set(roots);
  const fileNumber = ++files;

  const wraps = new Map<Node, Wrap>();
  for (const visit of promised) {
    const [node, shape] = visit.place;
    const parent = tree.parent(node);
    const binding = tree.binding(node);
    if (binding?.scope === tree.top && !shape.includes("(")) holders.add(binding.name);
    const isCalled = shape[0] === "(" && parent.type === "CallExpression";
    // A callback may be called after its caller has stopped asking, so it takes the request along.
    const passesOn = isCallback(node) ? !expectedHere.has(visit) : expectedHere.has(visit) || isRoot.has(visit);
    if (isCalled && passesOn && expected.has(visit)) {
      const demand: Demand = !expectedHere.has(visit)
        ? "if asked"
        : isRoot.has(visit) && isSurelyAwaited(visit)
          ? "awaited"
          : "promise";
      const after = `, ${JSON.stringify(`${file}:${node.loc?.start.line}`)}, ${fileNumber}, "${demand}")`;
      wraps.set(
        node,
        node.type === "MemberExpression" ? [node.object, `${RUNTIME}.via(`, after] : [node, `${RUNTIME}.start(`, after],
      );
    } else if (visit.step === "awaited") {
      wraps.set(node, [node, "await (", ")"]);
    } else if (
      visit.step === "plain" &&
      !wraps.has(node) &&
      (isCalled || shape[0] !== "(") &&
      parent.type !== "ExportSpecifier"
    ) {
      const key = parent.type === "ObjectProperty" && parent.shorthand ? `${memberName(parent)}: ` : "";
      wraps.set(node, [node, `${key}${RUNTIME}.force(`, ")"]);
    }
  }
  return [...wraps.values()];
}

/** Where the flow could not be followed, a call has blocked; `.then` on its value should work all the same. */
function chainsOnValues(tree: Tree): Wrap[] {
  return tree.nodes.flatMap((node): Wrap[] => {
    if (node.type !== "MemberExpression" || !CHAINS.has(memberName(node) ?? "") || node.object.type === "Super")
      return [];
    return Reflect.get(tree.parent(node), "callee") === node ? [[node.object, `${RUNTIME}.chain(`, ")"]] : [];
  });
}

/** `file` names the code in errors. Gives the top-level variables that may hold promises. */
export function rewriteToolCalls(tree: Tree, output: MagicString, file: string, isToolName: IsToolName): string[] {
  const holders = new Set<string>();
  const wraps = [...wrapsFor(tree, findTools(tree, isToolName), file, holders), ...chainsOnValues(tree)];
  const size = (node: Node): number => (node.end ?? 0) - (node.start ?? 0);
  for (const [node, before, after] of wraps.sort((a, b) => size(a[0]) - size(b[0]))) {
    // The parentheses of `(a, b)` are not part of its node.
    const [open, close] = node.type === "SequenceExpression" ? ["(", ")"] : ["", ""];
    output.prependRight(node.start ?? 0, before + open).appendLeft(node.end ?? 0, close + after);
  }
  return [...holders];
}
