// The name by which code calls a tool. It is the same in both languages, so it avoids what either one needs.

const KEYWORDS = new Set(
  `await break case catch class const continue debugger default delete do else enum export extends false finally for
  function if implements import in instanceof interface let new null package private protected public return static
  super switch this throw true try typeof var void while with yield arguments eval undefined NaN Infinity
  and as assert async def del elif except from global is lambda nonlocal not or pass raise True False None then toJSON`.split(
    /\s+/,
  ),
);
const GLOBALS = new Set(
  `Array ArrayBuffer BigInt Boolean Buffer Bun Date Function JSON Map Math Number Object Promise Proxy Reflect RegExp
  Request Response Set String Symbol URL Uint8Array WeakMap Worker console crypto exports fetch globalThis module
  parseFloat parseInt performance process queueMicrotask require setImmediate setInterval setTimeout structuredClone
  abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable chr classmethod compile complex delattr
  dict dir divmod enumerate exec filter float format frozenset getattr globals hasattr hash hex id input int
  isinstance issubclass iter len list locals map max memoryview min next object oct open ord pow print property range
  repr reversed round set setattr slice sorted staticmethod str sum tuple type vars zip
  Atomics DataView FinalizationRegistry Intl Iterator SharedArrayBuffer WeakRef WeakSet decodeURI decodeURIComponent
  encodeURI encodeURIComponent escape unescape isFinite isNaN Ellipsis KeyboardInterrupt NotImplemented StopIteration SystemExit result tools`.split(
    /\s+/,
  ),
);
const BUILT_IN_CLASS = /^(?:(?:[A-Z][A-Za-z]*)?(?:Error|Exception|Warning)|[A-Z][A-Za-z]+\d+\w*Array)$/;

/** A member of a namespace hides no global. */
type Place = "global" | "member";

function clean(name: string, place: Place): string {
  const word = name
    .normalize("NFKC")
    .replace(/\P{XID_Continue}+/gu, "_")
    .replace(/^_{2,}/, "_") // Python treats two underscores specially.
    .replace(/^(?![\p{XID_Start}_])/u, "_");
  const isTaken = KEYWORDS.has(word) || (place === "global" && (GLOBALS.has(word) || BUILT_IN_CLASS.test(word)));
  return isTaken ? `${word}_` : word;
}

/** A name that needs no change keeps it; the others are numbered in sorted order, whatever order they came in. */
export function assignIdentifiers(names: readonly string[], place: Place): Map<string, string> {
  const identifiers = new Map(names.filter((name) => clean(name, place) === name).map((name) => [name, name]));
  const taken = new Set(identifiers.keys());
  for (const name of names.filter((name) => !identifiers.has(name)).sort()) {
    const base = clean(name, place);
    let identifier = base;
    for (let number = 2; taken.has(identifier); number++) identifier = `${base.replace(/_$/, "")}_${number}`;
    taken.add(identifier);
    identifiers.set(name, identifier);
  }
  return identifiers;
}
