// Follows a value that may be a tool's promise one step through the code, to learn whether promises are expected.
import type { CallExpression, Function as FunctionNode, MemberExpression, Node } from "@babel/types";
import { type Binding, boundNames, isFunction, memberName, type Tree } from "./tree.ts";

/**
 * What holds the promise, outermost first: "" is the promise itself, "[" an array, "<" a Map's values, "{name}" a
 * field of an object, and "(" a function that returns it.
 */
export type Shape = string;

export type Place = readonly [node: Node, shape: Shape];

/**
 * `expected`: the code handles a promise here. `awaited`: it does once an `await` is put in. `plain`: it needs the
 * value. Otherwise, where it goes next.
 */
export type Step = "expected" | "awaited" | "plain" | Place[];

export const CHAINS = new Set(["then", "catch", "finally"]);
const MAPS = new Set(["map", "flatMap"]);
const TAKES_ONE = new Set(["at", "pop", "shift"]);
const KEEPS_ALL = new Set(["slice", "concat", "splice", "toReversed"]);
const ADDS = new Set(["push", "unshift"]);
const USES_VALUES =
  /^(?:filter|find\w*|some|every|sort|toSorted|reduce\w*|forEach|replace\w*|groupBy|stringify|parse)$/;

const isNamed = (node: Node, name: string): boolean => node.type === "Identifier" && node.name === name;

function byName<Named extends Node>(nodes: Named[]): Map<string | undefined, Named[]> {
  const groups = new Map<string | undefined, Named[]>();
  for (const node of nodes) {
    const group = groups.get(memberName(node)) ?? [];
    if (group.push(node) === 1) groups.set(memberName(node), group);
  }
  return groups;
}

export class Flow {
  readonly #tree: Tree;
  #members: Map<string | undefined, Node[]> | undefined;

  #methods: Map<string | undefined, FunctionNode[]> | undefined;

  constructor(tree: Tree) {
    this.#tree = tree;
  }

