export type Leaf = string | number | bigint | Uint8Array | Date;

/**
 * Gives what takes a leaf's place, or nothing to leave it. `path` holds the keys that lead to it, and is only good
 * during the call. A key itself comes with none.
 */
export type LeafMapper = (leaf: Leaf, path: readonly string[] | undefined) => unknown;

/** A value that has crossed (see values.ts), with its leaves and keys mapped. A part that is left whole is not copied. */
export const mapLeaves = (value: unknown, map: LeafMapper): unknown => mapped(value, map, []) ?? value;

/** Each of these gives nothing for a part that is left whole. */
function mapped(value: unknown, map: LeafMapper, path: string[]): unknown {
  if (typeof value === "string" || typeof value === "number" || typeof value === "bigint") return map(value, path);
  if (typeof value !== "object" || value === null) return undefined;
  if (Array.isArray(value)) return mappedList(value, map, path);
  if (value instanceof Uint8Array || value instanceof Date) return map(value, path);
  if (value instanceof Set) return new Set(mappedList([...value], map, path) ?? value);
  if (!(value instanceof Map)) return mappedRecord(value as Record<string, unknown>, map, path);
  const mapEntry = ([key, item]: [unknown, unknown]): [unknown, unknown] => [
    (typeof key === "string" ? map(key, undefined) : mapped(key, map, path)) ?? key,
    mapped(item, map, [...path, typeof key === "string" ? key : ""]) ?? item,
  ];
  return new Map(Array.from(value, mapEntry));
}

function mappedList(items: unknown[], map: LeafMapper, path: string[]): unknown[] | undefined {
  let copy: unknown[] | undefined;
  for (let index = 0; index < items.length; index++) {
    const item = mapped(items[index], map, path);
    if (item === undefined) continue;
    copy ??= [...items];
    copy[index] = item;
  }
  return copy;
}

function mappedRecord(record: Record<string, unknown>, map: LeafMapper, path: string[]): object | undefined {
  let copy: Record<string, unknown> | undefined;
  let names: Map<string, unknown> | undefined;
  for (const key in record) {
    const name = map(key, undefined) ?? key;
    if (name !== key) names = (names ?? new Map()).set(key, name);
    path.push(key);
    const item = mapped(record[key], map, path);
    path.pop();
    if (item === undefined) continue;
    copy ??= { ...record };
    copy[key] = item;
  }
  if (!names) return copy;
  return Object.fromEntries(Object.entries(copy ?? record).map(([key, item]) => [names.get(key) ?? key, item]));
}
