// Reads a JSON Schema into a shape. What recurs, repeats or lies deep becomes a definition, which is read once.

import { decodeKey } from "../json-pointer.ts";
import type { JsonSchema } from "../tool.ts";
import {
  annotate,
  CHOICES,
  choicesOf,
  hasAny,
  isSchema,
  listOf,
  literalsOf,
  STRUCTURE,
  typesOf,
  valuesOf,
} from "./keywords.ts";
import { References } from "./references.ts";
import { type Definition, membersOf, NATIVE, type Shape, UNKNOWN, unionOf } from "./shape.ts";

const MAX_STEPS = 300_000;
const MAX_DEPTH = 12;
/** A schema that took more steps than this is named when it is met again. */
const MAX_REPEATED = 24;
/** Several choices about one value multiply. */
const MAX_COMBINATIONS = 64;
const TEXT_PER_STEP = 100;
const TOO_LARGE: Shape = { kind: "unknown", notes: ["Too large to show"] };
const PLAIN = ["null", "string", "number", "integer", "boolean", "bytes", "date", "bigint"] as const;

/** `hint` is what a definition made here would be called. */
type Place = { hint: string; depth: number };
type Combination = { parts: JsonSchema[]; choices: unknown[][]; count: number };

export function readSchema(schema: unknown, side: "input" | "output", hint: string): Shape {
  return new Reader(schema, side).readAll(schema, hint);
}

export class Reader {
  readonly #references: References;
  readonly #side: "input" | "output";
  readonly #ids = new Map<unknown, number>();
  readonly #costs = new Map<string, number>();
  readonly #definitions = new Map<string, Definition>();
  readonly #unread: { definition: Definition; schemas: unknown[] }[] = [];
  #steps: number;

  /** `moreSteps` are for the definitions that several schemas share. */
  constructor(root: unknown, side: "input" | "output", moreSteps = 0) {
    this.#steps = -moreSteps;
    this.#references = new References(root);
    this.#side = side;
  }

