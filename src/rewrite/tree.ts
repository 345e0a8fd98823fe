// A syntax tree with what the rewrites need to know of it: parents, and which name means which variable.
import type { Function as FunctionNode, Identifier, Node, Program } from "@babel/types";
import { SourceError } from "./parse.ts";

/** A variable. One that the code does not declare, such as a global, has no `declaration`. */
export type Binding = { name: string; declaration?: Node; scope: Scope; reads: Identifier[]; writes: Identifier[] };

type Scope = {
  outer?: Scope;
  owner?: FunctionNode;
  isFunction?: boolean;
  deferred?: boolean;
  bindings: Map<string, Binding>;
};

/** What is known of a node is kept on it: maps of a large program's nodes took longer than parsing it. */
const FACTS = Symbol();
type Facts = { parent?: Node; scope?: Scope; binding?: Binding; isWritten: boolean };

function factsOf(node: Node & { [FACTS]?: Facts }): Facts {
  node[FACTS] ??= { parent: undefined, scope: undefined, binding: undefined, isWritten: false };
  return node[FACTS];
}

const FUNCTIONS =
  /^(?:Function(?:Declaration|Expression)|ArrowFunctionExpression|ObjectMethod|Class(?:Private)?Method)$/;
const BLOCKS = /^(?:BlockStatement|For(?:In|Of)?Statement|SwitchStatement|CatchClause|StaticBlock|TSModuleBlock)$/;
const TYPES_ONLY = /^TS(?:TypeAliasDeclaration|InterfaceDeclaration|DeclareFunction|DeclareMethod|IndexSignature)$/;
const SKIPPED_KEYS = new Set([
  "loc",
  "extra",
  "typeAnnotation",
  "returnType",
  "typeParameters",
  "typeArguments",
  "superTypeParameters",
  "implements",
  "label",
  "imported",
  "exported",
  "meta",
]);

export const isFunction = (node: Node): node is FunctionNode => FUNCTIONS.test(node.type);

export const isTypeOnly = (node: Node): boolean =>
  TYPES_ONLY.test(node.type) || ("declare" in node && node.declare === true);

/** The identifiers that a pattern binds. */
export function boundNames(pattern: Node | null | undefined): Identifier[] {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern];
    case "ObjectPattern":
      return pattern.properties.flatMap((part) => boundNames(part.type === "RestElement" ? part : part.value));
    case "ArrayPattern":
      return pattern.elements.flatMap(boundNames);
    case "AssignmentPattern":
      return boundNames(pattern.left);
    case "RestElement":
      return boundNames(pattern.argument);
    case "TSParameterProperty":
      return boundNames(pattern.parameter);
    default:
      return [];
  }
}

/** The name in `owner.name`, or of a method or property. */
export function memberName(node: Node): string | undefined {
  if ("computed" in node && node.computed) return undefined;
  const key = "property" in node ? node.property : "key" in node ? node.key : undefined;
  return key?.type === "Identifier" ? key.name : undefined;
}

function children(node: Node): Node[] {
  const found: Node[] = [];
  const named = !("computed" in node && node.computed);
  for (const key in node) {
    const value: unknown = node[key as keyof Node];
    if (typeof value !== "object" || value === null || SKIPPED_KEYS.has(key)) continue;
    if (named && (key === "key" || key === "property")) continue;
    for (const child of Array.isArray(value) ? value : [value]) {
      // What Babel leaves for a `namespace` with no name.
      if (child === undefined) throw new SourceError("A declaration is unfinished", node.loc?.start.line);
      if (child?.type && !isTypeOnly(child)) found.push(child);
    }
  }
  return found;
}

export class Tree {
  readonly program: Program;
  /** Every node but those of types, parents before children. */
  readonly nodes: Node[];
  readonly top: Scope = { isFunction: true, bindings: new Map() };

  constructor(program: Program) {
    this.program = program;
    this.nodes = [program];
    // A loop and not recursion: a long chain of `+` is a deep tree.
    for (const node of this.nodes) {
      // `a?.b()` carries values as `a.b()` does.
      if (node.type === "OptionalMemberExpression" || node.type === "OptionalCallExpression")
        Object.assign(node, { type: node.type.slice(8) });
      const outer = factsOf(node).scope ?? this.top;
      let inner = outer;
      if (isFunction(node)) inner = { outer, owner: node, isFunction: true, deferred: true, bindings: new Map() };
      else if (node.type === "ClassBody") inner = { outer, owner: outer.owner, deferred: true, bindings: new Map() };
      else if (BLOCKS.test(node.type))
        inner = { outer, owner: outer.owner, deferred: outer.deferred, bindings: new Map() };
      this.#declareIn(node, outer, inner);
      for (const child of children(node)) {
        const facts = factsOf(child);
        facts.parent = node;
        facts.scope = inner;
        this.nodes.push(child);
      }
    }
    for (const node of this.nodes) {
      if (node.type !== "Identifier" || factsOf(node).binding) continue;
      const binding = this.#resolve(node);
      factsOf(node).binding = binding;
      (factsOf(node).isWritten ? binding.writes : binding.reads).push(node);
    }
  }

  parent(node: Node): Node {
    return factsOf(node).parent ?? this.program;
  }

  binding(node: Node | null | undefined): Binding | undefined {
    return node ? factsOf(node).binding : undefined;
  }

  /** The function that a node is in, if any. */
  owner(node: Node): FunctionNode | undefined {
    return factsOf(node).scope?.owner;
  }

  /** Whether a node may be evaluated after its statement: in a function, or in a class's fields. */
  isDeferred(node: Node): boolean {
    return factsOf(node).scope?.deferred === true;
  }

  #resolve(identifier: Identifier): Binding {
    for (let scope = factsOf(identifier).scope; scope; scope = scope.outer) {
      const binding = scope.bindings.get(identifier.name);
      if (binding) return binding;
    }
    return this.#bindingIn(this.top, identifier.name);
  }

  #bindingIn(scope: Scope, name: string): Binding {
    const binding = scope.bindings.get(name) ?? { name, scope, reads: [], writes: [] };
    scope.bindings.set(name, binding);
    return binding;
  }

  #declare(scope: Scope, pattern: Node | null | undefined, declaration: Node): void {
    for (const identifier of boundNames(pattern)) {
      const binding = this.#bindingIn(scope, identifier.name);
      binding.declaration ??= declaration;
      factsOf(identifier).binding = binding;
    }
  }

  #declareIn(node: Node, outer: Scope, inner: Scope): void {
    if (isFunction(node)) for (const parameter of node.params) this.#declare(inner, parameter, parameter);
    switch (node.type) {
      case "VariableDeclaration": {
        let scope = outer;
        while (node.kind === "var" && !scope.isFunction && scope.outer) scope = scope.outer;
        for (const declarator of node.declarations) this.#declare(scope, declarator.id, declarator);
        break;
      }
      case "FunctionDeclaration":
      case "ClassDeclaration":
      case "TSEnumDeclaration":
        this.#declare(outer, node.id, node);
        break;
      case "FunctionExpression":
        this.#declare(inner, node.id, node);
        break;
      case "CatchClause":
        this.#declare(inner, node.param, node);
        break;
      case "ImportDeclaration":
        for (const specifier of node.specifiers) this.#declare(outer, specifier.local, node);
        break;
      case "AssignmentExpression":
      case "ForInStatement":
      case "ForOfStatement":
      case "UpdateExpression":
        for (const target of boundNames("left" in node ? node.left : node.argument)) factsOf(target).isWritten = true;
    }
  }
}
