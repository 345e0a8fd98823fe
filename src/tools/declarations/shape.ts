// A type as both languages see it. Schemas are read into shapes, and the printers know nothing else.

/** The keyword by which a learned schema names a type that JSON lacks. A map is described as a list of pairs. */
export const NATIVE = "x-native";

export type Scalar = "unknown" | "never" | "null" | "string" | "number" | "integer" | "boolean";
export type Native = "bytes" | "date" | "bigint";

type Form =
  | { kind: Scalar | Native }
  | { kind: "literal"; json: string }
  | { kind: "union"; members: Shape[] }
  | { kind: "list"; item: Shape }
  | { kind: "set"; item: Shape }
  | { kind: "map"; key: Shape; value: Shape }
  | { kind: "tuple"; items: Shape[]; required: number; rest?: Shape }
  | { kind: "object"; fields: Field[]; rest?: Shape }
  | { kind: "named"; definition: Definition };

/** `notes` are untrusted text, and `default` is JSON. */
export type Shape = Form & { notes?: string[]; default?: string };
export type WithFields = Shape & { kind: "object"; fields: [Field, ...Field[]] };
export type Field = { name: string; shape: Shape; optional: boolean };

/** The only way in which shapes are shared or recur, so each is a shallow tree. */
export type Definition = { hint: string; shape: Shape };

export const UNKNOWN: Shape = { kind: "unknown" };

export const membersOf = (shape: Shape): Shape[] =>
  shape.kind === "union" ? shape.members.flatMap(membersOf) : [shape];

export function unionOf(shapes: Shape[]): Shape {
  const members = shapes.filter(({ kind }) => kind !== "never");
  return members.length > 1 ? { kind: "union", members } : (members[0] ?? { kind: "never" });
}

function childrenOf(shape: Shape): Shape[] {
  if (shape.kind === "union") return shape.members;
  if (shape.kind === "tuple") return shape.rest ? [...shape.items, shape.rest] : shape.items;
  if (shape.kind === "object" && shape.rest && shape.fields.length === 0) return [shape.rest];
  return "item" in shape ? [shape.item] : [];
}

export const hasFields = (shape: Shape): shape is WithFields => shape.kind === "object" && shape.fields.length > 0;

export function ownNotes({ notes = [], default: json }: Shape): string[] {
  return json === undefined ? notes : [...notes, `Default ${json}`];
}

/** What belongs beside a type: its notes and those of its parts. An object with fields has room for its own. */
export function notesOf(shape: Shape): string[] {
  if (hasFields(shape)) return [];
  const inner = childrenOf(shape).flatMap((child) =>
    notesOf(child).map((note) => (child.kind === "literal" ? `${child.json}: ${note}` : note)),
  );
  return [...ownNotes(shape), ...inner];
}

/** Whether a tool with this input may be called with nothing. */
export function needsNothing(input: Shape): boolean {
  return membersOf(input).some(
    (shape) => shape.kind === "unknown" || (shape.kind === "object" && shape.fields.every((field) => field.optional)),
  );
}

export const takesNothing = (input: Shape): boolean => input.kind === "object" && !hasFields(input) && !input.rest;
