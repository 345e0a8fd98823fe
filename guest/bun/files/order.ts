// Most requests are done at once, and so in order. A search takes time, so what would change its answer waits for it.
import { resolve } from "node:path";

type Unfinished = { path: string; changes: boolean; done: Promise<unknown> };

const unfinished = new Set<Unfinished>();

const withSlash = (path = "."): string => resolve(path).replace(/\/?$/, "/");

function conflicting(path: string, changes: boolean): Unfinished[] {
  return [...unfinished].filter(
    (other) => (changes || other.changes) && (path.startsWith(other.path) || other.path.startsWith(path)),
  );
}

export function inOrder(given: string | undefined, changes: boolean, perform: () => unknown): unknown {
  const earlier = unfinished.size === 0 ? [] : conflicting(withSlash(given), changes);
  const result = earlier.length === 0 ? perform() : Promise.allSettled(earlier.map(({ done }) => done)).then(perform);
  if (!(result instanceof Promise)) return result;
  const entry: Unfinished = { path: withSlash(given), changes, done: result.finally(() => unfinished.delete(entry)) };
  unfinished.add(entry);
  return entry.done;
}
