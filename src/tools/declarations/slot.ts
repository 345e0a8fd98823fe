// What has been learned of a type, and its JSON Schema.
import type { JsonSchema } from "../tool.ts";
import { NATIVE } from "./shape.ts";

const LEAVES = {
  string: { type: "string" },
  number: { type: "number" },
  boolean: { type: "boolean" },
  bigint: { [NATIVE]: "bigint" },
  date: { [NATIVE]: "date" },
  bytes: { [NATIVE]: "bytes" },
  null: { type: "null" },
  unknown: {},
} satisfies Record<string, JsonSchema>;
export type Leaf = keyof typeof LEAVES;

/** All that was seen at one place in the results. */
export class Slot {
  readonly leaves = new Set<Leaf>();
  list?: Slot;
  set?: Slot;
  map?: [key: Slot, value: Slot];
  object?: Members;
  optional = false;
  holdsMap = false;
}

/** `rest` stands for every key that is not a field. */
export type Members = { fields: Map<string, Slot>; required: number; rest?: Slot; isWide?: true };

export function toSchema({ leaves, list, set, map, object }: Slot): JsonSchema {
  if (leaves.has("unknown")) return {};
  const members: JsonSchema[] = [];
  if (object) members.push(objectSchema(object));
  if (list) members.push({ type: "array", items: toSchema(list) });
  if (set) members.push({ type: "array", [NATIVE]: "set", items: toSchema(set) });
  if (map) members.push({ type: "array", [NATIVE]: "map", items: { type: "array", prefixItems: map.map(toSchema) } });
  for (const [leaf, schema] of Object.entries(LEAVES)) if (leaves.has(leaf as Leaf)) members.push({ ...schema });
  return members.length > 1 ? { anyOf: members } : (members[0] ?? {});
}

function objectSchema({ fields, rest }: Members): JsonSchema {
  const schema: JsonSchema = { type: "object" };
  if (fields.size > 0) {
    schema.properties = Object.fromEntries([...fields].map(([name, slot]) => [name, toSchema(slot)]));
    schema.required = [...fields].filter(([, slot]) => !slot.optional).map(([name]) => name);
  }
  return rest ? { ...schema, additionalProperties: toSchema(rest) } : schema;
}
