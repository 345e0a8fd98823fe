// Python has no type for an object written in place, so each one becomes a TypedDict with a name.
import { hasFields, membersOf, notesOf, ownNotes, type Shape, UNKNOWN, type WithFields } from "./shape.ts";
import { isPlainName, joinNotes, quote } from "./text.ts";
import { TypeNames } from "./type-names.ts";

const RESERVED = new Set(
  `False None True and as assert async await break class continue def del elif else except finally for from global if
  import in is lambda nonlocal not or pass raise return try while with yield`.split(/\s+/),
);
const SPELLINGS: Record<string, string> = {
  null: "None",
  string: "str",
  number: "float",
  integer: "int",
  bigint: "int",
  boolean: "bool",
};
/** In a class, a field with such a name would hide a type from the other fields. */
const TYPE_NAME = /^(?:[A-Z].*|str|float|int|bool|bytes|list|set|dict|tuple|datetime_*)$/;
const BUILT_INS = ["str", "float", "int", "bool", "bytes", "list", "set", "dict", "staticmethod"];
const IMPORTS = {
  "": ["typing"],
  "from builtins": BUILT_INS,
  "from datetime": ["datetime"],
  "from typing": ["TYPE_CHECKING", "Any", "List", "Literal", "NoReturn", "TypedDict"],
  "if TYPE_CHECKING: from typing_extensions": ["NotRequired", "TypeAlias"],
};

/** Whether it can name a keyword argument. A class renames what starts with two underscores. */
export const isKeyword = (name: string): boolean => isPlainName(name) && !RESERVED.has(name) && !name.startsWith("__");

export const literal = (json: string): string => ({ true: "True", false: "False", null: "None" })[json] ?? json;

/** A comment for the end of a line, which no type checker takes as a directive. */
export function remark(notes: string[]): string {
  const text = joinNotes(notes).replace(/((?:^|#) ?(?:type|pyright|mypy)):/g, "$1 :");
  return text && ` # ${text}`;
}

export class PythonTypes {
  readonly #toolNames: Set<string>;
  readonly #names: TypeNames;
  readonly #imported = new Map<string, string>();
  readonly #declarations: string[] = [];
  readonly #namesByText = new Map<string, string>();

  constructor(toolNames: string[]) {
    this.#toolNames = new Set(toolNames);
    this.#names = new TypeNames(toolNames);
  }

  /** `hint` names the classes that it needs. */
  annotation(shape: Shape, hint: string): string {
    const of = (inner: Shape): string => this.annotation(inner, hint);
    switch (shape.kind) {
      case "literal":
      case "union":
        return this.#union(membersOf(shape), hint);
      case "list":
      case "set":
        return `${this.use(shape.kind)}[${of(shape.item)}]`;
      case "map":
        return `${this.use("dict")}[${of(shape.key)}, ${of(shape.value)}]`;
      case "tuple": {
        // What arrives is a list, whose type cannot say which item is where.
        const members = shape.rest ? [...shape.items, shape.rest] : shape.items;
        return `${this.use("list")}[${of({ kind: "union", members })}]`;
      }
      case "object":
        return hasFields(shape)
          ? this.#declare(hint, this.#typedDict(shape))
          : `${this.use("dict")}[${this.use("str")}, ${of(shape.rest ?? UNKNOWN)}]`;
      case "named":
        return this.#names.of(shape.definition);
      case "unknown":
        return this.use("Any");
      case "never":
        return this.use("NoReturn");
      case "date":
        return this.use("datetime");
      default:
        return this.use(SPELLINGS[shape.kind] ?? shape.kind);
    }
  }

  /** The classes and aliases of the annotations since the last time. */
  declarations(): string[] {
    for (const [{ shape }, name] of this.#names.fresh()) {
      const text = hasFields(shape)
        ? this.#typedDict(shape)(name)
        : `${name}: ${this.use("TypeAlias")} = '${this.annotation(shape, name)}'${remark(notesOf(shape))}`;
      this.#declarations.push(text);
    }
    return this.#declarations.splice(0);
  }

  imports(): string[] {
    if (this.#imported.has("NotRequired") || this.#imported.has("TypeAlias")) this.use("TYPE_CHECKING");
    const lines = Object.entries(IMPORTS).flatMap(([source, names]) => {
      const used = names.flatMap((name) => {
        const local = this.#imported.get(name);
        return local === name ? name : local ? `${name} as ${local}` : [];
      });
      return used.length > 0 ? `${source} import ${used.join(", ")}`.trimStart() : [];
    });
    return ["from __future__ import annotations", ...lines];
  }

  /** One of Python's names, renamed if a tool hides it. No type's name ends in two underscores. */
  use(name: string): string {
    if (name === "list" && this.#toolNames.has(name)) return this.use("List"); // Common enough to spell well.
    // Under another name, pyright does not see a call of it as a type that may hold itself.
    if (name === "TypedDict" && this.#toolNames.has(name)) return `${this.use("typing")}.${name}`;
    let local = name;
    while (this.#toolNames.has(local)) local += "__";
    if (local !== name || !BUILT_INS.includes(name)) this.#imported.set(name, local);
    return local;
  }

  #declare(hint: string, print: (name: string) => string): string {
    const text = print("");
    const known = this.#namesByText.get(text);
    if (known) return known;
    const name = this.#names.unused(hint);
    this.#namesByText.set(text, name);
    this.#declarations.push(print(name));
    return name;
  }

  #union(members: Shape[], hint: string): string {
    const values = new Set(members.flatMap((member) => (member.kind === "literal" ? literal(member.json) : [])));
    const others = members.filter(({ kind }) => kind !== "literal").map((member) => this.annotation(member, hint));
    if (values.size === 0) return [...new Set(others)].join("|");
    const text = `${this.use("Literal")}[${[...values].join(",")}]`;
    // Some annotations are written in quotes, where nothing may be escaped.
    const literals = /['\\]/.test(text) ? this.#declare(hint, (name) => `${name} = ${text}`) : text;
    return [...new Set([literals, ...others])].join("|");
  }

  #typedDict(shape: WithFields): (name: string) => string {
    // A TypedDict cannot have an empty key, so a comment tells of it.
    const fields = shape.fields.filter(({ name }) => name !== "");
    const others = [
      ...shape.fields.filter(({ name }) => name === "").map((field) => field.shape),
      ...(shape.rest ? [shape.rest] : []),
    ];
    const isPartial = fields.every((field) => field.optional);
    const rows = fields.map(({ name, shape, optional }) => {
      const type = this.annotation(shape, name);
      return {
        name,
        type: optional && !isPartial ? `${this.use("NotRequired")}[${type}]` : type,
        notes: notesOf(shape),
      };
    });
    const ofOthers = others.flatMap((other) => [`Other keys: ${this.annotation(other, "value")}`, ...notesOf(other)]);
    const heading = remark([...ownNotes(shape), ...ofOthers]);
    const base = this.use("TypedDict");
    const total = isPartial ? ", total=False" : "";
    if (shape.fields.every(({ name }) => isKeyword(name) && !TYPE_NAME.test(name))) {
      const body = rows.map(({ name, type, notes }) => `\n ${name}: ${type}${remark(notes)}`).join("");
      return (name) => `class ${name}(${base}${total}):${heading}${body}`;
    }
    const body = rows.map(({ name, type, notes }) => `\n ${quote(name)}: '${type}',${remark(notes)}`).join("");
    return (name) => `${name} = ${base}("${name}", {${heading}${body}\n}${total})`;
  }
}
