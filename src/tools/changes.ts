// Tells the changes to a tool that break code from those that do not.
import type { Contract } from "./contract.ts";
import { readSchema } from "./declarations/read-schema.ts";
import { membersOf, type Shape, UNKNOWN } from "./declarations/shape.ts";
import type { Entry } from "./entry.ts";
import type { JsonSchema, Tool } from "./tool.ts";

type Side = "input" | "output";
type Of<Kind> = Shape & { kind: Kind };
export type Changes = Record<Side, string[]>;

const MAX_STEPS = 100_000;
const MAX_DEPTH = 100;
const NO_FIELDS: Shape = { kind: "object", fields: [] };

function alternativesOf(shape: Shape): Shape[] {
  const found = new Set(membersOf(shape));
  for (const member of found)
    if (member.kind === "named") for (const inner of membersOf(member.definition.shape)) found.add(inner);
  return [...found].filter(({ kind }) => kind !== "named" && kind !== "never");
}

function typeOf(shape: Shape): string {
  if (shape.kind !== "literal") return shape.kind === "unknown" ? "anything" : shape.kind;
  const value: unknown = JSON.parse(shape.json);
  return value === null ? "null" : Number.isInteger(value) ? "integer" : typeof value;
}

function listed(shapes: Shape[]): string {
  const names = [...new Set(shapes.map((shape) => (shape.kind === "literal" ? shape.json : typeOf(shape))))];
  return names.slice(0, 10).join(" or ") + (names.length > 10 ? ` or ${names.length - 10} more` : "");
}

/** The limits that a number's notes give, such as ">=1" and "<100". */
const boundsOf = ({ notes = [] }: Shape): string[] =>
  notes.filter((note) => /^(?:[<>]=?[-\d.e+]+ ?)+$/.test(note.slice(0, 200))).flatMap((note) => note.split(" "));

function implies(old: string, now: string): boolean {
  const [before, after] = [old, now].map((bound) => Number(bound.replace(/^[<>]=?/, ""))) as [number, number];
  if (old[0] !== now[0]) return false;
  return before === after ? old[1] !== "=" || now[1] === "=" : before < after === (old[0] === "<");
}

class Comparison {
  readonly #side: Side;
  /** A pair that recurs has no changes until its comparison has found some. */
  readonly #known = new Map<Shape, Map<Shape, string[]>>();
  #steps = 0;

  constructor(side: Side) {
    this.#side = side;
  }