  step([node, shape]: Place): Step {
    if (shape.replace(/\w+\}/g, "").length > 5) return "plain";
    if (isFunction(node) && node.type !== "ArrowFunctionExpression" && node.type !== "FunctionExpression") {
      return node.type === "FunctionDeclaration" ? this.#into(node.id, shape) : this.#asMember(node, shape);
    }
    const parent = this.#tree.parent(node);
    // A variable's own identifier stands for all of its reads, so that many writes and reads stay linear.
    const binding = this.#tree.binding(node);
    if (binding && shape.startsWith("=")) return binding.reads.map((read) => [read, shape.slice(1)]);
    switch (parent.type) {
      case "TSAsExpression":
      case "TSSatisfiesExpression":
      case "TSNonNullExpression":
      case "TSTypeAssertion":
        return [[parent, shape]];
      case "ConditionalExpression":
        return parent.test === node ? "plain" : [[parent, shape]];
      case "LogicalExpression":
        return parent.left === node ? "plain" : [[parent, shape]];
      case "AwaitExpression":
        return shape === "" ? "expected" : "plain";
      case "ArrayExpression":
        return [[parent, `[${shape}`]];
      case "SpreadElement":
        return this.#spread(parent, shape);
      case "VariableDeclarator":
        return this.#store(node, parent.id, shape);
      case "AssignmentExpression":
        if (parent.operator !== "=" || this.#tree.parent(parent).type !== "ExpressionStatement") return "plain";
        return this.#store(node, parent.left, shape);
      case "ForOfStatement":
        if (shape[0] !== "[") return "plain";
        if (parent.await && shape === "[") return "expected";
        return this.#into(
          parent.left.type === "VariableDeclaration" ? parent.left.declarations[0]?.id : parent.left,
          shape.slice(1),
        );
      case "MemberExpression":
        return parent.object === node ? this.#memberOf(parent, shape) : "plain";
      case "CallExpression":
        if (parent.callee === node) return shape[0] === "(" ? [[parent, shape.slice(1)]] : "plain";
        return this.#argumentOf(parent, parent.arguments.indexOf(node as never), shape);
      case "ReturnStatement":
      case "ArrowFunctionExpression":
        return this.#returned(node, shape);
      case "ObjectProperty":
      case "ClassProperty":
        if (shape[0] === "(") return this.#asMember(parent, shape);
        return parent.type === "ObjectProperty" && /^\w+$/.test(memberName(parent) ?? "")
          ? [[this.#tree.parent(parent), `{${memberName(parent)}}${shape}`]]
          : "plain";
      default:
        return "plain";
    }
  }

  /** `writer` puts the value into `target`. Code that is not in sight must never find a promise there. */
  #store(writer: Node, target: Node, shape: Shape): Step {
    if (target.type === "MemberExpression")
      return target.computed ? this.#intoCollection(writer, target.object, `[${shape}`) : "plain";
    const isSeenElsewhere = ({ declaration, scope }: Binding): boolean =>
      scope === this.#tree.top && (this.#isExported(declaration) || this.#mayRunLater(writer));
    const leaks =
      shape[0] !== "(" && boundNames(target).some((name) => isSeenElsewhere(this.#tree.binding(name) as Binding));
    return leaks ? "plain" : this.#into(target, shape);
  }

  #isExported(declaration: Node | undefined): boolean {
    return (
      declaration !== undefined && this.#tree.parent(this.#tree.parent(declaration)).type === "ExportNamedDeclaration"
    );
  }

  /** Whether a node is in a function that has a name or a home, and is not just a callback. */
  #mayRunLater(node: Node): boolean {
    const owner = this.#tree.owner(node);
    return owner !== undefined && (this.#tree.parent(owner).type !== "CallExpression" || this.#mayRunLater(owner));
  }

  #into(target: Node | null | undefined, shape: Shape): Step {
    if (target?.type === "ArrayPattern" && shape[0] === "[") {
      const steps = target.elements.filter(Boolean).map((element) => this.#into(element, shape.slice(1)));
      return steps.every((step) => Array.isArray(step)) ? steps.flat() : "plain";
    }
    const binding = this.#tree.binding(target);
    const [first] = binding?.reads ?? [];
    // `n += 1` reads the variable where no helper can be put around it.
    const isUpdated = binding?.writes.some((write) => Reflect.get(this.#tree.parent(write), "operator") !== "=");
    return first && !isUpdated ? [[first, `=${shape}`]] : "plain";
  }

  /** Only an array or Map that this code made is known to have no other holder. */
  #intoCollection(writer: Node, variable: Node, shape: Shape): Step {
    const declaration = this.#tree.binding(variable)?.declaration;
    const made = declaration?.type === "VariableDeclarator" ? declaration.init : undefined;
    const kind = made?.type === "NewExpression" && made.callee.type === "Identifier" ? made.callee.name : made?.type;
    const fits =
      shape[0] === "<" ? kind === "Map" : kind === "ArrayExpression" || kind === "Array" || kind === "CallExpression";
    return fits ? this.#store(writer, variable, shape) : "plain";
  }

  /** A method is followed by its name alone. */
  #asMember(definition: Node, shape: Shape): Step {
    const name = memberName(definition);
    if (name === undefined || ("kind" in definition && definition.kind !== "method")) return "plain";
    const isRead = (node: Node): boolean =>
      node.type === "MemberExpression" && Reflect.get(this.#tree.parent(node), "left") !== node;
    this.#members ??= byName(this.#tree.nodes.filter(isRead));
    return (this.#members.get(name) ?? []).map((member) => [member, shape]);
  }

  #spread(spread: Node, shape: Shape): Step {
    const holder = this.#tree.parent(spread);
    if (shape[0] !== "[") return "plain";
    if (holder.type === "ArrayExpression") return [[holder, shape]];
    const adds = holder.type === "CallExpression" && ADDS.has(memberName(holder.callee) ?? "");
    return adds ? this.#argumentOf(holder, 0, shape.slice(1)) : "plain";
  }

  #memberOf(member: MemberExpression, shape: Shape): Step {
    const name = memberName(member) ?? "";
    if (shape === "") return CHAINS.has(name) ? "expected" : "plain";
    const call = this.#tree.parent(member);
    if (shape[0] === "{") {
      if (member.computed) return "plain";
      return shape.startsWith(`{${name}}`) && Reflect.get(call, "left") !== member
        ? [[member, shape.slice(name.length + 2)]]
        : [];
    }
    if (shape[0] === "<") {
      if (name === "get" || name === "values") return [[call, (name === "get" ? "" : "[") + shape.slice(1)]];
      return /^(?:has|set|size|delete|keys|clear)$/.test(name) ? [] : "plain";
    }
    if (shape[0] === "(" || name === "length" || ADDS.has(name)) return [];
    if (member.computed) return Reflect.get(call, "left") === member ? [] : [[member, shape.slice(1)]];
    if (call.type !== "CallExpression" || call.callee !== member) return "plain";
    if (TAKES_ONE.has(name)) return [[call, shape.slice(1)]];
    if (KEEPS_ALL.has(name) || (name === "filter" && call.arguments[0] && isNamed(call.arguments[0], "Boolean")))
      return [[call, shape]];
    if (name === "flat") return [[call, shape.replace(/^\[\[/, "[")]];
    const callback = MAPS.has(name) || name === "forEach" ? this.#functionOf(call.arguments[0]) : undefined;
    return callback ? this.#into(callback.params[0], shape.slice(1)) : "plain";
  }

  #argumentOf(call: CallExpression, index: number, shape: Shape): Step {
    const { callee } = call;
    const method = callee.type === "MemberExpression" ? (memberName(callee) ?? "") : "";
    const owner = callee.type === "MemberExpression" ? callee.object : callee;
    if (isNamed(owner, "Promise") || method === "fromAsync")
      return shape === "" || shape === "[" || shape === "(" ? "expected" : "plain";
    if (ADDS.has(method)) return this.#intoCollection(call, owner, `[${shape}`);
    if (method === "set" && index === 1) return this.#intoCollection(call, owner, `<${shape}`);
    if (isNamed(owner, "Object") && method === "values" && shape[0] === "{")
      return [[call, shape.replace(/^\{\w+\}/, "[")]];
    const local = this.#functionOf(callee);
    if (local) return this.#into(local.params[index], shape);
    if (shape[0] !== "(" || USES_VALUES.test(method)) return "plain";
    if (CHAINS.has(method)) return shape === "(" ? "expected" : "plain";
    if (method === "flatMap") return [[call, `[${shape.replace(/^\(\[?/, "")}`]];
    if (method === "map" || method === "from") return [[call, `[${shape.slice(1)}`]];
    // A helper such as `limit(() => tool())` is taken to pass on what its callback returns.
    return [[call, shape.slice(1)]];
  }

  #returned(value: Node, shape: Shape): Step {
    const owner = this.#tree.owner(value);
    if (!owner || owner.generator) return "plain";
    // A `catch` around the call must see its failure.
    for (let node = value; node !== owner; node = this.#tree.parent(node))
      if (node.type === "TryStatement") return owner.async && shape === "" ? "awaited" : "plain";
    const declared = owner.returnType?.type === "TSTypeAnnotation" ? owner.returnType.typeAnnotation : undefined;
    const promises = owner.async || (declared?.type === "TSTypeReference" && isNamed(declared.typeName, "Promise"));
    if (promises) return shape === "" ? "expected" : "plain";
    return [[owner, `(${shape}`]];
  }

  /** The function that an expression is, or names in this file. */
  #functionOf(node: Node | undefined): FunctionNode | undefined {
    if (node?.type === "MemberExpression") {
      this.#methods ??= byName(this.#tree.nodes.filter(isFunction));
      const [method, another] = this.#methods.get(memberName(node) ?? "") ?? [];
      return another ? undefined : method;
    }
    const declaration = this.#tree.binding(node)?.declaration;
    const value = declaration?.type === "VariableDeclarator" ? declaration.init : (declaration ?? node);
    return value && isFunction(value) ? value : undefined;
  }
}
