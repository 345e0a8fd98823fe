// Gives a tool's schema the `$defs` that it reaches. In a large API everything reaches everything, so only the nearest
// are spelt out; each of the others allows any value, and is left for the API to check.
import { wholes } from "../declarations/references.ts";
import type { JsonSchema } from "../tool.ts";
import type { Definition } from "./definitions.ts";
import type { Side } from "./keywords.ts";

const MAX_DEFS = 250;
// The validator compiles a `$ref` by recursion, and runs out of stack on a chain about twice this long.
const MAX_CHAIN = 40;

function nearest(starts: Definition[], count: number): Set<Definition> {
  const found = new Set(starts.slice(0, count));
  for (const { uses } of found) for (const used of uses) if (found.size < count) found.add(used);
  return found;
}

function hasLongChain(definitions: Iterable<Definition>, unvisited: Set<Definition>, length = 0): boolean {
  if (length > MAX_CHAIN) return true;
  return [...definitions].some((next) => unvisited.delete(next) && hasLongChain(next.uses, unvisited, length + 1));
}

const usedBy = (users: Iterable<Definition>): Definition[] => [...users].flatMap(({ uses }) => [...uses]);

function gather(starts: Definition[], side: Side): JsonSchema {
  const near = nearest(starts, MAX_DEFS);
  const kept = side === "input" && hasLongChain(starts, new Set(near)) ? nearest(starts, MAX_CHAIN) : near;
  // Made with no prototype, it is a hash table. Otherwise V8 builds hundreds of classes for each tool's names.
  const all: JsonSchema = Object.create(null);
  for (const used of [...starts, ...usedBy(kept)]) all[used.name ?? ""] = kept.has(used) ? used.schema : {};
  return Object.setPrototypeOf(all, Object.prototype);
}

/** `$defs` is gathered when it is first read, since a search reads the properties of every tool and needs no more. */
export function withDefinitions(schema: JsonSchema, parts: Definition[], side: Side): JsonSchema {
  const starts = usedBy(parts);
  const [first] = starts;
  if (!first) return schema;
  let gathered: JsonSchema | undefined;
  const result = {
    ...schema,
    get $defs() {
      gathered ??= gather(starts, side);
      return gathered;
    },
  };
  wholes.set(result, first.whole);
  return result;
}
