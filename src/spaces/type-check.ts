// The host's part of `check: true`. guest/bun/kernel/check.ts runs the checker.
import type { RunError } from "../protocol/messages.ts";
import type { Catalog } from "../tools/catalog.ts";
import { checkerDeclarations, signature } from "../tools/declarations/declarations.ts";
import type { Entry } from "../tools/entry.ts";
import { withNote } from "./explain.ts";

const wordsOf = (code: string): Set<string> => new Set(code.match(/[\p{ID_Continue}$]+/gu));

function namedIn(words: Set<string>, catalog: Catalog): Entry[] {
  return catalog.entries.filter(({ identifier }) => identifier.split(".").every((part) => words.has(part)));
}

/** Only the tools that the code names, so that a check takes as long with 5,000 tools as with five. */
export function declarationsFor(code: string, catalog: Catalog): string {
  const words = wordsOf(code);
  const entries = new Set(namedIn(words, catalog));
  const aliases: string[] = [];
  for (const word of words) {
    const members = catalog.namespaceOf(`${word}.`)?.members;
    // With one of its tools a namespace is declared, and then a misspelt member is found.
    for (const entry of members?.entries.slice(0, 1) ?? []) entries.add(entry);
    // A member's own name works too, where it is a keyword only in Python.
    for (const member of members ? words : []) {
      const entry = members?.byName.get(member);
      if (entry && !entry.identifier.endsWith(`.${member}`)) aliases.push(word);
    }
  }
  const declared = [...entries].filter(({ identifier }) => !aliases.includes(identifier.split(".")[0] ?? ""));
  const roots = [...new Set(declared.map(({ identifier }) => identifier.split(".")[0]))];
  const members = roots.map((root) => `${root}: typeof globalThis.${root};`).join(" ");
  return `${checkerDeclarations(declared)}
declare const tools: { ${members} [name: string]: any };
declare module "tools" { const all: typeof tools; export = all; }`;
}

/** Adds what fixes a type error in a call: the nearest names, or the signatures of the tools on that line. */
export function teachTypes(error: RunError, code: string, catalog: Catalog): RunError {
  const [, global, member, namespace] =
    /^Line \d+: (?:(\S+) is not defined|Property '([^']+)' does not exist on type '\$_(\w+)')/.exec(error.message) ??
    [];
  const unknown = global ?? (member && `${namespace}.${member}`);
  const nearest = unknown ? catalog.nearest(unknown) : [];
  if (nearest.length > 0) return withNote(error, `Did you mean ${nearest.join(" or ")}?`);
  const called = unknown ? [] : namedIn(wordsOf(code.split("\n")[(error.line ?? 0) - 1] ?? ""), catalog);
  return called.length > 0 ? withNote(error, `Call it as ${called.slice(0, 3).map(signature).join(" or ")}.`) : error;
}
