// Prints Python for a model to read. Annotations are never evaluated, so it runs on 3.9.
import type { DescribedTool } from "../described-tool.ts";
import { isKeyword, literal, PythonTypes, remark } from "./python-types.ts";
import { byNamespace, OBSERVED, type ReadTool, readTool } from "./read-tools.ts";
import { type Field, membersOf, needsNothing, notesOf, ownNotes, type Shape } from "./shape.ts";
import { joinNotes, linesOf } from "./text.ts";
import type { TypeScriptPrinter } from "./typescript.ts";

/** A line of code, and what is to be said at its end. */
type Row = { code: string; notes: string[] };

/** Servers give defaults that their own schemas forbid, and a type checker would refuse those. */
function allows(shape: Shape, json: string): boolean {
  const patterns: Record<string, RegExp> = {
    unknown: /^[^[{]/,
    null: /^null$/,
    string: /^"/,
    number: /^[-\d]/,
    integer: /^-?\d+$/,
    boolean: /^(?:true|false)$/,
    list: /^\[]$/,
  };
  return membersOf(shape).some((member) =>
    "json" in member ? member.json === json : patterns[member.kind]?.test(json),
  );
}

function keyword({ name, shape, optional }: Field, types: PythonTypes): Row {
  const code = `${name}: ${types.annotation(shape, name)}`;
  if (shape.default === undefined || !allows(shape, shape.default))
    return { code: optional ? `${code}=...` : code, notes: notesOf(shape) };
  return { code: `${code}=${literal(shape.default)}`, notes: notesOf({ ...shape, default: undefined }) };
}

/** Nothing where the input cannot be written as keywords. */
function keywords(input: Shape, types: PythonTypes): Row[] | undefined {
  if (input.kind !== "object" || !input.fields.every(({ name }) => isKeyword(name))) return undefined;
  const { fields, rest } = input;
  const rows = fields.map((field) => keyword(field, types));
  const late = fields.findIndex((field, index) => !field.optional && fields[index - 1]?.optional);
  const row = rows[late];
  if (row) row.code = `*, ${row.code}`;
  if (!rest) return rows;
  let name = "fields";
  while (fields.some((field) => field.name === name)) name += "_";
  return [...rows, { code: `**${name}: ${types.annotation(rest, "value")}`, notes: notesOf(rest) }];
}

function parameterList(rows: Row[]): string {
  if (rows.every(({ notes }) => notes.length === 0)) return rows.map(({ code }) => code).join(", ");
  const lines = rows.map(({ code, notes }, index) => ` ${code}${index < rows.length - 1 ? "," : ""}${remark(notes)}`);
  return `\n${lines.join("\n")}\n`;
}

/** The ellipsis tells a type checker that this only declares a function. */
function body(lines: string[]): string {
  const text = lines
    .filter(Boolean)
    .join("\n")
    .replace(/\\|"(?=""|"?$)/g, "\\$&");
  return text ? `"""${text}""";...` : "...";
}

function definition({ name, description, input, output, observed }: ReadTool, types: PythonTypes): string {
  const byKeyword = keywords(input, types);
  const rows = byKeyword ?? [
    {
      code: `input: ${types.annotation(input, `${name} input`)}${needsNothing(input) ? "=..." : ""}, /`,
      notes: notesOf(input),
    },
  ];
  const result = joinNotes(notesOf(output));
  const about = [
    ...linesOf(description),
    byKeyword ? joinNotes(ownNotes(input)) : "",
    result && `Returns: ${result}`,
    observed ? OBSERVED : "",
  ];
  return `def ${name}(${parameterList(rows)})->${types.annotation(output, `${name} result`)}: ${body(about)}`;
}

/** Prints any of `all`, and leaves out the imports and types that it has printed before. */
export function pythonPrinter(all: readonly DescribedTool[]): Pick<TypeScriptPrinter, "print"> {
  const types = new PythonTypes(all.flatMap(({ identifier }) => identifier.split(".")));
  const imported = new Set<string>();
  return {
    print(tools, read) {
      const lines: string[] = [];
      for (const [namespace, group] of byNamespace(tools)) {
        if (namespace) lines.push(`class ${namespace}:`);
        const prefix = namespace && ` @${types.use("staticmethod")}\n `;
        for (const tool of group) lines.push(`${prefix}${definition(readTool(tool, read), types)}`);
      }
      const declared = types.declarations();
      const imports = types.imports().filter((line) => !imported.has(line) && imported.add(line));
      return lines.length > 0 ? [...imports, ...lines, ...declared, ""].join("\n") : "";
    },
  };
}
