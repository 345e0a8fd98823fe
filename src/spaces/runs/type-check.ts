// The host's part of `check: true`. guest/bun/kernel/check.ts runs the checker.
import type { Check, RunError } from "../../protocol/messages.ts";
import type { Catalog } from "../../tools/catalog.ts";
import { checkerDeclarations, signature } from "../../tools/declarations/declarations.ts";
import type { Entry } from "../../tools/entry.ts";
import { withNote } from "./explain.ts";

const wordsOf = (code: string): Set<string> => new Set(code.match(/[\p{ID_Continue}$]+/gu));

function namedIn(words: Set<string>, catalog: Catalog): Entry[] {
  return catalog.entries.filter(({ identifier }) => identifier.split(".").every((part) => words.has(part)));
}

/** Only the tools that the code names, so that a check takes as long with 5,000 tools as with five. */
export function declarationsFor(code: string, catalog: Catalog): Pick<Check, "declarations" | "roots"> {
  const words = wordsOf(code);
  const entries = new Set(namedIn(words, catalog));
  // With one of its tools a namespace is declared, and then a misspelt member is found.
  for (const word of words)
    for (const entry of catalog.namespaceOf(`${word}.`)?.members.entries.slice(0, 1) ?? []) entries.add(entry);

  // A tool's own name works beside its identifier: `mail.delete`, `tools["list-orders"]`.
  const ownNames: string[] = [];
  const ownMembers: string[] = [];
  for (const entry of catalog.entries) {
    const [root = "", member] = entry.identifier.split(".");
    const own =
      member === undefined ? entry.name : entry.name.slice((catalog.namespaceOf(`${root}.`)?.name.length ?? 0) + 1);
    if (own === (member ?? root) || !code.includes(own) || (member !== undefined && !words.has(root))) continue;
    entries.add(entry);
    if (member === undefined) ownNames.push(`${JSON.stringify(own)}: typeof ${root};`);
    else ownMembers.push(`interface $_${root} { ${JSON.stringify(own)}: $_${root}["${member}"] }`);
  }

  const declared = new Set([...entries].map(({ identifier }) => identifier.split(".")[0] ?? ""));
  const members = [...words].filter(
    (word) => declared.has(word) || (catalog.has(word) && !ownNames.some((line) => line.startsWith(`"${word}"`))),
  );
  const typeOf = (root: string): string => (declared.has(root) ? `typeof ${root}` : "any");
  const declarations = [
    checkerDeclarations([...entries]),
    ...ownMembers,
    `interface $_tools { ${members.map((root) => `${JSON.stringify(root)}: ${typeOf(root)};`).join(" ")} ${ownNames.join(" ")} ToolError: any }`,
    'declare const tools: $_tools; declare module "tools" { const all: $_tools; export = all; }',
    'declare module "skills/*";',
  ];
  return { declarations: declarations.join("\n"), roots: [...declared, "tools"] };
}

/** Adds what fixes a type error in a call: the nearest names, or the signatures of the tools on that line. */
export function teachTypes(error: RunError, code: string, catalog: Catalog): RunError {
  const [, global, member, namespace] =
    /^Line \d+: (?:(\S+) is not defined|Property '([^']+)' does not exist on type '\$_(\w+)')/.exec(error.message) ??
    [];
  const unknown = global ?? (member && `${namespace}.${member}`.replace(/^tools\./, ""));
  const nearest = unknown ? catalog.nearest(unknown) : [];
  if (nearest.length > 0) return withNote(error, `Did you mean ${nearest.join(" or ")}?`);
  const called = unknown ? [] : namedIn(wordsOf(code.split("\n")[(error.line ?? 0) - 1] ?? ""), catalog);
  return called.length > 0 ? withNote(error, `Call it as ${called.slice(0, 3).map(signature).join(" or ")}.`) : error;
}
