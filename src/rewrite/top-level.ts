// Turns a program's top-level declarations, imports and exports into statements that can stand in a function,
// and that leave their names as globals for later runs. No edit adds or removes a line.
import type { ImportDeclaration, Node, Statement, TSModuleDeclaration, VariableDeclaration } from "@babel/types";
import type MagicString from "magic-string";
import { RUNTIME } from "../protocol/layout.ts";
import { SourceError } from "./parse.ts";
import { boundNames, isTypeOnly, type Tree } from "./tree.ts";

const startOf = (node: Node): number => node.start ?? 0;
const endOf = (node: Node): number => node.end ?? 0;

export class TopLevel {
  /** Statements for before the program: functions are usable above their declaration. */
  readonly hoisted: string[] = [];
  /** Names that stay declared in the program, and publish themselves. */
  readonly selfPublished = new Set<string>();
  readonly #tree: Tree;
  readonly #output: MagicString;

  constructor(tree: Tree, output: MagicString) {
    this.#tree = tree;
    this.#output = output;
    for (const statement of tree.program.body) this.#statement(statement);
    for (const node of tree.nodes) {
      if (node.type === "ImportExpression")
        this.#replace(startOf(node), startOf(node) + "import".length, `${RUNTIME}.import`);
      if (node.type === "MetaProperty" && node.meta.name === "import")
        this.#replace(startOf(node), endOf(node), `${RUNTIME}.meta`);
    }
  }

