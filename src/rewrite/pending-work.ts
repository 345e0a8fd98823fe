// A script lives until what it started has ended. A kernel lives on in any case, so it must be told what to wait for.
import type { Node } from "@babel/types";
import type MagicString from "magic-string";
import { RUNTIME } from "../protocol/layout.ts";
import { isFunction, memberName, type Tree } from "./tree.ts";

const CALLS_BACK_AT_ONCE =
  /^(?:forEach|map|flatMap|filter|find\w*|some|every|sort|reduce\w*|replace\w*|from|then|catch|finally)$/;

/**
 * Hands the kernel the promises that top-level statements drop, as in `main();`. Says whether a statement leaves
 * a callback behind, as in `stream.on("end", …)`.
 */
export function trackPendingWork(tree: Tree, output: MagicString): boolean {
  let leavesCallbacks = false;
  const wrap = (node: Node, helper: string): void => {
    output.prependRight(node.start ?? 0, `${RUNTIME}.${helper}(`).appendLeft(node.end ?? 0, ")");
  };
  const mayBeAsync = (node: Node | undefined): node is Node =>
    node?.type === "Identifier" || Boolean(node && isFunction(node) && node.async);

  for (const node of tree.nodes) {
    if (tree.isDeferred(node)) continue;
    leavesCallbacks ||= node.type === "CallExpression" && /^(?:on|once|pipe)$/.test(memberName(node.callee) ?? "");
    if (node.type !== "ExpressionStatement") continue;
    const { expression } = node;
    const call =
      expression.type === "UnaryExpression" && expression.operator === "void" ? expression.argument : expression;
    if (call.type !== "CallExpression") continue;
    const method = memberName(call.callee) ?? "";
    const [first] = call.arguments;
    if (method === "forEach" && mayBeAsync(first)) wrap(first, "tracking");
    else if (!CALLS_BACK_AT_ONCE.test(method)) leavesCallbacks ||= call.arguments.some(isFunction);
    wrap(call, "track");
  }
  return leavesCallbacks;
}