  /** Schemas that one reader is given share their definitions. */
  readAll(root: unknown, hint: string): Shape {
    this.#steps = Math.min(this.#steps, 0);
    const shape = this.#expand([root], { hint, depth: 0 });
    // Reading one adds others, which this loop reaches in turn: a chain of any length takes no stack.
    for (const { definition, schemas } of this.#unread) {
      definition.shape = this.#expand(schemas, { hint: definition.hint, depth: 0 });
      if (this.#isOwnMember(definition)) definition.shape = { ...UNKNOWN, notes: definition.shape.notes };
    }
    this.#unread.length = 0;
    return shape;
  }

  /** `A = A | B` describes nothing, and compilers refuse it. */
  #isOwnMember(definition: Definition): boolean {
    const reached = new Set([definition]);
    for (const { shape } of reached) {
      for (const member of membersOf(shape)) {
        if (member.kind !== "named") continue;
        if (member.definition === definition || this.#steps++ > MAX_STEPS) return true;
        reached.add(member.definition);
      }
    }
    return false;
  }

  #keyOf(schemas: unknown[]): string {
    for (const schema of schemas) if (!this.#ids.has(schema)) this.#ids.set(schema, this.#ids.size);
    return [...new Set(schemas.map((schema) => this.#ids.get(schema)))].sort().join();
  }

  #name(schemas: unknown[], hint: string): Shape {
    const key = this.#keyOf(schemas);
    const definition = this.#definitions.get(key) ?? { hint, shape: UNKNOWN };
    if (!this.#definitions.has(key)) this.#unread.push({ definition, schemas });
    this.#definitions.set(key, definition);
    return { kind: "named", definition };
  }

  /** The value that satisfies all of `schemas`, one level below `place`. */
  #read(schemas: unknown[], { hint, depth }: Place): Shape {
    if (++this.#steps > MAX_STEPS) return TOO_LARGE;
    const parts = this.#references.partsOf(schemas, { follow: false });
    const [reference, ...others] = new Set(valuesOf(parts, "$ref"));
    const target = this.#references.target(reference);
    if (isSchema(target) && others.length === 0 && !hasAny(parts, [...STRUCTURE, ...CHOICES])) {
      const name = String(reference)
        .split("/")
        .findLast((key) => key !== "#" && key !== "items");
      return this.#annotate(this.#name([target], name ? decodeKey(name) : hint), parts);
    }
    const key = this.#keyOf(schemas);
    if (depth >= MAX_DEPTH || (this.#costs.get(key) ?? 0) > MAX_REPEATED) return this.#name(schemas, hint);
    const before = this.#steps;
    this.#costs.set(key, Number.POSITIVE_INFINITY);
    const shape = this.#expand(schemas, { hint, depth: depth + 1 });
    this.#costs.set(key, this.#steps - before);
    return shape;
  }

  #annotate(bare: Shape, parts: JsonSchema[]): Shape {
    const shape = annotate(bare, parts);
    const length = (shape.notes ?? []).reduce((sum, note) => sum + note.length, shape.default?.length ?? 0);
    this.#steps += parts.length + Math.floor(length / TEXT_PER_STEP);
    return shape;
  }

  #expand(schemas: unknown[], place: Place, outer: Combination = { parts: [], choices: [], count: 1 }): Shape {
    if (this.#steps > MAX_STEPS) return TOO_LARGE;
    const inherited = new Set(outer.parts);
    const own = this.#references.partsOf(schemas).filter((part) => !inherited.has(part));
    const isNothing = (part: JsonSchema): boolean => isSchema(part.not) && Object.keys(part.not).length === 0;
    if (schemas.includes(false) || own.some(isNothing)) return { kind: "never" };
    const parts = [...outer.parts, ...own];
    this.#steps += outer.parts.length;
    const choices = [...outer.choices, ...own.flatMap(choicesOf).filter((branches) => this.#isOpen(branches, parts))];
    return this.#annotate(this.#choose({ parts, choices, count: outer.count }, place), own);
  }

  /** Not so where `Cat` includes a `Pet` that is one of `Cat` and `Dog`, or where the branches only require fields. */
  #isOpen(branches: unknown[], parts: JsonSchema[]): boolean {
    this.#steps += branches.length + parts.length;
    const given = new Set<unknown>(parts);
    const schemas = branches.filter(isSchema);
    if (schemas.some((branch) => given.has(this.#references.target(branch.$ref)))) return false;
    return (
      !hasAny(parts, ["properties"]) || schemas.some((branch) => Object.keys(branch).some((key) => key !== "required"))
    );
  }

  #choose({ parts, choices: [branches, ...choices], count }: Combination, place: Place): Shape {
    if (!branches || (count > 1 && count * branches.length > MAX_COMBINATIONS)) return this.#byType(parts, place);
    const sharesStructure = choices.length > 0 || hasAny(parts, STRUCTURE);
    const sharesType = hasAny(parts, ["type"]);
    const outer = { parts, choices, count: count * Math.max(2, branches.length) };
    const members = branches.map((branch) => {
      const hasType = isSchema(branch) && hasAny([branch], ["type", "$ref"]);
      const standsAlone = !sharesStructure && (hasType || !sharesType);
      return standsAlone ? this.#read([branch], place) : this.#expand([branch], place, outer);
    });
    return unionOf(members);
  }

  #byType(parts: JsonSchema[], place: Place): Shape {
    const literals = literalsOf(parts);
    if (literals) {
      this.#steps += JSON.stringify(literals).length / TEXT_PER_STEP;
      return literals;
    }
    const shapes = typesOf(parts).map((type): Shape => {
      if (type === "object") return this.#object(parts, place);
      if (type === "array") return this.#array(parts, place);
      return { kind: PLAIN.find((kind) => kind === type) ?? "unknown" };
    });
    return shapes.length > 0 ? unionOf(shapes) : UNKNOWN;
  }

  #object(parts: JsonSchema[], place: Place): Shape {
    const required = new Set(valuesOf(parts, "required").flatMap(listOf));
    const properties = new Map<string, unknown[]>();
    for (const [name, schema] of valuesOf(parts, "properties").filter(isSchema).flatMap(Object.entries)) {
      const schemas = properties.get(name) ?? [];
      properties.set(name, schemas);
      schemas.push(schema);
    }
    const extra = valuesOf(parts, "additionalProperties");
    const isOpen = !extra.includes(false) && (extra.length > 0 || !hasAny(parts, ["properties"]));
    const patterned = valuesOf(parts, "patternProperties").filter(isSchema).flatMap(Object.values);
    const others = patterned.map((schema) => this.#read([schema], place));
    if (isOpen && (extra.length > 0 || others.length === 0)) others.push(this.#read(extra, place));
    for (const name of required) if (typeof name === "string" && !properties.has(name)) properties.set(name, []);
    const fields = [...properties].map(([name, schemas]) => {
      const shape = this.#read(schemas, { ...place, hint: name });
      return { name, shape, optional: !required.has(name) || (this.#side === "input" && shape.default !== undefined) };
    });
    return { kind: "object", fields, rest: others.length > 0 ? unionOf(others) : undefined };
  }

  #array(parts: JsonSchema[], place: Place): Shape {
    const tuple = parts.find((part) => listOf(part.prefixItems ?? part.items).length > 0);
    if (!tuple) {
      const item = this.#read(valuesOf(parts, "items"), place);
      const [native] = valuesOf(parts, NATIVE);
      const [key = UNKNOWN, value = UNKNOWN] = item.kind === "tuple" ? item.items : [];
      return native === "map" ? { kind: "map", key, value } : { kind: native === "set" ? "set" : "list", item };
    }
    const items = listOf(tuple.prefixItems ?? tuple.items).map((schema) => this.#read([schema], place));
    const rest = tuple.prefixItems ? tuple.items : tuple.additionalItems;
    const required = typeof tuple.minItems === "number" ? tuple.minItems : items.length;
    return { kind: "tuple", items, required, rest: rest ? this.#read([rest], place) : undefined };
  }
}
