// What is sealed in a space's row.
import type { SpaceRow, Store } from "../../store/store.ts";
import type { Lasting } from "../settings.ts";

/** `request` is whatever a door made the space from. */
export type Stored = { lasting: Lasting; placeholders: Record<string, string> | undefined; request: unknown };

type Sealed = Omit<Stored, "lasting"> & { lasting: string };

// The options are JSON, but for the patterns of `pii`.
const replacer = (_: string, value: unknown): unknown =>
  value instanceof RegExp ? { regExp: [value.source, value.flags] } : value;

function reviver(_: string, value: { regExp?: unknown } | null): unknown {
  return Array.isArray(value?.regExp) ? new RegExp(value.regExp[0], value.regExp[1]) : value;
}

export function sealStored({ sealer }: Store, stored: Stored): string {
  return sealer.seal({ ...stored, lasting: JSON.stringify(stored.lasting, replacer) } satisfies Sealed);
}

export function openStored({ sealer }: Store, row: SpaceRow): Stored {
  const sealed = sealer.open<Sealed>(row.sealed);
  return { ...sealed, lasting: JSON.parse(sealed.lasting, reviver) };
}