  #replace(start: number, end: number, text: string): void {
    const newlines = this.#output.original.slice(start, end).replace(/[^\n]/g, "");
    this.#output.update(start, end, text + newlines);
  }

  #statement(node: Statement): void {
    if (isTypeOnly(node)) {
      this.#replace(startOf(node), endOf(node), ";");
      return;
    }
    switch (node.type) {
      case "ImportDeclaration": {
        // It stays in its place, so a program can write a file and then import it, unless it is needed sooner.
        const uses = node.specifiers.flatMap(({ local }) => this.#tree.binding(local)?.reads ?? []);
        const isNeededSooner = uses.some((use) => startOf(use) < startOf(node));
        if (isNeededSooner) this.hoisted.push(this.#import(node));
        this.#replace(startOf(node), endOf(node), isNeededSooner ? ";" : this.#import(node));
        break;
      }
      case "TSImportEqualsDeclaration":
        this.#replace(startOf(node), startOf(node.id), "");
        break;
      case "ExportAllDeclaration":
      case "ExportNamedDeclaration":
      case "ExportDefaultDeclaration":
        this.#export(node, "declaration" in node ? node.declaration : undefined);
        break;
      case "VariableDeclaration":
        this.#variables(node);
        break;
      case "FunctionDeclaration": {
        if (!node.id) break;
        // Under another name, so that calls go through the global and see a later run's new version.
        const alias = `${RUNTIME}_${node.id.name}`;
        this.#replace(startOf(node.id), endOf(node.id), alias);
        this.hoisted.push(`${node.id.name} = ${RUNTIME}.named(${alias}, "${node.id.name}");`);
        break;
      }
      case "ClassDeclaration":
        if (node.abstract || node.decorators?.length) this.#publishAfter(node, node.id?.name);
        else this.#output.prependRight(startOf(node), `${node.id?.name} = `).appendLeft(endOf(node), ";");
        break;
      case "TSModuleDeclaration":
        this.#namespace(node, "");
        break;
      case "TSEnumDeclaration":
        // A const enum would leave nothing for later runs.
        if (node.const) this.#replace(startOf(node), startOf(node.id), "enum ");
        this.#publishAfter(node, node.id.name);
    }
  }

  #export(statement: Statement, inner: Node | null | undefined): void {
    if (!inner) {
      this.#replace(startOf(statement), endOf(statement), ";");
      return;
    }
    const isDeclaration =
      inner.type === "VariableDeclaration" ||
      isTypeOnly(inner) ||
      (inner.type.endsWith("Declaration") && Reflect.get(inner, "id"));
    if (!isDeclaration && statement.type === "ExportNamedDeclaration")
      throw new SourceError("A declaration is unfinished", statement.loc?.start.line);
    const start = Number(inner.extra?.parenStart ?? startOf(inner));
    if (start > startOf(statement)) this.#replace(startOf(statement), start, isDeclaration ? ";" : "void 0, ");
    if (isDeclaration) this.#statement(inner as Statement);
    else this.#output.appendLeft(endOf(statement), ";");
  }

  /** TypeScript allows a namespace only outside functions, so it becomes a function that returns its exports. */
  #namespace(node: TSModuleDeclaration, keyword: string): void {
    if (node.id.type !== "Identifier" || node.body?.type !== "TSModuleBlock") return;
    const exported: string[] = [];
    for (const statement of node.body.body) {
      const inner = statement.type === "ExportNamedDeclaration" ? statement.declaration : statement;
      if (!inner) continue;
      if (inner.type === "TSModuleDeclaration") this.#namespace(inner, "var ");
      if (inner === statement) continue;
      this.#replace(startOf(statement), startOf(inner), ";");
      const patterns =
        inner.type === "VariableDeclaration" ? inner.declarations.map(({ id }) => id) : [Reflect.get(inner, "id")];
      if (!isTypeOnly(inner))
        exported.push(...patterns.flatMap(boundNames).map(({ name }) => `get ${name}() { return ${name}; }`));
    }
    this.#replace(startOf(node), startOf(node.body), `${keyword}${node.id.name} = (() => `);
    this.#replace(endOf(node) - 1, endOf(node), `; return { ${exported.join(", ")} }; })();`);
  }

  #publishAfter(node: Node, name = ""): void {
    this.selfPublished.add(name);
    this.#output.appendLeft(endOf(node), `; globalThis.${name} = ${name};`);
  }

  #variables(node: VariableDeclaration): void {
    const [first] = node.declarations;
    const last = node.declarations.at(-1);
    if (!first || !last || node.kind.endsWith("using")) return;
    this.#replace(startOf(node), startOf(first), "void (");
    for (const { id, init } of node.declarations) {
      if (id.type === "Identifier") this.#replace(startOf(id), endOf(id), id.name);
      else if ("typeAnnotation" in id && id.typeAnnotation) this.#replace(startOf(id.typeAnnotation), endOf(id), "");
      if (!init && node.kind !== "var") this.#output.appendLeft(endOf(id), " = undefined");
    }
    this.#output.appendLeft(endOf(last), ");");
  }

  #import(node: ImportDeclaration): string {
    if (node.importKind === "type") return ";";
    const parts: string[] = [];
    const used: string[] = [];
    let whole = "";
    for (const specifier of node.specifiers) {
      const { local } = specifier;
      if (specifier.type === "ImportNamespaceSpecifier") {
        whole = `${local.name} = `;
      } else if (Reflect.get(specifier, "importKind") !== "type") {
        const imported = specifier.type === "ImportSpecifier" ? specifier.imported : undefined;
        const name = !imported ? "default" : imported.type === "Identifier" ? imported.name : imported.value;
        parts.push(`${JSON.stringify(name)}: ${local.name}`);
        // A name that is never read as a value may be a type, which no module has at run time.
        if (this.#tree.binding(local)?.reads.length) used.push(name);
      }
    }
    const attributes = (node.attributes ?? []).map(({ key, value }) => [
      Reflect.get(key, "name") ?? Reflect.get(key, "value"),
      value.value,
    ]);
    const options = attributes.length > 0 ? JSON.stringify({ with: Object.fromEntries(attributes) }) : "undefined";
    const module = `await ${RUNTIME}.import(${JSON.stringify(node.source.value)}, ${options}, ${JSON.stringify(used)})`;
    // The handler gives a failure, whose stack knows nothing of this program, the line of the import.
    return `try { ({ ${parts.join(", ")} } = ${whole}${module}); } catch (error) { throw ${RUNTIME}.here(error, ${node.loc?.start.line}); }`;
  }
}
