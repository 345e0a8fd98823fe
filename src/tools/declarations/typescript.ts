// Prints TypeScript for a model to read. The checker's declarations and signatures are variations on it.
import type { DescribedTool } from "../described-tool.ts";
import { byNamespace, OBSERVED, type Read, type ReadTool, readTool } from "./read-tools.ts";
import {
  type Definition,
  type Field,
  hasFields,
  membersOf,
  needsNothing,
  notesOf,
  ownNotes,
  type Shape,
  takesNothing,
  UNKNOWN,
  type WithFields,
} from "./shape.ts";
import { isPlainName, joinNotes, linesOf, quote } from "./text.ts";
import { TypeNames } from "./type-names.ts";

const SPELLINGS: Record<string, string> = { integer: "number", bytes: "Uint8Array", date: "Date" };

/** The space keeps it from being a `///` directive, and the backslash from being one such as `@ts-nocheck`. */
const comment = (line: string): string => `// ${line.replace(/@(?=ts-|jsx)/gi, "\\@")}`;

export const keyOf = (name: string): string => (isPlainName(name) ? name : quote(name));

export class TypeScriptPrinter {
  protected readonly names = new TypeNames();
  protected readonly or: string = "|";

  /** Leaves out the named types that it has printed before. */
  print(tools: readonly DescribedTool[], read: Read): string {
    const lines: string[] = [];
    for (const [namespace, group] of byNamespace(tools)) {
      if (namespace) lines.push(this.namespace(namespace));
      for (const tool of group) lines.push(this.tool(readTool(tool, read), namespace ? "" : "declare function "));
      if (namespace) lines.push("}");
    }
    return [...lines, ...this.definitions()].map((line) => `${line}\n`).join("");
  }

  protected namespace(name: string): string {
    return `declare const ${name}: {`;
  }

  protected definitions(): string[] {
    return Array.from(
      this.names.fresh(),
      ([{ shape }, name]) => `type ${name} = ${this.type(shape)}${this.remark(notesOf(shape))}`,
    );
  }

  protected tool({ name, description, input, output, observed }: ReadTool, prefix: string): string {
    const about = [...linesOf(description), joinNotes(notesOf(input)), observed && OBSERVED];
    const parameter = takesNothing(input) ? "" : `input${needsNothing(input) ? "?" : ""}: ${this.type(input)}`;
    const declaration = `${prefix}${name}(${parameter}): ${this.type(output)}${this.remark(notesOf(output))}`;
    return [...about.flatMap((line) => (line ? comment(line) : [])), declaration].join("\n");
  }

  /** A comment for the end of a line. */
  protected remark(notes: string[]): string {
    const text = joinNotes(notes);
    return text && ` ${comment(text)}`;
  }

  type(shape: Shape): string {
    switch (shape.kind) {
      case "literal":
        return shape.json;
      case "union":
        return this.alternatives(shape).join(this.or);
      case "list":
        return this.list(shape.item);
      case "set":
        return `Set<${this.type(shape.item)}>`;
      case "map":
        return `Map<${this.type(shape.key)}, ${this.type(shape.value)}>`;
      case "tuple": {
        const items = shape.items.map((item, at) => (at < shape.required ? this.type(item) : `${this.#tight(item)}?`));
        return `[${[...items, ...(shape.rest ? [`...${this.#tight(shape.rest)}[]`] : [])].join(", ")}]`;
      }
      case "object":
        return hasFields(shape) ? this.object(shape) : this.#record(shape.rest ?? UNKNOWN);
      case "named":
        return this.named(shape.definition);
      default:
        return SPELLINGS[shape.kind] ?? shape.kind;
    }
  }

  protected alternatives(shape: Shape): string[] {
    return [...new Set(membersOf(shape).map((member) => this.type(member)))];
  }

  protected named(definition: Definition): string {
    return this.names.of(definition);
  }

  protected list(item: Shape): string {
    return `${this.#tight(item)}[]`;
  }

  protected field({ name, shape, optional }: Field): string {
    return `${keyOf(name)}${optional ? "?" : ""}: ${this.type(shape)}`;
  }

  protected object(shape: WithFields): string {
    const { fields, rest } = shape;
    const rows = fields.map((field) => ({ code: this.field(field), remark: this.remark(notesOf(field.shape)) }));
    if (rest) {
      // An index signature has to allow the fields' types too.
      const code = `[key: string]: ${this.type({ kind: "union", members: [rest, UNKNOWN] })}`;
      rows.push({ code, remark: this.remark(notesOf(rest)) });
    }
    const heading = this.remark(ownNotes(shape));
    if (!heading && rows.every(({ remark }) => !remark)) return `{${rows.map(({ code }) => code).join(", ")}}`;
    return [`{${heading}`, ...rows.map(({ code, remark }) => ` ${code}${remark}`), "}"].join("\n");
  }

  protected isUnion(shape: Shape): boolean {
    return shape.kind === "union";
  }

  /** As it must be written before `[]` or `?`. */
  #tight(shape: Shape): string {
    const text = this.type(shape);
    return this.isUnion(shape) || text.startsWith("readonly ") ? `(${text})` : text;
  }

  #record(value: Shape): string {
    // A type may not refer to itself through `Record`.
    const mayRecur = membersOf(value).some(({ kind }) => kind === "named");
    return mayRecur ? `{[key: string]: ${this.type(value)}}` : `Record<string, ${this.type(value)}>`;
  }
}
