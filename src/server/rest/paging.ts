// Every list is `{ items, next }`. `next` is the `cursor` of the page that follows, or null.
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";

export const pageQuery = z.strictObject({
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  cursor: z.string().optional().describe("The `next` of the page before."),
});

export const pageSchema = <Item extends z.ZodType>(item: Item) =>
  z.object({ items: z.array(item), next: z.string().nullable() });

/** `found` holds the page's items, and at least one more if there is one. */
export function pageOf<Item>(
  found: Item[],
  limit: number,
  cursorOf: (last: Item) => string,
): { items: Item[]; next: string | null } {
  return { items: found.slice(0, limit), next: found.length > limit ? cursorOf(found[limit - 1] as Item) : null };
}

type Place = { createdAt: number; id: string };

/** It stays good when its item is removed. */
export const cursorAt = ({ createdAt, id }: Place): string => `${createdAt}.${id}`;

export function placeOf(cursor: string | undefined): Place | undefined {
  if (cursor === undefined) return undefined;
  const [, time, id] = /^(\d{1,15})\.(\w+)$/.exec(cursor) ?? [];
  if (id) return { createdAt: Number(time), id };
  throw new SpaceError("invalid_request", "This cursor is not from this list. Give the `next` of the page before.");
}

/** A page of a list that is all in memory. */
export function pageFrom<Item>(
  all: Item[],
  { limit, cursor }: z.output<typeof pageQuery>,
  place: (item: Item) => Place,
) {
  const compare = (a: Place, b: Place): number => a.createdAt - b.createdAt || (a.id < b.id ? -1 : Number(a.id > b.id));
  const after = placeOf(cursor);
  const rest = all
    .filter((item) => !after || compare(place(item), after) > 0)
    .sort((a, b) => compare(place(a), place(b)));
  return pageOf(rest, limit, (last) => cursorAt(place(last)));
}