  /** What was sent must still be taken, and what is returned must be what was expected. */
  compare(old: Shape, now: Shape, path: string, depth = 0): string[] {
    if (depth > MAX_DEPTH || this.#steps > MAX_STEPS) return [];
    const [olds, nows] = [alternativesOf(old), alternativesOf(now)];
    this.#steps += olds.length + nows.length;
    const isInput = this.#side === "input";
    const [given, taken] = isInput ? [olds, nows] : [nows, olds];
    if ([...nows, ...taken].some(({ kind }) => kind === "unknown")) return [];
    const literals = new Set(taken.flatMap((shape) => (shape.kind === "literal" ? [shape.json] : [])));
    // A further value in a result's enum is only more output.
    const kinds = taken.filter(({ kind }) => !isInput || kind !== "literal");
    const lost: Shape[] = [];
    const changes = given.flatMap((shape) => {
      if (shape.kind === "literal" && literals.has(shape.json)) return [];
      const type = typeOf(shape);
      const likes = kinds.filter((other) => typeOf(other) === type || `${type} ${typeOf(other)}` === "integer number");
      this.#steps += kinds.length;
      if (likes.length === 0) lost.push(shape);
      const tries = likes.map((other) => this.#inside(isInput ? shape : other, isInput ? other : shape, path, depth));
      return tries.sort((a, b) => a.length - b.length)[0] ?? [];
    });
    if (lost.length === 0) return changes;
    const isNarrowed = isInput && lost.length < given.length;
    const change = isNarrowed ? `no longer takes ${listed(lost)}` : `was ${listed(olds)}, and is now ${listed(nows)}`;
    return [`${this.#name(path)} ${change}`, ...changes];
  }

  #name(path: string): string {
    return path ? `the ${this.#side} field "${path}"` : `the ${this.#side}`;
  }

  #inside(old: Shape, now: Shape, path: string, depth: number): string[] {
    const known = this.#known.get(old) ?? new Map<Shape, string[]>();
    this.#known.set(old, known);
    if (!known.has(now)) known.set(now, []).set(now, this.#parts(old, now, path, depth + 1).slice(0, 50));
    return known.get(now) ?? [];
  }

  #parts(old: Shape, now: Shape, path: string, depth: number): string[] {
    if (old.kind === "object" && now.kind === "object") return this.#fields(old, now, path, depth);
    if ("item" in old && "item" in now) return this.compare(old.item, now.item, `${path}[]`, depth);
    if (old.kind === "tuple" && now.kind === "tuple") {
      if (this.#side === "input" && now.required > old.required)
        return [`${this.#name(path)} now needs ${now.required} items`];
      return old.items.flatMap((item, at) => {
        const [other, place] = [now.items[at] ?? now.rest, `${path}[${at}]`];
        return other ? this.compare(item, other, place, depth) : [`${this.#name(place)} was removed`];
      });
    }
    if (this.#side === "output" || old.kind === "literal") return [];
    const tighter = boundsOf(now).filter((bound) => !boundsOf(old).some((before) => implies(before, bound)));
    return tighter.length > 0 ? [`${this.#name(path)} must now be ${tighter.join(" and ")}`] : [];
  }

  #fields(old: Of<"object">, now: Of<"object">, path: string, depth: number): string[] {
    const pathOf = (name: string): string => (path ? `${path}.${name}` : name);
    const isInput = this.#side === "input";
    const added = new Map(now.fields.map((field) => [field.name, field]));
    const changes = old.fields.flatMap(({ name, shape, optional }) => {
      const [field, subject] = [added.get(name), this.#name(pathOf(name))];
      added.delete(name);
      if (!field && now.rest && now.fields.length === 0) return this.compare(shape, now.rest, pathOf(name), depth);
      if (!field) return [`${subject} was removed`];
      const inner = this.compare(shape, field.shape, pathOf(name), depth);
      if (optional === field.optional || optional !== isInput) return inner;
      return [`${subject} ${isInput ? "is now required" : "may now be missing"}`, ...inner];
    });
    for (const { name, optional } of added.values())
      if (isInput && !optional) changes.push(`${this.#name(pathOf(name))} is new, and required`);
    return old.rest && now.rest ? [...changes, ...this.compare(old.rest, now.rest, pathOf("*"), depth)] : changes;
  }
}

function changesIn(side: Side, old: JsonSchema | undefined, now: JsonSchema | undefined): string[] {
  if (!old || !now) return [];
  const [before = UNKNOWN, after = UNKNOWN] = [old, now].map((schema) => readSchema(schema, side, side));
  const hadNoSchema = side === "input" && before.kind === "unknown";
  return [...new Set(new Comparison(side).compare(hadNoSchema ? NO_FIELDS : before, after, ""))];
}

export const fieldsOf = (schema: JsonSchema | undefined): string[] => Object.keys(Object(schema?.properties));

function reordering({ input, positions }: Contract, entry: Entry): string[] {
  const [old, now] = [fieldsOf(input), fieldsOf(entry.input)];
  const present = new Set(now);
  const hasMoved = old.slice(0, positions).some((field, at) => present.has(field) && now[at] !== field);
  const order = (fields: string[]): string => `(${fields.slice(0, 20).join(", ")})`;
  return hasMoved ? [`the order of its positional parameters was ${order(old)}, and is now ${order(now)}`] : [];
}

const compared = new WeakMap<Contract, { tool: Pick<Tool, "version">; changes: Changes }>();

/** A clause for each change that can break code which was written against `contract`. */
export function breakingChanges(contract: Contract, entry: Entry): Changes {
  const known = compared.get(contract);
  if (known?.tool === entry.tool) return known.changes;
  const changes = {
    input: [...changesIn("input", contract.input, entry.input), ...reordering(contract, entry)],
    output: changesIn("output", contract.output, entry.tool.outputSchema && entry.output),
  };
  compared.set(contract, { tool: entry.tool, changes });
  return changes;
}
