export type Leaf = string | number | bigint | Uint8Array | Date;

/** `path` holds the keys that lead to a leaf, and is only good during the call. A key itself comes with none. */
export type LeafMapper = (leaf: Leaf, path: readonly string[] | undefined) => unknown;

/** A copy of a value that has crossed (see values.ts), with each of its leaves and keys mapped. */
export function mapLeaves(value: unknown, map: LeafMapper, path: string[] = []): unknown {
  if (typeof value === "string" || typeof value === "number" || typeof value === "bigint") return map(value, path);
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Uint8Array || value instanceof Date) return map(value, path);
  const mapItem = (item: unknown): unknown => mapLeaves(item, map, path);
  if (Array.isArray(value)) return value.map(mapItem);
  if (value instanceof Set) return new Set(Array.from(value, mapItem));
  const mapUnder = (key: unknown, item: unknown): unknown => {
    path.push(typeof key === "string" ? key : "");
    const mapped = mapItem(item);
    path.pop();
    return mapped;
  };
  const mapKey = (key: unknown): unknown => (typeof key === "string" ? map(key, undefined) : mapItem(key));
  if (value instanceof Map) return new Map(Array.from(value, ([key, item]) => [mapKey(key), mapUnder(key, item)]));
  let copy: Record<string, unknown> = {};
  for (const key of Object.keys(value)) {
    const [name, item] = [mapKey(key) as string, mapUnder(key, Reflect.get(value, key))];
    // Assigning to that name would set the prototype.
    if (name === "__proto__") copy = { ...copy, [name]: item };
    else copy[name] = item;
  }
  return copy;
}
